"""Floating-point types of 8 and 16 bits on the host. NumPy has float16, and `ml_dtypes` the others."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.spec.dtypes import DTYPES

NARROW = frozenset(name for name, dtype in DTYPES.items() if dtype.is_narrow)


@cache
def float_info(name: str) -> Any:
    """As `numpy.finfo`, for any floating-point type."""
    if name in NARROW - {"float16"}:
        import ml_dtypes

        return ml_dtypes.finfo(getattr(ml_dtypes, name))  # type: ignore[no-untyped-call]
    return np.finfo(name)


def is_narrow(value: Any) -> bool:
    """Whether it is a NumPy array of such a type."""
    return isinstance(value, np.ndarray) and value.itemsize < 4 and value.dtype.name in NARROW


def widened(value: Any) -> Any:
    """A narrow array as float32, which holds all of its values. Anything else is left as it is."""
    if not is_narrow(value):
        return value
    with np.errstate(invalid="ignore"):  # of a signalling NaN
        return value.astype(np.float32)


def spacing(values: NDArray[Any], name: str) -> NDArray[Any]:
    """The gap between the two numbers of this type that lie around each value, or above it."""
    info = float_info(name)
    sizes = np.clip(np.nan_to_num(abs(values)), float(info.smallest_normal), float(info.max))
    return np.asarray(np.ldexp(float(info.eps) / 2, np.frexp(sizes)[1]))
