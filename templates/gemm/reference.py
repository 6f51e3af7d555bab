"""What the gemm and symm families compute, in NumPy, and inputs for their sweeps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def reference(
    alpha: complex,
    a: NDArray[Any],
    b: NDArray[Any],
    beta: complex,
    trans_a: bool,
    trans_b: bool,
    conj_a: bool,
    conj_b: bool,
    c: NDArray[Any] | None = None,
    **_: Any,
) -> dict[str, NDArray[Any]]:
    """What the gemm families compute, in double precision. The axes of a batch come last."""

    def operand(stored: NDArray[Any], trans: bool, conj: bool) -> NDArray[Any]:
        values = stored.conj() if conj else stored
        return values.swapaxes(0, 1) if trans else values

    return _scaled_product(alpha, operand(a, trans_a, conj_a), operand(b, trans_b, conj_b), beta, c)


def unread_as_nan(
    alpha: complex, a: NDArray[Any], b: NDArray[Any], beta: complex, c: NDArray[Any] | None = None
) -> dict[str, NDArray[Any]]:
    """Inputs for a sweep, with NaN in whatever a zero scalar says does not count."""
    unread = ({"a": a, "b": b} if alpha == 0 else {}) | ({"c": c} if beta == 0 else {})
    return {name: array * np.nan for name, array in unread.items() if array is not None}


def with_outliers(a: NDArray[Any], b: NDArray[Any], trans_a: bool, trans_b: bool) -> dict[str, NDArray[Any]]:
    """Inputs for a sweep that trip the split's guard: in the first three rows, and thrice in the last."""
    rows, columns = _lines(a, b, trans_a, trans_b)
    rows[:3, 0] *= 2.0**40
    columns[:, 0] = 0
    rows[-1, -1] *= 2.0**40
    columns[:3, -1] = 0
    return {"a": a, "b": b}


def with_extremes(a: NDArray[Any], b: NDArray[Any], trans_a: bool, trans_b: bool) -> dict[str, NDArray[Any]]:
    """Inputs for a sweep whose first rows span more than bfloat16 can hold."""
    rows, columns = _lines(a, b, trans_a, trans_b)
    rows[:3, 0] *= 2.0**120
    rows[:3, 1] *= 2.0**-100
    columns[:, 0] = 0
    return {"a": a, "b": b}


def symm_reference(
    alpha: complex,
    a: NDArray[Any],
    b: NDArray[Any],
    beta: complex,
    side: str,
    uplo: str,
    c: NDArray[Any] | None = None,
) -> dict[str, NDArray[Any]]:
    """What the symm family computes, in double precision."""
    whole = np.where(_triangle(a, uplo), a, a.T)
    left, right = (whole, b) if side == "left" else (b, whole)
    return _scaled_product(alpha, left, right, beta, c)


def symm_unread_as_nan(
    alpha: complex, a: NDArray[Any], b: NDArray[Any], beta: complex, uplo: str, c: NDArray[Any] | None = None
) -> dict[str, NDArray[Any]]:
    """Inputs for a sweep, with NaN in the other triangle and in whatever a zero scalar rules out."""
    a[~_triangle(a, uplo)] = np.nan
    return {"a": a, **unread_as_nan(alpha, a, b, beta, c)}


def symm_with_outliers(a: NDArray[Any], b: NDArray[Any], side: str, uplo: str) -> dict[str, NDArray[Any]]:
    """Inputs for a sweep that trip the split's guard: in three lines at the start, and in the last alone."""
    lines = [0, 1, 2, -1]
    a[lines, lines] *= 2.0**40
    a[~_triangle(a, uplo)] = np.nan
    (b if side == "left" else b.T)[lines] = 0
    return {"a": a, "b": b}


def _lines(a: NDArray[Any], b: NDArray[Any], trans_a: bool, trans_b: bool) -> tuple[NDArray[Any], ...]:
    """Views of the rows of op(a) and the columns of op(b)."""
    return a.swapaxes(0, 1) if trans_a else a, b if trans_b else b.swapaxes(0, 1)


def _triangle(a: NDArray[Any], uplo: str) -> NDArray[np.bool_]:
    lower = np.tri(len(a), dtype=bool)
    return lower if uplo == "lower" else lower.T


def _scaled_product(
    alpha: complex, a: NDArray[Any], b: NDArray[Any], beta: complex, c: NDArray[Any] | None
) -> dict[str, NDArray[Any]]:
    """alpha a b + beta c in double precision. What a zero scalar multiplies does not count.

    A family with an epilogue may have no c to read.
    """
    wide = np.result_type(a, np.float64)
    shape = len(a), *b.shape[1:]
    result = np.zeros(shape, wide) if beta == 0 or c is None else np.multiply(c, beta, dtype=wide)
    if alpha != 0 and a.size:
        result += np.matmul(np.multiply(a, alpha, dtype=wide), b.astype(wide), axes=[(0, 1)] * 3)
    return {"c": result}
