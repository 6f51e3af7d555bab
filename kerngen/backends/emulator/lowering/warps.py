"""Shuffles, votes and the other operations of a warp's lanes."""

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.integers import EQUAL, GREATER, LESS
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.lowering.specials import special

# In the order of Collective in interpreter/warps.h.
_COLLECTIVES = (
    "sync",
    "up",
    "down",
    "bfly",
    "idx",
    "ballot",
    "match",
    "add",
    "and",
    "or",
    "xor",
    "min",
    "max",
)


def synchronise(e: Emitter, mask: Value = ()) -> None:
    """As `__syncwarp`, which instructions of a whole warp imply."""
    e.do("meet", e.zero * 2, mask or e.ones)


def _collective(e: Emitter, name: str, value: Value, mask: str) -> tuple[Value, Value]:
    """Its outcome, and the lanes that took part. A shuffle gives instead whether its source was in range."""
    e.do("meet", e.extend(value, False), e.read(mask, "b32"), mode=_COLLECTIVES.index(name))
    outcome = e.emit("collect", words=2)
    return outcome[:1], outcome[1:]


def _write_pair(e: Emitter, d: str, first: Value, second: Value) -> None:
    targets = d.split("|")
    e.write_all(targets, (first + second)[: len(targets)])


@lowers("bar.warp.sync")
def _synchronise(e: Emitter, form: Form, mask: str) -> None:
    synchronise(e, e.read(mask, "b32"))


@lowers("activemask", "b32")
def _active_lanes(e: Emitter, form: Form, d: str) -> None:
    e.write(d, e.emit("active_lanes"))


@lowers("shfl.sync", "b32", "up down bfly idx")
def _shuffle(e: Emitter, form: Form, d: str, a: str, b: str, c: str, mask: str) -> None:
    where = e.pack([e.read(c, "b32"), e.read(b, "b32")], 16)
    _write_pair(e, d, *_collective(e, form.among("up down bfly idx"), e.read(a, "b32") + where, mask))


@lowers("vote.sync", "b32 pred", "all any uni ballot")
def _vote(e: Emitter, form: Form, d: str, a: str, mask: str) -> None:
    votes, lanes = _collective(e, "ballot", e.read(a, "pred"), mask)
    if form.has("ballot"):
        return e.write(d, votes)
    if form.has("any"):
        return e.write(d, e.emit("compare_u32", votes, e.zero, mode=GREATER))
    are_all = e.emit("compare_u32", votes, lanes, mode=EQUAL)
    if form.has("all"):
        return e.write(d, are_all)
    return e.write(d, e.emit("bit_or", are_all, e.emit("compare_u32", votes, e.zero, mode=EQUAL)))


@lowers("match.any.sync match.all.sync", "b32 b64")
def _match(e: Emitter, form: Form, d: str, a: str, mask: str) -> None:
    alike, lanes = _collective(e, "match", e.read(a, form.kind), mask)
    if form.has("any"):
        return e.write(d, alike)
    are_all = e.emit("compare_u32", alike, lanes, mode=EQUAL)
    return _write_pair(e, d, e.emit("bit_and", are_all, lanes), are_all)


@lowers("redux.sync", "b32 s32 u32", "add min max and or xor")
def _reduce(e: Emitter, form: Form, d: str, a: str, mask: str) -> None:
    """With its sign flipped, a signed number is ordered as an unsigned one."""
    name = form.among("add min max and or xor")
    flip = e.constant((form.kind == "s32" and name != "add") << 31)
    e.write(
        d, e.emit("bit_xor", _collective(e, name, e.emit("bit_xor", e.read(a, "b32"), flip), mask)[0], flip)
    )


@lowers("elect.sync")
def _elect(e: Emitter, form: Form, d: str, mask: str) -> None:
    lane = special(e, "%laneid")
    leader, _ = _collective(e, "min", lane, mask)
    _write_pair(e, d, leader, e.emit("compare_u32", lane, leader, mode=LESS | EQUAL))
