extends: lib/repair.yaml
summary: The guarded product on tensor cores, whose producers gather the windows from the image.
template: conv2d/implicit.cu.j2
specialise:
  - filter_height: {values: [3, 1, 2], label: h}
    filter_width: {values: [3, 1, 5], label: w}
    dilation_x: {values: [1, 1, 2], default: 1, label: dx}
tunables:
  width: [64, 128, 32, 16]
  bundle: [32, 16, 8, 4, 3]
  slide: [true, false]
derived:
  height: 128
  parts: 1
  panel: 32
  shifts: filter_width if slide else 1
  halo: (shifts - 1) * dilation_x
  segment: 96 // max(shifts, 1) # so many equal sums lose 12 eps at most
  overlaps: slide and width < 128
  producers: 2 if slide or width == 128 else 3
  # As many as are of use, and fit beside the maps' facts. L1 needs what is left.
  stages: min(producers + 2, (227 * 1024 - 128 * (width + 1)) // (136 * round_up(height + halo, 8) + 128 * shifts * width))
  cluster: 1
  repairers: 2 if width < 128 else 1 # blocks of the repair that fit on a multiprocessor
constraints:
  the split product is for single precision: dtype == float32
  a tile has 16, 32, 64 or 128 maps: width in (16, 32, 64, 128)
  a bundle fits in a panel: 1 <= bundle <= panel
  a filter has 1 to 2^30 taps: min(filter_height, filter_width) > 0 and filter_height * filter_width < 2**30
  a dilation is 1 or more: dilation_x > 0
  sliding takes a filter that is 2 to 17 pixels wide: not slide or (filter_width > 1 and 0 < halo <= 16)
  shared memory holds a stage for each producer: stages >= producers
requires:
  wgmma needs a Hopper GPU (compute capability 9.0): device.capability == 90
let:
  # With a halo, the padding right of one row may also be the padding left of the next.
  pitch: out_width + halo - max(min(halo, pad_x, out_width + halo - pad_x - in_width), 0)
  places: batch * out_height * pitch if out_width else 0
  tiles_down: ceil_div(places, height - halo)
  group_tiles: ceil_div(group_maps, width)
  tiles_across: groups * group_tiles
  tiles: tiles_down * tiles_across
  panels: ceil_div(ceil_div(group_channels, bundle) * filter_height * filter_width // shifts, panel // bundle)
  # Blocks share the last tiles along k, up to four to one, where that saves each eight short sums.
  blocks: min(tiles * max(min(panels * shifts // 8, panels, 4), 1), device.multiprocessors)
  whole_tiles: >
    max(tiles // blocks - 1, 0) * blocks if tiles and panels * shifts * (-tiles % blocks) >= 8 * blocks else tiles
  share: ceil_div((tiles - whole_tiles) * panels, max(blocks, 1))
accepts:
  sliding needs a stride of 1 along the rows: stride_x == 1 or not slide
  a group needs a whole bundle of channels: group_channels >= bundle
  counts and the offsets within a window are 32-bit: >
    max(places + height, area, 2 * tiles, tiles_across * width, 4 * panels * shifts * device.multiprocessors * panel,
        group_channels * abs(channel_step) + filter_height * dilation_y * abs(row_step)
        + filter_width * dilation_x) < 2**31
scratch:
  packed: {type: uint16, shape: [tiles_across, panels, shifts, width, 3 * panel]} # two halves, or the repair's three pieces
  map_facts: {type: float32, shape: [tiles_across, width, 4]}
  ready: {type: int32, shape: [blocks, 8]}
  handed: {type: float32, shape: [blocks if share else 0, width // 2 + 4, 256]}
  backlog: {type: uint32, shape: [2 + 2 * (tiles + tiles_down + tiles_across)]}
  flags: {type: "[uint8, uint16, uint32, uint64][ceil_log2(width) - 4]", shape: [tiles, 256]}
  set_aside: {type: dtype, shape: [repairers * blocks if panels > segment else 0, height, width]}
kernels:
  pack:
    args: [auto: int32]
    block: 256
    grid: tiles_across * width if tiles else 0
    shared:
      found: {type: uint64, shape: [2]}
  multiply:
    args: [auto: int32, channel_step: int32, row_step: int32, tiles_across, group_tiles]
    block: 128 * producers + 256
    min_blocks: 1
    grid: blocks
    shared:
      staged_a: {type: uint16, shape: [stages, "round_up(height + halo, 8)", 2 * panel], align: 1024}
      staged_b: {type: uint16, shape: [stages, shifts, width, 2 * panel], align: 1024}
      warp_maps: {type: float32, shape: [8, width, 4], align: 16}
      scales: {type: float32, shape: [stages, height + halo, 2], align: 8}
      barriers: {type: uint64, shape: [2 * stages + 2]}
  repair:
    args: [auto: int32, channel_step: int32, row_step: int32, tiles_across, group_tiles]
    block: 256
    min_blocks: repairers
    grid: repairers * blocks
    shared:
      slabs: {type: uint32, shape: [slab_words], align: 1024}
      repair_state: {type: uint64, shape: [state_words], align: 16}
      tile_windows: {type: int64, shape: [height, 2]}
check:
  edges: [batch]
  problems:
    - batch: 2
      channels: 2 * bundle + 2
      in_height: filter_height + 6
      in_width: filter_width + 9
      maps: 2 * (width + 1) if filter_width == 1 else 6
      groups: 2
      inputs: conv2d/reference.py:with_outliers
    # Several blocks to one tile.
    - {batch: 1, channels: 'ceil_div(26, filter_height * filter_width) * panel', in_height: filter_height,
       in_width: filter_width * dilation_x, maps: 2, inputs: 'conv2d/reference.py:with_outliers'}
    # Several waves, and totals that are set aside twice, would take the emulator too long.
    - {when: not device.emulated, batch: 150, channels: 96, in_height: filter_height + 10,
       in_width: filter_width * dilation_x + 10, maps: width + 1}
    - {when: not device.emulated, batch: 4 * device.multiprocessors, channels: 6400 // (filter_height * filter_width),
       in_height: filter_height, in_width: filter_width * dilation_x + 28, maps: 2}
