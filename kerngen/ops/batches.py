"""Batches of matrix products: broadcast their leading axes, and see them with as few as possible.

Here a matrix's own two axes come first, and those of the batch follow.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kerngen import ArgumentError, ArrayPart, Recorder
from kerngen.strides import Axis, merged

AXES = 4  # of the family gemm_batched

_LEFT, _RIGHT = 1, 2  # among an axis's strides, after the result's


class Product(NamedTuple):
    result: ArrayPart
    left: ArrayPart
    right: ArrayPart


def batch_shape(a: ArrayPart, b: ArrayPart) -> tuple[int, ...]:
    count = max(a.ndim, b.ndim) - 2
    extents = []
    for of_a, of_b in zip(*(_padded(each.shape[:-2], count, 1) for each in (a, b)), strict=True):
        if of_a != 1 and of_b != 1 and of_a != of_b:
            raise ArgumentError(
                f"a has shape {a.shape} and b has {b.shape}, but their leading axes do not broadcast."
            )
        extents.append(of_b if of_a == 1 else of_a)
    return tuple(extents)


def broadcast(array: ArrayPart, batch: Sequence[int]) -> ArrayPart:
    """For one whose leading axes are the batch's, as callers give it."""
    pairs = zip(array.shape[:-2], array.strides[:-2], strict=True)
    strides = _padded([0 if extent == 1 else stride for extent, stride in pairs], len(batch), 0)
    return array.as_strided((*array.shape[-2:], *batch), (*array.strides[-2:], *strides))


def is_broadcast(array: ArrayPart) -> bool:
    pairs = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and any(stride == 0 and extent > 1 for extent, stride in pairs)


def transposed(matrices: ArrayPart) -> ArrayPart:
    if matrices.ndim == 2:
        return matrices.T
    shape, strides = ((*each[1::-1], *each[2:]) for each in (matrices.shape, matrices.strides))
    return matrices.as_strided(shape, strides)


def with_few_axes(product: Product, may_stack: bool) -> Product:
    """Where the matrices share one operand and the others lie in a stack, that makes one larger matrix."""
    (m, n), k = product.result.shape[:2], product.left.shape[1]
    c, a, b = (each.strides for each in product)
    rows, columns, steps = Axis(m, (c[0], a[0], 0)), Axis(n, (c[1], 0, b[1])), Axis(k, (0, a[1], b[0]))
    size, batch = product.result.itemsize, []
    for axis in merged(product, range(2, product.result.ndim)):
        if may_stack and axis.strides[_RIGHT] == 0 and (more := _stacked(rows, axis, columns, steps, size)):
            rows = more
        elif may_stack and axis.strides[_LEFT] == 0 and (more := _stacked(columns, axis, rows, steps, size)):
            columns = more
        else:
            batch.append(axis)
    if len(batch) > AXES:  # so that dense copies merge all that are broadcast alike
        batch.sort(key=lambda axis: [stride == 0 for stride in axis.strides])
    elif batch or not may_stack:
        batch += [Axis(1, (0, 0, 0))] * (AXES - len(batch))

    def part(at: int, *own: Axis) -> ArrayPart:
        axes = *own, *batch
        return product[at].as_strided([each.extent for each in axes], [each.strides[at] for each in axes])

    return Product(part(0, rows, columns), part(_LEFT, rows, steps), part(_RIGHT, steps, columns))


def dense_copy(recorder: Recorder, matrices: ArrayPart) -> ArrayPart:
    """In Fortran order. An axis that is broadcast stays so."""
    pairs = zip(matrices.shape, matrices.strides, strict=True)
    shape = [extent if stride else min(extent, 1) for extent, stride in pairs]
    copy = recorder.copy(matrices.as_strided(shape, matrices.strides).T).T
    strides = [new if old else 0 for new, old in zip(copy.strides, matrices.strides, strict=True)]
    return copy.as_strided(matrices.shape, strides)


def _stacked(lines: Axis, axis: Axis, other: Axis, steps: Axis, itemsize: int) -> Axis | None:
    """The lines of all matrices along an axis, if they are evenly spaced and that calls for no copy."""
    if lines.extent > 1:
        is_even = axis.strides == tuple(lines.extent * stride for stride in lines.strides)
        return Axis(lines.extent * axis.extent, lines.strides) if is_even else None
    own = _LEFT if axis.strides[_RIGHT] == 0 else _RIGHT
    pairs = (0, other), (own, steps)
    has_unit = (each.extent <= 1 or itemsize in (each.strides[at], axis.strides[at]) for at, each in pairs)
    return axis if all(has_unit) else None


def _padded(values: Sequence[int], count: int, filler: int) -> list[int]:
    return [*[filler] * (count - len(values)), *values]
