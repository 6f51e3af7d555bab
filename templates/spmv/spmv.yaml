extends: spmv/arguments.yaml
summary: y = alpha A x + beta y, for a sparse A
stem: dtype.blas + 'spmv'
flops: (8 if dtype.is_complex else 2) * entries
derived:
  threads: 256

classes:
  by: [m, entries, width]

# These name algorithms that only some formats have. `width` is the longest row, or dia's diagonals.
prefers:
  - when: width <= 8
    use: {algorithm: thread}
  # Rows need no balancing if they are much alike, or if even the longest takes less time than two more launches.
  - when: width <= 256 and entries <= 48 * m and m + entries <= 2**20
    use: {algorithm: warp, lanes: 8}
  - when: width <= 1024 and m + entries <= 2**20 or 64 * m <= width * m <= 3 * entries and m >= 32 * device.multiprocessors
    use: {algorithm: warp, lanes: 32}
  - use: {algorithm: [balanced, warp]}
  - when: entries <= 48 * m
    use: {lanes: 8}
  - when: m + entries <= 2**22 or entries > 128 * m
    use: {loads: 4}
  - when: m >= 4096 * device.multiprocessors
    use: {own: 4}

algorithms:
  thread:
    summary: A thread for each row.
    template: spmv/thread.cu.j2
    constraints:
      a thread per row needs rows: format in ('csr', 'ell', 'jds', 'jds_t', 'csr64')
    kernels:
      product: &by_rows
        args: [auto, width, starts, rows]
        block: threads
        grid: ceil_div(m, threads)

  warp:
    summary: A warp, or a part of one, for each row.
    template: spmv/warp.cu.j2
    tunables:
      lanes: [32, 8]
    constraints:
      a warp per row needs each row in one piece: format in ('csr', 'jds', 'csr64')
      rows share a warp evenly: 32 % lanes == 0
    kernels:
      product: {<<: *by_rows, grid: "ceil_div(m * lanes, threads)"}

  balanced:
    summary: Equal shares of the entries and rows for each block, however long the rows are.
    template: spmv/balanced.cu.j2
    tunables:
      loads: [8, 4]
    derived:
      tile: threads * loads
    constraints:
      the balanced product is for csr: format == 'csr'
    accepts:
      a tile is whole spans: tile % span == 0
    let:
      tiles: ceil_div(m + entries, tile)
      spans: tile // span
    scratch:
      heads: {type: dtype, shape: [tiles]}
      tails: {type: dtype, shape: [tiles]}
    kernels:
      product:
        args: auto
        block: threads
        grid: tiles
        shared:
          staged: {type: dtype, shape: [tile + tile // 32]}
      mend: &mend
        when: tiles > 1
        args: auto
        block: threads
        grid: ceil_div(32 * tiles, threads)

  segmented:
    summary: A segmented scan over equal stretches of the entries.
    template: spmv/segmented.cu.j2
    derived:
      stretch: 256
    constraints:
      the segmented product is for coo: format == 'coo'
    let:
      stretches: ceil_div(entries, stretch)
    scratch:
      heads: {type: dtype, shape: [stretches]}
    kernels:
      scale: {args: auto, block: threads, grid: "ceil_div(m, threads)"}
      product: {args: auto, block: threads, grid: "ceil_div(32 * stretches, threads)"}
      mend: {args: auto, block: threads, grid: "ceil_div(32 * (stretches - 1), threads)"}

  diagonals:
    summary: Threads that sum their rows one diagonal after another.
    template: spmv/diagonals.cu.j2
    tunables:
      own: [1, 4]
    constraints:
      diagonals are what dia stores: format == 'dia'
    kernels:
      product:
        args: auto
        block: threads
        grid: ceil_div(m, threads * own)

  staged:
    summary: One pass that multiplies by panels of x in shared memory, and one that sums the rows.
    template: spmv/staged.cu.j2
    derived:
      threads: 512
    constraints:
      the staged product is for panels: is_panels
    accepts:
      columns and places are 16-bit: 0 < panel <= 2**16 and 0 < span < 2**16
    let:
      tiles: ceil_div(m + entries, span)
      panels: ceil_div(n, panel)
    scratch:
      heads: {type: dtype, shape: [tiles]}
      tails: {type: dtype, shape: [tiles]}
      products: {type: dtype, shape: [groups, 8]}
    kernels:
      multiply:
        args: auto
        block: threads
        min_blocks: 3
        grid: min((groups + 255) >> 8, 3 * device.multiprocessors)
        dynamic_shared: panel * dtype.size
      product:
        args: auto
        block: threads
        min_blocks: 3
        grid: tiles
        dynamic_shared: (span + (span >> 5)) * dtype.size
      mend: *mend
    check:
      problems:
        - {m: 300, n: 2000, entries: 3000, width: 900, panel: 3, span: 700}

check:
  reference: spmv/reference.py:reference
  inputs: spmv/reference.py:uneven
  terms: width
  edges: [m, n]
  problems:
    - {m: 70, n: 90, entries: 400, width: 40, panel: 32, span: 256}
    - {m: 70, n: 90, entries: 400, width: 40, panel: 32, span: 256, alpha: 0}
    - {m: 70, n: 90, entries: 400, width: 40, panel: 32, span: 256, beta: 0}
    - {m: 3000, n: 50, entries: 20, width: 3, panel: 32, span: 1024}
    - {m: 9, n: 9000, entries: 12000, width: 7000, panel: 65536 // dtype.size, span: 61440 // dtype.size if is_panels else 1024}
    - {when: not device.emulated, m: 30000, n: 70000, entries: 400000, width: 100,
       panel: 65536 // dtype.size, span: 61440 // dtype.size if is_panels else 1024}
