"""Running sums, minima and maxima along any axis."""

import numbers

import numpy as np

from kerngen import ArgumentError, ArrayPart, Recorder, operation
from kerngen.ops.common import Pinned, read_pins, require_one_dtype
from kerngen.ops.folding import with_axes
from kerngen.strides import axis_of, merged


@operation(arrays=["x", "out"])
def scan(
    recorder: Recorder,
    x: ArrayPart,
    *,
    op: str = "sum",
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
    out: ArrayPart | None = None,
    variant: Pinned = None,
) -> ArrayPart:
    """Returns the running "sum", "min" or "max" along an axis, in x's dtype. `out` may be x itself.

    An exclusive scan leaves out each element's own value, and a reverse one runs from the end.
    """
    if not isinstance(op, str) or op not in ("sum", "min", "max"):
        raise ArgumentError(f'op must be "sum", "min" or "max", not {op!r}.')
    if not isinstance(axis, numbers.Integral):
        raise ArgumentError(f"axis must be a whole number, not {axis!r}.")
    if not (isinstance(exclusive, int | np.bool_) and isinstance(reverse, int | np.bool_)):
        raise ArgumentError(
            f"exclusive and reverse must be true or false, not {exclusive!r} and {reverse!r}."
        )
    pins = read_pins(recorder, "scan", variant, op=op, exclusive=bool(exclusive), reverse=bool(reverse))
    require_one_dtype(recorder, "scan", x=x, out=out)
    if not -x.ndim <= axis < x.ndim:
        raise ArgumentError(f"x has shape {x.shape}, so it has no axis {axis}.")
    if out and out.shape != x.shape:
        raise ArgumentError(f"out has shape {out.shape}, but x has {x.shape}.")

    axis = int(axis) % x.ndim
    result = out or recorder.empty(x.shape, x.dtype, "F" if x.is_unit(0) and not x.is_unit(-1) else "C")
    dense = None
    if not (lines := _as_lines([x, result], axis)):
        dense = recorder.copy(x) if out else recorder.copy(x, result)
        lines = _as_lines([dense, dense], axis)
    recorder.call("scan", x=lines[0], y=lines[1], **pins)
    return recorder.copy(dense, out) if dense and out else result


def _as_lines(arrays: list[ArrayPart], axis: int) -> list[ArrayPart]:
    """As (outer, n, inner), or none if they need more axes.

    Lines count as inner where they lie closer than a line's own elements.
    """
    along, others = axis_of(arrays, axis), merged(arrays, set(range(arrays[0].ndim)) - {axis})
    if len(others) > 2:
        return []
    is_inner = others and abs(others[0].strides[0]) < abs(along.strides[0])
    inner, outer, *_ = [*others, None, None] if is_inner or len(others) == 2 else [None, *others, None]
    return with_axes(arrays, [outer, along, inner])
