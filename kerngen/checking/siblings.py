"""Choose the variants that one with no reference is compared with.

The choice rests on the matrix alone, so a verdict is the same whichever other variants are swept.
"""

import random
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from kerngen.spec.arithmetic import ceil_div
from kerngen.spec.family import Family
from kerngen.spec.flags import Value
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant

_MAX_PANEL = 16
_MAX_LISTED, _SAMPLED = 2000, 64  # of one algorithm's variants


def siblings_of(matrix: Matrix, variant: Variant) -> list[Variant]:
    """Others with the same axes and specialised sizes: all of a few, or else a fair sample."""
    panel = _panel(
        matrix, variant.definition, tuple(variant.axes.items()), tuple(variant.specialised.items())
    )
    return [each for each in panel if each != variant]


@lru_cache(16)
def _panel(
    matrix: Matrix, family: Family, axes: tuple[tuple[str, Value], ...], sizes: tuple[tuple[str, int], ...]
) -> list[Variant]:
    """At every length, it has each value of each tunable about as often as all the variants have."""
    left = {each: [*each.tunables.items()] for each in _candidates(matrix, family, dict(axes), dict(sizes))}
    everywhere = Counter(setting for settings in left.values() for setting in settings)
    panel, total, held = list[Variant](), len(left), Counter[tuple[str, Value]]()

    def need(variant: Variant) -> float:
        return sum(everywhere[each] * (len(panel) + 1) / total - held[each] - 0.5 for each in left[variant])

    while left and len(panel) < _MAX_PANEL:
        panel.append(max(left, key=need))
        held.update(left.pop(panel[-1]))
    return panel


def _candidates(
    matrix: Matrix, family: Family, axes: dict[str, Value], sizes: dict[str, int]
) -> list[Variant]:
    rng = random.Random(0)

    def sampled(pins: dict[str, Value]) -> Iterator[Variant]:
        """Each flag's values come up equally often, as far as the constraints allow."""
        decks = {
            name: rng.sample(
                flag.values, _SAMPLED, counts=[ceil_div(_SAMPLED, len(flag.values))] * len(flag.values)
            )
            for name, flag in family.flags.items()
        }
        for at in range(_SAMPLED):
            order = {name: deck[at:] for name, deck in decks.items()}
            for space in matrix.walk(family, pins, order, sizes).spaces():
                yield from islice((each for each in space.promising() if not each.pruned_by), 1)

    found: list[Variant] = []
    for space in matrix.walk(family, axes, None, sizes).spaces():
        name = space.algorithm.name
        some = (
            space.promising()
            if space.has_at_most(_MAX_LISTED)
            else sampled(axes | ({"algorithm": name} if name else {}))
        )
        found += [each for each in some if not each.pruned_by]
    rng.shuffle(found)  # or ties would pair each tunable's first values with one another
    return found
