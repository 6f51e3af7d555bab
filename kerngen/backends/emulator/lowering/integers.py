"""Integer arithmetic."""

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import BITS

INTEGERS = "s16 u16 s32 u32 s64 u64"
BINARY = "b16 b32 b64"
LESS, EQUAL, GREATER = 1, 2, 4  # the modes of a comparison

_WORDS = "s32 u32 s64 u64"


def arithmetic_type(kind: str) -> str:
    """The type that the interpreter computes in."""
    return f"{'s' if kind[0] == 's' else 'u'}{max(BITS[kind], 32)}"


def clamp(e: Emitter, value: Value, is_signed: bool, kind: str) -> Value:
    """A 64-bit number, to the range of a type."""
    is_wanted_signed, source = kind[0] == "s", "s64" if is_signed else "u64"
    largest = (1 << BITS[kind] - is_wanted_signed) - 1
    if is_signed:
        value = e.emit("max_s64", value, e.constant(~largest if is_wanted_signed else 0, 2), words=2)
    return e.emit(f"min_{source}", value, e.constant(min(largest, (1 << 64 - is_signed) - 1), 2), words=2)


def _binary(e: Emitter, name: str, a: Value, b: Value) -> Value:
    return e.emit(f"{name}{32 * len(a)}", a, b, words=len(a))


