"""Any array as an address and a layout."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from kerngen.device import TEXTURE_ALIGNMENT
from kerngen.spec.family import ArrayFacts
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT
from kerngen.symbolic import opaque

Shape = tuple[int, ...]

gcd = opaque(math.gcd)


class Layout(NamedTuple):
    """All that decides how an array can be given to a kernel."""

    dtype: str
    item_size: int
    shape: Shape
    strides: Shape  # in bytes
    alignment: int  # of the address
    on_host: bool
    swapped: bool = False  # the byte order is not the machine's
    conjugated: bool = False  # the values meant are the conjugates of those stored
    negated: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_plain(self) -> bool:
        return not (self.swapped or self.conjugated or self.negated)

    @property
    def reach(self) -> tuple[int, int]:
        """The bytes that the array spans, from its address: the first, and one past the last."""
        return _extent(self)[0]

    @property
    def facts(self) -> ArrayFacts:
        return _extent(self)[1]

    @property
    def may_repeat(self) -> bool:
        """Whether two elements may share memory, as in a broadcast view."""
        covered = self.item_size
        for step, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and step < covered:
                return bool(self.size)
            covered += step * (extent - 1)
        return False

    def is_unit(self, axis: int) -> bool:
        return self.shape[axis] <= 1 or self.strides[axis] == self.item_size

    def is_laid_out_as(self, other: "Layout") -> bool:
        """For layouts of one shape. The stride of an axis with one element means nothing."""
        triples = zip(self.shape, self.strides, other.strides, strict=True)
        return self.is_plain and all(extent <= 1 or ours == theirs for extent, ours, theirs in triples)

    def is_like(self, other: "Layout") -> bool:
        """Whether the two, at one address, would be the same array."""
        is_alike = (self.dtype, self.shape) == (other.dtype, other.shape)
        return is_alike and other.is_plain and self.is_laid_out_as(other)


@opaque
@lru_cache(64)  # a new kind of call asks many times of each of its few layouts
def _extent(layout: Layout) -> tuple[tuple[int, int], ArrayFacts]:
    low, high, steps, size = 0, layout.item_size, [], layout.size
    for extent, stride in zip(layout.shape, layout.strides, strict=True):
        if extent > 1:
            steps.append(stride)
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
    if layout.item_size in steps:  # one axis may run along a vector, but only one
        steps.remove(layout.item_size)
    low, high = (low, high) if size else (0, 0)
    alignment = math.gcd(layout.alignment, MAX_ARRAY_ALIGNMENT, *steps)
    return (low, high), ArrayFacts(size, (high - low) // layout.item_size, alignment)


class Allocation(NamedTuple):
    shape: Shape
    dtype: str
    order: str

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * describe_dtype(self.dtype)[1]

    def layout(self, on_host: bool) -> Layout:
        """With only the alignment that is promised, so that the next call can take the same course."""
        size = describe_dtype(self.dtype)[1]
        strides = dense_strides(self.shape, size, axes_in(self.order, len(self.shape)))
        return Layout(self.dtype, size, self.shape, strides, new_alignment(on_host), on_host)


class View(NamedTuple):
    address: int
    layout: Layout
    owner: Any  # the caller's array, which keeps the memory alive
    writable: bool = True

    def as_numpy(self) -> Any:
        """The stored values of a view of host memory, without a copy."""
        dtype = numpy_dtype(self.layout.dtype)
        is_added = dtype.isbuiltin == 2  # by another package, so that the interface cannot name it
        dtype = dtype.newbyteorder() if self.layout.swapped else dtype
        interface = {
            "data": (self.address, not self.writable),
            "typestr": f"|V{dtype.itemsize}" if is_added else dtype.str,
            "shape": self.layout.shape,
            "strides": self.layout.strides,
            "version": 3,
        }
        stored = np.asarray(_Exported(interface, self.owner))
        return stored.view(dtype) if is_added else stored

    def values(self) -> Any:
        """Those that a view of host memory means. They are a copy only if they differ from those stored."""
        if not self.layout.size:
            return np.empty(self.layout.shape, numpy_dtype(self.layout.dtype))
        values = np.conjugate(self.as_numpy()) if self.layout.conjugated else self.as_numpy()
        return np.asarray(np.negative(values) if self.layout.negated else values)

    def assign(self, values: Any) -> None:
        """Makes a view of host memory mean these values."""
        stored = self.as_numpy()
        np.copyto(stored, values)
        if self.layout.conjugated:
            np.conjugate(stored, out=stored)
        if self.layout.negated:
            np.negative(stored, out=stored)


class _Exported:
    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self._owner = interface, owner


def strided_view(address: int, array: Any, on_host: bool, writable: bool = True) -> View:
    """Of an array that has NumPy's `dtype`, `shape` and `strides`."""
    dtype, size, swapped = describe_dtype(array.dtype)
    layout = Layout(dtype, size, array.shape, array.strides, alignment_of(address), on_host, swapped)
    return View(address, layout, array, writable)


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """As `numpy.dtype`, which knows the names of bfloat16 and the 8-bit floats from then on."""
    if isinstance(dtype, str) and dtype.startswith(("bfloat16", "float8_")):
        import ml_dtypes  # noqa: F401
    return np.dtype(dtype)  # type: ignore[no-any-return]


@cache
def describe_dtype(dtype: Any) -> tuple[str, int, bool]:
    """The name, the size and whether it is byte-swapped. NumPy takes microseconds to tell a name."""
    dtype = numpy_dtype(dtype)
    return dtype.name, dtype.itemsize, not dtype.isnative


def new_alignment(on_host: bool) -> int:
    """What NumPy and the device libraries promise of a new array."""
    return 16 if on_host else MAX_ARRAY_ALIGNMENT


def alignment_of(address: int) -> int:
    return math.gcd(address, TEXTURE_ALIGNMENT)


def dense_strides(shape: Shape, item_size: int, fastest_first: list[int], pitch: int = 1) -> Shape:
    """Strides with no gaps, except that those after the fastest are multiples of `pitch` bytes."""
    strides, step = [0] * len(shape), item_size
    for axis in fastest_first:
        strides[axis] = step
        step *= max(shape[axis], 1)
        step += -step % pitch
    return tuple(strides)


def axes_in(order: str, dimensions: int) -> list[int]:
    """The axes of a C or Fortran array, fastest first."""
    return list(range(dimensions))[:: 1 if order == "F" else -1]
