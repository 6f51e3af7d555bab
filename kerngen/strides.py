"""See arrays of one shape as ones with few axes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol


class Strided(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def strides(self) -> tuple[int, ...]: ...

    @property
    def size(self) -> int: ...


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # of each array, in bytes


def axis_of(arrays: Sequence[Strided], axis: int) -> Axis:
    return Axis(arrays[0].shape[axis], tuple(array.strides[axis] for array in arrays))


def merged(arrays: Sequence[Strided], axes: Iterable[int]) -> list[Axis]:
    """As few axes as reach the same elements in each array, fastest first. The arrays have one shape."""
    if not arrays[0].size:
        return [Axis(0, (0,) * len(arrays))]
    found: list[Axis] = []
    for axis in sorted((axis_of(arrays, at) for at in axes), key=lambda axis: abs(axis.strides[0])):
        if found and axis.strides == tuple(found[-1].extent * stride for stride in found[-1].strides):
            found[-1] = Axis(found[-1].extent * axis.extent, found[-1].strides)
        elif axis.extent > 1:
            found.append(axis)
    return found
