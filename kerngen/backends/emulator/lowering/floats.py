"""Floating-point arithmetic."""

from collections.abc import Callable, Sequence

from kerngen.backends.emulator.lowering.bits import blend
from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.formats import (
    FLOATS,
    HALVES,
    ONE,
    doubled,
    element_of,
    floats_of,
    flush,
    narrowed,
    rounded,
)
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import BITS, bits_of

_ROUNDINGS = "rn rz rm rp"
_SIGN = 1 << 31
_KEEPS_NAN = 1

# The least magnitude of each class, and the least that is past it, among zero, normal, infinite and NaN.
_CLASSES = {
    "finite": ("zero", "infinite"),
    "infinite": ("infinite", "nan"),
    "number": ("zero", "nan"),
    "notanumber": ("nan", "end"),
    "subnormal": ("subnormal", "normal"),
}


def _apply(e: Emitter, name: str, *values: Value, mode: int = 0) -> Value:
    return e.emit(f"{name}_f{32 * len(values[0])}", *values, words=len(values[0]), mode=mode)


def _for_twice(e: Emitter, opcode: str, values: Sequence[Value]) -> list[Value]:
    """The operands that double the result, if it is one that can round up to the least normal number."""
    if opcode == "rcp":
        return [_apply(e, "mul", values[0], e.constant(bits_of("0.5", "f32")))]
    if opcode in ("mul", "div", "fma", "mad"):
        return [each if at == 1 else doubled(e, each) for at, each in enumerate(values)]
    return []


def _each_element(
    e: Emitter, form: Form, d: str, operands: Sequence[str], compute: Callable[..., Value]
) -> None:
    """With the modifiers that all arithmetic shares."""
    element, flushes, results = element_of(form.kind), form.has("ftz"), []
    for values in zip(*[floats_of(e, each, form.kind, flushes) for each in operands], strict=True):
        value, twice = compute(*values), Value()
        if flushes and element != "f64" and (scaled := _for_twice(e, form.opcode, values)):
            twice = narrowed(e, compute(*scaled), element)
        value = _apply(e, "saturate", value) if form.has("sat") else value
        value = _apply(e, "max", value, e.zero, mode=_KEEPS_NAN) if form.has("relu") else value
        value = narrowed(e, value, element)
        results.append(flush(e, value, element, twice) if flushes and element != "f64" else value)
    e.write(d, e.pack(results, BITS[element]))


@lowers("add sub mul fma mad div sqrt", f"{FLOATS} f32x2", f"{_ROUNDINGS} ftz sat")
def _arithmetic(e: Emitter, form: Form, d: str, *operands: str) -> None:
    name = "fma" if form.opcode == "mad" else form.opcode
    if len(operands) != {"fma": 3, "sqrt": 1}.get(name, 2):
        raise TypeError
    if form.modifiers in ((), ("rn",)) and form.kind != "f32x2":  # as below, but sooner
        return e.write(d, _apply(e, name, *[e.read(each, form.kind) for each in operands]))
    with rounded(e, form.among(_ROUNDINGS)):
        return _each_element(e, form, d, operands, lambda *values: _apply(e, name, *values))


@lowers("add sub mul fma", HALVES, "rn ftz sat relu")
def _half_arithmetic(e: Emitter, form: Form, d: str, *operands: str) -> None:
    def fused(a: Value, b: Value, c: Value = ()) -> Value:
        if form.opcode in ("add", "sub"):
            a, b, c = b, e.constant(ONE["f32"] | _SIGN * (form.opcode == "sub")), a
        return e.emit("odd_fma", a, b, c or e.constant(_SIGN))

    _each_element(e, form, d, operands, fused)


@lowers("abs neg", f"{FLOATS} {HALVES}", "ftz")
def _sign(e: Emitter, form: Form, d: str, a: str) -> None:
    _each_element(e, form, d, [a], lambda value: _apply(e, form.opcode, value))


