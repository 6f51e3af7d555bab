summary: With a filter of one tap, each image is its own matrix of windows, for one batch of products.
template: conv2d/pointwise.cu.j2
plan: kerngen.ops.conv.pointwise:steps
constraints:
  in float32, gemm's scratch would grow with the whole batch: dtype == float64
accepts:
  each window is one pixel, and each pixel is one window: >
    filter_height == filter_width == stride_y == stride_x == 1 and pad_y == pad_x == 0
    and (out_height, out_width) == (in_height, in_width)
  there are pixels, and no gaps between their rows: x.size > 0 and (row_step == in_width or in_height == 1)
kernels:
  spread: {args: auto, block: 256, grid: "ceil_div(pixels * maps, 256)"}
check:
  problems:
    - {batch: 2, channels: 6, in_height: 7, in_width: 9, maps: 4, groups: 2, filter_height: 1, filter_width: 1}
