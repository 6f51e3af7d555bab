# The launches of staged.cu.j2. An algorithm extends this, and derives the values that it uses:
#   height, width, depth             a job's tile, and the steps along k in one slab
#   threads, block_jobs, k_ways      in a block, and the threads that share one sum
#   stages, slabs_ahead              the slabs in shared memory, and those that are on their way
#   pitch_m, pitch_n, pitch_k        from one row of a panel to the next, where rows run along m, n or k
#   panel_a, panel_b                 the elements of a job's two panels
#   pitch_c, tile_size               the same for a tile of sums
#   kept_size                        the elements of shared memory before the slabs, for several jobs or for `multiply`
#   resident_blocks                  that keep one multiprocessor busy
#   shortest_slice, longest_slice    of k, as powers of two
derived:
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
  # Slices fill the GPU, or its last wave. They are used if they shorten the busiest multiprocessor's work, in half steps.
  # Waiting for memory adds half a wave, each tile of partial sums is written and read, and `gather` is one more launch.
  places: device.multiprocessors * block_jobs
  waves: ceil_div(tiles, places)
  filling_slices: max(min((resident_blocks + 3 * (waves - 1)) * places // max(tiles, 1), k >> shortest_slice), 1)
  partial_steps: 16 * dtype.size // (4 if dtype.is_complex else 1)
  slices_pay: >
    2 * ceil_div(tiles * filling_slices, places) * (k // filling_slices + partial_steps) + k // filling_slices
    + 3 * 2**shortest_slice < (2 * waves + 1) * k
  # They also keep sums short. Scratch stays within twice the operands.
  wanted_slices: >
    min(max(filling_slices if slices_pay else 1, ((k - 1) >> longest_slice) + 1),
        2 * operand_size // max(m * n * matrices, 1))
  slice_depth: round_up(max(ceil_div(k, max(wanted_slices, 1)), 1), depth)
  slices: max(ceil_div(k, slice_depth), 1)
  # Threads share a result only where the results alone would leave the GPU idle.
  gather_ways: 1 if slices <= 8 or m * n * matrices > 256 * device.multiprocessors else 8 if slices <= 128 else 64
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
