"""Special data: ordinary arrays, changed so as to find the bugs that those miss."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.narrow import widened
from kerngen.spec.dtypes import DType
from kerngen.spec.variant import Variant

# In the order in which they are tried. Zeros are ties too, so those come first.
Kind = Literal["ties", "zeros", "large", "tiny", "full_range", "wide_strides"]
Change = Callable[[np.random.Generator, NDArray[Any]], NDArray[Any]]

# As powers of two. exp overflows float32 from 2^7 and float64 from 2^10, but no sum of a few powers does.
# A reference that itself overflows is not meant for such data, so the next choice is far lower.
_LARGE, _NEGATIVE = (10, 4), (9, 4)
_LARGE_FLOAT16, _LARGE_16_BIT_SUMS = 7, 3

# Its square is below any usual epsilon, and its sixth power is a normal number.
_TINY, _TINY_FLOAT16, _TINY_FLOAT8 = -20, -6, -3

# A tolerance from here up is that of arithmetic in 16 bits.
_COARSE = 2.0**-12

_INTEGER_BITS = 20, 32, 64


class Special(NamedTuple):
    words: str  # for a report
    change: Change
    takes: Callable[[DType], bool]  # the arrays that it changes
    gain: float = 1  # by which their magnitudes grow, at most


def specials(
    kind: Kind, variant: Variant, tolerance: float, scalars: Sequence[Any]
) -> Iterator[list[Special]]:
    """For each run, some choices, of which the first within the reference's domain is to be taken."""
    types = [array.dtype for array in variant.interface.arrays.values()]
    has_float8 = any(each.is_narrow and each.size == 1 for each in types)
    has_float16, is_coarse = any(each.name == "float16" for each in types), tolerance >= _COARSE
    match kind:
        case "zeros":
            yield [Special("data that is half zeros", _half_zeros, _any)]
            yield [Special("data that is all zeros", lambda _, values: np.zeros_like(values), _any)]
        case "ties":
            yield [Special("data with ties", partial(_tied, scalars), lambda dtype: dtype.name != "bool")]
        case "large":
            most = _LARGE_16_BIT_SUMS if is_coarse else _LARGE_FLOAT16
            most = most if has_float16 or has_float8 else max(_LARGE)
            for tops, words, change in (_LARGE, "up to ", _spread), (_NEGATIVE, "down to -", _negative):
                yield [
                    Special(f"large data {words}{2**top:,}", partial(change, top), _is_float, 2**top)
                    for top in dict.fromkeys(min(top, most) for top in tops)
                ]
        case "tiny":
            gain = 2.0 ** (
                _TINY_FLOAT8 if has_float8 else _TINY_FLOAT16 if has_float16 or is_coarse else _TINY
            )
            yield [Special(f"tiny data near {gain:.0e}", partial(_scaled, gain), _is_float, gain)]
        case "full_range":
            inputs = (
                array.dtype
                for array in variant.interface.arrays.values()
                if array.declaration.role in ("in", "inout")
            )
            widest = max((8 * dtype.size for dtype in inputs if dtype.is_integer), default=0)
            for bits in dict.fromkeys(min(bits, widest) for bits in _INTEGER_BITS):
                words = "integers over their whole range" if bits == widest else f"integers of {bits} bits"
                yield [Special(words, partial(_ranging, bits), lambda dtype: dtype.is_integer)]


def changed(special: Special, rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(special.change(rng, widened(values))).astype(values.dtype)


def _any(dtype: DType) -> bool:
    return True


def _is_float(dtype: DType) -> bool:
    return "float" in dtype.real.name


def _half_zeros(rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    return np.where(rng.random(values.shape) < 0.5, np.zeros_like(values), values)


def _tied(scalars: Sequence[Any], rng: np.random.Generator, values: NDArray[Any]) -> Any:
    """Equal to one another, to 1, and to the scalars, which may be thresholds.

    Floats are in no simple ratio, or a quotient would lie halfway between integers, and round either way.
    """
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        usual = range(max(limits.min, -255), min(limits.max, 255) + 1)
        whole = [each for each in (-2, -1, 1, 2, 3, *scalars) if type(each) is int and each in usual]
        return rng.choice(np.array(whole, values.dtype), values.shape)
    sizes = np.array([0.7183, 1, 1.6931], values.real.dtype)
    tied = np.copysign(rng.choice(sizes, values.shape), values.real)
    if values.dtype.kind == "c":
        return tied + 1j * np.copysign(rng.choice(sizes, values.shape), values.imag)
    floats = [each for each in scalars if type(each) is float and 2**-10 < abs(each) < 2**3]
    if exact := [each for each in floats if float(sizes.dtype.type(each)) == each]:
        return np.where(rng.random(values.shape) < 0.25, rng.choice(exact, values.shape), tied)
    return tied


def _spread(top: int, rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    """Half are near the top, and the others of every size below it."""
    exponents = np.minimum(rng.integers(2 * top, size=values.shape), top - 1)
    return np.asarray(values * 2.0**exponents)


def _negative(top: int, rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.where(values.real > 0, -values, values) * 2.0 ** (top - 1))


def _scaled(gain: float, rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values * gain)


def _ranging(bits: int, rng: np.random.Generator, values: NDArray[Any]) -> NDArray[Any]:
    """A quarter lie at the two ends."""
    bits = min(bits, 8 * values.itemsize)
    low = -(1 << bits - 1) if values.dtype.kind == "i" else 0
    high = low + (1 << bits) - 1
    ends = rng.choice(np.array([low, high], values.dtype), values.shape)
    between = rng.integers(low, high, values.shape, values.dtype, endpoint=True)
    return np.where(rng.random(values.shape) < 0.25, ends, between)
