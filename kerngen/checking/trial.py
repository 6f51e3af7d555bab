"""Run one variant on its problems, smallest first, until one goes wrong."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kerngen.backends.emulator.passes import Turn
from kerngen.checking.answers import FaultError
from kerngen.checking.cases import Cases, Data
from kerngen.checking.expectation import Expectation
from kerngen.checking.growth import can_outgrow
from kerngen.checking.labels import in_layout
from kerngen.checking.layouts import LaidOutProblem, lay_out
from kerngen.checking.problem import CheckProblem
from kerngen.checking.runner import Runner, judge
from kerngen.checking.verdict import ProblemLabel, Verdict
from kerngen.checking.vote import ALONE, Vote
from kerngen.checking.wide import widest_layout
from kerngen.errors import ArgumentError, DeviceMemoryError, MatrixError, NotAcceptedError

NO_PROBLEM = "It accepted no non-empty problem."

Failure = tuple[ProblemLabel, str]


class Trial:
    def __init__(self, runner: Runner, vote: Vote | None) -> None:
        """A vote stands in for the reference."""
        self._runner, self._variant, self._vote = runner, runner.variant, vote
        self._device = runner.harness.context.device
        self._cases = Cases(runner.variant, self._device, runner.harness.seed, runner.harness.announce, vote)
        self._refusals: list[str] = []
        self._right, self._has_content = 0, False

    def run(self, problems: Sequence[CheckProblem], refusals: Sequence[str]) -> Verdict:
        """Raises what the family's YAML or Python raises. The latest announcement says where."""
        self._refusals += refusals
        self._runner.start()
        try:
            failure = self._first_failure(problems) or (self._vote and self._vote.defeat())
        except FaultError as fault:
            failure = fault.label, str(fault)
        if failure:
            return Verdict("failed", failure[1], label=failure[0], problems=self._right)

        if self._has_content and self._vote:
            return Verdict("consistent", "" if self._vote.has_company else ALONE, problems=self._right)
        if self._has_content:
            return Verdict("passed", problems=self._right)
        if any(not problem.is_empty for problem in problems) and not self._refusals:
            return Verdict("skipped", "The reference gave no element to compare.", problems=self._right)
        return Verdict("skipped", " ".join([NO_PROBLEM, *self._refusals[:1]]), problems=self._right)

    def _first_failure(self, problems: Sequence[CheckProblem]) -> Failure | None:
        for problem in problems:
            started, right = time.process_time(), self._right
            try:
                for data, layouts, expectation in self._runs(problem):
                    if failure := self._check(data, layouts, expectation):
                        return failure
                    if self._vote and self._vote.is_lost:
                        return None
            except (ArgumentError, DeviceMemoryError, MatrixError):
                if problem.kind != "wide_strides":  # which the host, or a family that it calls, may not take
                    raise
            if self._right > right:
                self._cases.note_run(problem, time.process_time() - started)
        return None

    def _runs(self, problem: CheckProblem) -> Iterator[tuple[Data, list[LaidOutProblem], Expectation]]:
        if problem.kind not in (None, "wide_strides"):
            for data, expectation in self._cases.special(problem):
                if layouts := self._layouts(data):
                    yield data, layouts[:1], expectation
        elif layouts := self._layouts(data := self._cases.ordinary(problem)):
            if problem.kind:
                layouts = list(filter(None, [widest_layout(self._variant, layouts[0])]))
            if layouts:
                yield data, layouts, self._cases.expectation(data)

    def _layouts(self, data: Data) -> list[LaidOutProblem]:
        problem = data.problem
        try:
            layouts = list(
                lay_out(self._variant, self._device, _scalars(data), problem.styles, problem.omitted)
            )
            for each in layouts:
                self._runner.harness.selector.fallback(self._variant, each.plan, each.problem)
        except NotAcceptedError as refusal:  # of this view, or of the sizes that a maker chose
            self._refusals.append(str(refusal))
            return []
        return layouts

    def _check(self, data: Data, layouts: list[LaidOutProblem], expectation: Expectation) -> Failure | None:
        problem, variant = data.problem, self._variant
        outgrows = partial(can_outgrow, variant, self._device, _scalars(data), problem.sizes)
        for number, laid_out in enumerate(layouts):
            label = in_layout(data.label, laid_out)
            # The same code has run at these sizes, so it needs no more than a plain check.
            turn = Turn(1, 2, outgrows) if problem.is_repeat else Turn(number, len(layouts), outgrows)
            judged = partial(judge, variant, expectation=expectation, in_place=laid_out.overwritten)
            if complaint := self._runner.examine(
                laid_out, data.arguments, expectation.outputs, judged, label, turn
            ):
                return label, complaint

        if self._vote and not problem.is_empty and problem.kind != "wide_strides":
            self._vote.poll(data.label, data.arguments, partial(self._cases.expect, data), expectation)
        self._right += 1
        has_answer = self._vote or any(np.ma.count(each) for each in expectation.outputs.values())
        self._has_content |= bool(has_answer) and not problem.is_empty
        return None


def _scalars(data: Data) -> dict[str, Any]:
    return {name: data.arguments[name] for name in data.problem.scalars}
