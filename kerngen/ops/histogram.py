"""Counts of values, and of values in bins, that equal NumPy's."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.api import Registry
from kerngen.errors import ArgumentError
from kerngen.ops.builtin import Pinned, pins_key, pins_with, read_registry, require_one_dtype, site_of
from kerngen.ops.edges import MAX_BINS, equal_edges, listed_edges, placed, read_count, read_range
from kerngen.ops.folding import dense_copy, merged, with_axes
from kerngen.runtime.dispatch import Arranged
from kerngen.runtime.libraries import view_of
from kerngen.runtime.resident import Resident
from kerngen.runtime.views import View
from kerngen.spec.dtypes import DTYPES

_ARRAYS = "x", "edges", "counts"
_NO_EDGES = {name: Resident(np.empty(0, name)) for name, dtype in DTYPES.items() if dtype.is_integer}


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
    registry = read_registry(registry)
    view, bins = _read(x, registry), read_count("minlength", minlength, 0)
    dtype = np.dtype(view.layout.dtype)
    if dtype.kind == "f":
        raise ArgumentError(f"x is {dtype}, but bincount takes integers. Use histogram for others.")
    if len(view.layout.shape) != 1:
        raise ArgumentError(f"x must be a vector, but has shape {view.layout.shape}.")
    if view.layout.size and not (dtype.kind == "u" and bins >= 256**dtype.itemsize):
        low, high = _extremes_of(view, registry, stream).tolist()
        if low < 0:
            raise ArgumentError(f"x holds the negative value {low}, which bincount cannot count.")
        if high >= MAX_BINS:
            raise ArgumentError(f"x holds {high:,}, which is past the limit of {MAX_BINS:,} bins.")
        bins = max(bins, high + 1)

    def arrange() -> Arranged:
        pins = pins_with(registry, "histogram", variant, {"by": "value", "wide": False})
        return {"x": view, "edges": no_edges, "bins": bins, "lowest": 0, "highest": 0, **pins}, _ARRAYS

    family, no_edges = registry.matrix.family("histogram"), _NO_EDGES[dtype.name]
    options, scalars = ("value", bins, pins_key(variant)), {"lowest": 0, "highest": 0}
    return registry.dispatcher.call(family, options, (x, no_edges, None), scalars, stream, arrange)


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
    registry = read_registry(registry)
    view = _read(x, registry)
    site, dtype, ends = site_of(registry, [view], stream), np.dtype(view.layout.dtype), None
    if not (flat := _flattened(view)):
        dense = dense_copy(view, site, registry)
        x, flat = dense.owner, _flattened(dense._replace(fresh=None))
        assert flat
    if isinstance(bins, numbers.Number):
        count, ends = read_count("bins", bins, 1), None if range is None else read_range(range)
        sample = np.empty(0, dtype) if ends or not flat.layout.size else _extremes_of(flat, registry, stream)
        edges = equal_edges(sample, count, ends)
    else:
        edges = listed_edges(bins, site)

    # NumPy compares in the type that holds both. Where that is not the data's own, float64 does the same.
    is_own = np.result_type(dtype, edges) == dtype and (dtype.itemsize == 8 or dtype.kind == "f")
    result, edge_type = placed(edges, ends, site, registry, stream), dtype if is_own else np.dtype(np.float64)
    compared = result if edges.dtype == edge_type else edges.astype(edge_type)
    scalars = _limits(dtype, ends)

    def arrange() -> Arranged:
        pins = pins_with(registry, "histogram", variant, {"by": "edges", "wide": not is_own})
        return {"x": flat, "edges": compared, "bins": edges.size - 1, **scalars, **pins}, _ARRAYS

    family, options = registry.matrix.family("histogram"), ("edges", pins_key(variant))
    return registry.dispatcher.call(family, options, (x, compared, None), scalars, stream, arrange), result


def reference(x: NDArray[Any], bins: int, edges: NDArray[Any], lowest: Any, highest: Any, by: str) -> Any:
    """What the histogram family computes."""
    if by == "value":
        return np.bincount(x[(x >= 0) & (x < bins)].astype(np.int64), minlength=bins)
    return np.histogram(x[(x >= lowest) & (x <= highest)], edges)[0]


def extremes(x: NDArray[Any]) -> NDArray[Any]:
    """What the extremes family computes."""
    return np.array([x.min(), x.max()])


def around_edges(
    x: NDArray[Any], bins: int, edges: NDArray[Any], by: str, rng: np.random.Generator
) -> dict[str, Any]:
    """Inputs for a sweep: skewed, partly outside the bins, and often on the edges, which are uneven."""
    values = np.where(
        rng.random(x.size) < 0.2,
        bins // 2,
        rng.integers(-3, 2 * bins + 5 if edges.size else bins + 3, x.size),
    )
    if by == "value":
        return {"x": values}
    made = {"edges": np.cumsum(rng.integers(0, 5, bins + 1)), **_limits(x.dtype, None), "lowest": 2}
    if x.dtype.kind == "f":
        values = np.where(rng.random(x.size) < 0.01, np.nan, values + (rng.random(x.size) < 0.5) * x)
    return {"x": values, **made}


def _read(x: Any, registry: Registry) -> View:
    view = view_of("x", x)
    if view.layout.dtype == "bool":
        view = view._replace(layout=view.layout._replace(dtype="uint8"))
    require_one_dtype(registry, "histogram", {"x": view})
    return view


def _flattened(view: View) -> View | None:
    axes = merged([view], range(len(view.layout.shape)))
    return with_axes([view], axes or [None])[0] if len(axes) <= 1 else None


def _extremes_of(vector: View, registry: Registry, stream: Any) -> NDArray[Any]:
    if vector.layout.on_host:
        return extremes(vector.as_numpy())
    result = np.empty(2, vector.layout.dtype)
    registry.call("extremes", x=vector, result=result, stream=stream)
    return result


def _limits(dtype: np.dtype[Any], ends: tuple[Any, Any] | None) -> dict[str, Any]:
    """NumPy holds integers against a range of integers exactly, where float64 edges would round."""
    if dtype.kind == "f":
        return {"lowest": -np.inf, "highest": np.inf}
    limits = least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    lowest, highest = (
        min(max(int(end), least), most) if isinstance(end, numbers.Integral) else limit
        for end, limit in zip(ends or limits, limits, strict=True)
    )
    return {"lowest": lowest, "highest": highest}
