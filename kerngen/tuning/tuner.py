"""Tune problems in rounds: check the variants that are up next, time them, and store who leads."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from kerngen.device import Device
from kerngen.errors import ArgumentError, BackendError
from kerngen.runtime.kernel import Target
from kerngen.runtime.loader import Compiling
from kerngen.runtime.selection import Selector
from kerngen.runtime.winners import read_winners, shipped_records, store_winners
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.sweep.crews import Crew, open_crews
from kerngen.sweep.measurement import Measurement
from kerngen.sweep.messages import Heat
from kerngen.sweep.options import Options
from kerngen.sweep.pool import Answer, Job
from kerngen.sweep.results import word_detail
from kerngen.sweep.verdict import Verdict
from kerngen.tuning.contest import Contest, Entry
from kerngen.tuning.ledger import SWEEP, Ledger
from kerngen.tuning.outcome import Standing, Tuning
from kerngen.tuning.progress import Show, progress_bar

_WRONG = ("failed", "crashed")


@dataclass(frozen=True)
class Terms:
    winners: Path
    budget: float | None = None  # seconds, for each kind of card
    fresh: bool = False  # whether to ignore what earlier runs measured

    def __post_init__(self) -> None:
        if not (self.budget is None or (isinstance(self.budget, int | float) and self.budget > 0)):
            raise ArgumentError(f"budget must be a positive number of seconds, not {self.budget!r}.")


def require_gpu(device: Device) -> None:
    if device.emulated:
        advice = "Run it where there is a GPU, or give --scheduler a cluster that has one."
        raise BackendError(f"Tuning needs a GPU, since the emulator's times say nothing about one. {advice}")


def tune(
    matrix: Matrix,
    entries_for: Callable[[Device], Sequence[Entry]],
    target: Target,
    options: Options,
    terms: Terms,
) -> Tuning:
    """Winners are stored after every heat, so this may be killed at any time."""
    read_winners(terms.winners)  # so that a damaged file costs no measurement
    standings, started = [], time.monotonic()
    with open_crews(matrix, target, replace(options, sanitize=False)) as crews, progress_bar() as show:
        for crew in crews:
            require_gpu(crew.kind.device)
        for crew in crews:
            tuner = _Tuner(matrix, crew, entries_for(crew.kind.device), options.seed, terms, show)
            standings += tuner.run(started + (terms.budget or math.inf))
            started = time.monotonic()
    return Tuning(standings, terms.winners)


class _Tuner:
    def __init__(
        self, matrix: Matrix, crew: Crew, entries: Sequence[Entry], seed: int, terms: Terms, show: Show
    ) -> None:
        self._crew, self._winners, self._show = crew, terms.winners, show
        self._ledger = Ledger(matrix, crew.kind, terms.fresh)
        self._swept: dict[Variant, Measurement] = {}
        self._wrong: dict[Variant, Measurement] = {}  # at some tuned size
        self._steps = 0
        self._contests = [Contest(matrix, entry, crew.kind, seed) for entry in entries]

        selector = Selector(
            matrix,
            Compiling(None, crew.kind.compiler),
            lambda: read_winners(terms.winners),
            lambda: shipped_records(matrix),
        )
        self._before = {each: next(selector.choices(each.request)).variant for each in self._contests}
        for contest, holder in self._before.items():
            contest.begin(self._ledger.passes(contest.workload.key), holder)

    def run(self, deadline: float) -> list[Standing]:
        """However little time there is, one heat runs."""
        has_timed = False
        while fields := {
            each: field for each in self._contests if not each.is_over and (field := each.propose())
        }:
            if has_timed and time.monotonic() > deadline:
                break
            self._sweep(fields, deadline)
            has_timed |= self._time(fields, deadline)

        # One that is wrong at one size may be so at another that its record would serve.
        for contest in self._contests:
            for variant in self._wrong.keys() & contest.ranking:
                contest.results[variant] = replace(self._wrong[variant], sizes=contest.workload.sizes)
        self._store(self._contests)
        return [self._standing(contest) for contest in self._contests]

    def _sweep(self, fields: Mapping[Contest, Sequence[Variant]], deadline: float) -> None:
        """Takes half of the time that is left, or more if no heat could run by then."""
        variants = {variant.name: variant for field in fields.values() for variant in field}
        for variant in variants.values():
            self._ledger.note(variant)
            if known := self._ledger.passed(SWEEP, variant):
                self._swept[variant] = known
        jobs = [Job(name, variant.family) for name, variant in variants.items() if variant not in self._swept]
        halfway = (time.monotonic() + deadline) / 2
        with closing(self._crew.run(jobs)) as verdicts:
            for done, (job, verdict) in enumerate(verdicts, 1):
                assert isinstance(verdict, Verdict)
                self._swept[variant := variants[job.name]] = _measurement(verdict)
                self._ledger.add(SWEEP, {variant: self._swept[variant]})
                self._advance("Checking", 1, len(jobs) - done)
                if time.monotonic() > halfway and any(map(self._has_holder, fields)):
                    break

    def _time(self, fields: Mapping[Contest, Sequence[Variant]], deadline: float) -> bool:
        """Whether any variant was timed."""
        jobs, runners = [], {}
        for contest, field in fields.items():
            swept = {each: self._swept[each] for each in field if each in self._swept}
            unfit = {each: found for each, found in swept.items() if found.status != "passed"}
            contest.absorb(
                {each: replace(found, sizes=contest.workload.sizes) for each, found in unfit.items()}, None
            )
            if self._has_holder(contest):
                champions, right = contest.ranking[:1], [each for each in swept if each not in unfit]
                if right:
                    names, workload = tuple(each.name for each in (*champions, *right)), contest.workload
                    heat = Heat(workload, names, names[0] if champions else None, deadline - time.monotonic())
                    jobs.append(Job(workload.key, contest.request.family.name, heat))
                    runners[workload.key] = contest, {each.name: each for each in (*champions, *right)}

        has_timed = False
        with closing(self._crew.run(jobs)) as answers:
            for job, answer in answers:
                assert job.heat
                contest, by_name = runners[job.name]
                results = {by_name[name]: found for name, found in _results(job.heat, answer).items()}
                news = contest.absorb(results, by_name.get(job.heat.champion or ""))
                if not isinstance(answer, Verdict) or answer.culprit:
                    self._wrong |= {each: found for each, found in news.items() if found.status in _WRONG}
                self._ledger.add(job.name, news)
                self._store([contest])
                self._advance("Timing", len(news), 0)
                has_timed |= any(found.seconds for found in news.values())
                if has_timed and time.monotonic() > deadline:
                    break
        return has_timed

    def _has_holder(self, contest: Contest) -> bool:
        return self._before[contest] in contest.results or self._before[contest] in self._swept

    def _store(self, contests: Sequence[Contest]) -> None:
        if records := [record for contest in contests if (record := contest.record())]:
            store_winners(self._winners, records)

    def _advance(self, doing: str, steps: int, checks_left: int) -> None:
        self._steps += steps
        self._show(doing, self._steps, checks_left + sum(contest.expected for contest in self._contests))

    def _standing(self, contest: Contest) -> Standing:
        ranking = contest.ranking
        return Standing(
            family=contest.request.family.name,
            sizes=contest.workload.sizes,
            card=contest.kind.device.name,
            winner=ranking[0] if ranking else None,
            before=self._before[contest],
            results={**{variant: contest.results[variant] for variant in ranking}, **contest.results},
            measured=contest.measured,
            is_complete=contest.is_over,
        )


def _measurement(verdict: Verdict) -> Measurement:
    problem = verdict.setting.text if verdict.setting else None
    return Measurement(verdict.status, word_detail(verdict.blame, problem, verdict.detail))


def _results(heat: Heat, answer: Answer) -> Mapping[str, Measurement]:
    """After a crash the others will run again, unless no one variant is to blame."""
    if not isinstance(answer, Verdict):
        return answer
    names = [answer.culprit] if answer.culprit else [name for name in heat.names if name != heat.champion]
    return dict.fromkeys(names, replace(_measurement(answer), sizes=heat.workload.sizes))
