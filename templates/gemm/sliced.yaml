extends: gemm/tiled.yaml
summary: The tiled product over slices of k, for results with too few tiles to fill the GPU.
template: gemm/sliced.cu.j2
takes_epilogue: true
pinned_only: slices == 1 or k < 256 # or the second launch costs more than it saves
tunables:
  square: [32, 16, 64]
  index_bits: {values: [32, 64], default: 32, label: i}
derived:
  tile: square
constraints:
  a square is one patch: square == patch
  64-bit indices are kept at one size only: square == 32 or index_bits == 32
let:
  # Enough to fill the GPU, while a slice repays its launch and scratch stays within twice the operands.
  wanted_slices: >
    min(device.multiprocessors * (2 if tile >= 64 else 1024 // threads) // max(tiles_down * tiles_across, 1),
        k // 64, 2 * k * (m + n) // max(m * n, 1))
  slice_depth: round_up(max(ceil_div(k, max(wanted_slices, 1)), 1), depth)
  slices: max(ceil_div(k, slice_depth), 1)
  gather_ways: 1 if slices <= 8 or m * n > 256 * device.multiprocessors else 8
scratch:
  partials: {type: dtype, shape: [slices, n, m]}
kernels:
  product:
    args: auto
    block: threads
    min_blocks: 2 if per_thread ** 2 * dtype.size == 128 else 0
    grid: [tiles_down, tiles_across, slices]
    shared:
      slab_a: {type: dtype, shape: slab}
      slab_b: {type: dtype, shape: slab}
  gather:
    args: auto
    block: 256
    grid: ceil_div(m * n * gather_ways, 256)
    shared:
      way_sums: {type: complex128 if dtype.is_complex else float64, shape: [256]}
check:
  problems:
    - {m: tile + 1, n: tile - 1, k: 200}
    - {m: 3, n: 2, k: 1201}
    - {m: 3, n: 2, k: 200, alpha: 0}
