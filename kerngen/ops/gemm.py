"""C = alpha op(A) op(B) + beta C on arrays of any layout."""

from typing import Any

from kerngen import ArgumentError, ArrayPart, Recorder, operation
from kerngen.ops.common import Pinned, read_pins, require_one_dtype
from kerngen.ops.matrices import is_row_major, may_transpose, read_letter, require_matrices

_OPS = {"N": "plain", "T": "transposed", "C": "conjugated"}


@operation(arrays=["a", "b", "c"], scalars=["alpha", "beta"])
def gemm(
    recorder: Recorder,
    a: ArrayPart,
    b: ArrayPart,
    c: ArrayPart | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    op_a: str = "N",
    op_b: str = "N",
    variant: Pinned = None,
) -> ArrayPart:
    """Returns alpha op(a) op(b) + beta c, in `c` if that is given. An op is "N", "T" or "C".

    With beta = 0, c is not read. With alpha = 0, the values of a and b do not matter.
    `variant` is a name to run exactly, or a dict of tunables to pin.
    """
    require_matrices(beta, c, a=a, b=b)
    require_one_dtype(recorder, "gemm", a=a, b=b, c=c)
    pins, left, right = (
        read_pins(recorder, "gemm", variant),
        _applied("op_a", op_a, a),
        _applied("op_b", op_b, b),
    )
    shape = _result_shape(left, right, c)
    may_swap = may_transpose(recorder, "gemm")
    result = c = c or recorder.empty(shape, a.dtype, "C" if may_swap and "trans_a" not in pins else "F")

    # The kernels are column-major, and a row-major C is the column-major C^T = B^T A^T.
    if may_swap and is_row_major(result):
        left, right, result = right.T, left.T, result.T
    left, right = _stored("a", left, pins), _stored("b", right, pins)
    recorder.call("gemm", alpha=alpha, a=left, b=right, beta=beta, c=result, **pins)
    return c


def _applied(name: str, op: str, matrix: ArrayPart) -> ArrayPart:
    op = read_letter(name, op, _OPS)
    return matrix if op == "plain" else matrix.T if op == "transposed" else matrix.T.conj()


def _result_shape(left: ArrayPart, right: ArrayPart, c: ArrayPart | None) -> tuple[int, int]:
    (m, k), (inner, n) = left.shape, right.shape
    if k != inner:
        raise ArgumentError(
            f"op(a) has shape {(m, k)} and op(b) has {(inner, n)}, but {k} and {inner} must agree."
        )
    if c and c.shape != (m, n):
        raise ArgumentError(f"c has shape {c.shape}, but the product has {(m, n)}.")
    return m, n


def _stored(name: str, operand: ArrayPart, pins: dict[str, Any]) -> ArrayPart:
    """The array that gives `operand` under the kernel's flags. Unpinned ones are set to avoid a copy."""
    trans = pins.setdefault(f"trans_{name}", is_row_major(operand))
    conj = pins.setdefault(f"conj_{name}", operand.is_conj)
    stored = operand.T if trans else operand
    return stored.conj() if conj else stored
