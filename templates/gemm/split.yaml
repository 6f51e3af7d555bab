extends: lib/repair.yaml
summary: Three float16 tensor-core products, guarded so that they are as accurate as float32.
template: gemm/split.cu.j2
takes_epilogue: true
pinned_only: spare_bytes < 0
tunables:
  height: {values: [128, 64], default: 128}
  width: {values: [128, 64, 256], default: 128}
  stages: {values: [3, 4], default: 3}
  cluster: {values: [1, 2], default: 1}
derived:
  parts: 2 if dtype.is_complex else 1
  panel: 32 # of k, in one stage
  segment: 128 # panels
  tile: height * width // 128 # the columns of a warpgroup
  probed_from: 2**35 # real products, from where one more launch costs under 1%
  texture: false
  full_tile: false
  load_width: 1
  index_bits: 64
constraints:
  the split product is for single precision: dtype.real == float32
  a tile has 64 or 128 rows, and 64, 128 or 256 columns: height in (64, 128) and width in (64, 128, 256)
  256 columns go with 64 rows of real numbers: width < 256 or (height == 64 and parts == 1)
  complex numbers gain nothing from a fourth stage: stages <= 3 or parts == 1
  clusters are kept at the largest tiles only: cluster == 1 or tile == 128
  blocks share a panel evenly: cluster in (1, 2, 4, 8)
requires:
  wgmma needs a Hopper GPU (compute capability 9.0): device.capability == 90
let:
  tiles_down: round_up(ceil_div(m, height), cluster)
  tiles_across: ceil_div(n, width)
  tiles: tiles_down * tiles_across
  rows: tiles_down * height
  lines: rows + tiles_across * width if tiles else 0
  panels: ceil_div(k, panel)
  # Scratch may take 2.5 times the operands, and a bit for each result.
  spare_bytes: >
    dtype.size * (5 * (m + n) * k // 2 - lines * (panels * panel + 18)
                  - (min(tiles, device.multiprocessors) * height * width if panels > segment else 0))
    - (tiles * (max(height * width, 8192) + 64) - m * n) // 8 - 4096
  # Enough slices to fill the GPU, while each repays the two further launches.
  # If one wave of blocks would leave much of it idle and k is long, they fill four.
  one_wave: max(device.multiprocessors // max(tiles, 1), 1)
  four_waves: 4 * device.multiprocessors // max(tiles, 1)
  wanted_slices: >
    min(four_waves if panels >= 64 * four_waves
        and 6 * (-tiles * one_wave % device.multiprocessors) > device.multiprocessors else one_wave,
        panels * height * width * parts >> 17, spare_bytes // max(m * n * dtype.size, 1))
  slice_panels: max(ceil_div(panels, max(wanted_slices, 1)), 1)
  slices: max(ceil_div(panels, slice_panels), 1)
  gather_ways: 1 if slices <= 8 or m * n > 256 * device.multiprocessors else 8
  # The repair is twice as fast if three bfloat16 pieces fit where the two float16 halves were.
  repacks: int(spare_bytes >= dtype.size * (lines * panels * panel // 2 + (slices * m * n if slices > 1 else 0)))
  blocks: min(tiles * slices, device.multiprocessors // cluster * cluster)
  # A block packs whole lines if they are short, and still in L2 when it reads them again.
  pack_ways: 8 if 4 < panels <= 64 and (m + n) * k * dtype.size <= 2**25 else 1
  stretch: panels if pack_ways > 1 else 8 // parts
  stretches: max(ceil_div(panels, stretch), 1)
  strips: lines // 64 * pack_ways * stretches
  # Samples show whether the float16 products are worth making.
  probed_tiles: min(tiles, 128) if slices == 1 and m * n * k * parts * parts >= probed_from else 0
accepts:
  counts of tiles and of terms are 32-bit: max(tiles, k) < 2**30
scratch:
  peaks: {type: uint32, shape: [lines if stretches > 1 else 0, parts], zero: true}
  surveys: {type: uint64, shape: [lines, 4 + 4 * parts]}
  backlog: {type: uint32, shape: [2 + 2 * (tiles + tiles_down + tiles_across)]}
  flags: {type: uint64 if tile == 128 else uint32, shape: [tiles, 256]}
  probe_votes: {type: int32, shape: []}
  packed: {type: uint16, shape: [lines, panels, parts, (2 + repacks) * panel]}
  set_aside: {type: dtype, shape: [blocks if slice_panels > segment else 0, height, width]}
  partials: {type: dtype, shape: [slices if slices > 1 else 0, n, m]}
  finished_squares: {type: bool, shape: ["ceil_div(n, 256)", "ceil_div(m, 256)"], optional: true} # from `residues`
kernels:
  measure: &measure
    when: stretches > 1
    args: &counts [auto: int32, rows: int64]
    dependent_launch: true
    block: 256
    min_blocks: 4
    grid: strips
    shared:
      found: {type: uint32, shape: [parts, 64]}
  pack: {<<: *measure, when: true, min_blocks: 5 - parts}
  probe: {args: *counts, dependent_launch: true, block: 512, grid: probed_tiles}
  multiply:
    args: *counts
    dependent_launch: true
    block: 384
    min_blocks: 1
    cluster: cluster
    grid: blocks
    shared:
      staged_a: {type: uint16, shape: [stages, parts, height, 2 * panel], align: 1024}
      staged_b: {type: uint16, shape: [stages, parts, width, 2 * panel], align: 1024}
      group_lines: {type: float32, shape: [2, 64 + tile, 8 + 4 * parts], align: 16}
      barriers: {type: uint64, shape: [2 * stages + 2]}
  gather: &gather
    when: slices > 1
    args: *counts
    dependent_launch: true
    block: 256
    grid: ceil_div(m * n * gather_ways, 256)
    shared:
      way_sums: {type: complex128 if dtype.is_complex else float64, shape: [256]}
  repair:
    args: *counts
    dependent_launch: true
    block: 256
    min_blocks: 1
    grid: blocks
    shared:
      slabs: {type: uint32, shape: [slab_words], align: 1024}
      repair_state: {type: uint64, shape: [state_words], align: 16}
  regather: *gather
check:
  problems:
    - {m: height + 1, n: width - 1, k: (stages + 1) * panel + 1}
    - {m: height * device.multiprocessors + 1, n: 8, k: panel}
    - {m: height + 5, n: 70, k: panel + 1, inputs: gemm/reference.py:with_outliers}
    - {m: height, n: width, k: 3 * panel + 1, inputs: gemm/reference.py:with_outliers}
    # Slices, and totals that are set aside twice, would take the emulator too long.
    - {when: not device.emulated, m: height + 5, n: width + 70, k: 2500, inputs: gemm/reference.py:with_outliers}
    - {when: not device.emulated, m: 2 * height, n: width - 1, k: 2500, inputs: gemm/reference.py:with_extremes}
    - {when: not device.emulated, m: height, n: width, k: 900, alpha: 0}
    - {when: not device.emulated, m: 9, n: 17, k: (2 * segment + 1) * panel + 1}
