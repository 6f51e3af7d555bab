"""View arrays along the axes that `kerngen.strides` has found for them."""

from collections.abc import Sequence

from kerngen import ArrayPart
from kerngen.strides import Axis


def with_axes(arrays: Sequence[ArrayPart], axes: Sequence[Axis | None]) -> list[ArrayPart]:
    """None stands for an axis of one element."""
    shape = [axis.extent if axis else 1 for axis in axes]
    return [
        array.as_strided(shape, [axis.strides[at] if axis else 0 for axis in axes])
        for at, array in enumerate(arrays)
    ]
