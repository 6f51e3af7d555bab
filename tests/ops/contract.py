"""The accuracy contract of docs/gemm.md as a check, and the kinds of data that it names."""

import numpy as np

from tests.support import normal

EPSILON = 2.0**-23


def make_data(kind, m, n, k, dtype="complex64"):
    rng = np.random.default_rng(list(kind.encode()))
    a, b = normal(m, k, seed=1).astype(complex), normal(k, n, seed=2).astype(complex)

    def powers(spread, *shape):
        return 2.0 ** rng.integers(-spread, spread + 1, shape)

    def positive(*shape):
        return rng.random(shape) + 1j * rng.random(shape)

    if np.finfo(dtype).bits == 64:  # so that every bit counts
        a, b = (normal(*x.shape, dtype="complex128", seed=seed) for seed, x in ((1, a), (2, b)))
    a, b = (KINDS | DOUBLE_KINDS)[kind](a, b, powers, positive)
    return tuple(np.asfortranarray(x if "complex" in dtype else x.real, dtype) for x in (a, b))


def make_mixture(seed, m, n, k, dtype):
    """Stretches of k, and then some rows and columns, each of a kind drawn at random."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice([kind for kind in KINDS if kind not in _EXTREME], 4, replace=False)
    pairs = [make_data(str(kind), m, n, k, dtype) for kind in kinds]
    a, b = pairs[0]
    start, end = np.sort(rng.integers(k, size=2))
    a[:, start:end], b[start:end] = pairs[1][0][:, start:end], pairs[1][1][start:end]
    rows, columns = rng.random(m) < 0.1, rng.random(n) < 0.1
    a[rows], b[:, columns] = pairs[2][0][rows], pairs[3][1][:, columns]
    return a, b


# With another kind's operand, these would overflow.
_EXTREME = "by row", "near overflow", "subnormal", "vanishing imaginary parts"


def _along_k(a, b, powers, _):
    scale = powers(30, len(b))
    return a * scale, b / scale[:, None]


def _one_among_small(term):
    """Sums with one term of 1, in each place in turn, and 31 small ones that all round the same way."""

    def make(a, b, *_):
        step, line = np.arange(len(b)), np.arange(max(len(a), b.shape[1]))[:, None]
        lines = np.where(step == line % 32, 1, np.where(step < 32, term**0.5 * (1 + 1j), 0))
        return lines[: len(a)], lines[: b.shape[1]].conj().T

    return make


KINDS = {
    "just under an ulp": _one_among_small(0.999 * EPSILON),
    "just under 3/4 ulp": _one_among_small(0.7499 * EPSILON),
    "normal": lambda a, b, powers, positive: (a, b),
    "positive": lambda a, b, powers, positive: (positive(*a.shape), positive(*b.shape)),
    "uniform": lambda a, b, powers, positive: (
        positive(*a.shape) - 0.5 - 0.5j,
        positive(*b.shape) - 0.5 - 0.5j,
    ),
    "by row": lambda a, b, powers, positive: (a * powers(100, len(a), 1), b),
    "by row and column": lambda a, b, powers, positive: (
        a * powers(50, len(a), 1),
        b * powers(50, b.shape[1]),
    ),
    "along k": _along_k,
    "each within 2^8": lambda a, b, powers, positive: (a * powers(8, *a.shape), b * powers(8, *b.shape)),
    "each within 2^30": lambda a, b, powers, positive: (a * powers(30, *a.shape), b * powers(30, *b.shape)),
    "near overflow": lambda a, b, powers, positive: (a * 2.0**125, b * 2.0**-18),
    "near underflow": lambda a, b, powers, positive: (a * 2.0**-63, b * 2.0**-60),
    "subnormal": lambda a, b, powers, positive: (a * 2.0**-140, b * 2.0**110),
    "identity": lambda a, b, powers, positive: (a * powers(30, *a.shape), np.eye(*b.shape)),
    "triangular": lambda a, b, powers, positive: (np.triu(a), np.triu(b)),
    "powers of two": lambda a, b, powers, positive: (powers(20, *a.shape) + 0j, b * (abs(b) > 3)),
    "real": lambda a, b, powers, positive: (a.real, b.real),
    "tiny imaginary parts": lambda a, b, powers, positive: (
        a.real + 1e-9j * a.imag,
        b.real + 1e-12j * b.imag,
    ),
    "vanishing imaginary parts": lambda a, b, powers, positive: (1e30 * a.real + 1e-25j * a.imag, b.real),
}

DOUBLE_KINDS = {
    "near float64's overflow": lambda a, b, powers, positive: (a * 2.0**1020, b * 2.0**-18),
    "subnormal in float64": lambda a, b, powers, positive: (a * 2.0**-1060, b * 2.0**1000),
    "each within 2^300": lambda a, b, powers, positive: (
        a * powers(300, *a.shape),
        b * powers(300, *b.shape),
    ),
}


def _by_parts(x, y, product):
    """A bound on each part of a product, as a complex number."""
    xr, xi, yr, yi = abs(np.real(x)), abs(np.imag(x)), abs(np.real(y)), abs(np.imag(y))
    return product(xr, yr) + product(xi, yi) + 1j * (product(xr, yi) + product(xi, yr))


class Judge:
    """Measures results of alpha a b + beta c against a wider precision than theirs."""

    def __init__(self, a, b, c=0, alpha=1, beta=0, is_double=False):
        self.epsilon, self.floor = (2.0**-52, 1e-322) if is_double else (EPSILON, 1e-44)
        a, b, c = (np.asarray(x, np.clongdouble if is_double else complex) for x in (a, b, c))
        self.exact = alpha * (a @ b) + beta * c
        self.size = _by_parts(alpha, _by_parts(a, b, np.matmul), np.multiply) + _by_parts(
            beta, c, np.multiply
        )

    def norm_error(self, result):
        return np.linalg.norm(result - self.exact) / np.linalg.norm(self.exact)

    def worst_ratio(self, result):
        """The largest error of either part, in units of eps times that part's bound. NaN if any is."""
        error = result - self.exact
        excess = np.maximum(abs(np.stack([error.real, error.imag])) - self.floor, 0)
        return (excess / np.maximum(self.epsilon * np.stack([self.size.real, self.size.imag]), 1e-300)).max()
