# The images and the windows on them, which conv2d, depthwise and im2col extend.
axes:
  dtype: [float32, float64]
args:
  batch: int64
  channels: int32
  in_height: int32
  in_width: int32
  filter_height: int32
  filter_width: int32
  stride_y: int32
  stride_x: int32
  pad_y: int32
  pad_x: int32
  dilation_y: int32
  dilation_x: int32
  out_height: int32
  out_width: int32
  x: {in: dtype, shape: [batch, channels, in_height, in_width], strides: [image_step, channel_step, row_step, 1]}
defaults:
  stride_y: 1
  stride_x: 1
  pad_y: 0
  pad_x: 0
  dilation_y: 1
  dilation_x: 1
  # Larger ones pad more below and on the right.
  out_height: max((in_height + 2 * pad_y - dilation_y * (filter_height - 1) - 1) // max(stride_y, 1) + 1, 0)
  out_width: max((in_width + 2 * pad_x - dilation_x * (filter_width - 1) - 1) // max(stride_x, 1) + 1, 0)
accepts:
  filters, strides and dilations are 1 or more: >
    min(filter_height, filter_width, stride_y, stride_x, dilation_y, dilation_x) > 0
  padding is 0 or more: min(pad_y, pad_x) >= 0
  a padded image has sides below 2^30: >
    max(in_height + pad_y, in_width + pad_x, out_height * stride_y + filter_height * dilation_y,
        out_width * stride_x + filter_width * dilation_x) < 2**30
