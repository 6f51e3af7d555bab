"""The barriers of blocks and clusters."""

from kerngen.backends.emulator.lowering.emitter import Emitter
from kerngen.backends.emulator.lowering.integers import EQUAL, GREATER
from kerngen.backends.emulator.lowering.rules import Form, lowers

WAITS, _ALIGNED = 1, 2  # as in interpreter/barriers.h


def _arrive(e: Emitter, form: Form, vote: str, number: str, threads: str = "0") -> None:
    is_aligned = (form.opcode == "bar" or form.has("aligned")) and threads == "0"
    mode = WAITS * (not form.has("arrive")) | _ALIGNED * is_aligned
    e.do("barrier", e.read(number, "u32"), e.read(threads, "u32"), e.read(vote, "pred"), mode=mode)


@lowers("bar.sync bar.arrive barrier.sync barrier.arrive", "", "cta aligned")
def _barrier(e: Emitter, form: Form, *operands: str) -> None:
    _arrive(e, form, "0", *operands)


@lowers("bar.red barrier.red", "u32 pred", "cta aligned popc and or")
def _voting_barrier(e: Emitter, form: Form, d: str, *operands: str) -> None:
    _arrive(e, form, operands[-1], *operands[:-1])
    votes, threads = e.unpack(e.emit("collect", words=2), 32, 2)
    if not form.has("popc"):
        other, outcome = (threads, EQUAL) if form.has("and") else (e.zero, GREATER)
        votes = e.emit("compare_u32", votes, other, mode=outcome)
    e.write(d, votes)


@lowers("barrier.cluster.arrive barrier.cluster.wait", "", "aligned release relaxed acquire")
def _cluster_barrier(e: Emitter, form: Form) -> None:
    e.do(f"cluster_{form.among('arrive wait')}")
