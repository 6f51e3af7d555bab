"""Products in exact integer arithmetic, to judge double precision by."""

from fractions import Fraction

import numpy as np


def _integers(matrix):
    """Its real and imaginary parts as Python's integers, and the power of two that they count in."""
    parts = np.stack([matrix.real, matrix.imag]).astype(float)
    fractions, exponents = np.frexp(parts)
    least = int(exponents[parts != 0].min(initial=0))
    whole = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return whole << np.maximum(exponents - least, 0).astype(object), Fraction(2) ** (least - 53)


def errors_in_eps(a, b, result):
    """Of each part of each result, over that part's sum of magnitudes. The contract's floor is taken off."""
    ((ar, ai), a_unit), ((br, bi), b_unit) = _integers(a), _integers(b)
    exact = np.stack([ar @ br - ai @ bi, ar @ bi + ai @ br]) * (a_unit * b_unit)
    sizes = np.stack([abs(ar) @ abs(br) + abs(ai) @ abs(bi), abs(ar) @ abs(bi) + abs(ai) @ abs(br)])
    got, unit = _integers(result)
    facts = np.finfo(result.dtype)
    floor, scale = (
        Fraction(1e-322 if facts.bits == 64 else 1e-44),
        Fraction(float(facts.eps)) * a_unit * b_unit,
    )

    def ratio(error, size):
        return (
            0.0 if error <= floor else float(min((error - floor) / (size * scale), 10**9)) if size else np.inf
        )

    return np.vectorize(ratio)(abs(got * unit - exact), sizes)
