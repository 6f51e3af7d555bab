"""What gemm and symm share: reading matrices of any layout."""

from collections.abc import Mapping
from typing import Any

from kerngen import ArgumentError, ArrayPart, Recorder


def require_c(beta: complex, c: ArrayPart | None) -> None:
    if c is None and beta:
        raise ArgumentError(f"beta={beta!r} needs a c to scale. Pass c, or leave beta at 0.")


def require_matrices(**arrays: ArrayPart | None) -> None:
    for name, array in arrays.items():
        if array is not None and array.ndim != 2:
            raise ArgumentError(f"{name} must be a matrix, but has shape {array.shape}.")


def read_letter(name: str, letter: Any, meanings: Mapping[str, str]) -> str:
    if not isinstance(letter, str) or letter.upper() not in meanings:
        *others, last = (f'"{each}"' for each in meanings)
        raise ArgumentError(f"{name} must be {', '.join(others)} or {last}, not {letter!r}.")
    return meanings[letter.upper()]


def may_transpose(recorder: Recorder, name: str) -> bool:
    """Whether the family can be asked for C^T in place of C. An epilogue would have `row` for `column`."""
    family = recorder.matrix.family(name)
    if family.array_roles.get("c") == "in":
        raise ArgumentError(f"This registry's {name} stores nothing in c. Use registry.call('{name}', ...).")
    return not family.has_epilogue


def is_row_major(matrix: ArrayPart) -> bool:
    return matrix.is_unit(1) and not matrix.is_unit(0)
