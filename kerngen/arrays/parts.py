"""What operations and plan functions have in place of an array."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kerngen.arrays.views import Layout, Shape, axes_in, dense_strides, describe_dtype, gcd
from kerngen.symbolic import as_index, is_valid, opaque


@dataclass(slots=True, unsafe_hash=True)
class ArrayPart:
    """An array, or some of it. It is indexed like a NumPy array, but has no values and is never changed."""

    name: str  # of the whole array
    layout: Layout
    offset: int = 0  # in bytes
    writable: bool = True

    def __repr__(self) -> str:
        return f"<ArrayPart {self.dtype} {self.shape} of {self.name}>"

    @property
    def dtype(self) -> str:
        """NumPy's name for it."""
        return self.layout.dtype

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self.layout.strides

    @property
    def itemsize(self) -> int:
        return self.layout.item_size

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def on_host(self) -> bool:
        return self.layout.on_host

    @property
    def is_conj(self) -> bool:
        """Whether it means the conjugates of the values that are stored."""
        return self.layout.conjugated

    @property
    def T(self) -> "ArrayPart":
        old = self.layout
        return self._with(Layout(old.dtype, old.item_size, old.shape[::-1], old.strides[::-1], *old[4:]))

    def conj(self) -> "ArrayPart":
        if not self.dtype.startswith("complex"):
            return self
        return self._with(self.layout._replace(conjugated=not self.is_conj))

    def is_unit(self, axis: int) -> bool:
        """Whether the elements along an axis lie side by side."""
        return self.layout.is_unit(axis)

    def view(self, dtype: Any) -> "ArrayPart":
        """The same bytes as another type of the same size."""
        name, size, _ = describe_dtype(dtype)
        if size != self.itemsize or not self.layout.is_plain:
            raise ValueError(f"{self.name} is {self.dtype} here, which cannot be seen as {name}")
        return self._with(self.layout._replace(dtype=name))

    def __getitem__(self, index: Any) -> "ArrayPart":
        indices = index if isinstance(index, tuple) else (index,)
        if (count := sum(each is not None and each is not ... for each in indices)) > self.ndim:
            raise IndexError(f"{self.name} has {self.ndim} dimension(s) here, not {count}")
        axes, shape, strides, offset = zip(self.shape, self.strides, strict=True), [], [], 0
        rest = indices.index(...) if ... in indices else len(indices)
        for each in (*indices[:rest], *[slice(None)] * (self.ndim - count), *indices[rest + 1 :]):
            extent, stride = (1, 0) if each is None else next(axes)
            if each is None or (type(each) is slice and each == slice(None)):
                shape.append(extent)
                strides.append(stride)
                continue
            if type(each) is slice:
                start, step, length = _sliced(extent, each.start, each.stop, each.step)
                shape.append(length)
                strides.append(stride * step)
            else:
                start = _indexed(extent, each)
            offset += stride * start
        return self._viewed(tuple(shape), tuple(strides), offset)

    def reshape(self, *shape: Any) -> "ArrayPart":
        """Of a C-contiguous one. One extent may be -1."""
        given = tuple(map(as_index, shape[0] if isinstance(shape[0], tuple | list) else shape))
        rest = self.size // max(-math.prod(given), 1)
        extents = tuple(rest if extent == -1 else extent for extent in given)
        if math.prod(extents) != self.size or min(extents) < 0 or given.count(-1) > 1:
            raise ValueError(f"{self.name} has the shape {self.shape} here, which cannot become {given}")
        if not self.is_contiguous:
            raise ValueError(f"this part of {self.name} is not C-contiguous, so it cannot be reshaped")
        return self._viewed(extents, self._dense_strides(extents))

    @property
    def is_contiguous(self) -> bool:
        """In C order."""
        triples = zip(self.shape, self.strides, self._dense_strides(self.shape), strict=True)
        return not self.size or all(extent == 1 or own == dense for extent, own, dense in triples)

    def as_strided(self, shape: Sequence[int], strides: Sequence[int]) -> "ArrayPart":
        """From the same first element, with strides in bytes. It must stay within this one's span."""
        part = self._viewed(tuple(map(as_index, shape)), tuple(map(as_index, strides)))
        if not is_valid(_is_within, part.layout, self.layout):
            raise ValueError(f"the shape {part.shape} and strides {part.strides} reach past {self.name}")
        return part

    def _dense_strides(self, shape: Shape) -> Shape:
        return dense_strides(shape, self.itemsize, axes_in("C", len(shape)))

    def _with(self, layout: Layout) -> "ArrayPart":
        return ArrayPart(self.name, layout, self.offset, self.writable)

    def _viewed(self, shape: Shape, strides: Shape, offset: int = 0) -> "ArrayPart":
        old = self.layout
        layout = Layout(old.dtype, old.item_size, shape, strides, gcd(old.alignment, offset), *old[5:])
        return ArrayPart(self.name, layout, self.offset + offset, self.writable)


def _is_within(part: Layout, whole: Layout) -> bool:
    (low, high), (whole_low, whole_high) = part.reach, whole.reach
    return whole_low <= low and high <= whole_high and min(part.shape, default=0) >= 0


@opaque
def _sliced(extent: int, *bounds: Any) -> tuple[int, int, int]:
    """The first index, the step and the length."""
    chosen = range(extent)[slice(*bounds)]
    return next(iter(chosen), 0), chosen.step, len(chosen)


@opaque
def _indexed(extent: int, index: int) -> int:
    return range(extent)[index]