@lowers("min max", f"{FLOATS} {HALVES}", "ftz NaN xorsign abs")
def _extreme(e: Emitter, form: Form, d: str, a: str, b: str, *c: str) -> None:
    def extreme(first: Value, *others: Value) -> Value:
        value = _apply(e, "abs", first) if form.has("abs") else first
        for other in others:
            magnitude = _apply(e, "abs", other) if form.has("abs") else other
            value = _apply(e, form.opcode, value, magnitude, mode=form.has("NaN"))
        if form.has("xorsign"):  # a product keeps the one NaN positive
            sign = blend(e, e.constant(_SIGN), e.emit("bit_xor", first, others[0]), e.constant(ONE["f32"]))
            value = _apply(e, "mul", value, sign)
        return value

    _each_element(e, form, d, [a, b, *c], extreme)


@lowers("copysign", FLOATS)
def _copy_sign(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    sign, magnitude = e.read(a, form.kind), e.read(b, form.kind)
    e.write(d, magnitude[:-1] + blend(e, e.constant(_SIGN), sign[-1:], magnitude[-1:]))


@lowers("testp", FLOATS, " ".join([*_CLASSES, "normal"]))
def _classify(e: Emitter, form: Form, d: str, a: str) -> None:
    value, bits = e.read(a, form.kind), BITS[form.kind]
    magnitude, normal = value[:-1] + e.field(value[-1:], 0, 31), 1 << (23 if bits == 32 else 52)
    infinite = (1 << bits - 1) - normal
    edges = {
        "zero": 0,
        "subnormal": 1,
        "normal": normal,
        "infinite": infinite,
        "nan": infinite + 1,
        "end": 1 << bits - 1,
    }

    def is_in(name: str) -> Value:
        low, high = (edges[each] for each in _CLASSES[name])
        above = e.emit(f"sub{bits}", magnitude, e.constant(low, len(value)), words=len(value))
        return e.emit(f"compare_u{bits}", above, e.constant(high - low, len(value)), mode=1)

    # Zero counts as normal.
    e.write(
        d,
        e.emit("bit_xor", is_in("finite"), is_in("subnormal"))
        if form.has("normal")
        else is_in(form.modifiers[0]),
    )


@lowers("rcp rsqrt.approx sqrt.approx", FLOATS, f"{_ROUNDINGS} approx ftz")
def _reciprocal(e: Emitter, form: Form, d: str, a: str) -> None:
    def compute(value: Value) -> Value:
        is_coarse = (
            form.kind == "f64" and form.has("ftz") and form.has("approx")
        )  # it sees only the high word
        if is_coarse:
            value = e.zero + e.emit("flush", value[1:], mode=0x7FF0_0000)
        value = value if form.opcode == "rcp" else _apply(e, "sqrt", value)
        if form.opcode != "sqrt":
            value = _apply(e, "div", e.constant(bits_of("1.0", form.kind), len(value)), value)
        return e.zero + e.emit("flush", value[1:], mode=0x7FF0_0000) if is_coarse else value

    with rounded(e, form.among(_ROUNDINGS)):
        _each_element(e, form, d, [a], compute)


@lowers("div.approx div.full", "f32", "ftz")
def _divide_quickly(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    def compute(x: Value, y: Value) -> Value:
        if form.has("approx"):  # the reciprocal of a number above 2^126 is flushed to zero
            is_huge = e.emit("compare_f32", _apply(e, "abs", y), e.constant(0x7E80_0000), mode=4)
            y = e.choose(is_huge, _apply(e, "mul", y, e.constant(0x7F80_0000)), y)
        return _apply(e, "div", x, y)

    _each_element(e, form, d, [a, b], compute)


@lowers("ex2.approx lg2.approx sin.approx cos.approx tanh.approx", f"f32 {HALVES}", "ftz")
def _approximate(e: Emitter, form: Form, d: str, a: str) -> None:
    _each_element(e, form, d, [a], lambda value: e.emit(f"approximate_{form.opcode}", value))
