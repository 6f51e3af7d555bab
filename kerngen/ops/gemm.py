"""C = alpha op(A) op(B) + beta C on matrices of any layout, and on batches of them."""

from typing import Any

from kerngen import ArgumentError, ArrayPart, Recorder, operation
from kerngen.ops import batches
from kerngen.ops.batches import Product, transposed
from kerngen.ops.common import Pinned, read_pins, require_one_dtype
from kerngen.ops.matrices import is_row_major, may_transpose, read_letter, require_c, require_matrices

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

    Axes before the last two make a batch, and broadcast as in `numpy.matmul`.
    With beta = 0, c is not read. With alpha = 0, the values of a and b do not matter.
    `variant` is a name to run exactly, or a dict of tunables to pin.
    """
    require_c(beta, c)
    if min(a.ndim, b.ndim) < 2:
        require_matrices(**({"a": a} if a.ndim < 2 else {"b": b}))
    batch = batches.batch_shape(a, b) if max(a.ndim, b.ndim) > 2 else ()
    family = _batched_family(recorder) if batch else "gemm"
    require_one_dtype(recorder, family, a=a, b=b, c=c)
    pins, may_swap = read_pins(recorder, family, variant), may_transpose(recorder, family)
    left, right = _applied("op_a", op_a, a, batch), _applied("op_b", op_b, b, batch)
    shape = _result_shape(left, right, c)
    c = c or recorder.empty(shape, a.dtype, "C" if batch or (may_swap and "trans_a" not in pins) else "F")
    if batch and not c.size:
        return c

    product = Product(batches.broadcast(c, batch) if batch else c, left, right)
    if batch:
        product = batches.with_few_axes(product, may_swap and not pins and _has_plain_gemm(recorder))
    if product.result.ndim <= 2 + batches.AXES:
        _multiply(recorder, product, alpha, beta, pins, may_swap)
    else:
        result = product.result.T
        dense = recorder.copy(result) if beta else recorder.empty(result.shape, result.dtype)
        copies = Product(dense.T, *(batches.dense_copy(recorder, each) for each in product[1:]))
        _multiply(recorder, batches.with_few_axes(copies, may_stack=False), alpha, beta, pins, may_swap)
        recorder.copy(dense, result)
    return c


def _multiply(
    recorder: Recorder, product: Product, alpha: complex, beta: complex, pins: dict[str, Any], may_swap: bool
) -> None:
    # The kernels are column-major, and a row-major C is the column-major C^T = B^T A^T.
    result, left, right = product
    if may_swap and is_row_major(result):
        left, right, result = transposed(right), transposed(left), transposed(result)
    left, right = _stored("a", left, pins), _stored("b", right, pins)
    family = "gemm" if result.ndim == 2 else "gemm_batched"
    recorder.call(family, alpha=alpha, a=left, b=right, beta=beta, c=result, **pins)


def _batched_family(recorder: Recorder) -> str:
    families, name = recorder.matrix.families, "gemm_batched"
    if name not in families:
        raise ArgumentError(
            f"A batch needs the family {name}. Add '{name}: {{extends: {name}}}' to the matrix."
        )
    if "gemm" in families and families["gemm"].has_epilogue and not families[name].has_epilogue:
        raise ArgumentError(f"This registry's gemm has an epilogue, but {name} has none. Give it one too.")
    return name


def _has_plain_gemm(recorder: Recorder) -> bool:
    return "gemm" in recorder.matrix.families and not recorder.matrix.family("gemm").has_epilogue


def _applied(name: str, op: str, array: ArrayPart, batch: tuple[int, ...]) -> ArrayPart:
    op, matrix = read_letter(name, op, _OPS), batches.broadcast(array, batch) if batch else array
    if op == "plain":
        return matrix
    return transposed(matrix) if op == "transposed" else transposed(matrix).conj()


def _result_shape(left: ArrayPart, right: ArrayPart, c: ArrayPart | None) -> tuple[int, ...]:
    (m, k, *batch), (inner, n, *_) = left.shape, right.shape
    if k != inner:
        shapes = f"op(a) has shape {(*batch, m, k)} and op(b) has {(*batch, inner, n)}"
        raise ArgumentError(f"{shapes}, but {k} and {inner} must agree.")
    shape = *batch, m, n
    if c and c.shape != shape:
        raise ArgumentError(f"c has shape {c.shape}, but the product has {shape}.")
    if c and batch and batches.is_broadcast(c):
        raise ArgumentError(f"c is broadcast to the shape {shape}, so results would collide. Pass a copy.")
    return shape


def _stored(name: str, operand: ArrayPart, pins: dict[str, Any]) -> ArrayPart:
    """The array that gives `operand` under the kernel's flags. Unpinned ones are set to avoid a copy."""
    trans = pins.setdefault(f"trans_{name}", is_row_major(operand))
    conj = pins.setdefault(f"conj_{name}", operand.is_conj)
    stored = transposed(operand) if trans else operand
    return stored.conj() if conj else stored
