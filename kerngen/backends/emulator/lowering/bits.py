"""Logic, shifts and bit fields."""

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.integers import BINARY, EQUAL, INTEGERS, arithmetic_type
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import BITS, integer

# What each mode of prmt picks, for the four values of its selector.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _shift(e: Emitter, name: str, value: Value, count: Value) -> Value:
    return e.emit(f"{name}{32 * len(value)}", value, count, words=len(value))


def _low_ones(e: Emitter, count: Value, words: int = 1) -> Value:
    return e.invert(_shift(e, "shl", e.ones * words, count))


def blend(e: Emitter, mask: Value, a: Value, b: Value) -> Value:
    """The bits of a where the mask has ones, and those of b elsewhere."""
    return tuple(e.emit("bit_table", words, mode=0xCA)[0] for words in zip(mask, a, b, strict=True))


@lowers("and or xor", f"{BINARY} pred")
def _logic(e: Emitter, form: Form, d: str, a: str, b: str) -> None:
    e.write(d, e.each(f"bit_{form.opcode}", e.read(a, form.kind), e.read(b, form.kind)))


@lowers("not", f"{BINARY} pred")
def _not(e: Emitter, form: Form, d: str, a: str) -> None:
    e.write(d, e.invert(e.read(a, form.kind)))


@lowers("cnot", BINARY)
def _is_zero(e: Emitter, form: Form, d: str, a: str) -> None:
    value = e.number(a, form.kind)
    is_zero = e.emit(f"compare_u{32 * len(value)}", value, e.zero * len(value), mode=EQUAL)
    e.write(d, e.field(is_zero, 0, 1) + e.zero * (len(value) - 1))


@lowers("lop3", "b32")
def _by_table(e: Emitter, form: Form, d: str, a: str, b: str, c: str, table: str) -> None:
    e.write(d, e.emit("bit_table", *(e.read(each, "b32") for each in (a, b, c)), mode=integer(table) % 256))


@lowers("shl shr", f"{BINARY} {INTEGERS}")
def _shifts(e: Emitter, form: Form, d: str, a: str, count: str) -> None:
    name = "shl" if form.opcode == "shl" else f"shr_{arithmetic_type(form.kind)[0]}"
    e.write(d, _shift(e, name, e.number(a, form.kind), e.read(count, "u32")))


def _count(e: Emitter, form: Form, operand: str) -> Value:
    count = e.read(operand, "u32")
    return e.field(count, 0, 5) if form.has("wrap") else e.emit("min_u32", count, e.constant(32))


@lowers("shf.l shf.r", "b32", "wrap clamp")
def _funnel_shift(e: Emitter, form: Form, d: str, low: str, high: str, count: str) -> None:
    both = _shift(
        e,
        "shl" if form.has("l") else "shr_u",
        e.read(low, "b32") + e.read(high, "b32"),
        _count(e, form, count),
    )
    e.write(d, (both[form.has("l")],))


@lowers("bmsk", "b32", "wrap clamp")
def _mask(e: Emitter, form: Form, d: str, start: str, length: str) -> None:
    e.write(d, _shift(e, "shl", _low_ones(e, _count(e, form, length)), _count(e, form, start)))


@lowers("szext", "s32 u32", "wrap clamp")
def _extend_from(e: Emitter, form: Form, d: str, a: str, length: str) -> None:
    unused = e.emit("sub32", e.constant(32), _count(e, form, length))
    e.write(d, _shift(e, f"shr_{form.kind[0]}", _shift(e, "shl", e.read(a, "b32"), unused), unused))


def _place(e: Emitter, form: Form, operand: str) -> Value:
    """The start or length of a field. The 64-bit instructions are shifts on a GPU, and read all of it."""
    return e.read(operand, "u32") if BITS[form.kind] == 64 else e.field(e.read(operand, "u32"), 0, 8)


@lowers("bfe", "s32 u32 s64 u64")
def _extract(e: Emitter, form: Form, d: str, a: str, start: str, length: str) -> None:
    value, count, bits = e.read(a, form.kind), _place(e, form, length), BITS[form.kind]
    value = _shift(e, f"shr_{form.kind[0]}", value, _place(e, form, start))
    unused = e.emit("sub32", e.constant(bits), e.emit("min_u32", count, e.constant(bits)))
    e.write(d, _shift(e, f"shr_{form.kind[0]}", _shift(e, "shl", value, unused), unused))


@lowers("bfi", "b32 b64")
def _insert(e: Emitter, form: Form, d: str, a: str, b: str, start: str, length: str) -> None:
    field, first = e.read(a, form.kind), _place(e, form, start)
    mask = _shift(e, "shl", _low_ones(e, _place(e, form, length), len(field)), first)
    e.write(d, blend(e, mask, _shift(e, "shl", field, first), e.read(b, form.kind)))


@lowers("popc", "b32 b64")
def _count_ones(e: Emitter, form: Form, d: str, a: str) -> None:
    counts = e.each("count_ones", e.read(a, form.kind))
    e.write(d, e.emit("add32", counts) if len(counts) == 2 else counts)


@lowers("clz", "b32 b64")
def _leading_zeros(e: Emitter, form: Form, d: str, a: str) -> None:
    count = e.emit("leading_zeros", e.extend(e.read(a, form.kind), False))
    e.write(d, e.emit("sub32", count, e.constant(64 - BITS[form.kind])))


@lowers("bfind", "s32 u32 s64 u64", "shiftamt")
def _find_highest(e: Emitter, form: Form, d: str, a: str) -> None:
    value = e.read(a, form.kind)
    if form.kind[0] == "s":
        value = e.each("bit_xor", value, _shift(e, "shr_s", value, e.constant(63)))
    place = e.emit("sub32", e.constant(63), e.emit("leading_zeros", e.extend(value, False)))
    if form.has("shiftamt"):
        shift = e.emit("sub32", e.constant(BITS[form.kind] - 1), place)
        place = e.emit("bit_or", shift, _shift(e, "shr_s", place, e.constant(31)))
    e.write(d, place)


@lowers("fns", "b32")
def _find_nth(e: Emitter, form: Form, d: str, mask: str, base: str, nth: str) -> None:
    e.write(d, e.emit("find_nth", *(e.read(each, "b32") for each in (mask, base, nth))))


@lowers("brev", "b32 b64")
def _reverse(e: Emitter, form: Form, d: str, a: str) -> None:
    e.write(d, e.each("reverse", e.read(a, form.kind))[::-1])


@lowers("prmt", "b32", " ".join(_PERMUTATIONS))
def _permute(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    picks = e.read(c, "b32")
    if form.modifiers:
        table = sum(each << 16 * at for at, each in enumerate(_PERMUTATIONS[form.modifiers[0]]))
        picks = _shift(
            e, "shr_u", e.constant(table, 2), _shift(e, "shl", e.field(picks, 0, 2), e.constant(4))
        )[:1]
    e.write(d, e.emit("permute_bytes", e.read(a, "b32"), e.read(b, "b32"), picks))
