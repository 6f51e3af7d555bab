extends: conv2d/windows.yaml
summary: Cross-correlation of NCHW images with filters, plus a bias
flops: 2 * batch * maps * out_height * out_width * group_channels * filter_height * filter_width
args:
  maps: int32
  groups: int32
  group_channels: int32
  w: {in: dtype, shape: [maps, group_channels, filter_height, filter_width]}
  bias: {in: dtype, shape: [maps], optional: true}
  y: {out: dtype, shape: [batch, maps, out_height, out_width]}
defaults:
  groups: 1
  group_channels: channels // max(groups, 1)
let:
  group_maps: maps // groups
  terms: group_channels * filter_height * filter_width
  area: out_height * out_width
  pixels: batch * area
accepts:
  the groups share the channels and the maps evenly: >
    groups > 0 and channels == groups * group_channels and maps % groups == 0
  a filter has under 2^30 weights: group_channels * filter_height * filter_width < 2**30

# Narrow, since a neighbour's strips or tiles would be padded otherwise.
classes:
  by:
    - batch * out_width * out_height
    - out_height ** 8
    - (maps // groups) ** 4
    - (group_channels * filter_height * filter_width) ** 4
    - (filter_width * stride_x ** 2 * dilation_x) ** 4
    - groups

prefers:
  # In float64, only gemm has tensor cores. Small images would leave its tiles half empty,
  # and a bias costs two more passes over y, which short sums cannot repay.
  - when: >
      dtype == float64 and device.capability in (80, 90)
      and (out_height * out_width >= 48 or batch == 1) and group_channels >= (64 if bias.size else 3)
    use: {algorithm: pointwise}
  # Unrolling pays where many maps share each window, or where few pixels have long sums. Each group costs a launch.
  - when: >
      dtype == float64 and device.capability in (80, 90) and (
        maps >= 96 * groups and w.size >= 96 * maps * (groups + 1)
        or batch * out_height * out_width * groups <= 2**13 and group_channels >= 16 * groups and w.size >= 64 * maps)
    use: {algorithm: im2col}
  # Gathering pays where many maps share each window, or where few results have long sums.
  - when: >
      maps > 16 * groups and w.size >= 48 * maps and batch * out_height * out_width * w.size >= 2**25
      or w.size >= 384 * maps and (maps > 12 * groups or maps >= 8 * groups and y.size < 2**19)
    use: {algorithm: implicit}
  - use: {algorithm: [blocked, implicit, tiled]}

  # The narrowest tile that covers the maps or leaves blocks to spare, or else the least padded.
  - when: maps <= 16 * groups
    use: {width: 16}
  - when: maps <= 32 * groups or y.size <= 32 * 64 * device.multiprocessors
    use: {width: 32}
  - when: >
      y.size > 64 * 112 * device.multiprocessors
      and 3 * ceil_div(maps, 128 * max(groups, 1)) <= 2 * ceil_div(maps, 64 * max(groups, 1))
    use: {width: 128}
  # The largest bundle that repeats few channels.
  - {when: 4 * (-group_channels % 32) <= group_channels, use: {bundle: 32}}
  - {when: 4 * (-group_channels % 16) <= group_channels, use: {bundle: 16}}
  - {when: 4 * (-group_channels % 8) <= group_channels, use: {bundle: 8}}
  - {when: 'round_up(group_channels, 3) < round_up(group_channels, 4)', use: {bundle: 3}}
  - use: {bundle: [4, 3]}
  # Sliding wastes lines on narrow images, and on panels that one column of the filter cannot fill.
  - when: group_channels * filter_height < 24 or out_width < (filter_width - 1) * dilation_x
    use: {slide: false}

  # Few results need small strips, to occupy the GPU.
  - {when: y.size < 2**16, use: {own_maps: 1, own_rows: 1}}
  - {when: y.size < 2**20 and maps > 2 * groups, use: {own_maps: 4, own_rows: [2, 1]}}
  - {when: y.size < 2**20 and out_height > 2, use: {own_rows: 4}}
  # Otherwise a set is as many maps as need little padding.
  - {when: maps <= groups, use: {own_maps: 1}}
  - {when: maps <= 2 * groups, use: {own_maps: 2}}
  - {when: maps <= 4 * groups, use: {own_maps: 4}}
  - {when: '-(maps // max(groups, 1)) % 16 >= 8 and maps < 64 * groups', use: {own_maps: 8}}
  # Sums in runs need twice the registers, unless there are enough results to repay totals in memory.
  - when: >
      dtype == float32 and w.size > 100 * maps
      and (w.size < 160 * maps or y.size < 2**24 or -out_height % 7 >= -out_height % 8)
    use: {own_maps: 8}
  # Tall strips save loads, but many maps do that too, and short sums gain more from many threads.
  - {when: out_height == 1, use: {own_rows: 1}}
  - {when: out_height == 2, use: {own_rows: 2}}
  - when: >
      out_height <= 4 or maps <= groups and stride_y > 1
      or maps > 4 * groups and (w.size < 160 * maps or y.size < 2**24)
    use: {own_rows: 4}
  - when: maps <= groups and 6 * (-out_height % 16) <= out_height
    use: {own_rows: 16}
  - {when: -out_height % 7 < -out_height % 8, use: {own_rows: 7}}
  - use: {own_rows: [8, 4], full_tile: true}

algorithms:
  direct:
    summary: A thread for each result.
    template: conv2d/direct.cu.j2
    tunables:
      threads: [256, 128]
    kernels:
      convolve:
        block: threads
        grid: ceil_div(pixels * maps, threads)

  tiled:
    summary: A block for each square of results, with its input and the filter in shared memory.
    template: conv2d/tiled.cu.j2
    tunables:
      tile: [16, 8]
    let:
      tiles_down: ceil_div(out_height, tile)
      tiles_across: ceil_div(out_width, tile)
      patch_height: (tile - 1) * stride_y + (filter_height - 1) * dilation_y + 1
      patch_width: (tile - 1) * stride_x + (filter_width - 1) * dilation_x + 1
    kernels:
      convolve:
        args: [auto: int32, channels]
        block: [tile, tile]
        grid: batch * maps * tiles_down * tiles_across
        dynamic_shared: (patch_height * patch_width + filter_height * filter_width) * dtype.size

  im2col:
    summary: The windows are unrolled into a matrix, a piece at a time, for gemm.
    template: conv2d/unrolled.cu.j2
    plan: kerngen.ops.conv.pieces:steps
    tunables:
      mebibytes: {values: [256, 1], default: 256, label: mib} # in a piece. gemm's scratch may add 2.5 times that
    let:
      room: (mebibytes << 20) // max(dtype.size * (groups * terms + maps), 1)
      piece: min(max(room - room % 128 if room > 128 else room, 1), pixels)
      pieces: ceil_div(pixels, max(piece, 1))
      first: 0
      count: piece
    accepts:
      a call has 200 steps for each MiB of a piece at most: pieces * (groups + 2) <= 200 * min(mebibytes, 500)
    scratch:
      columns: {type: dtype, shape: [groups * terms * piece]}
      product: {type: dtype, shape: [maps * piece]}
    kernels:
      unroll: {args: auto, block: 256, grid: "ceil_div(channels * count, 256)"}
      place: {args: auto, block: 256, grid: "ceil_div(maps * count, 256)"}
    check:
      problems:
        - {when: mebibytes == 1, batch: 3, channels: 4, in_height: 40, in_width: 45, maps: 2, groups: 2,
           filter_height: 4, filter_width: 4}

  blocked: conv2d/blocked.yaml
  implicit: conv2d/implicit.yaml
  pointwise: conv2d/pointwise.yaml

check:
  reference: conv2d/reference.py:reference
  terms: group_channels * filter_height * filter_width
  edges: [in_height, in_width, maps]
  problems:
    - {batch: 2, channels: 2, in_height: 5, in_width: 6, maps: 3, filter_height: 3, filter_width: 2, pad_y: 1, pad_x: 2}
    - {batch: 2, channels: 4, in_height: 11, in_width: 9, maps: 6, groups: 2, filter_height: 2,
       filter_width: 3, stride_y: 2, stride_x: 3, pad_y: 3, dilation_y: 3, dilation_x: 2, out_width: 4}
