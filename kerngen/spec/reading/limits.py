"""Limits on what a small file can grow into. Each is checked before the work that it bounds."""

import math
from collections.abc import Mapping

from kerngen.spec.document import Node
from kerngen.spec.family import Family
from kerngen.spec.flags import Flag
from kerngen.spec.specialise import Size

MAX_COMBINATIONS = 10**60  # so that the solver goes less than 200 choices deep
MAX_TRIED = 1_000_000  # combinations in a listing, unless they hold no more variants than:
MAX_LISTED = 100_000
MAX_WRITTEN_OUT = 2_000_000  # characters


def figure(count: int) -> str:
    return f"{count:,}" if count < 10**18 else f"about 10^{math.log10(count):.0f}"


def limit_combinations(family: Family) -> None:
    count = 0
    for algorithm in family.algorithms:
        sizes = [group[0] for group in algorithm.specialisation.groups]
        flags: list[Flag | Size] = [*family.axes.values(), *algorithm.tunables.values(), *sizes]
        count += math.prod(len(flag.values) for flag in flags)
    if count > MAX_COMBINATIONS:
        limit = f"over the limit of 10^{math.log10(MAX_COMBINATIONS):.0f}"
        raise family.place.error(
            f"{family.name} has {figure(count)} combinations, {limit}. List fewer flags."
        )

    # To read a name, each is tried.
    if family.stem and math.prod(len(family.axes[name].values) for name in family.stem.names) > MAX_TRIED:
        raise family.stem.place.error(
            f"'stem' has over the limit of {MAX_TRIED:,} values. Use fewer axes in it."
        )


def written_out(family: Node, before: int = 0) -> int:
    """The characters that parsing it will read, on top of those `before` it. Raises past the limit."""
    shared = family.entries()
    algorithms = shared.pop("algorithms", Node({}, family.place)).entries()
    once = {key: shared.pop(key) for key in ("prefers", "estimate", "classes") if key in shared}
    length = before + _length(shared) * max(len(algorithms), 1) + _length(algorithms) + _length(once)
    if length > MAX_WRITTEN_OUT:
        raise family.place.error(
            "with aliases, 'extends' and each algorithm's copy of its family's keys written out, "
            f"the file is over the limit of {MAX_WRITTEN_OUT:,} characters. Split it."
        )
    return length


def _length(value: object) -> int:
    if isinstance(value, Mapping):
        return sum(len(key) + 1 + _length(child.value) for key, child in value.items())
    if isinstance(value, list):
        return sum(_length(child.value) for child in value)
    return len(str(value)) + 1
