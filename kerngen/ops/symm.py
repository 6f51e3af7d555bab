"""C = alpha A B + beta C, or alpha B A + beta C, for a symmetric A of which one triangle is read."""

from kerngen import ArgumentError, ArrayPart, Recorder, operation
from kerngen.ops.common import Pinned, read_pins, require_one_dtype
from kerngen.ops.matrices import is_row_major, may_transpose, read_letter, require_c, require_matrices

_OPPOSITE = {"left": "right", "right": "left", "upper": "lower", "lower": "upper"}


@operation(arrays=["a", "b", "c"], scalars=["alpha", "beta"])
def symm(
    recorder: Recorder,
    a: ArrayPart,
    b: ArrayPart,
    c: ArrayPart | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    side: str = "L",
    uplo: str = "U",
    variant: Pinned = None,
) -> ArrayPart:
    """Returns alpha a b + beta c, or with side "R" alpha b a + beta c, in `c` if that is given.

    `a` is symmetric, and not conjugated. Only its "U"pper or "L"ower triangle counts, with the diagonal.
    The other arguments are as for `gemm`.
    """
    side = read_letter("side", side, {"L": "left", "R": "right"})
    uplo = read_letter("uplo", uplo, {"U": "upper", "L": "lower"})
    fixed = {} if may_transpose(recorder, "symm") else {"side": side}
    pins = read_pins(recorder, "symm", variant, **fixed)
    require_c(beta, c)
    require_matrices(a=a, b=b, c=c)
    require_one_dtype(recorder, "symm", a=a, b=b, c=c)
    _check_shapes(a, b, c, side)

    # The kernels are column-major. A row-major C is the column-major C^T, which has A on its other side.
    is_flipped = pins.setdefault("side", _OPPOSITE[side] if is_row_major(c or b) else side) != side
    c = c or recorder.empty(b.shape, b.dtype, "C" if is_flipped else "F")
    general, result = (b.T, c.T) if is_flipped else (b, c)
    square = a if pins.setdefault("uplo", _OPPOSITE[uplo] if is_row_major(a) else uplo) == uplo else a.T
    recorder.call("symm", alpha=alpha, a=square, b=general, beta=beta, c=result, **pins)
    return c


def _check_shapes(a: ArrayPart, b: ArrayPart, c: ArrayPart | None, side: str) -> None:
    rows, columns = a.shape
    if rows != columns:
        raise ArgumentError(f"a must be square, but has shape {a.shape}.")
    if b.shape[side == "right"] != rows:
        lines = "rows" if side == "left" else "columns"
        raise ArgumentError(
            f"a is {rows} by {rows} and on the {side}, so b needs {rows} {lines}, but has shape {b.shape}."
        )
    if c and c.shape != b.shape:
        raise ArgumentError(f"c has shape {c.shape}, but the product has {b.shape}.")
