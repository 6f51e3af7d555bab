# Chooses the algorithm of gemm, its batches and symm by one estimate of its time. docs/shapes.md explains it.
extends: gemm/tiles.yaml

# In nanoseconds. Each rule below gives its tile, the `cuts` that it may make in 8,192 steps of k, and its times:
#   start            of the whole call
#   block            of each block, besides its steps
#   multiply, load   of one step of a block, for each real product in a term and each byte in an entry
#   wait             of one step, for memory, which other blocks do not hide
#   read, write      of a kilobyte of the operands, and of the result
estimate:
  steps: k
  count: 1
  # Of a multiprocessor's arithmetic, against an H200's. Cards without float64 tensor cores mostly have a 32nd of the rate.
  slowness: 1 if device.capability == 90 else 2 if device.capability == 80 else 1 if dtype.real == float32 else 32
  step: multiply * slowness * (4 if dtype.is_complex else 1) + load * dtype.size
  kilobytes: count * dtype.size / 1000
  tiles: (m + tile - 1) // tile * ((n + tile - 1) // tile) * count
  slices: max(min(4 * device.multiprocessors // max(tiles, 1), steps * cuts // 8192), 1)
  whole: -(-tiles // device.multiprocessors) * (block + steps * step) + steps * wait
  sliced: >
    -(-tiles * slices // device.multiprocessors) * (block + steps / slices * step) + steps / slices * wait
    + 3200 + slices * m * n * kilobytes / 2
  cost: start + min(whole, sliced) + ((m + n) * steps * read + m * n * write) * kilobytes

# The times are fitted to an H200, by python -m benchmarks.fit. A family passes over the rules for variants that it lacks.
prefers:
  - use: {algorithm: tiled, tile: 16}
    with: {tile: 16, cuts: 0, start: 4100, block: 160, multiply: 0.52, load: 0.78, wait: 13, read: 0.041, write: 0.15}
  - use: {algorithm: tiled, tile: 32}
    with: {tile: 32, cuts: 0, start: 4200, block: 260, multiply: 2, load: 2.7, wait: 9, read: 0.053, write: 0.28}
  - use: {algorithm: tiled, tile: 64}
    with: {tile: 64, cuts: 0, start: 4900, block: 570, multiply: 17, load: 5, wait: 7, read: 0.028, write: 0.32}
  - use: {algorithm: sliced, square: 16}
    with: {tile: 16, cuts: 128, start: 6800, block: 260, multiply: 0.63, load: 0.78, wait: 1.5, read: 0.015, write: 0.86}
  - use: {algorithm: sliced, square: 32}
    with: {tile: 32, cuts: 128, start: 6800, block: 0, multiply: 3.4, load: 2.1, wait: 0, read: 0.11, write: 1.8}
  - use: {algorithm: sliced, square: 64}
    with: {tile: 64, cuts: 128, start: 4800, block: 0, multiply: 15, load: 5, wait: 17, read: 0.031, write: 1.8}
  # Only where memory sets the pace. A small call would not repay the compile of a kernel for its sizes.
  - when: >
      device.capability >= 80 and a.size + b.size + c.size >= 2**18 and m * n * k <= 8 * (m * n + (m + n) * k)
    use: {algorithm: thin}
    with: {tile: 2, cuts: 64, start: 9000, block: 0, multiply: 0.003, load: 0.005, wait: 0, read: 0.21, write: 0.21}
  - when: &fast_float64 device.capability in (80, 90)
    use: {algorithm: warp_mma, block_tile: 16, splits: false}
    with: {tile: 16, cuts: 16, start: 4000, block: 680, multiply: 0.54, load: 0.34, wait: 2, read: 0.038, write: 0}
  - when: *fast_float64
    use: {algorithm: warp_mma, block_tile: 32, splits: false}
    with: {tile: 32, cuts: 32, start: 4500, block: 280, multiply: 3.6, load: 0.31, wait: 8, read: 0.033, write: 0.39}
  - when: *fast_float64
    use: {algorithm: warp_mma, block_tile: 64, splits: false}
    with: {tile: 64, cuts: 64, start: 4700, block: 490, multiply: 18, load: 0.08, wait: 12, read: 0.02, write: 0.2}
  - when: *fast_float64
    use: {algorithm: warp_mma, block_tile: 128, splits: false}
    with: {tile: 128, cuts: 128, start: 4400, block: 2100, multiply: 72, load: 0, wait: 0, read: 0.047, write: 0.22}
  - when: &fast_float16 device.capability in (80, 90, 100)
    use: {algorithm: warp_mma, block_tile: 64, splits: true}
    with: {tile: 64, cuts: 64, start: 5100, block: 770, multiply: 4.5, load: 3.3, wait: 25, read: 0.006, write: 0.19}
  - when: *fast_float16
    use: {algorithm: warp_mma, block_tile: 128, splits: true}
    with: {tile: 128, cuts: 128, start: 4900, block: 2600, multiply: 0, load: 17, wait: 5, read: 0.076, write: 0.24}
  - when: device.capability == 90
    use: {algorithm: split}
    with: {tile: 64, cuts: 16, start: 13000, block: 0, multiply: 3.6, load: 0.23, wait: 0.7, read: 0.93, write: 0.54}

  # If that refuses the problem, as `split` does where its scratch would be too large.
  - when: device.capability in (80, 90)
    use: {algorithm: warp_mma}
  - when: dtype == complex64
    use: {splits: true}
