"""Choose few variants that still hold every pair of flag values."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from kerngen.errors import ArgumentError, suggest
from kerngen.spec.variant import Variant

COVERS = ("all", "pairs")


def covering(variants: Sequence[Variant], cover: str) -> list[Variant]:
    """In their own order. Each algorithm is covered by itself, since it is different code."""
    if cover not in COVERS:
        raise ArgumentError(f"Unknown cover {cover!r}. {suggest(cover, COVERS)}")
    if cover == "all":
        return list(variants)

    # Greedy. A variant's gain can only shrink, so it need be counted again only at the top of the heap.
    held: Counter[Any] = Counter()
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

    # Later choices can make an earlier one needless.
    kept = []
    for position in chosen:
        pairs = _pairs(variants[position])
        if all(held[pair] > 1 for pair in pairs):
            held.subtract(pairs)
        else:
            kept.append(position)
    return [variants[position] for position in sorted(kept)]


def _pairs(variant: Variant) -> list[Any]:
    values = (
        (*variant.values, variant.sizes) if variant.sizes else variant.values
    )  # its sizes count as one flag
    settings = [(variant.algorithm, flag, value) for flag, value in enumerate(values)]
    return list(combinations(settings, 2)) or [(variant.algorithm, values)]
