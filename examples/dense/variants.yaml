families:
  dense:
    extends: gemm
    summary: C = max(alpha op(A) op(B) + beta C + bias, 0), with a bias for each row
    stem: dtype.blas + 'dense_' + 'nt'[trans_a] + 'nt'[trans_b]
    axes:
      dtype: [float32]
    args:
      bias: {in: dtype, shape: [m]}
    epilogue: |
      result = fmaxf(result + bias[row], 0);
    check:
      reference: reference.py:dense
