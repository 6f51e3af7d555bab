"""The edges of a histogram's bins: exactly NumPy's, and as an array of the data's kind."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.api import Registry
from kerngen.errors import ArgumentError
from kerngen.ops.folding import dense_copy
from kerngen.runtime.call import Site, read_number
from kerngen.runtime.libraries import view_of
from kerngen.runtime.staging import on_host

MAX_BINS = 2**31 - 1


def read_count(name: str, count: Any, least: int) -> int:
    if not isinstance(count, numbers.Integral) or not least <= int(count) <= MAX_BINS:
        raise ArgumentError(f"{name} must be a whole number from {least} to {MAX_BINS:,}, not {count!r}.")
    return int(count)


def read_range(given: Any) -> tuple[Any, Any]:
    """The two keep their types, which decide that of the edges."""
    try:
        first, last = given
    except (TypeError, ValueError):
        raise ArgumentError(f"range must be two numbers, not {given!r}.") from None
    ends = [read_number("each end of range", end) for end in (first, last)]
    if any(isinstance(end, complex) or not abs(end) < np.inf for end in ends) or ends[0] > ends[1]:
        raise ArgumentError(f"range must be two finite numbers, the lower first, not ({first}, {last}).")
    return first, last


def equal_edges(sample: NDArray[Any], bins: int, ends: tuple[Any, Any] | None) -> NDArray[Any]:
    """`sample` has the data's dtype, and with no ends also its extremes."""
    if not np.isfinite(sample).all():
        raise ArgumentError("x holds Inf or NaN, so its range is not finite. Pass range=(low, high).")
    try:
        with np.errstate(over="raise", invalid="raise"):
            return _usable(np.histogram_bin_edges(sample, bins, ends))
    except (ArithmeticError, TypeError, ValueError) as error:
        low, high = ends or sample
        reason = f"{sample.dtype} data cannot have {bins:,} equal bins from {low} to {high}"
        raise ArgumentError(f"{reason}. NumPy says: {error}") from None


def listed_edges(bins: Any, site: Site) -> NDArray[Any]:
    if isinstance(bins, str):
        raise ArgumentError(f"bins={bins!r} is a rule. Pass numpy.histogram_bin_edges(sample, {bins!r}).")
    try:
        is_on_device = hasattr(bins, "__cuda_array_interface__")
        edges = _usable(on_host(view_of("bins", bins), site) if is_on_device else np.array(bins))
    except ValueError as error:
        raise ArgumentError(f"bins must be a count or a list of edges: {error}") from None
    if np.isnan(edges).any() or (edges[:-1] > edges[1:]).any():
        raise ArgumentError("The edges in bins must not fall, nor be NaN.")
    return edges


def placed(
    edges: NDArray[Any], ends: tuple[Any, Any] | None, site: Site, registry: Registry, stream: Any
) -> Any:
    """Where the site's arrays are. The device makes equal ones itself, so that the host need not wait."""
    if not site.arrays:
        return edges
    if ends and edges.dtype.name in ("float32", "float64"):
        start, stop = map(float, ends if ends[0] != ends[1] else (ends[0] - 0.5, ends[1] + 0.5))
        scalars = {"start": start, "step": (stop - start) / (edges.size - 1), "stop": stop}
        if np.array_equal(spaced(edges.size, dtype=edges.dtype.name, **scalars), edges):
            y = site.empty(edges.shape, edges.dtype.name, "C").owner
            return registry.call("linspace", y=y, stream=stream, **scalars)
    return dense_copy(view_of("bins", edges), site, registry).owner


def spaced(n: int, start: float, step: float, stop: float, dtype: str) -> NDArray[Any]:
    """What the linspace family computes."""
    values = np.arange(n) * step + start
    values[n - 1 :] = stop
    return values.astype(dtype)


def _usable(edges: NDArray[Any]) -> NDArray[Any]:
    if edges.ndim != 1 or not edges.size or edges.dtype.kind not in "iuf" or edges.itemsize > 8:
        raise ValueError(f"edges of shape {edges.shape} and dtype {edges.dtype} will not do.")
    return edges
