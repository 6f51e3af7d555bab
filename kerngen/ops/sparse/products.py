"""Products with a sparse matrix, which is given as the keywords of the families spmv and spmm."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kerngen import ArgumentError, ArrayPart, Recorder, VariantError, operation
from kerngen.ops.common import Pinned, read_pins
from kerngen.ops.matrices import is_row_major

_STORED = "values", "columns", "starts", "rows", "places", "members", "bounds"


@operation(arrays=["x", "y", *_STORED], scalars=["alpha", "beta"])
def times_vector(
    recorder: Recorder,
    x: ArrayPart,
    y: ArrayPart | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    variant: Pinned = None,
    **matrix: Any,
) -> Any:
    """alpha A x + beta y, for a vector or a block. A new y is column-major if x is."""
    if y is None and beta:
        raise ArgumentError(f"beta={beta!r} needs a y to scale. Pass y, or leave beta at 0.")
    shape = _result_shape(matrix, x)
    if y is None:
        result = recorder.empty(shape, x.dtype, "F" if _is_column_major(x) else "C")
    else:
        _require(matrix, result := y, shape)
    _multiply(recorder, matrix, alpha, x, beta, result, variant, is_new=y is None)
    return result


@operation(arrays=["x", *_STORED])
def times_columns(recorder: Recorder, x: ArrayPart, is_transposed: bool, **matrix: Any) -> ArrayPart:
    """A x, for a vector or a block. Transposed, it is (A x^T)^T. The result is column-major if x is."""
    m, n = matrix["m"], matrix["n"]
    if is_transposed and (x.shape[-1:] != (n,) or x.ndim > 2):
        raise ArgumentError(f"x of shape {x.shape} cannot multiply A of shape {(n, m)}.")
    block = x.T if is_transposed else x
    shape = _result_shape(matrix, block)
    y = recorder.empty(shape[::-1] if is_transposed else shape, x.dtype, "F" if _is_column_major(x) else "C")
    _multiply(recorder, matrix, 1, block, 0, y.T if is_transposed else y, None, is_new=True)
    return y


def _multiply(
    recorder: Recorder,
    matrix: Mapping[str, Any],
    alpha: complex,
    x: ArrayPart,
    beta: complex,
    y: ArrayPart,
    variant: Pinned,
    is_new: bool,
) -> None:
    """`is_new` says that y cannot overlap x, so that its columns can be written one after another."""

    def call(family: str, x: ArrayPart, y: ArrayPart) -> None:
        pins = read_pins(recorder, family, variant, format=matrix["format"])
        recorder.call(family, alpha=alpha, x=x, beta=beta, y=y, **{**matrix, **pins})

    if x.ndim == 1:
        return call("spmv", x, y)
    if "spmm" in recorder.matrix.families:
        if variant is not None:
            return call("spmm", x, y)
        if x.shape[1] != 1 and not (is_new and _suits_staged_columns(matrix, x)):
            with suppress(VariantError):  # as from a bundle that holds only spmv's variants
                return call("spmm", x, y)
    for column in range(x.shape[1]):
        call("spmv", x[:, column], y[:, column])
    return None


def _suits_staged_columns(matrix: Mapping[str, Any], x: ArrayPart) -> bool:
    """spmv reads `panels` at the speed of shared memory, and spmm must first put its entries in row order."""
    return bool(matrix["format"] == "panels" and _is_column_major(x) and x.shape[1] * x.itemsize <= 16)


def _is_column_major(x: ArrayPart) -> bool:
    return x.ndim == 2 and is_row_major(x.T)


def _result_shape(matrix: Mapping[str, Any], x: ArrayPart) -> tuple[int, ...]:
    count = x.shape[1:] if x.ndim == 2 else ()
    _require(matrix, x, (matrix["n"], *count))
    return matrix["m"], *count


def _require(matrix: Mapping[str, Any], array: ArrayPart, shape: tuple[int, ...]) -> None:
    name, dtype = array.name, matrix["values"].dtype
    if array.dtype != dtype:
        advice = f"Convert {name}, or make A with another dtype=."
        raise ArgumentError(f"A is {dtype}, but {name} is {array.dtype}. {advice}")
    if array.shape != shape:
        own = matrix["m"], matrix["n"]
        raise ArgumentError(f"A has shape {own}, so {name} must have {shape}, not {array.shape}.")
