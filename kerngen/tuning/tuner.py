"""Tune problems in rounds: check the variants that are up next, time them, and store the winners."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from kerngen.checking.trial import NO_PROBLEM
from kerngen.checking.verdict import HARMLESS, Verdict
from kerngen.device import Device
from kerngen.errors import ArgumentError, BackendError
from kerngen.files import require_writable
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.selection.winners import read_winners, shipped_records, store_winners, strike_winners
from kerngen.runtime.target import Target
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.timing.measurement import Measurement
from kerngen.tuning.ledger import SWEEP, Finding, Ledger
from kerngen.tuning.outcome import Standing, Tuning
from kerngen.tuning.problem_tuner import ProblemTuner
from kerngen.tuning.progress import Show, progress_bar
from kerngen.tuning.spaces import SearchSpace
from kerngen.workers.groups import WorkerGroup, open_groups
from kerngen.workers.messages import Measure
from kerngen.workers.options import Options
from kerngen.workers.pool import Answer, Job
from kerngen.workers.reads import Reads

_LATE_ROUNDS = 3  # however little time there is, so many may run for a first winner


@dataclass(frozen=True)
class TuningOptions:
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
    spaces_for: Callable[[Device], Sequence[SearchSpace]],
    target: Target,
    options: Options,
    tuning_options: TuningOptions,
) -> Tuning:
    """Winners are stored after every timing session, so this may be killed at any time."""
    # A file that is read-only or damaged should cost no measurement.
    require_writable(tuning_options.winners)
    read_winners(tuning_options.winners)

    standings, started = [], time.monotonic()
    with open_groups(matrix, target, replace(options, sanitize=False)) as groups, progress_bar() as show:
        for group in [each for each in groups if not each.kind.device.emulated] or groups:
            require_gpu(group.kind.device)
            spaces = spaces_for(group.kind.device)
            tuner = _CardTuner(matrix, group, spaces, options.seed, tuning_options, show)
            standings += tuner.run(started + (tuning_options.budget or math.inf))
            started = time.monotonic()
    return Tuning(standings, tuning_options.winners)


class _CardTuner:
    """Tunes every problem on one kind of card."""

    def __init__(
        self,
        matrix: Matrix,
        group: WorkerGroup,
        spaces: Sequence[SearchSpace],
        seed: int,
        options: TuningOptions,
        show: Show,
    ) -> None:
        self._group, self._winners, self._show = group, options.winners, show
        self._ledger = Ledger(matrix, group.kind, options.fresh)
        self._swept: dict[Variant, Measurement] = {}
        self._steps = 0

        own, shipped = partial(read_winners, self._winners), partial(shipped_records, matrix)
        selector = Selector(matrix, Compiling(None, group.kind.compiler), own, shipped)
        self._tuners = [ProblemTuner(selector, space, group.kind, self._ledger, seed) for space in spaces]

    def run(self, deadline: float) -> list[Standing]:
        for rounds in count():
            proposals = {tuner: tuner.propose() for tuner in self._tuners if not tuner.is_over}
            proposals = {tuner: proposed for tuner, proposed in proposals.items() if not tuner.is_over}
            is_late = time.monotonic() > deadline and (rounds >= _LATE_ROUNDS or self._has_winner)
            if is_late or not proposals:
                break
            self._sweep(proposals, deadline)
            self._time({each: self._to_time(each, proposals[each]) for each in proposals}, deadline)
        self._store(self._tuners)
        return [tuner.standing() for tuner in self._tuners]

    @property
    def _has_winner(self) -> bool:
        return any(tuner.winner for tuner in self._tuners)

    def _sweep(self, proposals: Mapping[ProblemTuner, Sequence[Variant]], deadline: float) -> None:
        """Takes half of the time that is left, or more if nothing could be timed by then."""
        variants = {variant.name: variant for proposed in proposals.values() for variant in proposed}
        for variant in variants.values():
            self._ledger.hash_of(variant)
            if self._ledger.is_certain(SWEEP, variant):
                self._swept[variant] = Measurement("passed")
        jobs = [Job(name, variant.family) for name, variant in variants.items() if variant not in self._swept]
        halfway = (time.monotonic() + deadline) / 2
        with closing(self._group.run(jobs)) as verdicts:
            for done, (job, verdict) in enumerate(verdicts, 1):
                finding = _swept(variants[job.name], verdict)
                self._swept[finding.variant] = finding.measurement
                self._enter(SWEEP, SWEEP, [finding], job.reads)
                self._advance("Checking", 1, len(jobs) - done)
                if time.monotonic() > halfway and any(map(self._has_baseline, proposals)):
                    break

    def _to_time(self, tuner: ProblemTuner, proposed: Sequence[Variant]) -> list[Variant]:
        """The best variant so far, and those proposed that have passed their sweep. The others are out."""
        swept = {each: self._swept[each] for each in proposed if each in self._swept}
        tuner.rule_out({each: found for each, found in swept.items() if found.status != "passed"})
        for variant in swept:
            # Where it was wrong, it may try again.
            if (faults := self._ledger.faults(variant)) and tuner.problem.key_with_data not in faults:
                tuner.rule_out({variant: next(iter(faults.values()))})
        untimed = [each for each in swept if not tuner.has_result(each)]
        is_due = self._has_baseline(tuner) and (untimed or tuner.needs_confirming)
        return [*tuner.ranking[:1], *untimed] if is_due else []

    def _time(self, to_time: Mapping[ProblemTuner, Sequence[Variant]], deadline: float) -> None:
        due = {tuner.problem.key: tuner for tuner, variants in to_time.items() if variants}
        jobs = []
        for key, tuner in due.items():
            names = tuple(each.name for each in to_time[tuner])
            share = (deadline - time.monotonic()) / len(due)
            session = Measure(tuner.problem, names, names[0] if tuner.ranking else None, share)
            jobs.append(Job(key, tuner.query.family.name, session))

        with closing(self._group.run(jobs)) as answers:
            for job, answer in answers:
                tuner, variants = due[job.name], to_time[due[job.name]]
                if isinstance(answer, Verdict) and answer.culprit is None:
                    tuner.abandon(variants, _finding(variants[0], answer).measurement)
                    continue
                best = variants[0] if job.session and job.session.best else None
                findings = tuner.add_session(_timed(variants, answer), best)
                self._enter(job.name, tuner.problem.key_with_data, findings, job.reads)
                self._store([tuner])
                self._advance("Timing", len(findings), 0)
                if time.monotonic() > deadline and self._has_winner:
                    break

    def _enter(self, key: str, key_with_data: str, findings: Sequence[Finding], reads: Reads) -> None:
        """A variant that is wrong at one size may be so at another, so it loses every record."""
        self._ledger.add(key, key_with_data, findings, reads)
        if wrong := [each.variant for each in findings if each.is_wrong]:
            strike_winners(self._winners, self._group.kind.device.name, wrong)

    def _has_baseline(self, tuner: ProblemTuner) -> bool:
        return tuner.has_result(tuner.baseline) or tuner.baseline in self._swept

    def _store(self, tuners: Sequence[ProblemTuner]) -> None:
        if records := [record for tuner in tuners if (record := tuner.record())]:
            store_winners(self._winners, records)

    def _advance(self, doing: str, steps: int, checks_left: int) -> None:
        self._steps += steps
        self._show(doing, self._steps, checks_left + sum(tuner.expected for tuner in self._tuners))


def _finding(variant: Variant, verdict: Verdict) -> Finding:
    is_seen = bool(verdict.label or verdict.culprit)  # or it may be the machine that failed
    is_wrong = is_seen and verdict.blame == "kernel" and verdict.status in ("failed", "crashed")
    return Finding(variant, Measurement(verdict.status, verdict.text), is_wrong)


def _swept(variant: Variant, verdict: Answer) -> Finding:
    """One that accepts none of the sweep's problems is left to the check at the tuned size."""
    assert isinstance(verdict, Verdict)
    if verdict.status in HARMLESS and not variant.algorithm.check.reference:
        return _finding(
            variant, Verdict("skipped", "Only right variants are timed, and it has no reference.")
        )
    return _finding(variant, Verdict("passed") if verdict.detail.startswith(NO_PROBLEM) else verdict)


def _timed(variants: Sequence[Variant], answer: Answer) -> list[Finding]:
    """After a crash the others will run again."""
    if isinstance(answer, Verdict):
        return [_finding(each, answer) for each in variants if each.name == answer.culprit]
    found = [(each, answer[each.name]) for each in variants if each.name in answer]
    return [Finding(each, result, result.status == "failed") for each, result in found]
