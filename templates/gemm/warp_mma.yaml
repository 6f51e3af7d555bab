extends: gemm/staged.yaml
label: mma
summary: Tensor cores by mma.sync, with no packing pass. It sums in float64, or splits single precision into float16 halves.
template: gemm/warp_mma.cu.j2
takes_epilogue: true
tunables:
  block_tile: {values: [64, 16, 32, 128], label: tile}
  splits: {values: [false, true], label: split}
  for_ampere: {values: [false, true], label: ampere}
derived:
  parts: 2 if dtype.is_complex else 1
  aligned: false
  load_width: 16 // dtype.size if aligned else 1
  height: block_tile
  width: block_tile
  tile: block_tile
  block_jobs: 1
  # Small tiles serve calls that wait on memory, so they have deep slabs, which several warps share.
  k_ways: 8 // parts if tile == 16 else 2 // parts if tile == 32 else 1
  warp_height: 16 if tile * tile <= 512 * parts else max(tile // 2, 32)
  warp_width: 16 if tile <= 32 else 32
  threads: 32 * k_ways * height * width // (warp_height * warp_width)
  depth: 32 // parts if splits else 16 // parts if tile >= 64 else 8 * k_ways if k_ways > 1 else 32
  # The split is done with a slab before it multiplies, so it can fetch one further ahead.
  stages: 2 if splits else 4 if depth == 8 * k_ways else 3
  slabs_ahead: 2 if splits else stages - 1
  # These keep the reads of a warp in different banks.
  pitch_k: depth + (4 // parts if splits else 4)
  pitch_m: height + (0 if splits else 32 // dtype.size)
  pitch_n: width + (0 if splits else 32 // dtype.size)
  pitch_c: height + 16 // dtype.size
  panel_a: max(height * pitch_k, depth * pitch_m)
  panel_b: max(width * pitch_k, depth * pitch_n)
  tile_size: width * pitch_c
  kept_size: (160 + 8 * parts) * threads // dtype.size if splits else 0
  resident_blocks: 3 if tile * parts < 128 else 2
  shortest_slice: 13 - ceil_log2(tile * parts)
  longest_slice: 12 if splits else 14
constraints:
  a tile is 16, 32, 64 or 128 wide: tile in (16, 32, 64, 128)
  only single precision is split, in tiles of 64 or more: not splits or (dtype.real == float32 and tile >= 64)
  a tile of 128 is for float64, or float32 that is split: tile < 128 or dtype == (float32 if splits else float64)
requires:
  a GPU before Hopper needs for_ampere: for_ampere or device.capability >= 90
scratch:
  finished_squares: {type: bool, shape: ["ceil_div(n, 256)", "ceil_div(m, 256)"], optional: true} # from `residues`
check:
  problems:
    - {m: tile + load_width, n: tile - load_width, k: (stages + 1) * depth + load_width}
    - {m: 12 if aligned else 9, n: 4 if aligned else 5, k: (8 << shortest_slice) + 4}
    - {m: 4, n: 4, k: 8 << shortest_slice, alpha: 0}
    - {when: splits, m: tile + 4, n: tile, k: depth + 4, inputs: gemm/reference.py:with_outliers}
    # More tiles than a band, and sums that move to their totals twice in one slice.
    - {m: 17 * tile, n: tile + load_width, k: load_width}
    - {when: not device.emulated, m: 33 * tile, n: 32 * tile, k: 1100}
