families:
  rmsnorm:
    summary: h = x + residual, and y = weight h / sqrt(mean(h^2) + eps) along each row
    template: rmsnorm.cu.j2
    tunables:
      threads: [256, 32, 128, 512]   # for each row
      loads: [2, 1, 4]               # the vectors of a row that a thread keeps in registers
      vector: [8, 1]                 # elements in a load
    derived:
      block_rows: 4 if threads == 32 else 1
    constraints:
      single elements need many loads in flight: vector == 8 or loads == 4
    args:
      rows: int64
      width: int64
      eps: float32
      x: {in: bfloat16, shape: [rows, width], align: 2 * vector}
      residual: {in: bfloat16, shape: [rows, width], align: 2 * vector}
      weight: {in: bfloat16, shape: [width], align: 2 * vector}
      y: {out: bfloat16, shape: [rows, width], align: 2 * vector, in_place: x}
      h: {out: bfloat16, shape: [rows, width], align: 2 * vector, in_place: residual}
    defaults:
      eps: 1e-6
    accepts:
      rows are whole vectors: width % vector == 0
    prefers:
      - {when: width <= 512, use: {threads: 32}}
      - {when: width <= 2048, use: {threads: 128}}
      - {when: width > 4096, use: {threads: 512}}
      - {when: width > 8192, use: {loads: 4}}
    kernels:
      normalise:
        block: [threads, block_rows]
        grid: ceil_div(rows, block_rows)
        shared:
          warp_sums: {type: float32, shape: [threads // 32]}
    check:
      reference: reference.py:rmsnorm
      # Nothing but h and y is rounded to bfloat16, so each must be the nearest number, or all but.
      tolerance: 1e-5
      problems:
        - {rows: 5, width: 25 * vector, eps: 0.25}   # large enough to matter, and the edges take it too
        - {rows: 2, width: threads * loads * vector, eps: 1e-6}
        - {rows: 2, width: (threads * (loads + 1) + 3) * vector, eps: 1e-6}
