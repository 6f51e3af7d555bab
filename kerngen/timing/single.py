"""Check variants as a sweep does, and time each on one problem, in this process."""

import statistics
from collections.abc import Mapping
from dataclasses import replace

from kerngen.checking.arguments import draw_arguments
from kerngen.checking.layouts import lay_out
from kerngen.checking.problem import GIVEN_STYLES, CheckProblem
from kerngen.checking.problems import CheckProblems
from kerngen.checking.trials import (
    COMPILE_ERRORS,
    RUN_ERRORS,
    Trials,
    checking_context,
    compile_verdict,
    run_verdict,
)
from kerngen.checking.verdict import SOUND, Phase, ProblemLabel, Verdict
from kerngen.errors import ArgumentError, LaunchLimitError, NotAcceptedError
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.planning.limits import require_device
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.target import Target
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.timing.device_arrays import DeviceArrays
from kerngen.timing.measurement import Measurement
from kerngen.timing.stopwatch import Stopwatch

_FEW = 2**20  # elements. A timed problem that has more is checked only on the arrays that are timed


class Measurer:
    def __init__(
        self, matrix: Matrix, target: Target, seed: int, sizes: Mapping[str, int], checks: bool
    ) -> None:
        self._seed, self._sizes = seed, sizes
        self._context = target.backend.context(target.ordinal)
        self._selector = Selector(matrix, Compiling(target.compiler))
        self._label: ProblemLabel | None = None
        self._culprit: str | None = None
        self._trials, self._checked = None, self._selector
        if checks:
            sanitizes = self._context.device.emulated
            self._checked = Selector(matrix, Compiling(target.compiler, checked=sanitizes))
            self._trials = Trials(
                checking_context(target, sanitizes), self._checked, seed, sanitizes, self._note
            )

    def measure(self, variant: Variant, repeats: int) -> Measurement:
        """Unless it is wrong, it is timed on its largest listed problem, at the given sizes."""
        device, problem = self._context.device, None
        try:
            require_device(variant, device)
            self._checked.loader.code(variant, device)
        except COMPILE_ERRORS as error:
            return _untimed(compile_verdict(error), None)
        self._note("set-up", None, None)
        try:
            problem = self._problem(variant)
            found = Measurement("unchecked")
            if self._trials:
                checked = replace(problem, styles=GIVEN_STYLES) if problem.elements <= _FEW else problem
                verdict = self._trials.verdict(variant, {}, more=[checked])
                if verdict.status not in SOUND:
                    return _untimed(verdict, problem)
                found = Measurement(verdict.status, verdict.text)
            self._note("set-up", None, None)
            return self._timed(variant, problem, replace(found, sizes=problem.sizes), repeats)
        except RUN_ERRORS as error:
            if isinstance(error, NotAcceptedError) and not isinstance(error, LaunchLimitError):
                return Measurement("skipped", str(error))
            verdict = run_verdict(error, self._label, self._culprit, device.emulated)
            if verdict.culprit:
                verdict = replace(verdict, detail=f"In its sibling {verdict.culprit}: {verdict.detail}")
            return _untimed(verdict, problem)

    def _problem(self, variant: Variant) -> CheckProblem:
        """Where the variant refuses its largest at these sizes, it may yet accept one of the sweep's."""
        device = self._context.device
        try:
            return CheckProblems(variant, device, self._seed, {}).largest(self._sizes)
        except ArgumentError:
            if not self._sizes:
                raise
        return CheckProblems(variant, device, self._seed, self._sizes).largest(self._sizes)

    def _timed(
        self, variant: Variant, problem: CheckProblem, found: Measurement, repeats: int
    ) -> Measurement:
        context, loader = self._context, self._selector.loader
        arguments = draw_arguments(variant, problem, self._seed)
        scalars = {name: arguments[name] for name in problem.scalars}
        _, runtime_problem, plan, _ = next(lay_out(variant, context.device, scalars, problem.styles))
        if self._trials and context.device.emulated and not repeats:
            return found
        code = loader.code(variant, context.device)
        found = found.with_resources(code, plan, context.device)
        if self._trials and not repeats:
            return found

        arrays = DeviceArrays(variant.definition, runtime_problem, arguments, context, self._selector)
        with context.queue([0]) as queue:
            arrays.upload(queue)
            work = arrays.work(variant, context.load(*code), plan)
            if not repeats:  # one call and nothing else, for a profiler or a debugger
                queue.time(work)
                return found
            stopwatch = Stopwatch(queue, context, loader)
            seconds = statistics.median(stopwatch.time(work, arrays.resets) for _ in range(repeats))
        return found.timed(seconds, variant, plan, scalars)

    def _note(self, phase: Phase, label: ProblemLabel | None, culprit: str | None) -> None:
        self._label, self._culprit = label, culprit


def _untimed(verdict: Verdict, problem: CheckProblem | None) -> Measurement:
    return Measurement(verdict.status, verdict.text, problem.sizes if problem else None)
