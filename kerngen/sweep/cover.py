"""Choose few variants that still hold every pair of flag values."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from kerngen.errors import ArgumentError, suggest
from kerngen.spec.reading.limits import MAX_TRIED
from kerngen.spec.spaces.space import Space
from kerngen.spec.subset import Subset, unpruned
from kerngen.spec.variant import Variant

COVERS = ("all", "pairs")

_MAX_COMPARED_PAIRS = 1_000_000  # of all variants, where a cover is picked from a list of them


def covering(subset: Subset, cover: str) -> list[Variant]:
    """In their own order. Each algorithm is covered by itself, since it is different code."""
    if cover not in COVERS:
        raise ArgumentError(f"Unknown cover {cover!r}. {suggest(cover, COVERS)}")
    return subset.require(None if cover == "all" else _cover)


def _cover(space: Space) -> list[Variant]:
    flags = (
        len(space.family.axes) + len(space.algorithm.tunables) + bool(space.algorithm.specialisation.groups)
    )
    most = _MAX_COMPARED_PAIRS // max(math.comb(flags, 2), 10)
    if space.has_at_most(
        most if space.size <= MAX_TRIED else most // 20
    ):  # among so many, each is slow to find
        variants = unpruned(space.promising())
        return [variants[at] for at in _needed(variants, _greedy(variants))]
    from kerngen.sweep.pairs import built_cover

    points = built_cover(space.family.name, space.solver)
    variants = list(map(space.variant, points))
    kept = _needed(variants, range(len(variants)))
    return [variants[at] for at in sorted(kept, key=lambda at: space.solver.rank(points[at]))]


def _greedy(variants: Sequence[Variant]) -> list[int]:
    """A variant's gain can only shrink, so it need be counted again only at the top of the heap."""
    held: set[Any] = set()
    chosen = []
    heap = [(-len(_pairs(variant)), position) for position, variant in enumerate(variants)]
    heapq.heapify(heap)
    while heap:
        stale, position = heapq.heappop(heap)
        pairs = _pairs(variants[position])
        gain = sum(pair not in held for pair in pairs)
        if gain == -stale:
            held.update(pairs)
            chosen.append(position)
        elif gain:
            heapq.heappush(heap, (-gain, position))
    return chosen


def _needed(variants: Sequence[Variant], chosen: Sequence[int]) -> list[int]:
    """Later choices can make an earlier one needless."""
    held = Counter(pair for position in chosen for pair in _pairs(variants[position]))
    kept = []
    for position in chosen:
        pairs = _pairs(variants[position])
        if all(held[pair] > 1 for pair in pairs):
            held.subtract(pairs)
        else:
            kept.append(position)
    return sorted(kept)


def _pairs(variant: Variant) -> list[Any]:
    """Its sizes count as one flag."""
    values = (*variant.values, variant.sizes) if variant.sizes else variant.values
    return list(combinations(enumerate(values), 2)) or [values]
