"""PTX's types, numbers and constant expressions."""

import ast
import operator
import re
import struct
from collections.abc import Callable
from typing import Any


class PtxError(ValueError):
    """Text that is not PTX as the emulator knows it."""


class UndefinedFunction(PtxError):
    """Its text is the function's name."""


BITS = {
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{"b1": 1, "s4": 4, "u4": 4, "b128": 128, "s16x2": 32, "u16x2": 32, "pred": 32},
    **{"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "tf32": 32, "f32": 32, "f32x2": 64, "f64": 64},
    **{"e4m3": 8, "e5m2": 8, "e4m3x2": 16, "e5m2x2": 16},
}

_INTEGER = re.compile(r"(?<![\w.])(?:(0[xX][0-9a-fA-F]+|0[bB][01]+|[1-9]\d*)|(0[0-7]*))U?(?![\w.])")
_FLOAT_BITS = re.compile(r"(-?)0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")
_MAX_LENGTH = 200
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.LShift: lambda a, b: a << b % 64,
    ast.RShift: lambda a, b: a >> b % 64,
    ast.Div: lambda a, b: a / b if float in (type(a), type(b)) else abs(a) // abs(b) * (-1) ** (a * b < 0),
}


def words_of(kind: str) -> int:
    return (BITS[kind] + 31) // 32


def integer(text: str) -> int:
    if not isinstance(value := _number(text), int):
        raise PtxError(f"{text} is not an integer")
    return value


def bits_of(text: str, kind: str) -> int:
    """A literal as a value of this type."""
    if found := _FLOAT_BITS.fullmatch(text):
        code, size = ("f", 32) if found[2] else ("d", 64)
        bits = int(found[2] or found[3], 16) ^ bool(found[1]) << size - 1
        if size == BITS[kind] or kind not in ("f32", "f64"):
            return bits
        value = struct.unpack(f"<{code}", bits.to_bytes(size // 8, "little"))[0]
    elif isinstance(number := _number(text), int) and kind not in ("f32", "f64"):
        return (-bool(number) if kind == "pred" else number) % (1 << 32 * words_of(kind))
    else:
        value = number
    try:
        return int.from_bytes(struct.pack("<d" if BITS[kind] == 64 else "<f", value), "little")
    except OverflowError:
        return 0xFF80_0000 if value < 0 else 0x7F80_0000


def _number(text: str) -> int | float:
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < _MAX_LENGTH:
        return int(text)
    python = _INTEGER.sub(lambda match: match[1] or f"0o{match[2]}", text.replace("WARP_SZ", "32"))
    try:
        if len(text) > _MAX_LENGTH:
            raise SyntaxError
        return _evaluate(ast.parse(python.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, TypeError, ArithmeticError):
        raise PtxError(f"{text[:_MAX_LENGTH]} is not a number") from None


def _evaluate(node: ast.expr) -> int | float:
    value: int | float
    match node:
        case ast.Constant(int() | float() as value):
            pass
        case ast.UnaryOp(sign, operand):
            value = _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right):
            value = _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case _:
            raise SyntaxError
    return value
