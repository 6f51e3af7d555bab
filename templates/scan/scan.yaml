summary: Running sums, minima or maxima along the middle axis
axes:
  dtype: [float32, float64, int32, int64, uint32, uint64]
  op: {values: [sum, min, max], default: sum}
  exclusive: {values: [false, true], default: false}
  reverse: {values: [false, true], default: false}
args:
  outer: int64
  n: int64
  inner: int64
  x: {in: dtype, shape: [outer, n, inner], strides: [x_outer, x_step, x_inner]}
  y: {out: dtype, shape: [outer, n, inner], strides: [y_outer, y_step, y_inner], in_place: x}

classes:
  by: [outer * inner, n, "min(inner, 32)"]
  across: [op, exclusive, reverse]

prefers:
  # Lines that lie side by side get a thread each if they are short or can fill the GPU, and else a block for several.
  - when: n <= 10 or inner >= 8 and abs(x_inner) < abs(x_step) and (n <= 64 or outer * inner >= 512 * device.multiprocessors)
    use: {algorithm: rows, lanes: 1}
  - when: inner >= 8 and abs(x_inner) < abs(x_step) and outer * inner >= 24 * device.multiprocessors
    use: {algorithm: columns, width: 32}
  - when: inner >= 8 and abs(x_inner) < abs(x_step) and n <= 4096 and (inner % 8 == 0 or x.size < 2**20)
    use: {algorithm: columns, width: 8}
  # Long ones would leave multiprocessors idle, so they are cut, although that may read them twice.
  - when: inner > 1 and abs(x_inner) < abs(x_step) and (inner >= 8 or n * inner * dtype.size >= 2**14)
    use: {algorithm: segments}
  # Other lines get lanes of a warp while they would leave most of a tile empty.
  - when: n <= 64 or n <= 512 and outer * inner >= 128 * device.multiprocessors
    use: {algorithm: rows, lanes: 8}
  - when: n <= 256 or n * dtype.size <= 12288 and outer * inner >= 8 * device.multiprocessors
    use: {algorithm: rows, lanes: 32}
  - when: n * dtype.size <= 16384
    use: {loads: 4}