@lowers("add sub", INTEGERS)
def _add(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    if a == "%SP" and e.depot and (size := e.extents.get(int(b))):
        return e.write(d, e.emit("local_address", words=2, mode=size, offset=e.depot.offset + int(b)))
    return e.write(d, _binary(e, form.opcode, e.read(a, form.kind), e.read(b, form.kind)))


@lowers("add.sat sub.sat", "s32")
def _add_saturating(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    e.write(d, _saturated(e, form.opcode, e.read(a, "s32"), e.read(b, "s32")))


def _saturated(e: Emitter, name: str, a: Value, b: Value) -> Value:
    return clamp(e, _binary(e, name, e.extend(a, True), e.extend(b, True)), True, "s32")[:1]


@lowers("add.cc sub.cc addc subc", _WORDS, "cc")
def _add_with_carry(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    """The GPU subtracts by adding the complement, so its flag is set when nothing was borrowed."""
    first, second, subtracts = e.read(a, form.kind), e.read(b, form.kind), form.opcode[0] == "s"
    e.write(d, _carried(e, form, first, e.invert(second) if subtracts else second, subtracts))


def _carried(e: Emitter, form: Form, a: Value, b: Value, first_carry: int = 0) -> Value:
    carry, total = e.carry if form.opcode.endswith("c") else e.constant(first_carry), []
    for x, y in zip(a, b, strict=True):
        low, high = _binary(e, "add", _binary(e, "add", (x, *e.zero), (y, *e.zero)), carry + e.zero)
        total.append(low)
        carry = (high,)
    if form.has("cc"):
        e.move(e.carry, carry)
    return tuple(total)


def _product(e: Emitter, form: Form, a: str, b: str) -> Value:
    kind, part = form.kind, form.among("hi wide")
    if form.opcode.endswith("24"):
        x, y = (e.field(e.read(each, kind), 0, 24, kind == "s32") for each in (a, b))
        whole = e.emit(f"mul_wide_{kind}", x, y, words=2)
        return (e.emit("shr_u64", whole, e.constant(16), words=2) if part else whole)[:1]
    if not part:
        return _binary(e, "mul", e.read(a, kind), e.read(b, kind))
    x, y = e.number(a, kind), e.number(b, kind)
    if BITS[kind] == 64:
        return e.emit(f"mul_high_{kind}", x, y, words=2)
    if BITS[kind] == 16:
        return e.field(e.emit("mul32", x, y), *((16, 16) if part == "hi" else (0, 32)))
    return e.emit(f"mul_wide_{kind}", x, y, words=2)[part == "hi" :]


@lowers("mul.lo mul.hi mul.wide mul24.lo mul24.hi", INTEGERS)
def _multiply(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    e.write(d, _product(e, form, a, b))


@lowers("mad.lo mad.hi mad.wide mad24.lo mad24.hi madc.lo madc.hi", INTEGERS, "sat cc")
def _multiply_add(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    if form.opcode == "mad" and form.modifiers == ("lo",) and BITS[form.kind] <= 32:
        return e.write(d, e.emit("mad32", e.read(a, "u32"), e.read(b, "u32"), e.read(c, "u32")))
    product = _product(e, form, a, b)
    term = e.read(c, f"u{32 * len(product)}")
    if form.has("cc") or form.opcode == "madc":
        return e.write(d, _carried(e, form, product, term))
    return e.write(d, (_saturated if form.has("sat") else _binary)(e, "add", product, term))


@lowers("div rem min max", INTEGERS, "relu")
def _by_sign(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    x, y = e.number(a, form.kind), e.number(b, form.kind)
    value = e.emit(f"{form.opcode}_{arithmetic_type(form.kind)}", x, y, words=len(x))
    e.write(d, e.emit("max_s32", value, e.zero) if form.has("relu") else value)


@lowers("add min max", "s16x2 u16x2", "relu")
def _on_pairs(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    name = "add32" if form.opcode == "add" else f"{form.opcode}_s32"
    pairs = zip(*(e.unpack(e.read(each, "b32"), 16, 2, form.kind[0] == "s") for each in (a, b)), strict=True)
    halves = [e.emit(name, x, y) for x, y in pairs]
    e.write(d, e.pack([e.emit("max_s32", each, e.zero) if form.has("relu") else each for each in halves], 16))


@lowers("neg abs", "s16 s32 s64")
def _negate(e: Emitter, form: Form, d: str, a: str) -> None:
    value = e.number(a, form.kind)
    negated = _binary(e, "sub", e.zero * len(value), value)
    e.write(d, negated if form.opcode == "neg" else _binary(e, "max_s", value, negated))


def _distance(e: Emitter, sign: str, a: Value, b: Value) -> Value:
    return _binary(e, "sub", _binary(e, f"max_{sign}", a, b), _binary(e, f"min_{sign}", a, b))


@lowers("sad", INTEGERS)
def _add_distance(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    distance = _distance(e, form.kind[0], e.number(a, form.kind), e.number(b, form.kind))
    e.write(d, _binary(e, "add", distance, e.read(c, form.kind)))


@lowers("dp4a dp2a.lo dp2a.hi", "s32 u32")
def _dot(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    count, total = int(form.opcode[2]), e.read(c, "u32")
    first = e.unpack(e.read(a, "u32"), 32 // count, count, form.types[0] == "s32")
    second = e.unpack(e.read(b, "u32"), 8, 4, form.types[1] == "s32")[2 * form.has("hi") :]
    for x, y in zip(first, second, strict=False):
        total = e.emit("mad32", x, y, total)
    e.write(d, total)


@lowers(
    " ".join(f"v{name}{n}" for name in ("add", "sub", "avrg", "absdiff", "min", "max") for n in "24"),
    "s32 u32",
    "sat add",
)
def _on_parts(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    """The video instructions, without selectors."""
    name, count = form.opcode[1:-1], int(form.opcode[-1])
    bits, parts = 32 // count, []
    sources = (
        e.unpack(e.read(each, "u32"), bits, count, kind == "s32")
        for each, kind in zip((a, b), form.types[1:], strict=True)
    )
    for x, y in zip(*sources, strict=True):
        if name == "avrg":  # halves are rounded away from zero
            total = e.emit("add32", x, y)
            total = e.emit("sub32", total, e.emit("compare_s32", total, e.zero, mode=EQUAL | GREATER))
            part = e.emit("shr_s32", total, e.constant(1))
        else:
            part = (
                _distance(e, "s", x, y)
                if name == "absdiff"
                else _binary(e, name + "_s" * (name[0] == "m"), x, y)
            )
        parts.append(
            clamp(e, e.extend(part, True), True, f"{form.kind[0]}{bits}")[:1] if form.has("sat") else part
        )
    total = e.read(c, "u32")
    for part in parts if form.has("add") else ():
        total = e.emit("add32", total, part)
    e.write(d, total if form.has("add") else e.pack(parts, bits))
