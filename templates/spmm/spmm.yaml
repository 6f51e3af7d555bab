extends: spmv/arguments.yaml
summary: Y = alpha A X + beta Y, for a sparse A and a dense X of k columns
stem: dtype.blas + 'spmm'
flops: (8 if dtype.is_complex else 2) * entries * k
tunables:
  # What a thread reads of a row of X: one element, 16 bytes at once, or 16 bytes element by element.
  access: [single, vector, spread]
  threads: {values: [256], default: 256}
  # For each thread. With no such allowance, the compiler saves registers by waiting for each load in turn.
  registers: {values: [80], default: 80}
constraints:
  one complex128 is 16 bytes already: dtype.size < 16 or access == 'single'
  a block is whole warps, and at least two: threads % 32 == 0 and threads >= 64
derived:
  resident: max(65536 // (registers * threads), 1)
  own_columns: 1 if access == 'single' else 16 // dtype.size
  vector: own_columns if access == 'vector' else 1
args:
  k: int64
  x: {in: dtype, shape: [n, k], strides: [x_row, x_column]}
  y: {inout: dtype, shape: [m, k], strides: [y_row, y_column]}
let:
  slices: ceil_div(k, own_columns)
  is_small: (m + entries) * k < 2**13 * device.multiprocessors
  x_is_columns: k > 1 and 0 < abs(x_row) < abs(x_column)
  y_is_columns: k > 1 and 0 < abs(y_row) < abs(y_column)
  # A scattered entry reads a sector for each column of a column-major X. Even rows may not be scattered,
  # so there the copies must move fewer bytes than are saved by reading A once.
  # `rows` with `spread` never packs, and so can serve when memory is short.
  repays_packing: >
    not is_small and format != 'dia' and (2 * entries >= n if algorithm == 'balanced'
    else access != 'spread' and (dtype.size + 4) * entries * (k - 1) >= 2 * dtype.size * (m + n) * k)
  goes_down: algorithm == 'rows' and vector == 1 and x_is_columns and y_is_columns and not repays_packing
  packs_x: >
    (x_column != 1 or x.alignment < 16 or k % vector != 0) if vector > 1 else x_is_columns and repays_packing
  packs_y: >
    (y_column != 1 or y.alignment < 16 or k % vector != 0) if vector > 1
    else y_is_columns and not goes_down and not is_small
  pitch: round_up(k, vector)
  source_row_bytes: (pitch if packs_x else x_row) * dtype.size
  source_column_bytes: (1 if packs_x else x_column) * dtype.size
  result_row_bytes: (pitch if packs_y else y_row) * dtype.size
  result_column_bytes: (1 if packs_y else y_column) * dtype.size
  # Going down, a strip is 32 columns, or as many as L2 holds if reads may be scattered.
  strip_columns: 32 if format == 'dia' else min(2**24 // max(n * dtype.size, 1), 32)
  # Otherwise a team is up to a warp, or more where the rows are too few for a block.
  most_lanes: >
    max(min(strip_columns // own_columns, threads >> 3), 1) if goes_down
    else max(32, threads // max(m, 1)) if algorithm == 'rows' else 32
  strips: ceil_div(slices, most_lanes)
  lanes: max(ceil_div(slices, max(strips, 1)), 1)
  strips_in_grid: min(strips, 2**15)
  layers_in_grid: (strips + 2**15 - 1) >> 15
  copy_shift: min(ceil_log2(max(pitch // vector, 1)), 2)
  copy_strips: ceil_div(pitch // vector, 1 << copy_shift)
  copy_rows: (4 * threads) >> copy_shift
scratch:
  packed_x: {type: dtype, shape: [n if packs_x else 0, pitch]}
  packed_y: {type: dtype, shape: [m if packs_y else 0, pitch]}

classes:
  by: [m, entries, width, k]

prefers:
  # Rows need no balancing if they are short, or much alike and each shared by several threads.
  - when: >
      width <= 8 or width <= 32 and (m + entries) * k < 2**15 * device.multiprocessors
      or width <= 128 and (format == 'jds_t' or width * m <= 2 * entries and k * dtype.size >= 64)
    use: {algorithm: rows}
  - use: {algorithm: balanced}
  - when: x_column == y_column == 1 and min(x.alignment, y.alignment) >= 16 and k * dtype.size % 16 == 0
    use: {access: vector}
  # Vectors also where X will be packed anyway, or where each of its rows is read many times.
  - when: >
      k * dtype.size > 8 and (m + entries) * k >= 2**13 * device.multiprocessors and format != 'dia'
      and ((dtype.size + 4) * entries * (k - 1) >= 2 * dtype.size * (m + n) * k
           if 0 < abs(x_row) < abs(x_column) else entries >= 8 * (m + n))
    use: {access: vector}
  - when: >
      k * dtype.size > 8 and (format == 'dia' or n <= 2**20) if 0 < abs(x_row) < abs(x_column)
      else k * dtype.size >= 128
    use: {access: spread}

algorithms:
  rows:
    summary: A team of threads for each row.
    template: spmm/rows.cu.j2
    # The entries of a row that are loaded together: all of them, or equal parts of up to 8.
    specialise:
      depth: {values: [5], fit: "ceil_div(max(width, 1), ceil_div(max(width, 1), 8))"}
    tunables:
      # The bytes of loads that a thread has in flight, which decide how many rows it takes.
      ahead: {values: [240], default: 240}
    derived:
      # The last term is room for more addresses, or for complex products.
      entry_bytes: >
        (own_columns + 1) * dtype.size + (0 if format == 'dia' else index.size)
        + (4 if access == 'spread' or dtype.is_complex else 0)
      own_rows: min(max(ahead // (max(depth, 1) * entry_bytes), 1), 2 if index == int64 else 3 if access == 'spread' else 4)
    constraints:
      a team per row needs rows: format not in ('coo', 'panels')
      a thread loads at least one entry: depth >= 1
    let:
      teams: (threads // lanes) & (-8 if goes_down else -1)
      divisor: teams if goes_down else lanes
      reciprocal: ceil_div(2**20, divisor)
    kernels:
      pack: &pack
        when: packs_x
        args: auto
        block: threads
        grid: ceil_div(n, copy_rows) * copy_strips
      product:
        args: auto
        block: threads
        min_blocks: resident
        grid: ["ceil_div(m, teams * own_rows)", strips_in_grid, layers_in_grid]
      unpack: &unpack
        when: packs_y
        args: auto
        block: threads
        grid: ceil_div(m, copy_rows) * copy_strips

  balanced:
    summary: Equal shares of the entries and rows for each team of threads, however long the rows are.
    template: spmm/balanced.cu.j2
    tunables:
      # The slices of X that a thread has in flight, and the entries that it brings to shared memory.
      loads: {values: [8], default: 8}
    derived:
      batch: min(loads, 64 // dtype.size)
      capacity: threads * batch
      run: 16
      makes_starts: format in ('coo', 'jds_t')
    constraints:
      padded rows are of one length: format not in ('ell', 'dia')
      places in a tile are 16-bit: capacity < 2**16
    accepts:
      columns and places are 16-bit: not is_panels or 0 < panel <= 2**16 and 0 < span < 2**16
    let:
      teams: threads // lanes
      reciprocal: ceil_div(2**20, lanes)
      # A longer share would lengthen a sequential sum. A small problem gets shorter ones, to fill the GPU.
      share: >
        min(capacity // teams, 64, max((m + entries) * strips // (4 * device.multiprocessors * teams), batch))
      tile: teams * share
      tiles: ceil_div(m + entries, tile)
      runs: tiles // run if width >= 2 * run * tile else 0
      spans: ceil_div(m + entries, span) if is_panels else 0
    scratch:
      row_starts: {type: int32, shape: [m + 1 if makes_starts else 0]}
      row_values: {type: dtype, shape: [entries if is_panels else 0]}
      row_columns: {type: int32, shape: [entries if is_panels else 0]}
      first_rows: {type: index, shape: [tiles]}
      tails: {type: dtype, shape: [tiles, pitch]}
      totals: {type: dtype, shape: [runs, pitch]}
    kernels:
      find_starts:
        when: makes_starts
        args: auto
        block: threads
        grid: ceil_div(m + 1, threads)
      reorder:
        when: is_panels
        args: auto
        block: 512
        grid: spans
        dynamic_shared: span * dtype.size
      pack: *pack
      product:
        args: auto
        block: threads
        min_blocks: resident
        grid: [tiles, strips_in_grid, layers_in_grid]
        shared:
          held_values: {type: dtype, shape: [capacity + capacity // 32]}
          held_columns: {type: index, shape: [capacity + capacity // 32]}
          ends: {type: uint16, shape: [capacity]}
          carries: {type: dtype, shape: [own_columns, threads]}
          limits: {type: int64, shape: [2]}
      fold:
        args: auto
        block: threads
        grid: ceil_div(runs * k, threads)
      mend:
        args: auto
        block: threads
        grid: ceil_div((tiles - 1) * k, threads)
      unpack: *unpack
    check:
      problems:
        - {m: 9, n: 3000, k: 2, entries: 5000, width: 3000, panel: 32, span: 700}
        # A row that is long enough for `fold`.
        - {when: not device.emulated or format == 'csr' and access == 'single',
           m: 5, n: 30000, k: 32, entries: 100, width: 30000, panel: 4096, span: 1024}

check:
  reference: spmv/reference.py:reference
  inputs: spmv/reference.py:uneven
  terms: width
  edges: [m]
  problems:
    - {m: 70, n: 90, k: 5, entries: 300, width: 12, panel: 32, span: 256}
    - {m: 20, n: 30, k: 8, entries: 60, width: 6, panel: 32, span: 256, alpha: 0}
    - {m: 20, n: 30, k: 8, entries: 60, width: 6, panel: 32, span: 256, beta: 0}
    - {m: 20, n: 30, k: 33 * own_columns, entries: 60, width: 6, panel: 32, span: 256}
    - {m: 20, n: 30, k: 0, entries: 60, width: 6, panel: 32, span: 256}
    - {m: 20, n: 0, k: 1, entries: 0, width: 0, panel: 32, span: 256}
    - {when: not device.emulated, m: 30000, n: 70000, k: 7, entries: 400000, width: 100,
       panel: 65536 // dtype.size, span: 61440 // dtype.size if is_panels else 1024}
