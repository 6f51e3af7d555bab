"""Conversions between types."""

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.formats import (
    FLOATS,
    HALVES,
    doubled,
    element_of,
    floats_of,
    flush,
    narrowed,
    rounded,
    with_plain_nan,
)
from kerngen.backends.emulator.lowering.integers import INTEGERS, clamp
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import BITS

_INTEGERS = f"s8 u8 {INTEGERS}"
_ROUNDINGS, _TO_WHOLE = "rn rz rm rp rna", "rni rzi rmi rpi"


def _is_integer(kind: str) -> bool:
    return kind[0] in "su"


def _write_integer(e: Emitter, d: str, value: Value, kind: str) -> None:
    if BITS[kind] == 64:
        return e.write(d, value)
    return e.write_extended(d, e.field(value[:1], 0, BITS[kind], kind[0] == "s"), kind)


@lowers("cvt", _INTEGERS, "sat")
def _between_integers(e: Emitter, form: Form, d: str, a: str) -> None:
    wanted, given = form.types
    value = e.number(a, given)
    if BITS[wanted] == 64 or form.has("sat"):
        value = e.extend(value, given[0] == "s")
    _write_integer(e, d, clamp(e, value, given[0] == "s", wanted) if form.has("sat") else value, wanted)


@lowers("cvt.pack.sat", "s4 u4 s8 u8 s16 u16 s32 b32")
def _pack(e: Emitter, form: Form, d: str, a: str, b: str, c: str = "0") -> None:
    bits = BITS[form.kind]
    parts = [clamp(e, e.extend(e.read(each, "s32"), True), True, form.kind)[:1] for each in (b, a)]
    above = e.emit("shl32", e.read(c, "b32"), e.constant(2 * bits))
    e.write(d, e.emit("insert", above, e.pack(parts, bits), mode=32 * 2 * bits))


@lowers(
    "cvt",
    f"{_INTEGERS} {FLOATS} {HALVES} tf32 e4m3x2 e5m2x2",
    f"{_ROUNDINGS} {_TO_WHOLE} ftz sat relu satfinite",
)
def _convert(e: Emitter, form: Form, d: str, *operands: str) -> None:
    wanted, given = form.types
    element = element_of(wanted)
    if _is_integer(given):
        values = [_from_integer(e, form, *operands)]
    else:
        flushes = form.has("ftz") and given == "f32" and wanted != "f16"
        values = [value for each in reversed(operands) for value in floats_of(e, each, given, flushes)]
        if flushes or (wanted == "f32" and (given == "f16" or (given == "bf16" and form.has("ftz")))):
            values = [with_plain_nan(e, each) for each in values]
    if len(values) != BITS[wanted] // BITS[element]:
        raise TypeError
    if whole := form.among(_TO_WHOLE):
        with rounded(e, whole[:2]):
            values = [e.emit(f"round_f{32 * len(each)}", each, words=len(each)) for each in values]
    if _is_integer(wanted):
        return _write_integer(e, d, _to_integer(e, values[0], wanted, given), wanted)
    return e.write(d, e.pack([_to_float(e, form, each, element) for each in values], BITS[element]))


def _from_integer(e: Emitter, form: Form, a: str) -> Value:
    """Rounded already, if it is wanted as float32 or float64."""
    wanted, given = form.types
    value, source = e.number(a, given), "u64" if given == "u64" else "s64"
    if wanted == "f32" and given not in ("u32", "s64", "u64"):
        source = "s32"
    else:
        value = e.extend(value, given[0] == "s")
    if wanted in ("f32", "f64"):
        with rounded(e, form.among(_ROUNDINGS)):
            return e.emit(f"{wanted}_from_{source}", value, words=BITS[wanted] // 32)

    # Rounding to odd: the two neighbours differ if it is inexact, and one of them is odd.
    neighbours = []
    for rounding in "rm", "rp":
        with rounded(e, rounding):
            neighbours.append(e.emit(f"f32_from_{source}", value))
    return e.choose(e.field(neighbours[0], 0, 1), *neighbours)


def _to_integer(e: Emitter, value: Value, wanted: str, given: str) -> Value:
    bits = BITS[wanted]
    for_nan = e.constant(1 << bits - 1 if given == "f64" or bits == 64 else 0, 2)
    value = value if len(value) == 2 else e.emit("f64_from_f32", value, words=2)
    return e.emit(
        f"{'signed' if wanted[0] == 's' else 'unsigned'}_from_f64", value, for_nan, words=2, mode=bits
    )


def _to_float(e: Emitter, form: Form, value: Value, wanted: str) -> Value:
    rounding, twice = form.among(_ROUNDINGS), Value()
    keeps_nan = len(value) == 2 or rounding == "rna"
    if wanted == "f64" and len(value) == 1:
        value = e.emit("f64_from_f32", value, words=2)
    elif wanted == "f32" and len(value) == 2:
        with rounded(e, rounding):
            twice = e.emit("f32_from_f64", doubled(e, value)) if form.has("ftz") else ()
            value = e.emit("f32_from_f64", value)
    elif wanted != "f64" and len(value) == 2:
        value = e.emit("odd_from_f64", value)
    if form.has("sat"):
        value = e.emit(f"saturate_f{32 * len(value)}", value, words=len(value))
    if form.has("relu"):
        value = e.emit("max_f32", value, e.zero, mode=1)
    if wanted == "f32" and form.has("ftz"):
        return flush(e, value, "f32", twice)
    value = narrowed(e, value, wanted, rounding, form.has("satfinite"), keeps_nan)
    return e.emit("shl32", value, e.constant(13)) if wanted == "tf32" else value
