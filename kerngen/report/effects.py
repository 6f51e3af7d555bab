"""What each flag gains or costs, from variants that differ in it alone on one problem."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from kerngen.report.comparisons import Comparison, Problem
from kerngen.report.records import ALGORITHM
from kerngen.report.wording import value_order

# A flag, and the algorithm that it belongs to. Two algorithms may mean different things by one name.
Flag = tuple[str, str | None]
# The seconds for each value of one flag, with all else equal.
Contest = Mapping[str, float]


@dataclass(frozen=True)
class Effect:
    """Speed with the value `after`, over speed with `before`."""

    flag: str
    algorithm: str | None
    before: str
    after: str
    mean: float  # geometric
    least: float
    most: float
    pairs: int


@dataclass(frozen=True)
class Effects:
    measured: Sequence[Effect]
    entangled: Sequence[str]  # flags that vary, but never alone on one problem


def effects_of(comparison: Comparison) -> Effects:
    contests: dict[Flag, list[Contest]] = {}
    values: dict[Flag, set[str]] = {}
    for problem in comparison.problems:
        for (flag, _), contest in _contests(problem).items():
            values.setdefault(flag, set()).update(contest)
            contests.setdefault(flag, []).extend([contest] if len(contest) > 1 else [])
    flags = sorted(contests, key=lambda flag: (flag[1] is not None, flag[1] or ""))
    return Effects(
        [effect for flag in flags for effect in _effects(flag, contests[flag])],
        list(dict.fromkeys(flag[0] for flag in flags if len(values[flag]) > 1 and not contests[flag])),
    )


def _contests(problem: Problem) -> dict[tuple[Flag, Hashable], dict[str, float]]:
    """Algorithms have different flags, so each enters their contest with its fastest variant."""
    contests: dict[tuple[Flag, Hashable], dict[str, float]] = {}
    for timing in problem.ranking:
        settings = frozenset(timing.params.items())
        for name, value in timing.params.items():
            flag = name, None if name == ALGORITHM else timing.params.get(ALGORITHM)
            others = None if name == ALGORITHM else settings - {(name, value)}
            contests.setdefault((flag, others), {}).setdefault(value, timing.seconds)
    return contests


def _effects(flag: Flag, contests: Sequence[Contest]) -> Iterator[Effect]:
    """Each value against the one that is in most contests, or where that is absent, the next in line."""
    entries = Counter(value for contest in contests for value in contest)
    # Between algorithms, a gain over the slower reads better than a loss against the faster.
    wins = Counter(min(each, key=each.__getitem__) for each in contests if flag[0] == ALGORITHM)
    places = {value: (-count, wins[value], value_order(value)) for value, count in entries.items()}

    ratios: dict[tuple[str, str], list[float]] = {}
    for contest in contests:
        before = min(contest, key=places.__getitem__)
        for after in contest.keys() - {before}:
            ratios.setdefault((before, after), []).append(contest[before] / contest[after])
    for before, after in sorted(ratios, key=lambda pair: (places[pair[0]], value_order(pair[1]))):
        found = ratios[before, after]
        yield Effect(*flag, before, after, geometric_mean(found), min(found), max(found), len(found))
