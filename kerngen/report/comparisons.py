"""Sort timings into sets that may be compared, and rank the variants within each."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from kerngen.device import EMULATOR_DEVICE
from kerngen.report.records import Timing, grouped
from kerngen.report.wording import prefix

_RATES: dict[str, Callable[[Timing], float | None]] = {
    "FLOP/s": lambda timing: timing.flops_per_second,
    "B/s": lambda timing: timing.bytes_per_second,
    "calls/s": lambda timing: 1 / timing.seconds,
}


@dataclass(frozen=True)
class RankedProblem:
    sizes: Mapping[str, int]
    ranking: Sequence[Timing]  # the fastest first

    @property
    def winner(self) -> Timing:
        return self.ranking[0]

    @property
    def magnitude(self) -> float:
        """The decimal logarithm of its sizes' product. An empty size counts as a half."""
        return sum(math.log10(max(size, 0.5)) for size in self.sizes.values())


@dataclass(frozen=True)
class VariantSummary:
    """One variant over all problems, with the worst that any of its records says of its resources."""

    name: str
    wins: int
    share: float | None  # of the winner's speed: the geometric mean over the problems that it was timed on
    registers: int | None
    occupancy: float | None
    spill_bytes: int | None


@dataclass(frozen=True)
class Rate:
    """How one comparison states speed."""

    kind: str
    scale: float
    unit: str

    def of(self, timing: Timing) -> float:
        return (_RATES[self.kind](timing) or 0) / self.scale


@dataclass(frozen=True)
class Comparison:
    """The timings of one family, with one value for each axis, on one device."""

    family: str
    axes: Mapping[str, str]
    device: str
    problems: Sequence[RankedProblem]  # that have a winner, the smallest first
    summaries: Sequence[VariantSummary]  # by wins, and then by share
    rate: Rate

    @property
    def emulated(self) -> bool:
        return self.device.startswith(EMULATOR_DEVICE)

    @property
    def peak(self) -> Timing:
        return max((problem.winner for problem in self.problems), key=self.rate.of)

    @property
    def gain(self) -> float | None:
        """How much faster a winner is than the median variant, on the problems that have several."""
        ratios = [
            median(timing.seconds for timing in problem.ranking) / problem.winner.seconds
            for problem in self.problems
            if len(problem.ranking) > 1
        ]
        return geometric_mean(ratios) if ratios else None


def compare(timings: Sequence[Timing]) -> list[Comparison]:
    """GPUs come before the emulator, and then those with more problems first."""
    groups = grouped(timings, lambda timing: (timing.family, frozenset(timing.axes.items()), timing.device))
    return sorted(map(_comparison, groups.values()), key=lambda each: (each.emulated, -len(each.problems)))


def _comparison(timings: Sequence[Timing]) -> Comparison:
    timed = [timing for timing in timings if timing.seconds]
    problems = [
        RankedProblem(group[0].sizes, sorted(group, key=lambda timing: timing.seconds))
        for group in grouped(timed, lambda timing: frozenset(timing.sizes.items())).values()
    ]
    problems.sort(key=lambda problem: (round(problem.magnitude, 9), list(problem.sizes.values())))
    first = timings[0]
    return Comparison(
        first.family, first.axes, first.device, problems, _summaries(timings, problems), _rate(timed)
    )


def _summaries(timings: Sequence[Timing], problems: Sequence[RankedProblem]) -> list[VariantSummary]:
    wins = Counter(problem.winner.name for problem in problems)
    shares: dict[str, list[float]] = {}
    for problem in problems:
        for timing in problem.ranking:
            shares.setdefault(timing.name, []).append(problem.winner.seconds / timing.seconds)
    summaries = [
        VariantSummary(
            name,
            wins[name],
            geometric_mean(shares[name]) if name in shares else None,
            max((each.registers for each in own if each.registers is not None), default=None),
            min((each.occupancy for each in own if each.occupancy is not None), default=None),
            max((each.spill_bytes for each in own if each.spill_bytes is not None), default=None),
        )
        for name, own in grouped(timings, lambda timing: timing.name).items()
    ]
    return sorted(summaries, key=lambda summary: (-summary.wins, -(summary.share or 0)))


def _rate(timed: Sequence[Timing]) -> Rate:
    """The first kind that every timing states."""
    for kind, rate_of in _RATES.items():
        rates = [rate for timing in timed if (rate := rate_of(timing)) is not None]
        if len(rates) == len(timed) and any(rates):
            scale, letter = (1.0, "") if kind == "calls/s" else prefix(max(rates))
            return Rate(kind, scale, letter + kind)
    return Rate("calls/s", 1.0, "calls/s")
