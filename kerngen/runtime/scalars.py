"""Read the numbers that callers give, and hold them to their declared types."""

import numbers
from functools import cache
from typing import Any

import numpy as np

from kerngen.arrays.libraries import host_values
from kerngen.arrays.narrow import float_info
from kerngen.arrays.views import numpy_dtype
from kerngen.errors import ArgumentError
from kerngen.spec.dtypes import DType
from kerngen.symbolic import SymbolicInt

PLAIN_NUMBERS = frozenset([int, float, complex, bool, SymbolicInt])


class Scalar:
    """What an operation has in place of a number that may differ when it is replayed.

    It can be passed on, and `if` can ask whether it is zero.
    """

    __slots__ = "_value", "name"

    def __init__(self, name: str, value: Any) -> None:
        self.name, self._value = name, value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> bool:
        raise TypeError(f"{self.name} is one of the operation's scalars, so it cannot be compared")

    def __repr__(self) -> str:
        return repr(self._value)


def read_number(name: str, value: Any) -> Any:
    """As a Python int, float or complex."""
    if type(value) in PLAIN_NUMBERS:
        return value
    host = host_values(name, value)
    if (
        isinstance(host, np.ndarray | np.generic)
        and host.ndim == 0
        and not isinstance(host, np.ma.MaskedArray)
    ):
        value = host.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Complex):
        return float(value) if isinstance(value, numbers.Real) else complex(value)
    raise ArgumentError(f"{name} must be a number on the host, not {type(value).__name__}.")


def pack_scalar(name: str, value: Any, dtype: DType) -> tuple[Any, ...]:
    """The one or two numbers to pack for this type. A value that the type would change is refused.

    The struct module does not know most narrow floats, so each gives its bits.
    """
    if dtype.blas:
        if type(value) in (int, float) and (not value or 1e-30 < abs(value) < 1e30):  # most are
            return (value, 0) if dtype.blas in "cz" else (value,)
        return _pack_inexact(name, read_number(name, value), dtype)
    if dtype.is_narrow:
        (real,) = _pack_inexact(name, read_number(name, value), dtype)
        return (np.array(float(real), numpy_dtype(dtype.name)).view(dtype.code).item(),)
    if type(value) is not int:
        value = read_number(name, value)
    if isinstance(value, int) and dtype.range[0] <= value <= dtype.range[-1]:
        return (value,)
    limits = f"whole numbers from {dtype.range[0]} to {dtype.range[-1]}"
    raise ArgumentError(f"{name}={value!r} does not fit {dtype.name}, which holds {limits}.")


def _pack_inexact(name: str, value: Any, dtype: DType) -> tuple[Any, ...]:
    if value.imag and not dtype.is_complex:
        raise ArgumentError(f"{name}={value!r} is complex, which does not fit {dtype.name}.")
    parts = (value.real, value.imag) if dtype.is_complex else (value.real,)
    underflow, overflow = _limits(dtype.real.name)
    too_large = [part for part in map(abs, parts) if part >= overflow]
    has_infinity = dtype.name != "float8_e4m3fn"
    if any(part < np.inf or not has_infinity for part in too_large) or 0 < max(map(abs, parts)) <= underflow:
        raise ArgumentError(f"{name}={value!r} does not fit the range of {dtype.name}.")
    return parts


@cache
def _limits(dtype: str) -> tuple[float, int]:
    """The magnitudes up to which a number rounds to zero, and from which it rounds past the largest."""
    info = float_info(dtype)
    return float(info.smallest_subnormal) / 2, int(float(info.max)) + 2 ** (info.maxexp - info.nmant - 2)