algorithms:
  lookback:
    summary: One pass, in which each tile looks back at the totals of earlier ones in a fixed order.
    template: scan/lookback.cu.j2
    tunables:
      threads: {values: [256], default: 256}
      loads: [8, 4]
    derived:
      tile: threads * loads * 16 // dtype.size
    constraints:
      each of the seven levels has a warp: threads % 32 == 0 and threads >= 7 * 32
    let:
      tiles: ceil_div(n, tile)
      slots: tiles + (tiles >> 4) if tiles > 1 else 0
      # How far ahead to fetch, where L2 is large enough to keep it.
      ahead: 2 * device.multiprocessors * tile if device.capability >= 89 else n
    scratch:
      posts: {type: uint64, shape: [outer * inner, slots, dtype.size // 4], zero: true}
    kernels:
      scan:
        args: [auto, tiles: uint32]
        block: threads
        min_blocks: max(8192 // max(loads, 6) // threads, 1)
        grid: outer * inner * tiles
        shared:
          warp_totals: {type: dtype, shape: [threads // 32]}
          found: {type: dtype, shape: [threads // 32]}
    check:
      edges: [n]
      allow:
        block_order: A block waits only for earlier ones, and NVIDIA's GPUs start blocks in order.
      problems:
        - {outer: 1, n: 2 * tile + 5, inner: 1}
        - {outer: 2, n: 77, inner: 3}
        # Several levels of totals would take the checking emulator too long.
        - {when: not device.emulated, outer: 2, n: 33 * tile + 1, inner: 2}
        - {when: not device.emulated, outer: 1, n: 1400 * tile, inner: 1}

  rows:
    summary: Some lanes of a warp walk along each of many lines.
    template: scan/rows.cu.j2
    tunables:
      lanes: [32, 8, 1]
    derived:
      threads: 128
    constraints:
      lines share a warp evenly: 32 % lanes == 0
    kernels:
      scan:
        block: threads
        grid: ceil_div(outer * inner * lanes, threads)
    check:
      edges: [n]
      problems:
        - {outer: 1, n: 17 * lanes + 1, inner: 2}
        - {outer: threads // lanes + 1, n: 9, inner: 3}

  columns:
    summary: A block walks along several lines that lie side by side.
    template: scan/columns.cu.j2
    tunables:
      width: [32, 8]
    derived:
      threads: 512
    constraints:
      lines share a warp evenly: 32 % width == 0
    kernels:
      scan:
        block: threads
        min_blocks: 2
        grid: ceil_div(outer * inner, width)
        shared:
          warp_totals: {type: dtype, shape: [2, threads // 32, width]}
    check:
      edges: [n]
      problems:
        - {outer: 1, n: 128 * threads // width // dtype.size + 3, inner: 2}
        - {outer: 2, n: 21, inner: width + 1}

  segments:
    summary: A block walks along one segment of several lines, after a first pass for the segments' totals.
    template: scan/segments.cu.j2
    derived:
      threads: 256
      resident: 4
      own: 64 // dtype.size + 1
      carried: float64 if dtype == float32 and op == 'sum' else dtype
    let:
      # All lines that lie side by side, or equal groups of whole sectors.
      width: max(inner, 1) if inner <= 64 else round_up(ceil_div(inner, ceil_div(inner, 64)), 8)
      groups_across: ceil_div(inner, width)
      groups: outer * groups_across
      # One wave of blocks, unless they would read more of the earlier totals than of their own segments.
      least_span: 1 << max((ceil_log2(max(n, 1)) + 1) // 2, 8)
      span: >
        round_up(max(ceil_div(n, max(resident * device.multiprocessors // max(groups, 1), 1)), least_span),
                 threads // width * own)
      segments: ceil_div(n, span)
    scratch:
      sums: {type: carried, shape: ["max(segments - 1, 0)", outer * inner]}
    kernels:
      totals:
        args: auto
        block: threads
        min_blocks: resident
        grid: groups * max(segments - 1, 0)
        shared:
          partials: {type: carried, shape: [2, threads]}
      scan:
        args: auto
        block: threads
        min_blocks: resident
        grid: groups * segments
        shared:
          partials: {type: carried, shape: [2, threads]}
          staged: {type: dtype, shape: [own * threads]}
    check:
      edges: [n]
      problems:
        - {outer: 1, n: 2 * threads // 3 * own + 3, inner: 3}
        - {outer: 2, n: 300, inner: 65}
        - {when: not device.emulated, outer: 1, n: 5 * device.multiprocessors * threads * own + 1, inner: 3}
        - {when: not device.emulated, outer: 1, n: 100000, inner: 50}

  kogge_stone: &kogge_stone
    summary: The Kogge-Stone network on each tile, with the tiles' totals scanned and joined back.
    template: scan/kogge_stone.cu.j2
    tunables:
      tile: {values: [512], default: 512}
    derived:
      threads: tile
    constraints:
      the network needs a power of two: tile > 1 and tile & (tile - 1) == 0
    let:
      tiles: ceil_div(n, tile)
    scratch:
      sums: {type: dtype, shape: [outer * inner, tiles if tiles > 1 else 0]}
    kernels:
      tiles: &tile_scan
        args: auto
        block: threads
        grid: outer * inner * tiles
        shared:
          staged: {type: dtype, shape: [tile]}
      totals: {<<: *tile_scan, when: tiles > 1, grid: outer * inner}
      spread: {when: tiles > 1, args: auto, block: threads, grid: outer * inner * tiles}
    check:
      edges: [n]
      problems:
        - {outer: 1, n: 2 * tile + 5, inner: 1}
        - {outer: 2, n: tile + 1, inner: 2}
        - {when: not device.emulated, outer: 2, n: 2 * tile * tile + 5, inner: 1}

  brent_kung:
    <<: *kogge_stone
    summary: The Brent-Kung tree on each tile, with the tiles' totals scanned and joined back.
    template: scan/brent_kung.cu.j2
    derived:
      threads: tile // 2

check:
  reference: scan/reference.py:reference
  inputs: scan/reference.py:drifting
  terms: n
