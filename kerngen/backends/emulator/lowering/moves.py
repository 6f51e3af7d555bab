"""Moves, selections and comparisons, of any type."""

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.formats import FLOATS, HALVES, ONE, floats_of
from kerngen.backends.emulator.lowering.integers import BINARY, INTEGERS, arithmetic_type
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import BITS
from kerngen.backends.emulator.ptx.statements import items

# A bit for each outcome that makes it true: less, equal, greater, unordered.
_ORDERED = {"lt": 1, "eq": 2, "le": 3, "gt": 4, "ne": 5, "ge": 6}
_OUTCOMES = {
    **_ORDERED,
    **{f"{name}u": bits | 8 for name, bits in _ORDERED.items()},
    **{"lo": 1, "ls": 3, "hi": 4, "hs": 6, "num": 7, "nan": 8},
}
_COMPARISONS = " ".join(_OUTCOMES)
_NUMBERS = f"{INTEGERS} {BINARY} {FLOATS}"


@lowers("mov", f"{_NUMBERS} b128 pred")
def _move(e: Emitter, form: Form, d: str, a: str) -> None:
    value = e.read(a, form.kind)
    if d[0] != "{":
        return e.write(d, value)
    bits = BITS[form.kind] // len(parts := items(d))
    return e.write_all(parts, sum(e.unpack(value, bits, len(parts)), ()), (bits + 31) // 32)


@lowers("selp", _NUMBERS)
def _select(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    e.write(d, e.choose(e.read(c, "pred"), e.read(a, form.kind), e.read(b, form.kind)))


@lowers("slct", _NUMBERS, "ftz")
def _select_by_sign(e: Emitter, form: Form, d: str, a: str, b: str, c: str) -> None:
    (holds,) = _compare(e, form._replace(modifiers=("ge", *form.modifiers)), form.types[1], c, "0")
    e.write(d, e.choose(holds, e.read(a, form.kind), e.read(b, form.kind)))


@lowers("setp", f"{_NUMBERS} {HALVES}", f"{_COMPARISONS} and or xor ftz")
def _set_predicate(e: Emitter, form: Form, d: str, a: str, b: str, c: str = "") -> None:
    targets, outcomes = d.split("|"), _compare(e, form, form.kind, a, b)
    if len(targets) > len(outcomes):
        outcomes.append(e.invert(outcomes[0]))
    e.write_all(targets, sum([_combine(e, form, each, c) for each in outcomes], ()))


@lowers("set", f"{_NUMBERS} {HALVES}", f"{_COMPARISONS} and or xor ftz")
def _set(e: Emitter, form: Form, d: str, a: str, b: str, c: str = "") -> None:
    truth = e.constant(ONE.get(form.kind.removesuffix("x2"), -1))
    outcomes = [_combine(e, form, each, c) for each in _compare(e, form, form.types[1], a, b)]
    e.write(d, e.pack([e.emit("bit_and", each, truth) for each in outcomes], 32 // len(outcomes)))


def _compare(e: Emitter, form: Form, kind: str, a: str, b: str) -> list[Value]:
    """One outcome, or two for a pair of halves."""
    mode = _OUTCOMES[form.among(_COMPARISONS)]
    if kind[0] in "sub" and not kind.startswith("bf"):
        return [e.emit(f"compare_{arithmetic_type(kind)}", e.number(a, kind), e.number(b, kind), mode=mode)]
    pairs = zip(*(floats_of(e, each, kind, form.has("ftz")) for each in (a, b)), strict=True)
    return [e.emit(f"compare_f{32 * len(x)}", x, y, mode=mode) for x, y in pairs]


def _combine(e: Emitter, form: Form, outcome: Value, c: str) -> Value:
    return e.emit(f"bit_{form.among('and or xor')}", outcome, e.read(c, "pred")) if c else outcome
