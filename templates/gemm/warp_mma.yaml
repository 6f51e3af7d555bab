extends: gemm/staged.yaml
label: mma
summary: Tensor cores by mma.sync, with no packing pass. Single precision is split into float16 halves, and guarded.
template: gemm/warp_mma.cu.j2
takes_epilogue: true
tunables:
  block_tile: {values: [64, 32, 128], label: tile}
  for_ampere: {values: [false, true], label: ampere}
derived:
  parts: 2 if dtype.is_complex else 1
  height: block_tile
  width: block_tile
  tile: block_tile
  depth: 32 if dtype == float32 else 16
  warp_height: 64 if tile == 128 else 32
  warp_width: 16 if tile == 32 or dtype == complex128 else 32
  threads: 32 * tile * tile // (warp_height * warp_width)
  block_jobs: 1
  k_ways: 1
  # The split is done with a slab before it multiplies, so it can fetch one further ahead.
  stages: 2 if dtype.real == float32 else 4 if tile == 32 else 3
  slabs_ahead: 2 if dtype.real == float32 else stages - 1
  # These keep the reads of a warp in different banks.
  pitch_k: depth + (2 if dtype == complex64 else 4)
  pitch_m: tile + (0 if dtype.real == float32 else 32 // dtype.size)
  pitch_n: pitch_m
  pitch_c: tile + 16 // dtype.size
  panel_a: max(tile * pitch_k, depth * pitch_m)
  panel_b: panel_a
  tile_size: tile * pitch_c
  kept_size: (160 + 8 * parts) * threads // dtype.size if dtype.real == float32 else 0
  resident_blocks: 256 // threads
  shortest_slice: 8
  longest_slice: 12 if dtype.real == float32 else 14
constraints:
  a tile is 32 or 64 wide, or 128 for real numbers: tile in (32, 64) or (tile == 128 and parts == 1)
requires:
  a GPU before Hopper needs for_ampere: for_ampere or device.capability >= 90
check:
  problems:
    - {m: tile + 1, n: tile - 1, k: (stages + 1) * depth + 1}
    - {m: 9, n: 5, k: 1100}
    - {m: 3, n: 2, k: 600, alpha: 0}
    - {when: dtype.real == float32, m: tile + 5, n: tile, k: depth + 1, inputs: gemm/reference.py:with_outliers}
    # More tiles than a band, and sums that move to their totals twice in one slice.
    - {m: 17 * tile, n: tile + 1, k: 1}
    - {when: not device.emulated, m: 17 * tile, n: 32 * tile, k: 1100}
