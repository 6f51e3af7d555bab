# The launches of staged.cu.j2. An algorithm extends this, and derives the values that it uses:
#   height, width, depth             a job's tile, and the steps along k in one slab
#   threads, block_jobs, k_ways      in a block, and the threads that share one sum
#   stages, slabs_ahead              the slabs in shared memory, and those that are on their way
#   pitch_m, pitch_n, pitch_k        from one row of a panel to the next, where rows run along m, n or k
#   panel_a, panel_b                 the elements of a job's two panels
#   pitch_c, tile_size               the same for a tile of sums
#   kept_size                        the elements of shared memory before the slabs, for several jobs or for `multiply`
#   resident_blocks                  that keep one multiprocessor busy
#   evening_blocks                   the most for each, or 0, to which slices may go to even out the last wave
#   shortest_slice, longest_slice    of k, as powers of two
derived:
  parts: 2 if dtype.is_complex else 1
  texture: false
  full_tile: false
  index_bits: 64
requires:
  asynchronous copies need compute capability 8.0 or later: device.capability >= 80
let:
  tiles_down: ceil_div(m, height)
  tiles_across: ceil_div(n, width)
  tiles: tiles_down * tiles_across * matrices
  operand_size: (m + n) * k
  # Slices fill the GPU. More are taken if that shortens the busiest multiprocessor's work, where each adds a cost.
  few_slices: max(min(device.multiprocessors * resident_blocks * block_jobs // max(tiles, 1), k >> shortest_slice), 1)
  more_slices: max(min(device.multiprocessors * evening_blocks // max(tiles, 1), k * parts >> shortest_slice), 1)
  slice_cost: (3 << shortest_slice) // (4 * parts)
  evens_out: >
    evening_blocks > 0 and ceil_div(tiles * more_slices, device.multiprocessors) * (k // more_slices + slice_cost)
    < ceil_div(tiles * few_slices, device.multiprocessors) * (k // few_slices + min(few_slices - 1, 1) * slice_cost)
  # They also keep sums short. Scratch stays within twice the operands.
  wanted_slices: >
    min(max(more_slices if evens_out else few_slices, ((k - 1) >> longest_slice) + 1),
        2 * operand_size // max(m * n * matrices, 1))
  slice_depth: round_up(max(ceil_div(k, max(wanted_slices, 1)), 1), depth)
  slices: max(ceil_div(k, slice_depth), 1)
  gather_ways: 1 if slices <= 8 else 8 if slices <= 128 else 64
accepts:
  a slice is short enough for its sums and its counts: slice_depth <= 4 << longest_slice
scratch:
  partials: {type: dtype, shape: [slices if slices > 1 else 0, matrices, n, m]}
kernels:
  product:
    args: auto
    block: threads
    grid: ceil_div(tiles * slices, block_jobs)
    shared:
      staged: {type: dtype, shape: "kept_size + block_jobs * max(stages * (panel_a + panel_b), k_ways * tile_size)"}
  gather:
    when: slices > 1
    args: auto
    block: 256
    grid: ceil_div(m * n * matrices * gather_ways, 256)
    shared:
      way_sums: {type: complex128 if dtype.is_complex else float64, shape: [256]}
