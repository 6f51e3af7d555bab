"""Whether a reference's answer on special data can be trusted, and how closely a kernel must meet it."""

import math
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.narrow import float_info, widened
from kerngen.checking.expectation import Arrays
from kerngen.checking.reference import load_function
from kerngen.checking.tolerance import Leeway, magnitude, sample, typical
from kerngen.spec.dtypes import DType
from kerngen.spec.variant import Variant

_EXACT_INTEGERS = 2**53  # that float64 holds
_UNSTABLE, _STABLE = {"argsort", "argpartition", "topk"}, {"stable", "mergesort"}


def within_domain(variant: Variant, outputs: Arrays, ordinary: Arrays) -> Arrays | None:
    """The outputs, if their types can hold them. Those that were not finite on ordinary data are masked."""
    kept = {}
    for name, given in outputs.items():
        values, dtype = widened(given), variant.interface.arrays[name].dtype
        lost = ~_fits(np.ma.getdata(values), dtype) & ~np.ma.getmaskarray(values)
        if not lost.any():
            kept[name] = values
        elif ordinary[name].shape != lost.shape or np.isfinite(np.ma.getdata(ordinary[name]))[lost].any():
            return None
        else:
            kept[name] = np.ma.masked_where(lost, values)
    return kept if any(map(np.ma.count, kept.values())) else None


def leeway_of(outputs: Arrays, ordinary: Arrays, gain: float) -> Leeway:
    """`exp(x) - 1` errs as much on tiny data as on any. A product does not, so it must keep its digits."""
    sizes = {name: typical(sample(values)) for name, values in ordinary.items()}
    scaled = [name for name in sizes if gain < 1 and _is_scaled(outputs[name], ordinary[name], gain)]
    return Leeway(sizes | dict.fromkeys(scaled, 0), max(gain, 1))


def sorts_unstably(variant: Variant) -> bool:
    """Whether its reference orders equal values by chance, and no comparison function allows for that."""
    check = variant.algorithm.check
    if check.compare or not check.reference:
        return False
    function = load_function(check.reference)
    words = set(_words(function.__code__, function, set())) if isinstance(function, FunctionType) else set()
    return bool(words & _UNSTABLE) and not words & _STABLE


def _fits(values: NDArray[Any], dtype: DType) -> NDArray[np.bool_]:
    if "float" in dtype.real.name:
        return np.asarray(abs(values * 1.0) <= np.float64(float_info(dtype.real.name).max))
    if values.dtype.kind == "f":  # integers wrap, but floats do not
        exact = min(_EXACT_INTEGERS, 2 ** (np.finfo(values.dtype).nmant + 1))
        return np.asarray(
            (values >= max(dtype.range.start, -exact)) & (values < min(dtype.range.stop, exact))
        )
    # Large integers that all end in zero bits have been through floats, and have lost their last digits.
    large = values[magnitude(values) > 16 * _EXACT_INTEGERS] if values.itemsize == 8 else values[False]
    return np.full(values.shape, not large.size or bool((large % 16).any()) or _are_limits(large))


def _are_limits(values: NDArray[Any]) -> bool:
    return bool((values == np.iinfo(values.dtype).min).all())


def _is_scaled(values: NDArray[Any], ordinary: NDArray[Any], gain: float) -> bool:
    """Whether they are the ordinary ones times a power of the gain."""
    new, old = (magnitude(np.ma.getdata(each)) for each in (values, ordinary))
    if new.shape != old.shape or not (new.any() and old.any()):
        return False
    power = round(math.log(new.max() / old.max(), gain))
    return bool(np.allclose(new, old * gain**power, rtol=0, atol=new.max() / 256))


def _words(code: CodeType, home: FunctionType, seen: set[CodeType]) -> Iterator[str]:
    """The names and texts in some code, and in the functions of the same file that it calls."""
    if code in seen:
        return
    seen.add(code)
    yield from code.co_names
    for item in *code.co_consts, *map(home.__globals__.get, code.co_names):
        if isinstance(item, FunctionType) and item.__code__.co_filename == code.co_filename:
            yield from _words(item.__code__, home, seen)
        elif isinstance(item, CodeType):
            yield from _words(item, home, seen)
        elif isinstance(item, str | tuple):  # the names of keyword arguments come as a tuple
            yield from (
                each for each in (item if isinstance(item, tuple) else [item]) if isinstance(each, str)
            )
