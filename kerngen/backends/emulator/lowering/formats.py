"""Floating-point formats. A number narrower than float32 is widened, computed with, and narrowed again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.ptx.literals import BITS

FLOATS = "f32 f64"
HALVES = "f16 f16x2 bf16 bf16x2"
ONE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F80_0000}

# These mirror interpreter/floats.h.
# A format is its exponent bits, its fraction bits, and whether it has infinities.
ROUNDINGS = {"": 0, "rn": 0, "rz": 1, "rm": 2, "rp": 3, "rna": 4}
_FORMATS = {"f16": (5, 10, 1), "bf16": (8, 7, 1), "tf32": (8, 10, 1), "e4m3": (4, 3, 0), "e5m2": (5, 2, 1)}
_EXPONENTS = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F80_0000}


def element_of(kind: str) -> str:
    return kind.removesuffix("x2")


def format_mode(kind: str, rounding: str = "", saturates: bool = False, keeps_nan: bool = False) -> int:
    exponent, fraction, has_infinity = _FORMATS[kind]
    return (
        exponent
        | fraction << 4
        | has_infinity << 9
        | saturates << 10
        | keeps_nan << 11
        | ROUNDINGS[rounding] << 12
    )


def flush(e: Emitter, value: Value, kind: str = "f32", twice: Value = ()) -> Value:
    """A subnormal number becomes a zero of its sign. A result is judged by one that is `twice` as large."""
    return e.emit("flush_result" if twice else "flush", value, twice, mode=_EXPONENTS[kind])


def doubled(e: Emitter, value: Value) -> Value:
    return e.emit(f"add_f{32 * len(value)}", value, value, words=len(value))


def with_plain_nan(e: Emitter, value: Value) -> Value:
    """A float32, as arithmetic passes it on."""
    return e.emit("mul_f32", value, e.constant(ONE["f32"]))


def floats_of(e: Emitter, operand: str, kind: str, flushes: bool = False) -> list[Value]:
    """Its one or two elements, each as a float32 or float64."""
    value, element = e.read(operand, kind), element_of(kind)
    if kind in ("f32", "f64") and not flushes:
        return [value]
    parts = e.unpack(value, BITS[element], BITS[kind] // BITS[element])
    parts = [flush(e, part, element) if flushes and element != "f64" else part for part in parts]
    return [
        e.emit("widen", part, mode=format_mode(element)) if element in _FORMATS else part for part in parts
    ]


def narrowed(e: Emitter, value: Value, kind: str, *manner: Any) -> Value:
    """A float32 that is exact or rounded to odd, as one element of this type. See `format_mode`."""
    return e.emit("narrow", value, mode=format_mode(kind, *manner)) if kind in _FORMATS else value


@contextmanager
def rounded(e: Emitter, rounding: str) -> Iterator[None]:
    """For float32 and float64 arithmetic."""
    if mode := ROUNDINGS[rounding]:
        e.do("set_rounding", mode=mode)
    yield
    if mode:
        e.do("set_rounding")
