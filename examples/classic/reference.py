def gemm(alpha, a, b, beta, c, op_a, op_b):
    def op(letter, stored):
        wide = stored.astype(complex)
        return {"n": wide, "t": wide.T, "c": wide.T.conj()}[letter]

    return {"c": alpha * op(op_a, a) @ op(op_b, b) + beta * c}
