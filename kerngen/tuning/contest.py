"""The tuning of one problem on one kind of card: who runs next, and who has won so far."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from kerngen.errors import ArgumentError, NotAcceptedError
from kerngen.runtime.candidates import Preferred, accepting, read_request
from kerngen.runtime.classes import sizes_of
from kerngen.runtime.loader import source_hash
from kerngen.runtime.winners import Finisher, Record
from kerngen.spec.family import Family, Value
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant, describe
from kerngen.sweep.measurement import Measurement
from kerngen.sweep.messages import Kind
from kerngen.sweep.workload import Workload
from kerngen.tuning.search import Search

# A record keeps the fastest with each value of each tunable, unless that is this much slower than the winner.
_STAND_IN = 1.5
_MAX_FINISHERS = 16


@dataclass(frozen=True)
class Entry:
    """What is to be tuned."""

    family: Family
    pins: Mapping[str, Value]  # every axis, and the tunables that all challengers share
    workload: Workload
    admits: Callable[[Variant], bool] = bool


class Contest:
    def __init__(self, matrix: Matrix, entry: Entry, kind: Kind, seed: int) -> None:
        self.workload, self.kind, self._matrix, self._entry = entry.workload, kind, matrix, entry
        family, problem = entry.family, entry.workload.problem(entry.family, kind.device)
        self.request = read_request(matrix, family, family.axes_of(entry.pins), problem)
        self.results: dict[Variant, Measurement] = {}
        self.measured = 0  # in this run
        self.is_over = False
        self._owed: list[Variant] = []  # to be taken up before any other
        self._search = Search(self._candidates, seed)
        if not self._search.first:
            raise NotAcceptedError(
                f"None of those variants may be selected at {describe(self.workload.sizes)}."
            )
        if not any(variant.algorithm.check.reference for variant in self._search.first):
            advice = "Name one under 'check', as the page on sweeps describes."
            raise ArgumentError(
                f"Only right variants are timed, but {family.name} has no reference. {advice}"
            )

    def begin(self, known: Mapping[Variant, Measurement], holder: Variant) -> None:
        """The holder is what selection gives now. It always runs, so that tuning never makes that worse."""
        self.results = {variant: found for variant, found in known.items() if self._may_win(variant)}
        self._owed = [holder]

    @property
    def ranking(self) -> list[Variant]:
        times = {variant: found.seconds for variant, found in self.results.items() if found.seconds}
        return sorted(times, key=times.__getitem__)

    @property
    def expected(self) -> int:
        """How many more variants will run, as far as can be told."""
        return 0 if self.is_over else self._search.expected(self._times)

    def propose(self) -> list[Variant]:
        owed = [variant for variant in dict.fromkeys(self._owed) if variant not in self.results]
        self._owed = [*owed, *self._search.propose({**self._times, **dict.fromkeys(owed)})]
        self.is_over = not self._owed
        return list(self._owed)

    def absorb(
        self, results: Mapping[Variant, Measurement], champion: Variant | None
    ) -> dict[Variant, Measurement]:
        """Scales a heat's times by the champion's, so that drift between heats cancels. Returns the news."""
        news = dict(results)
        if champion in news and news[champion].status == "passed":
            now, before = news.pop(champion).seconds, self.results[champion].seconds
            if now and before:
                news = {variant: _scaled(found, before / now) for variant, found in news.items()}
        self.results |= news
        self.measured += sum(bool(found.seconds) for found in news.values())
        return news

    def record(self) -> Record | None:
        if not (ranking := self.ranking):
            return None
        finishers: list[Finisher] = []
        seen: set[tuple[str, Value]] = set()
        for variant in ranking:
            time = float(f"{(self.results[variant].seconds or 0) * 1e6:.4g}")
            is_useful = not seen >= variant.tunables.items()
            if not finishers or (is_useful and time <= _STAND_IN * finishers[0].microseconds):
                finishers.append(Finisher(variant.tunables, time, source_hash(variant)))
                seen |= variant.tunables.items()
        family, device = self.request.family, self.kind.device
        return Record(
            family=family.name,
            axes=self.request.axes,
            sizes=sizes_of(family, self.request.scalars),
            card=device.name,
            ranking=tuple(finishers[:_MAX_FINISHERS]),
            capability=device.capability,
            compiler=self.kind.compiler,
            overrides=self._matrix.overrides,
            measured=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        )

    @property
    def _times(self) -> dict[Variant, float | None]:
        return {variant: found.seconds for variant, found in self.results.items()}

    def _candidates(self, preferred: Preferred | None) -> Iterator[Variant]:
        narrowed = replace(self.request, pins=self._entry.pins)
        for variant, _ in accepting(self._matrix, narrowed, preferred):
            if self._entry.admits(variant) and ("algorithm" not in narrowed.pins or self._may_win(variant)):
                yield variant

    def _may_win(self, variant: Variant) -> bool:
        with suppress(NotAcceptedError):
            return bool(self.request.plan(variant))
        return False


def _scaled(found: Measurement, factor: float) -> Measurement:
    return replace(
        found,
        seconds=found.seconds and found.seconds * factor,
        bytes_per_second=found.bytes_per_second and found.bytes_per_second / factor,
        flops_per_second=found.flops_per_second and found.flops_per_second / factor,
    )
