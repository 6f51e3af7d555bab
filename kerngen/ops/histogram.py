"""Counts of values, and of values in bins, that equal NumPy's."""

import numbers
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen import ArgumentError, ArrayPart, Recorder, Registry, host_values, operation, traceable
from kerngen.ops.common import Pinned, read_pins, require_one_dtype
from kerngen.ops.edges import MAX_BINS, equal_bins, listed_bins, read_count, read_range
from kerngen.ops.folding import with_axes
from kerngen.strides import merged

_SPACING = "start", "step", "stop"
_VALUES = {"uint8": 2**8, "bool": 2**8, "uint16": 2**16}  # how many bins hold all that a dtype can


def _like_bincount(recorder: Recorder, x: ArrayPart, minlength: int = 0, variant: Pinned = None) -> ArrayPart:
    if (bins := read_count("minlength", minlength, 0)) < _values_of(_read(recorder, x, True).dtype):
        recorder.copy(x, numpy=True)
        return recorder.empty([None], "int64")  # type: ignore[list-item]
    return recorder.empty([bins], "int64")


def _like_histogram(
    recorder: Recorder, x: ArrayPart, bins: Any = 10, range: Any = None, variant: Pinned = None
) -> Any:
    if isinstance(bins, ArrayPart):
        if bins.ndim != 1:
            raise ArgumentError(f"In a graph, bins must be a number or a vector, not of shape {bins.shape}.")
        recorder.copy(bins, numpy=True)
        return recorder.empty([bins.size - 1], "int64"), recorder.empty(bins.shape, bins.dtype)
    if not isinstance(bins, numbers.Number):
        return _count_given(recorder, x, bins, None, variant)
    if range is None:
        recorder.copy(x, numpy=True)
    return _count_given(recorder, x, read_count("bins", bins, 1), range or (0, 1), variant)


@traceable(_like_bincount)
def bincount(
    x: Any,
    minlength: int = 0,
    *,
    stream: Any = None,
    registry: Registry | None = None,
    variant: Pinned = None,
) -> Any:
    """Returns how often each of 0, 1, 2, ... occurs in a vector of integers, as int64.

    It waits for the range of x, unless `minlength` covers all values of an unsigned dtype.
    """
    bins = read_count("minlength", minlength, 0)
    if bins < _values_of(getattr(x, "dtype", None)):
        low, high = _extremes(x, True, stream, registry) or (0, -1)
        if low < 0:
            raise ArgumentError(f"x holds the negative value {low}, which bincount cannot count.")
        if high >= MAX_BINS:
            raise ArgumentError(f"x holds {high:,}, which is past the limit of {MAX_BINS:,} bins.")
        bins = max(bins, int(high) + 1)
    return _count_values(x, bins, variant, stream=stream, registry=registry)


@traceable(_like_histogram)
def histogram(
    x: Any,
    bins: Any = 10,
    range: Any = None,
    *,
    stream: Any = None,
    registry: Registry | None = None,
    variant: Pinned = None,
) -> tuple[Any, Any]:
    """Returns the int64 counts and the edges, as NumPy's. `bins` is a number of equal bins, or their edges.

    With equal bins and no `range`, it waits for the range of x.
    """
    if type(bins) is int or isinstance(bins, numbers.Number) or getattr(bins, "ndim", 1) == 0:
        bins = read_count("bins", bins, 1)
        if range is None and (found := _extremes(x, False, stream, registry)):
            if not np.isfinite(found).all():
                raise ArgumentError("x holds Inf or NaN, so its range is not finite. Pass range=(low, high).")
            edges, compared, scalars, spacing = equal_bins(found[0].dtype, bins, *found)
            given = x, edges, variant, None if compared is edges else compared
            return _count_in_found_bins(*given, stream=stream, registry=registry, **scalars, **spacing or {})  # type: ignore[no-any-return]
        range = (0, 1) if range is None else range
    else:
        is_array = hasattr(bins, "__dlpack__") or hasattr(bins, "__cuda_array_interface__")
        if is_array and type(bins) is not np.ndarray:
            bins = _edges_on_host(bins, stream=stream, registry=registry)
        range = None
    return _count_in_bins(x, bins, range, variant, stream=stream, registry=registry)  # type: ignore[no-any-return]


