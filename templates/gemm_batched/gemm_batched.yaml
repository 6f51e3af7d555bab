extends: gemm/costs.yaml
summary: C = alpha op(A) op(B) + beta C for each matrix of a batch, column-major
stem: "'batched_' + dtype.blas + 'gemm_' + 'ntrc'[trans_a + 2 * conj_a] + 'ntrc'[trans_b + 2 * conj_b]"
flops: (8 if dtype.is_complex else 2) * m * n * k * batch0 * batch1 * batch2 * batch3
axes:
  dtype: [complex64, float32, float64, complex128]
  trans_a: &optional {values: [false, true], default: false}
  trans_b: *optional
  conj_a: *optional
  conj_b: *optional
constraints:
  only complex numbers have a conjugate: dtype.is_complex or not (conj_a or conj_b)
derived:
  routine: "'gemm_batched'"
# The batch has four axes, which is enough for any broadcast. An operand that is broadcast has a stride of 0.
args:
  m: int64
  n: int64
  k: int64
  batch0: int64
  batch1: int64
  batch2: int64
  batch3: int64
  alpha: dtype
  a:
    in: dtype
    shape: "[k, m, batch0, batch1, batch2, batch3] if trans_a else [m, k, batch0, batch1, batch2, batch3]"
    strides: [1, lda, stride_a0, stride_a1, stride_a2, stride_a3]
  b:
    in: dtype
    shape: "[n, k, batch0, batch1, batch2, batch3] if trans_b else [k, n, batch0, batch1, batch2, batch3]"
    strides: [1, ldb, stride_b0, stride_b1, stride_b2, stride_b3]
  beta: dtype
  c:
    inout: dtype
    shape: [m, n, batch0, batch1, batch2, batch3]
    strides: [1, ldc, stride_c0, stride_c1, stride_c2, stride_c3]
defaults: {batch1: 1, batch2: 1, batch3: 1}
let:
  matrices: batch0 * batch1 * batch2 * batch3
  # The elements of a and b, where a matrix that is broadcast counts once.
  distinct_size: >
    m * k * (batch0 if stride_a0 else 1) * (batch1 if stride_a1 else 1) * (batch2 if stride_a2 else 1) * (batch3 if stride_a3 else 1)
    + n * k * (batch0 if stride_b0 else 1) * (batch1 if stride_b1 else 1) * (batch2 if stride_b2 else 1) * (batch3 if stride_b3 else 1)

classes:
  by: [m, n, k, batch0 * batch1 * batch2 * batch3]
  across: [trans_a, trans_b, conj_a, conj_b]

estimate:
  count: batch0 * batch1 * batch2 * batch3

prefers:
  # Without fast tensor cores, only `thin` cuts k into slices where tiles are too few to fill the GPU.
  - when: >
      device.capability not in ((80, 90, 100) if dtype.real == float32 else (80, 90))
      and k >= 512 and c.size < 32 * 32 * device.multiprocessors and a.size + b.size >= 2**18
    use: {algorithm: thin}

algorithms:
  tiled:
    extends: gemm/tiled.yaml
    label: ""
    tunables:
      tile: [16, 64]
    derived:
      stepper: "'hw'"
    kernels:
      product: {args: auto, grid: tiles_down * tiles_across * matrices}
    check:
      problems:
        - {m: tile + 1, n: 2 * tile - 1, k: run + depth + 3, batch0: 2}
  thin:
    extends: gemm/thin.yaml
    let: {operand_size: distinct_size}
    check:
      problems:
        - {m: height, n: width, k: depth if one_slab else 33, batch0: block_jobs + 1}
        - {when: not one_slab, m: 3, n: 2, k: 20 * depth + 1, batch0: 2, batch1: 2}
  warp_mma:
    extends: gemm/warp_mma.yaml
    label: mma
    let: {operand_size: distinct_size}
    check:
      problems:
        - {m: tile + 1, n: tile - 1, k: (stages + 1) * depth + 1, batch0: 2}
        - {m: 9, n: 5, k: (8 << shortest_slice) + 1, batch0: 1, batch1: 2}
        - {when: splits, m: 9, n: tile, k: 9, batch0: 2, inputs: gemm/reference.py:with_outliers}
  split: gemm_batched/split.yaml

check:
  reference: gemm/reference.py:reference
  inputs: gemm/reference.py:unread_as_nan
  terms: k
  edges: [m, n, k]
  problems:
    - {m: 5, n: 3, k: 3, batch0: 2}
    - {m: 5, n: 3, k: 3, batch0: 2, beta: 0}
    - {m: 5, n: 3, k: 3, batch0: 2, alpha: 0}
    - {m: 5, n: 3, k: 3, batch0: 0}
    - {m: 2, n: 3, k: 2, batch0: 2, batch1: 3, batch2: 2, batch3: 2}
