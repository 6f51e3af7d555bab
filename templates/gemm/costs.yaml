# Chooses the algorithm of gemm, its batches and symm by one estimate of its time. docs/shapes.md explains it.
extends: gemm/tiles.yaml

# In nanoseconds. Each rule below gives its tile, the separate `jobs` that a tile takes,
# the `cuts` that it may make in 8,192 real steps of k, and its times:
#   start            of the whole call
#   block            of each block, besides its steps
#   multiply, load   of one step of a block, for each real product in a term and each byte in an entry
#   wait             of one step, for memory, which other blocks do not hide
#   read, write      of a kilobyte of the operands, and of the result
estimate:
  steps: k
  count: 1
  # Long sides are rounded up, which changes no count of tiles. Near problems then share one comparison.
  m: m if m < 512 else round_up(m, 16)
  n: n if n < 512 else round_up(n, 16)
  parts: 2 if dtype.is_complex else 1
  # Of a multiprocessor's arithmetic, against an H200's. Cards without float64 tensor cores mostly have a 32nd of the rate.
  slowness: 1 if device.capability == 90 else 2 if device.capability == 80 else 1 if dtype.size == 4 * parts else 32
  kilobytes: count * dtype.size / 1000
  places: device.multiprocessors
  step: multiply * slowness * parts * parts + load * dtype.size
  tiles: (m + tile - 1) // tile * ((n + tile - 1) // tile) * count
  waves: (tiles * jobs + places - 1) // places / jobs
  slices: max(min(3 * waves * places // (tiles or 1), steps * cuts * parts // 8192), 1)
  whole: waves * (block + steps * step) + steps * wait
  sliced: >
    (tiles * slices + places - 1) // places * (block + steps / slices * step) + steps / slices * wait
    + 3200 + slices * m * n * kilobytes / 2
  cost: start + min(whole, sliced) + ((m + n) * steps * read + m * n * write) * kilobytes

# The times are fitted to an H200, by benchmarks/costs.py. A family passes over the rules for variants that it lacks.
prefers:
  - use: {algorithm: tiled, tile: 16}
    with: {tile: 16, jobs: 1, cuts: 0, start: 4100, block: 180, multiply: 0.86, load: 0.65, wait: 16, read: 0.041, write: 0.13}
  - use: {algorithm: tiled, tile: 32}
    with: {tile: 32, jobs: 1, cuts: 0, start: 4200, block: 340, multiply: 3.4, load: 2.5, wait: 6.9, read: 0.035, write: 0.28}
  - use: {algorithm: tiled, tile: 64}
    with: {tile: 64, jobs: 1, cuts: 0, start: 4400, block: 950, multiply: 20, load: 5.4, wait: 0, read: 0, write: 0.31}
  - use: {algorithm: sliced, square: 16}
    with: {tile: 16, jobs: 1, cuts: 128, start: 8200, block: 140, multiply: 0.76, load: 0.8, wait: 0.41, read: 0, write: 1.2}
  - use: {algorithm: sliced, square: 32}
    with: {tile: 32, jobs: 1, cuts: 128, start: 8100, block: 0, multiply: 3.7, load: 2.4, wait: 0, read: 0.027, write: 1.8}
  - use: {algorithm: sliced, square: 64}
    with: {tile: 64, jobs: 1, cuts: 128, start: 8300, block: 0, multiply: 19, load: 4.9, wait: 0, read: 0, write: 1.8}
  # `thin` serves only where memory sets the pace, and the call repays the compile of a kernel for its sizes.
  # Up to 16 steps, it has no loop over k. Those times are set from the memory's rate, since a fit overrates large batches.
  - when: >
      k <= 16 and device.capability >= 80 and m * n * k <= 8 * (m * n + (m + n) * k)
      and (a.size + b.size + c.size >= 2**18 or c.size > 4095 * m * n)
    use: {algorithm: thin}
    with: {tile: 2, jobs: 1, cuts: 0, start: 4400, block: 0.1, multiply: 0.005, load: 0.001, wait: 20, read: 0.25, write: 0.25}
  - when: >
      k > 16 and device.capability >= 80 and m * n * k <= 8 * (m * n + (m + n) * k) and a.size + b.size + c.size >= 2**18
    use: {algorithm: thin}
    with: {tile: 2, jobs: 1, cuts: 64, start: 8400, block: 0, multiply: 0.016, load: 0.0055, wait: 0.15, read: 0.21, write: 0.044}
  - when: &fast_float64 device.capability in (80, 90)
    use: {algorithm: warp_mma, block_tile: 16, splits: false}
    with: {tile: 16, jobs: 1, cuts: 16, start: 4100, block: 700, multiply: 0.65, load: 0.33, wait: 2.2, read: 0.044, write: 0}
  - when: *fast_float64
    use: {algorithm: warp_mma, block_tile: 32, splits: false}
    with: {tile: 32, jobs: 1, cuts: 32, start: 4700, block: 240, multiply: 4.3, load: 0.27, wait: 6.6, read: 0.032, write: 0.38}
  - when: *fast_float64
    use: {algorithm: warp_mma, block_tile: 64, splits: false}
    with: {tile: 64, jobs: 1, cuts: 64, start: 5100, block: 420, multiply: 19, load: 0, wait: 7.7, read: 0.0054, write: 0.23}
  - when: *fast_float64
    use: {algorithm: warp_mma, block_tile: 128, splits: false}
    with: {tile: 128, jobs: 1, cuts: 128, start: 5300, block: 1600, multiply: 72, load: 0, wait: 2, read: 0, write: 0.25}
  - when: &fast_float16 device.capability in (80, 90, 100)
    use: {algorithm: warp_mma, block_tile: 64, splits: true}
    with: {tile: 64, jobs: 1, cuts: 64, start: 5600, block: 760, multiply: 8.6, load: 2, wait: 19, read: 0.021, write: 0.2}
  - when: *fast_float16
    use: {algorithm: warp_mma, block_tile: 128, splits: true}
    with: {tile: 128, jobs: 1, cuts: 128, start: 5000, block: 3000, multiply: 8, load: 14, wait: 8.1, read: 0, write: 0.25}
  - when: device.capability == 90
    use: {algorithm: split}
    with: {tile: 64, jobs: 1, cuts: 16, start: 11000, block: 530, multiply: 3.8, load: 0, wait: 3.8, read: 1.1, write: 0.54}
  # On narrower results, it gains little, and a failed guard would waste over a tenth of the time.
  - when: device.capability == 90 and m * n >= (1200 if dtype == complex64 else 330) * (m + n)
    use: {algorithm: residues}
    with: {tile: 256, jobs: 32, cuts: 0, start: 35000, block: 0, multiply: 9.4, load: 13.6, wait: 0, read: 1.4, write: 2.6}

  # Next in line, for when the chosen variant's scratch cannot be had.
  - when: device.capability in (80, 90)
    use: {algorithm: warp_mma, block_tile: 64}
  - when: dtype == complex64
    use: {splits: true}
