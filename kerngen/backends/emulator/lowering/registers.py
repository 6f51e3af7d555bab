"""Give a function's planes their places in its frame. Two that are never live together share one."""

import heapq
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from kerngen.backends.emulator.lowering.emitter import FIXED, Operation

_ENDINGS = ("branch", "return", "exit", "trap")


class Allocation(NamedTuple):
    places: dict[int, int]  # by plane
    size: int
    unset: list[int]  # the planes that some path reads before it writes them


class _Block(NamedTuple):
    start: int
    end: int
    successors: list[int]
    reads: set[int]  # before any write
    writes: set[int]


def allocate(operations: Sequence[Operation], named: Set[int]) -> Allocation:
    """Branches must have their targets. A guarded write leaves a named plane's other lanes as they were."""
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    blocks = list(_blocks(operations))
    for start, end, _, reads, writes in blocks:
        for at in range(start, end):
            each = operations[at]
            read = each.sources
            if each.guard:
                read += (each.guard[0], *filter(named.__contains__, each.results))
            for plane in read:
                if 0 <= plane < FIXED:
                    last[plane] = at
                    if plane not in writes:
                        reads.add(plane)
                        first.setdefault(plane, at)
            for plane in each.results:
                if plane < FIXED:
                    last[plane] = at
                    writes.add(plane)
                    first.setdefault(plane, at)

    # Only planes that are live from one block to another take part in this, as the bits of an integer.
    lasting = sorted({plane for block in blocks for plane in block.reads})
    entering, leaving = _liveness(blocks, {plane: 1 << at for at, plane in enumerate(lasting)})
    seen = 0
    for block, live in zip(blocks, entering, strict=True):
        for at in _set_bits(live & ~seen):
            first[lasting[at]] = min(first[lasting[at]], block.start)
        seen |= live
    seen = 0
    for block, live in zip(reversed(blocks), reversed(leaving), strict=True):
        for at in _set_bits(live & ~seen):
            last[lasting[at]] = max(last[lasting[at]], block.end - 1)
        seen |= live

    places: dict[int, int] = {}
    busy: list[tuple[int, int]] = []
    for plane in sorted(first, key=first.__getitem__):
        if busy and busy[0][0] < first[plane]:
            places[plane] = heapq.heapreplace(busy, (last[plane], busy[0][1]))[1]
        else:
            places[plane] = len(busy)
            heapq.heappush(busy, (last[plane], len(busy)))
    return Allocation(places, len(busy), [lasting[at] for at in _set_bits(entering[0])])


def _blocks(operations: Sequence[Operation]) -> Iterator[_Block]:
    edges = {0, len(operations)}
    for at, each in enumerate(operations):
        if each.name in _ENDINGS:
            edges.update((at + 1, each.offset))
    starts = sorted(edges)
    numbers = {start: number for number, start in enumerate(starts)}
    for start, end in pairwise(starts):
        ending = operations[end - 1]
        goes_on = end < len(operations) and (ending.guard or ending.name not in _ENDINGS)
        targets = [end] * bool(goes_on) + [ending.offset] * (ending.name == "branch")
        yield _Block(start, end, [numbers[each] for each in targets], set(), set())


def _liveness(blocks: Sequence[_Block], bits: dict[int, int]) -> tuple[list[int], list[int]]:
    """What is live on entering and on leaving each block."""
    entering = [sum(map(bits.__getitem__, block.reads)) for block in blocks]
    kept = [~sum(map(bits.__getitem__, bits.keys() & block.writes)) for block in blocks]
    leaving, has_changed = [0] * len(blocks), True
    while has_changed:
        has_changed = False
        for number in reversed(range(len(blocks))):
            live = 0
            for successor in blocks[number].successors:
                live |= entering[successor]
            if live != leaving[number]:
                leaving[number], has_changed = live, True
                entering[number] |= live & kept[number]
    return entering, leaving


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (at := bits.bit_length() - 1)
        bits ^= 1 << at
