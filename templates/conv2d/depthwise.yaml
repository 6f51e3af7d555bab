extends: conv2d/windows.yaml
summary: Depthwise cross-correlation of channels-last images, plus a bias, into NCHW maps
template: conv2d/depthwise.cu.j2
flops: 2 * batch * maps * out_height * out_width * filter_height * filter_width
args:
  x: {in: dtype, shape: [batch, channels, in_height, in_width], strides: [image_step, 1, row_step, column_step]}
  maps: int32
  w: {in: dtype, shape: [maps, 1, filter_height, filter_width]}
  bias: {in: dtype, shape: [maps], optional: true}
  y: {out: dtype, shape: [batch, maps, out_height, out_width]}
specialise:
  - filter_height: {values: [3, 7, 2], label: h}
    filter_width: {values: [3, 7, 5], label: w}
    stride_y: {values: [1, 1, 3], default: 1, label: sy}
    stride_x: {values: [1, 1, 2], default: 1, label: sx}
    dilation_y: {values: [1, 1, 2], default: 1, label: dy}
    dilation_x: {values: [1, 1, 3], default: 1, label: dx}
tunables:
  own_rows: {values: [4, 2, 1], label: rows}
  own_columns: {values: [8, 4], label: columns}
  warps: [4, 8]
derived:
  taps: filter_height * filter_width
  reach_down: (own_rows - 1) * stride_y + (filter_height - 1) * dilation_y + 1
  reach_across: (own_columns - 1) * stride_x + (filter_width - 1) * dilation_x + 1
constraints:
  filters, strides and dilations are 1 or more: >
    min(filter_height, filter_width, stride_y, stride_x, dilation_y, dilation_x) > 0
  # Longer float32 sums would have to go in runs.
  a filter has at most 100 taps: taps <= 100
  a patch covers under 64 rows and columns of the image: max(reach_down, reach_across) < 64
  the filter, the sums and a row of the image fit in registers: >
    (taps + own_rows * own_columns + min(reach_across, own_columns * filter_width)) * dtype.size <= 720
let:
  group_maps: maps // max(channels, 1)
  sets: ceil_div(maps, 32)
  patches_down: ceil_div(out_height, own_rows)
  patches_across: ceil_div(out_width, own_columns)
  patches: batch * patches_down * patches_across
accepts:
  the channels share the maps evenly: channels > 0 and maps % channels == 0
  patches, a map's area and a pixel's stride are 32-bit: >
    max(patches + warps, out_height * out_width, abs(column_step)) < 2**31
kernels:
  convolve:
    args: [auto: int32, column_step: int32]
    block: 32 * warps
    grid: ceil_div(patches, warps) * sets
    shared:
      filters: {type: dtype, shape: [32, taps | 1]}
      results: {type: dtype, shape: [32, own_rows * warps * own_columns | 1]}

classes:
  by: [batch * out_height * out_width * maps, out_width ** 4, (filter_height * filter_width) ** 4, stride_x ** 4]

prefers:
  # Few results need small patches, to occupy the GPU. So do narrow maps, whose stores are short.
  - {when: y.size < 2**20, use: {own_rows: 2, own_columns: 4, warps: 8}}
  - {when: out_width <= 8, use: {own_columns: 4}}

check:
  reference: conv2d/reference.py:depthwise
  terms: filter_height * filter_width
  edges: [in_height, in_width, channels]
  problems:
    - {batch: 2, channels: 35, maps: 35, in_height: reach_down + 2, in_width: reach_across + 1, pad_y: 1, pad_x: 2}
    - {batch: 3, channels: 3, maps: 6, in_height: reach_down, in_width: 2 * reach_across}
