# gemm's arguments, selection and check. Its axes and algorithms are in variants.yaml.
extends: gemm/costs.yaml
flops: (8 if dtype.is_complex else 2) * m * n * k
derived:
  routine: "'gemm'"
  matrices: 1
args:
  m: int64
  n: int64
  k: int64
  alpha: dtype
  a:
    in: dtype
    shape: "[k, m] if trans_a else [m, k]"
    strides: [1, lda]
    texture: texture
    align: load_width * dtype.size
  b:
    in: dtype
    shape: "[n, k] if trans_b else [k, n]"
    strides: [1, ldb]
    texture: texture
    align: load_width * dtype.size
  beta: dtype
  c: {inout: dtype, shape: [m, n], strides: [1, ldc]}

# The padded area sets how many blocks there are, and a narrow side the largest tile that is of use.
classes:
  by:
    - round_up(m, 64) * round_up(n, 64)
    - min(m, n, 128) ** 2
    - k
    - m % 16 == n % 16 == k % 16 == 0
  across: [trans_a, trans_b, conj_a, conj_b]

# These choose within an algorithm. The rules of costs.yaml come after them.
prefers:
  - use: {stages: 4}
  # Where slices will fill the GPU, its best tile is the largest that adds no padding.
  - when: k > 4096 and m * n <= 2**19 and -m % 128 < 64 and -n % 128 < 64
    use: {height: 128, width: 128}

  # Complex64 gains from a tile of 128 only in full waves.
  - when: >
      min(m, n) > 64 and k >= 512 and m * n >= 128 * 128 * device.multiprocessors * 3 // 2 and (
        not dtype.is_complex or dtype == complex64 and m % 128 == n % 128 == k % 128 == 0
        and 20 * (-(m * n // 128**2) % device.multiprocessors) <= m * n // 128**2)
    use: {tile: 128}
  # Full tiles load 16 bytes at a time. That is not worth copying a misaligned view for,
  # and small results gain more from deep slabs.
  - when: >
      min(a.alignment, b.alignment) >= 16
      and m * n > (2048 if dtype == float32 else 512 if dtype.size == 8 else 0) * device.multiprocessors
    use: {full_tile: true}
  - when: min(a.alignment, b.alignment) >= 16
    use: {aligned: true}

check:
  reference: gemm/reference.py:reference
  inputs: gemm/reference.py:unread_as_nan
  terms: k
  problems:
    - {m: tile, n: tile, k: tile if full_tile else 5}
    - {m: tile, n: tile, k: tile if full_tile else 5, beta: 0}
    - {m: tile, n: tile, k: tile if full_tile else 5, alpha: 0}
    - {m: tile, n: tile, k: tile if full_tile else 5, alpha: 1, beta: 1}
