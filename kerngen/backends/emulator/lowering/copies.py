"""Asynchronous copies, and the barriers in shared memory that count them."""

import math

from kerngen.backends.emulator.image import BULK_GROUP, COPY_GROUP, SIGNAL, WRITES
from kerngen.backends.emulator.lowering.addresses import SHARED, in_block, whole_address
from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.integers import GREATER
from kerngen.backends.emulator.lowering.layout import Value
from kerngen.backends.emulator.lowering.loads import ORDERS, SCOPES
from kerngen.backends.emulator.lowering.rules import Form, lowers
from kerngen.backends.emulator.ptx.literals import PtxError, integer

_MODIFIERS = f"{SHARED} {SCOPES} {ORDERS}"
_BULK_ALIGNMENT = 16


def _barrier(e: Emitter, operand: str) -> Value:
    """A generic address of shared memory has the other kind as its low word."""
    return whole_address(e, operand, "shared")[:1]


def _signal(e: Emitter, barrier: Value, arrivals: Value, expected_bytes: Value, mode: int = 0) -> Value:
    return e.emit("mbarrier_arrive", barrier, arrivals, expected_bytes, words=2, mode=mode)


@lowers("mbarrier.init", "b64", _MODIFIERS)
def _initialise(e: Emitter, form: Form, a: str, count: str) -> None:
    e.do("mbarrier_init", _barrier(e, a), e.read(count, "u32"))


@lowers("mbarrier.arrive mbarrier.arrive_drop", "b64", f"{_MODIFIERS} expect_tx noComplete")
def _arrive(e: Emitter, form: Form, d: str, a: str, count: str = "1") -> None:
    given = e.read(count, "u32")
    amounts = (e.constant(1), given) if form.has("expect_tx") else (given, e.zero)
    e.write(d, _signal(e, _barrier(e, a), *amounts, form.has("arrive_drop")))


@lowers("mbarrier.expect_tx mbarrier.complete_tx", "b64", _MODIFIERS)
def _expect(e: Emitter, form: Form, a: str, size: str) -> None:
    count = e.read(size, "u32")
    _signal(e, _barrier(e, a), e.zero, count if form.has("expect_tx") else e.emit("sub32", e.zero, count))


@lowers("mbarrier.test_wait mbarrier.try_wait", "b64", f"{_MODIFIERS} parity")
def _test(e: Emitter, form: Form, d: str, a: str, state: str, patience: str = "") -> None:
    """A state has the parity as its low word."""
    e.write(d, e.emit("mbarrier_test", _barrier(e, a), e.read(state, "u32")))


@lowers("mbarrier.pending_count", "b64")
def _pending(e: Emitter, form: Form, d: str, state: str) -> None:
    e.write(d, e.read(state, "b64")[1:])


@lowers("cp.async.mbarrier.arrive", "b64", f"{SHARED} noinc")
def _arrive_after_copies(e: Emitter, form: Form, a: str) -> None:
    _signal(e, _barrier(e, a), e.constant(form.has("noinc")), e.zero, COPY_GROUP)


@lowers("cp.async.commit_group cp.async.wait_group cp.async.wait_all", "", "bulk read")
def _group(e: Emitter, form: Form, pending: str = "0") -> None:
    completion = BULK_GROUP if form.has("bulk") else COPY_GROUP
    if not form.has("wait_group"):
        e.do("commit_group", mode=completion)
    if not form.has("commit_group"):
        e.do("wait_group", mode=completion | WRITES * (not form.has("read")), offset=integer(pending))


@lowers("mbarrier.inval", "b64", SHARED)
@lowers("cp.async.bulk.prefetch", "", "L2 global hints")
def _without_effect(e: Emitter, form: Form, *operands: str) -> None:
    pass


@lowers("cp.async.ca cp.async.cg", "", "shared shared::cta global hints")
def _copy(e: Emitter, form: Form, to: str, source: str, size: str, *rest: str) -> None:
    if (count := integer(size)) not in (4, 8, 16):
        raise PtxError(f"of {size} bytes")
    written = read = e.constant(count)
    if rest[: len(rest) - form.has("L2::cache_hint")]:
        given = e.read(rest[0], "u32")
        read = e.choose(given, e.zero, written) if e.is_predicate(rest[0]) else given
    target, origin = whole_address(e, to, "shared"), whole_address(e, source, "global")
    e.do("copy", target, origin, written, read, mode=count | COPY_GROUP)


@lowers(
    "cp.async.bulk", "", f"global {SHARED} mbarrier::complete_tx::bytes bulk_group multicast::cluster hints"
)
def _copy_bulk(e: Emitter, form: Form, to: str, source: str, size: str, *rest: str) -> None:
    spaces = [word for word in form.modifiers if word.startswith(("global", "shared"))]
    target, origin = (whole_address(e, *each) for each in zip((to, source), spaces, strict=True))
    count = e.read(size, "u32")
    if form.has("bulk_group"):
        return e.do("copy", target, origin, count, count, mode=_BULK_ALIGNMENT | BULK_GROUP)

    def deliver(address: Value, barrier: Value) -> None:
        e.do("copy", address, origin, count, count, mode=_BULK_ALIGNMENT | SIGNAL)
        _signal(e, barrier, e.zero, e.emit("sub32", e.zero, count), SIGNAL)

    barrier = _barrier(e, rest[0])
    if not form.has("multicast::cluster"):
        return deliver(target, barrier)
    ranks, (guard, is_inverted) = e.read(rest[1], "u16"), e.guard or (e.ones[0], False)
    for rank in range(math.prod(e.layout.cluster)):
        e.guard = None
        is_named = e.emit("compare_u32", e.field(ranks, rank, 1), e.zero, mode=GREATER)
        e.guard = e.emit("bit_and", is_named, e.invert((guard,)) if is_inverted else (guard,))[0], False
        deliver(in_block(e, target, e.constant(rank)), in_block(e, barrier, e.constant(rank)))
    return None


@lowers(
    "st.async", "b32 b64 u32 u64 s32 s64 f32 f64", "weak shared::cluster mbarrier::complete_tx::bytes v2 v4"
)
def _store(e: Emitter, form: Form, to: str, b: str, barrier: str) -> None:
    if len(value := e.read_all(b, form.kind)) not in (1, 2, 4):
        raise PtxError("a vector has the wrong size")
    e.do("store", whole_address(e, to, "shared"), value, mode=4 * len(value))
    _signal(e, _barrier(e, barrier), e.zero, e.constant(-4 * len(value)))
