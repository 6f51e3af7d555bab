families:
  classic:
    summary: C = alpha op(A) op(B) + beta C, from a file in the classic macro style
    source: gemm.cu
    axes:
      op_a: [n, t, c]
      op_b: [n, t, c]
    tunables:
      tile: [32, 16]
      texture: [false, true]
      full_tile: [true, false]
      stepper: [hw, sw]
      index_bits: {values: [24, 64], label: i}
    defines:
      TRANSA: op_a != 'n'
      TRANSB: op_b != 'n'
      CONJGA: op_a == 'c'
      CONJGB: op_b == 'c'
      TILE_DIM: tile
      USE_TEX: texture
      FULL_TILES_ONLY: full_tile
      USE_MIXED_STEPPER: stepper == 'sw'
      FAST_IMUL: index_bits == 24
    args:
      m: int32
      n: int32
      k: int32
      alpha: complex64
      a: {in: complex64, shape: "[m, k] if op_a == 'n' else [k, m]", strides: [1, lda], texture: texture}
      b: {in: complex64, shape: "[k, n] if op_b == 'n' else [n, k]", strides: [1, ldb], texture: texture}
      beta: complex64
      c: {inout: complex64, shape: [m, n], strides: [1, ldc]}
    accepts:
      full tiles need multiples of the tile: not full_tile or m % tile == n % tile == k % tile == 0
      24-bit products need small factors and spans: >
        index_bits == 64 or (max(m, n, k, abs(lda), abs(ldb), abs(ldc)) < 2**23
        and max(a.span, b.span, c.span) < 2**31)
      the loops count in int: max(m, n, k) < 2**30
    kernels:
      cgemm:
        args:
          - struct: [m, n, k, alpha, a, lda: int32, b, ldb: int32, beta, c, ldc: int32]
        block: [tile, 256 // tile]
        grid: >
          [ceil_div(m, tile), ceil_div(n, tile)] if stepper == 'hw'
          else [min(ceil_div(m, tile), 32), min(ceil_div(n, tile), 32)]
    flops: 8 * m * n * k
    check:
      reference: reference.py:gemm
      terms: k
      problems:
        - {m: 2 * tile, n: tile, k: 3 * tile}
        - {m: tile + 1, n: 2 * tile - 1, k: tile + 3}
