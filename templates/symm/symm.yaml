extends: gemm/costs.yaml
summary: C = alpha A B + beta C or C = alpha B A + beta C, column-major, for a symmetric A of which one triangle is read
stem: dtype.blas + 'symm_' + side[0] + uplo[0]
flops: (8 if dtype.is_complex else 2) * m * n * (m if side == 'left' else n)
axes:
  dtype: [float32, complex64, float64, complex128]
  side: {values: [left, right], default: left}
  uplo: {values: [upper, lower], default: upper}
derived:
  routine: "'symm'"
  matrices: 1
args:
  m: int64
  n: int64
  alpha: dtype
  a: {in: dtype, shape: "[m, m] if side == 'left' else [n, n]", strides: [1, lda]}
  b: {in: dtype, shape: [m, n], strides: [1, ldb]}
  beta: dtype
  c: {inout: dtype, shape: [m, n], strides: [1, ldc]}
let:
  k: m if side == 'left' else n

classes:
  by: [m, n]
  across: [uplo]

estimate:
  steps: m if side == 'left' else n

# These choose within an algorithm. The rules of costs.yaml come after them.
prefers:
  - use: {stages: 4}
  - when: not dtype.is_complex and min(m, n) > 64 and m * n >= 128 * 128 * device.multiprocessors * 3 // 2
    use: {tile: 128}
  - when: m * n >= 64 * 64 * device.multiprocessors
    use: {full_tile: true}

algorithms:
  tiled:
    extends: gemm/tiled.yaml
    label: ""
    tunables:
      tile: [32, 16, 64, 128]
      full_tile: [false, true]
      stepper: [hw, sw]
      index_bits: {values: [32, 64], default: 32, label: i}
    derived:
      load_width: 1 # a vector could cross the diagonal
    constraints:
      outside float32, the sw stepper and 64-bit indices go together: >
        dtype == float32 or (stepper == 'sw') == (index_bits == 64)
    kernels:
      product: {args: [m, n, k, alpha, a, b, beta, c]}
    check:
      problems:
        - {m: 2 * tile + 3, n: 2 * tile - 1}
        - {when: full_tile, m: 2 * tile, n: 3 * tile}
        # More tiles than blocks, so that the sw stepper steps.
        - when: stepper == 'sw'
          m: tile * (1 if side == 'left' else 2048 // threads * device.multiprocessors + 1)
          n: tile * (1 if side == 'right' else 2048 // threads * device.multiprocessors + 1)
  sliced:
    extends: gemm.sliced
    check:
      problems:
        - {m: 201 if side == 'left' else 3, n: 201 if side == 'right' else 3}
  split:
    extends: gemm.split
    check:
      problems:
        - {m: height + 5, n: 70, inputs: gemm/reference.py:symm_with_outliers}
        - when: not device.emulated
          m: 2100 if side == 'left' else 70
          n: 2100 if side == 'right' else 70
          inputs: gemm/reference.py:symm_with_outliers
  residues:
    extends: gemm/residues.yaml
    check:
      edges: []
      problems:
        - {m: 131 if side == 'left' else 9, n: 131 if side == 'right' else 9}
        - {m: 0, n: 3}
        - {when: not device.emulated, m: 513, n: 700}
        - {when: not device.emulated, m: 1100, n: 1023, inputs: gemm/reference.py:symm_with_outliers}
  warp_mma:
    extends: gemm/warp_mma.yaml
    label: mma
    check:
      problems:
        - {m: tile + 3, n: 2 * tile - 1}
        - {m: 300 if side == 'left' else 3, n: 300 if side == 'right' else 3}
        # Slices, which the emulator's few multiprocessors do not call for.
        - {when: not device.emulated, m: 2100 if side == 'left' else 3, n: 2100 if side == 'right' else 3}
        - {when: splits, m: tile + 5, n: 40, inputs: gemm/reference.py:symm_with_outliers}

check:
  reference: gemm/reference.py:symm_reference
  inputs: gemm/reference.py:symm_unread_as_nan
  terms: m if side == 'left' else n
  problems:
    - {m: tile, n: tile}
    - {m: tile, n: tile, beta: 0}
    - {m: tile, n: tile, alpha: 0}
