"""Find the sizes that a variant accepts nearest to some that it refuses."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

Sizes = dict[str, int]

_NEIGHBOURS = 8


def nearest_sizes(
    wanted: Sizes, known: Iterable[Mapping[str, int]], steps: Sequence[int], accepts: Callable[[Sizes], bool]
) -> Sizes | None:
    """Starts from any accepted sizes, perhaps the `known` ones, and brings each as near as it will come.

    `steps` are the numbers that the variant's conditions are likely to divide by or compare with.
    """

    def distance(sizes: Sizes) -> float:
        return sum(abs(sizes[name] - size) / (size or 1) for name, size in wanted.items())

    starts = [{name: sizes[name] for name in wanted} for sizes in known]
    starts += [{name: size + -size % step for name, size in wanted.items()} for step in steps]
    starts += [dict.fromkeys(wanted, size) for size in wanted.values()]
    starts.sort(key=distance)
    alone = (wanted | {name: near} for name, size in wanted.items() for near in _around(size, steps))
    if (found := next(filter(accepts, starts), None) or next(filter(accepts, alone), None)) is None:
        return None

    for name, size in wanted.items():
        found = _approach(found, [name], size, steps, accepts)
    for name, size in wanted.items():  # some may have to stay equal
        if len(equals := [other for other in wanted if found[other] == found[name]]) > 1:
            found = min(found, _approach(found, equals, size, steps, accepts), key=distance)
    return found


def _approach(
    sizes: Sizes, names: list[str], goal: int, steps: Sequence[int], accepts: Callable[[Sizes], bool]
) -> Sizes:
    def is_accepted(size: int) -> bool:
        return accepts(sizes | dict.fromkeys(names, size))

    best = sizes[names[0]]
    nearer = (size for size in _around(goal, steps) if abs(size - goal) < abs(best - goal))
    best = next(filter(is_accepted, nearer), best)
    for stride in _halvings(goal - best):  # up to a limit that lies between the two
        if abs(stride) <= abs(goal - best) and is_accepted(best + stride):
            best += stride
    return sizes | dict.fromkeys(names, best)


def _around(size: int, steps: Sequence[int]) -> list[int]:
    """The nearest first, and of two as near the larger."""
    root = math.isqrt(max(size, 0))
    found = {*range(size - _NEIGHBOURS, size + _NEIGHBOURS + 1), root**2, (root + 1) ** 2}
    for step in *steps, *(1 << bits for bits in range(size.bit_length() + 1)):
        for multiple in step, size - size % step, size + -size % step:
            found |= {multiple - 1, multiple, multiple + 1}
    return sorted((each for each in found if each >= 0), key=lambda each: (abs(each - size), -each))


def _halvings(gap: int) -> Iterator[int]:
    return ((1 if gap > 0 else -1) << bits for bits in reversed(range(gap.bit_length())))
