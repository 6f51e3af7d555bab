"""Say which flag values set one family's failures apart from its passes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement
from operator import and_, ge, le, or_

from kerngen.spec.document import read_scalar
from kerngen.spec.flags import Value, is_number, spell

Params = Mapping[str, Value]

_MAX_GROUPS, _MAX_FLAGS = 3, 3


def failures_by_blame(bad: Sequence[tuple[str, Params]], good: Sequence[Params]) -> Iterator[str]:
    """For each blame among the bad variants, their number and what they share."""
    for blame in dict.fromkeys(blame for blame, _ in bad):
        own = [params for its, params in bad if its == blame]
        whose = "" if blame == "kernel" else f" through the {blame}'s fault"
        yield f"{len(own):,} bad{whose}: {what_failures_share(own, good)}."


def what_failures_share(bad: Sequence[Params], good: Sequence[Params]) -> str:
    """A clause such as "all 16 have texture=true and tile >= 32", from the variants' parameters."""
    if not good:
        return "no variant passed"
    sets = _Sets(bad, good)
    common, matching = sets.shared_by(sets.bad)
    if matching != sets.bad:
        if threshold := sets.threshold(matching):
            common, matching = sets.shared_by(sets.bad, threshold)
        elif groups := sets.groups():
            return "; ".join(f"{group.bit_count():,} have {sets.shared_by(group)[0]}" for group in groups)
    if not common:
        return "they share no flag value"
    subject = {1: "it has", 2: "both have"}.get(len(bad), f"all {len(bad):,} have")
    others = (matching & ~sets.bad).bit_count()
    return f"{subject} {common}" + (f", as do {others:,} that passed" if others else "")


class _Sets:
    """Sets of variants, as the bits of integers."""

    def __init__(self, bad: Sequence[Params], good: Sequence[Params]) -> None:
        self._params = [*bad, *good]
        self.bad, self._all = (1 << len(bad)) - 1, (1 << len(self._params)) - 1
        bits: defaultdict[tuple[str, Value], bytearray] = defaultdict(
            lambda: bytearray(len(self._params) // 8 + 1)
        )
        for position, params in enumerate(self._params):
            for setting in params.items():
                bits[setting][position // 8] |= 1 << position % 8
        self._having = {setting: int.from_bytes(data, "little") for setting, data in bits.items()}
        self._values = Counter(name for name, _ in bits)

    def shared_by(self, members: int, threshold: Mapping[str, int] = {}) -> tuple[str, int]:
        """What they all have, less what never varies or one other value implies, and all who have it."""
        common = {
            f"{name}={spell(value)}": holders
            for name, value in self._first(members).items()
            if (holders := self._having[name, value]) & members == members and self._values[name] > 1
        }
        common |= threshold
        words = [
            word
            for word, holders in common.items()
            if not any(holders & other == other != holders for other in common.values())
        ]
        text = " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
        return text, reduce(and_, common.values(), self._all)

    def threshold(self, among: int) -> dict[str, int]:
        """A bound on one flag that, among these, just the failures meet: its words, and all who meet it."""
        for name in self._first(self.bad):
            # A stored result's values come as they are spelt.
            numbers = {
                holders: number
                for (flag, value), holders in self._having.items()
                if flag == name and is_number(number := read_scalar(spell(value)))
            }
            failing = [number for holders, number in numbers.items() if holders & self.bad]
            for sign, meets, extreme in ((">=", ge, min), ("<=", le, max)) if failing else ():
                bound = extreme(failing)
                side = reduce(or_, (holders for holders, number in numbers.items() if meets(number, bound)))
                if side & among == self.bad:
                    return {f"{name} {sign} {bound}": side}
        return {}

    def groups(self) -> list[int] | None:
        """The failures as the work of a few bugs, if each has a few flag values that no pass has."""
        groups: list[int] = []
        left = self.bad
        while left:
            holders = [self._having[setting] for setting in self._first(left).items()]
            candidates = (reduce(and_, some) for some in combinations_with_replacement(holders, _MAX_FLAGS))
            pure = [group for group in candidates if not group & ~self.bad and group.bit_count() > 1]
            if not pure or len(groups) == _MAX_GROUPS:
                return None
            groups.append(max(pure, key=lambda group: (group & left).bit_count()))
            left &= ~groups[-1]
        return groups

    def _first(self, members: int) -> Params:
        return self._params[(members & -members).bit_length() - 1]
