summary: Exact products of residues on integer tensor cores, where a guard proves that to be accurate.
template: gemm/residues.cu.j2
takes_epilogue: true
fallback: "'split' if dtype == complex64 else 'warp_mma'"
pinned_only: spare_bytes < 0
derived:
  parts: 2 if dtype.is_complex else 1
  least_moduli: 8 if dtype == complex64 else 14 + parts
  height: 128
  width: 256
  stages: 4
  cluster: 2
  pack_ways: 8 * parts
  segment: 256 # panels
  tile: 32 # for the problems of the check
  texture: false
  full_tile: false
  load_width: 1
  index_bits: 64
constraints:
  in float32 the split product is faster: dtype != float32
  a cluster's tiles lie within one square of the guard: height == 128 and cluster in (1, 2) and width in (64, 128, 256)
  a segment's sums fit 31 bits: 0 < segment <= 256
requires:
  wgmma needs a Hopper GPU (compute capability 9.0): device.capability == 90
let:
  # The guard's bound grows with the root of k. Up to here, normal data takes at most 80% of what it allows.
  moduli: least_moduli + int(k * parts > (81920 if dtype == complex64 else 20480))
  tiles_down: round_up(ceil_div(m, height), cluster)
  tiles_across: ceil_div(n, width)
  tiles: tiles_down * tiles_across
  rows: tiles_down * height
  lines: rows + tiles_across * width if tiles else 0
  panels: max(ceil_div(k, 128), 1)
  patches_down: ceil_div(m, 16)
  patches_across: ceil_div(n, 32)
  patches: patches_down * patches_across
  squares_down: ceil_div(m, 256)
  squares_across: ceil_div(n, 256)
  squares: squares_down * squares_across
  # With more than these failed, the fallback does better by itself. `split` cannot leave out squares.
  most_failed: 0 if dtype == complex64 else squares // 4
  # Scratch may take 2.5 times A, B and C.
  modulus_bytes: parts * (lines * panels * 128 + patches * 512)
  spare_bytes: 5 * dtype.size * ((m + n) * k + m * n) // 2 - moduli * modulus_bytes - lines * 48 - squares - 4096
  # The guard may call for one more modulus. In complex64, `split` would be as fast.
  spare_moduli: int(dtype != complex64 and moduli == least_moduli and spare_bytes >= modulus_bytes)
accepts:
  counts of blocks and of terms are 32-bit: max(tiles * 64, lines * panels // 16, k) < 2**30
scratch:
  finished_squares: {type: bool, shape: [squares_across, squares_down]}
  tallies: {type: int32, shape: [2]}
  line_records: {type: float64, shape: [lines, 2 + 2 * parts]}
  packed: {type: uint8, shape: [lines, (moduli + spare_moduli) * parts, panels, 128]}
  products: {type: uint8, shape: [(moduli + spare_moduli) * parts, patches, 512]}
kernels:
  measure:
    args: &counts [auto: int32, rows: int64]
    dependent_launch: true
    block: 512
    min_blocks: 2
    grid: lines * dtype.size // 128
    shared:
      partial_sums: {type: float64, shape: [4 * dtype.size, 128 // dtype.size, parts, 3]}
  judge:
    args: *counts
    dependent_launch: true
    block: 256
    grid: squares
    shared:
      square_columns: {type: float64, shape: [256, 2 + 2 * parts], align: 16}
      worst_columns: {type: float64, shape: [8, 2 + 2 * parts], align: 16}
  pack:
    args: *counts
    dependent_launch: true
    block: 256
    min_blocks: 3
    grid: lines * pack_ways // 256 * panels
  multiply:
    args: *counts
    dependent_launch: true
    block: 384
    min_blocks: 1
    cluster: cluster
    grid: min(tiles * moduli * parts, device.multiprocessors // cluster * cluster)
    shared:
      staged_a: {type: uint16, shape: [stages, 1, height, 64], align: 1024}
      staged_b: {type: uint16, shape: [stages, 1, width, 64], align: 1024}
      barriers: {type: uint64, shape: [2 * stages + 2]}
  rebuild:
    args: *counts
    dependent_launch: true
    block: 256
    min_blocks: 2 if dtype == complex128 else 4
    grid: ceil_div(patches, 2)
check:
  edges: [] # Even the least problem multiplies whole tiles in each plane, which takes the emulator seconds.
  problems:
    - {m: 131, n: 9, k: 130}
    - {m: 0, n: 3, k: 3}
    - {m: 3, n: 3, k: 0}
    - {when: not device.emulated, m: 1, n: 1, k: 1}
    - {when: not device.emulated, m: 256, n: 512, k: 128}
    - {when: not device.emulated, m: 1281, n: 513, k: 700}
    - {when: not device.emulated, m: 1100, n: 1023, k: 129, inputs: gemm/reference.py:with_outliers}
    - {when: not device.emulated, m: 9, n: 17, k: 2 * segment * 128 + 1}
