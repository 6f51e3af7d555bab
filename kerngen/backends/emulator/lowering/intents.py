"""Find the loads that may go unordered: those that poll a flag, and those that only guess for an atomic."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kerngen.backends.emulator.image import GUESSES, PAST_L1, POLLS, VOLATILE, WINDOWED
from kerngen.backends.emulator.lowering.emitter import Operation
from kerngen.backends.emulator.lowering.layout import Value

_CONVERGING = tuple(f"atomic_{name}" for name in ("cas", "min", "max", "and", "or"))
_EFFECTS = "store", "atomic", "barrier"


def mark_guesses(operations: Sequence[Operation], are_hidden: bool) -> None:
    """Those that a compare-and-swap expects, or that decide whether to try an atomic that does no harm.

    Unoptimised code hides its compare-and-swaps in calls, so if it has any, every load may be for one.
    """
    for each in operations if are_hidden else ():
        each.mode |= GUESSES * (each.name == "load")
    atomics = [at for at, each in enumerate(operations) if each.name.startswith(_CONVERGING)]
    inputs = _inputs(operations) if atomics else {}
    expected = [
        plane
        for at in atomics
        if operations[at].name == "atomic_cas"
        for plane in operations[at].sources[2:4]
    ]
    guesses, tests = _behind(expected, inputs), set[int]()
    for at in reversed(range(len(operations) if atomics else 0)):
        each = operations[at]
        if each.name.startswith(_CONVERGING):
            tests |= _behind(each.guard[:1] if each.guard else (), inputs)
        elif _is_branch(each) and each.guard and bisect(atomics, at) < bisect(atomics, each.offset - 1):
            tests |= _behind(each.guard[:1], inputs)  # it goes round one
        elif each.name == "load" and not (
            guesses.isdisjoint(each.results) and tests.isdisjoint(each.results)
        ):
            each.mode |= GUESSES


def mark_polls(operations: Sequence[Operation], is_whole: bool) -> None:
    """Branches must have their targets. Unless this is a whole optimised kernel, any such load may poll."""
    loads = [
        at for at, each in enumerate(operations) if each.name == "load" and each.mode & (VOLATILE | PAST_L1)
    ]
    for at in _polls(operations, loads) if loads and is_whole else loads:
        operations[at].mode |= VOLATILE | POLLS


def _polls(operations: Sequence[Operation], loads: Sequence[int]) -> list[int]:
    loops = [
        range(each.offset, at + 1)
        for at, each in enumerate(operations)
        if _is_branch(each) and each.offset <= at
    ]
    inputs = _inputs(operations)
    polls = []
    for loop in loops:
        inner = [other for other in loops if len(other) < len(loop) and other.start in loop]
        own = [at for at in loads if at in loop and not any(at in other for other in inner)]
        if own and (spinning := _spinning(operations, loop, own, inputs)):
            # A loop's first turn is often written out before it.
            start = loop.start
            while start and not operations[start - 1].name.startswith(_EFFECTS):
                start -= 1
            deciding = _behind(_guards(operations[start : loop.stop]), inputs)
            polls += spinning + [
                at for at in loads if start <= at < loop.start and deciding & {*operations[at].results}
            ]
    flags = {(operations[at].sources, operations[at].offset) for at in polls}
    return [at for at in loads if (operations[at].sources, operations[at].offset) in flags]


def _spinning(
    operations: Sequence[Operation], loop: range, loads: Sequence[int], inputs: dict[int, set[int]]
) -> list[int]:
    """Those that decide when the loop ends, or that read one place again in a loop that does little else."""
    body = operations[loop.start : loop.stop]
    is_quiet = not any(
        each.name.startswith(("store", "atomic")) and (each.mode & VOLATILE or not each.mode & WINDOWED)
        for each in body
    )
    if not is_quiet and any(each.name == "barrier" for each in body):
        return []
    leaving = [each for each in body if each.offset not in loop[1:]]
    deciding, own = _behind(_guards([*leaving, *body[-2:]]), inputs), _inputs(body)
    changing = {plane for each in body if each.name in ("load", "collect") for plane in each.results}

    def is_fixed(address: Value) -> bool:
        planes = _behind(address, own)
        return changing.isdisjoint(planes) and not any(
            each in _behind(own.get(each, ()), own) for each in planes
        )

    return [
        at
        for at in loads
        if not deciding.isdisjoint(operations[at].results) or (is_quiet and is_fixed(operations[at].sources))
    ]


def _inputs(operations: Iterable[Operation]) -> dict[int, set[int]]:
    """The planes that each is worked out from. A load's address is not one of them."""
    inputs: dict[int, set[int]] = defaultdict(set)
    offered: Value = ()
    for each in operations:
        offered = each.sources if each.name in ("meet", "barrier") else offered
        sources = {"collect": offered, "load": ()}.get(each.name, each.sources)
        for plane in each.results:
            inputs[plane].update(sources, each.guard[:1] if each.guard else ())
    return inputs


def _behind(planes: Iterable[int], inputs: dict[int, set[int]]) -> set[int]:
    """These, and all that they are worked out from."""
    found = set(pending := [*planes])
    while pending:
        pending += (new := inputs.get(pending.pop(), set()) - found)
        found |= new
    return found


def _guards(operations: Iterable[Operation]) -> list[int]:
    return [each.guard[0] for each in operations if _is_branch(each) and each.guard]


def _is_branch(operation: Operation) -> bool:
    return operation.name == "branch"
