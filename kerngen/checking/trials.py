"""Give any variant its verdict. Sweeps, the pytest plugin, tuning and `kerngen run` all come here."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from kerngen.backends.emulator.backend import Emulator
from kerngen.backends.protocol import Context, KernelFault
from kerngen.checking.answers import Answers
from kerngen.checking.problem import CheckProblem
from kerngen.checking.problems import CheckProblems
from kerngen.checking.reference import is_heeded, load_function
from kerngen.checking.runner import Harness, Runner
from kerngen.checking.siblings import siblings_of
from kerngen.checking.trial import Trial
from kerngen.checking.verdict import Announce, CheckError, ProblemLabel, Verdict
from kerngen.checking.vote import Vote
from kerngen.errors import (
    ArgumentError,
    BackendError,
    CompileError,
    DeviceMemoryError,
    LaunchLimitError,
    MatrixError,
    NeedsGpuError,
    NotAcceptedError,
    VariantError,
)
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.target import Target
from kerngen.spec.variant import Variant

COMPILE_ERRORS = NotAcceptedError, CompileError, MatrixError, VariantError
RUN_ERRORS = CheckError, ArgumentError, CompileError, VariantError, MatrixError, BackendError

_EDGE_ADVICE = "The sweep chose these values. If they make no sense, rule them out under 'accepts'."


def checking_context(target: Target, sanitizes: bool) -> Context:
    backend = target.backend if target.backend.name == "cuda" else Emulator(target.backend.name, sanitizes)
    return backend.context(target.ordinal)


class Trials:
    def __init__(
        self,
        context: Context,
        selector: Selector,
        seed: int,
        sanitizes: bool,
        announce: Announce,
        findings: Callable[[], str | None] = lambda: None,
    ) -> None:
        # compute-sanitizer knows only whole allocations, so guard zones would blind it.
        is_guarded = context.device.emulated or not sanitizes
        passes = context.passes if isinstance(context, Emulator) and sanitizes else None
        self._harness = Harness(context, selector, seed, is_guarded, passes, announce, findings)

    def verdict(
        self,
        variant: Variant,
        sizes: Mapping[str, int],
        barred: Container[str] = (),
        more: Sequence[CheckProblem] = (),
    ) -> Verdict:
        """No `barred` sibling is run. Raises any of `RUN_ERRORS`."""
        harness, reference = self._harness, variant.algorithm.check.reference
        runner = Runner(harness, variant, harness.load(variant))
        import_functions(variant, harness.announce)
        heeded = partial(is_heeded, variant.algorithm.check)
        problems = CheckProblems(variant, harness.context.device, harness.seed, sizes, heeded)
        for problem in more:
            problems.add(problem)
        vote = None
        if reference is None:
            siblings = [
                each for each in siblings_of(harness.selector.matrix, variant) if each.name not in barred
            ]
            vote = Vote(variant, siblings, self._answers)
        return Trial(runner, vote).run(problems.accepted, problems.refusals)

    @cached_property
    def _answers(self) -> Answers:
        harness = self._harness
        if harness.passes and isinstance(harness.context, Emulator):
            other = Emulator(harness.context.name, checked=True)
            harness = replace(harness, context=other, passes=other.passes)
        return Answers(harness)


def import_functions(variant: Variant, announce: Announce) -> None:
    announce("import", None, None)
    for function in filter(None, variant.algorithm.check.functions):
        load_function(function)
    announce("set-up", None, None)


def compile_verdict(error: Exception) -> Verdict:
    """For one of `COMPILE_ERRORS`."""
    if isinstance(error, LaunchLimitError):
        return _past_limits(error, "constraints")
    return Verdict(
        "skipped" if isinstance(error, NotAcceptedError | NeedsGpuError) else "compile_error", str(error)
    )


def run_verdict(error: Exception, label: ProblemLabel | None, culprit: str | None, emulated: bool) -> Verdict:
    """For one of `RUN_ERRORS`, with the latest announcement. Raises one that every variant would meet."""
    match error:
        case CheckError():
            advice = f"\n{_EDGE_ADVICE}" if label and label.is_edge else ""
            return Verdict("failed", f"{error}{advice}", "reference", label)
        case LaunchLimitError():
            return _past_limits(error, "accepts")
        case CompileError() | VariantError():  # the files were edited meanwhile
            return Verdict("compile_error", str(error), culprit=culprit)
        case ArgumentError() | MatrixError():
            return Verdict("failed", str(error), "matrix", label, culprit=culprit)
    if emulated and not isinstance(error, DeviceMemoryError | KernelFault):
        raise error
    return Verdict("crashed", str(error), label=label, culprit=culprit)


def _past_limits(error: Exception, key: str) -> Verdict:
    return Verdict(
        "failed", f"Launch past the device's limits: {error} Mend that, or rule it out under '{key}'."
    )