@operation(arrays=["x"])
def _count_values(recorder: Recorder, x: ArrayPart, bins: int, variant: Pinned) -> Any:
    x, pins = _read(recorder, x, True), read_pins(recorder, "histogram", variant, by="value", wide=False)
    return recorder.call("histogram", x=x, bins=bins, **pins)


def _count_given(recorder: Recorder, x: ArrayPart, bins: Any, range: Any, variant: Pinned) -> Any:
    dtype = np.dtype(_read(recorder, x, False).dtype)
    binning = listed_bins(dtype, bins) if range is None else equal_bins(dtype, bins, *read_range(range))
    return _count(recorder, x, *binning, variant)


_count_in_bins = operation(arrays=["x"])(_count_given)


@operation(arrays=["x", "edges", "compared"], scalars=["margin", "nudge", "lowest", "highest", *_SPACING])
def _count_in_found_bins(
    recorder: Recorder, x: ArrayPart, edges: ArrayPart, variant: Pinned, compared: Any = None, **scalars: Any
) -> Any:
    """Their range follows the data, so it must not be a part of the record."""
    spacing = {name: scalars.pop(name) for name in _SPACING if name in scalars}
    return _count(recorder, x, edges, compared or edges, scalars, spacing, variant)


def _count(
    recorder: Recorder, x: ArrayPart, edges: Any, compared: Any, scalars: Any, spacing: Any, variant: Pinned
) -> tuple[ArrayPart, ArrayPart]:
    """With the fields of a `Binning`, whose arrays may be arguments."""

    def part(array: Any) -> ArrayPart:
        return array if isinstance(array, ArrayPart) else recorder.constant(array)

    x = _read(recorder, x, False)
    pins = read_pins(recorder, "histogram", variant, by="edges", wide=compared.dtype != x.dtype)
    if spacing and not recorder.on_host:  # a device makes equal edges itself, so that the host need not wait
        result = recorder.call("linspace", y=recorder.empty(edges.shape, edges.dtype), **spacing)
    else:
        result = recorder.copy(part(edges))
    arrays = {"x": _flattened(recorder, x), "edges": result if compared is edges else part(compared)}
    return recorder.call("histogram", **arrays, bins=edges.size - 1, **scalars, **pins), result


@operation(arrays=["bins"])
def _edges_on_host(recorder: Recorder, bins: ArrayPart) -> ArrayPart:
    if not bins.dtype.startswith(("int", "uint", "float16", "float32", "float64")):
        raise ArgumentError(f"bins must be a count or a list of edges, not of {bins.dtype}.")
    return recorder.copy(bins, numpy=True)


@operation(arrays=["x"])
def _extremes_on_device(recorder: Recorder, x: ArrayPart, is_whole: bool) -> Any:
    """An empty array if x is empty, and None if x is on the host."""
    if (x := _read(recorder, x, is_whole)).on_host:
        return None
    result = recorder.empty([2 if x.size else 0], x.dtype, numpy=True)
    return recorder.call("extremes", x=_flattened(recorder, x), result=result) if x.size else result


def _extremes(x: Any, is_whole: bool, stream: Any, registry: Registry | None) -> tuple[Any, Any] | None:
    """As NumPy's scalars, whose types decide that of the edges."""
    found = _extremes_on_device(x, is_whole, stream=stream, registry=registry)
    values: NDArray[Any] = host_values("x", x) if found is None else found
    values = values.view(np.uint8) if values.dtype == bool else values
    return (values.min(), values.max()) if values.size else None


@lru_cache(typed=True)  # some libraries warn when their dtypes are compared with others
def _values_of(dtype: Any) -> float:
    """Of any library's dtype."""
    return _VALUES.get(str(dtype).rpartition(".")[2], np.inf)


def _read(recorder: Recorder, x: ArrayPart, is_whole: bool) -> ArrayPart:
    x = x.view("uint8") if x.dtype == "bool" else x
    require_one_dtype(recorder, "histogram", x=x)
    if is_whole and "int" not in x.dtype:
        raise ArgumentError(f"x is {x.dtype}, but bincount takes integers. Use histogram for others.")
    if is_whole and x.ndim != 1:
        raise ArgumentError(f"x must be a vector, but has shape {x.shape}.")
    return x


def _flattened(recorder: Recorder, x: ArrayPart) -> ArrayPart:
    axes = merged([x], range(x.ndim))
    return recorder.copy(x).reshape(-1) if len(axes) > 1 else with_axes([x], axes or [None])[0]
