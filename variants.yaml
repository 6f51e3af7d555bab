# kerngen's built-in families. docs/matrix.md describes the format, and each family has a page beside it.
# The files that are named here are in templates/, and each is read when its family is first used.
families:
  gemm:
    extends: gemm/gemm.yaml
    summary: C = alpha op(A) op(B) + beta C, column-major
    stem: dtype.blas + 'gemm_' + 'ntrc'[trans_a + 2 * conj_a] + 'ntrc'[trans_b + 2 * conj_b]
    axes:
      dtype: [complex64, float32, float64, complex128]
      trans_a: &optional {values: [false, true], default: false}
      trans_b: *optional
      conj_a: *optional
      conj_b: *optional
    constraints:
      only complex numbers have a conjugate: dtype.is_complex or not (conj_a or conj_b)
    algorithms:
      tiled:
        extends: gemm/tiled.yaml
        label: ""
        tunables:
          tile: [32, 16, 64, 128]
          texture: {values: [false, true], label: tex}
          full_tile: [false, true]
          stepper: [hw, sw]
          index_bits: {values: [32, 64], default: 32, label: i}
        constraints:
          textures are kept at tile 32 only: tile == 32 or not texture
          outside complex64 at tile 32, the sw stepper and 64-bit indices go together: >
            (dtype == complex64 and tile == 32) or (stepper == 'sw') == (index_bits == 64)
      sliced: gemm/sliced.yaml
      split: gemm/split.yaml
      residues: gemm/residues.yaml
      thin: gemm/thin.yaml
      warp_mma:
        extends: gemm/warp_mma.yaml
        label: mma
        tunables:
          aligned: [false, true]
        constraints:
          wider copies are kept at large tiles: not aligned or (tile >= 64 and load_width > 1)
        accepts:
          aligned copies need whole vectors down the columns of a and b: >
            (k if trans_a else m) % load_width == (n if trans_b else k) % load_width == 0

  gemm_batched: gemm_batched/gemm_batched.yaml
  symm: symm/symm.yaml
  dot: dot/dot.yaml
  scan: scan/scan.yaml
  histogram: histogram/histogram.yaml
  extremes: histogram/extremes.yaml
  linspace: histogram/linspace.yaml
  spmv: spmv/spmv.yaml
  spmm: spmm/spmm.yaml
  conv2d: conv2d/conv2d.yaml
  depthwise: conv2d/depthwise.yaml
  im2col: conv2d/im2col.yaml
