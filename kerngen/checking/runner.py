"""Run a variant once on fresh, guarded memory, and say what was wrong."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.arrays.views import Layout
from kerngen.backends.emulator.passes import Passes, Turn
from kerngen.backends.protocol import Context, KernelFault, Program
from kerngen.checking.buffers import Buffer, make_buffers, on_device
from kerngen.checking.expectation import Arguments, Arrays, Expectation
from kerngen.checking.layouts import LaidOutProblem
from kerngen.checking.tracing import trace_fault, trace_findings
from kerngen.checking.verdict import Announce, ProblemLabel
from kerngen.checking.wide import buffer_for
from kerngen.errors import BackendError
from kerngen.runtime.records.builder import record_problem
from kerngen.runtime.records.record import CALLEES, Record
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT
from kerngen.spec.variant import Variant

Judge = Callable[[Mapping[str, Buffer]], str | None]

# Setting up and judging fewer elements takes no time to speak of, so it counts as the kernel's.
_MANY_ELEMENTS = 2**16


@dataclass(frozen=True)
class Harness:
    """Where variants run, and under which checks."""

    context: Context
    selector: Selector
    seed: int
    is_guarded: bool  # whether arrays lie inside guard zones
    passes: Passes | None  # of a checking emulator
    announce: Announce  # before anything that may hang or crash
    findings: Callable[[], str | None]  # of compute-sanitizer

    def load(self, variant: Variant) -> Program:
        return self.context.load(*self.selector.loader.code(variant, self.context.device))


@dataclass(frozen=True)
class Runner:
    harness: Harness
    variant: Variant
    program: Program
    culprit: str | None = None  # its name, if it runs in another variant's trial

    def start(self) -> None:
        if self.harness.passes:
            self.harness.passes.start_variant(
                self.variant.source, self.variant.algorithm.check.allowed, self.harness.seed
            )

    def examine(
        self,
        laid_out: LaidOutProblem,
        arguments: Arguments,
        outputs: Arrays,
        judge: Judge,
        label: ProblemLabel,
        turn: Turn,
    ) -> str | None:
        """A checker's fault, or else the judge's complaint. `outputs` are the expected ones, where known."""

        def attempt() -> str | None:
            return self._attempt(laid_out, arguments, outputs, judge, label)

        try:
            return self.harness.passes.examine(attempt, turn) if self.harness.passes else attempt()
        except KernelFault as fault:
            return trace_fault(self.variant, fault)

    def _attempt(
        self,
        laid_out: LaidOutProblem,
        arguments: Arguments,
        outputs: Arrays,
        judge: Judge,
        label: ProblemLabel,
    ) -> str | None:
        """Raises the emulator's faults."""
        harness, plan = self.harness, laid_out.plan
        is_large = (
            sum(layout.size for _, layout in laid_out.problem.layouts) + plan.workspace_bytes // 64
            > _MANY_ELEMENTS
        )
        if is_large or plan.has_callees or plan.copies:  # those may be compiled now
            harness.announce("set-up", label, self.culprit)
        record = record_problem(
            harness.selector, harness.context, self.variant, self.program, plan, laid_out.problem, arguments
        )
        buffers = self._buffers(record, laid_out, arguments)
        avoid_answers(buffers, outputs, arguments)
        for output, source in laid_out.overwritten.items():
            buffers[output].initial[...] = buffers.pop(source).initial
        harness.announce("kernel", label, self.culprit)
        try:
            self._run_once(record, laid_out, buffers, arguments, outputs)
        except BackendError:
            if not harness.findings():
                raise
        if findings := harness.findings():
            return trace_findings(self.variant, findings)

        if is_large:
            harness.announce("reference", label, self.culprit)
        return judge(buffers)

    def _buffers(self, record: Record, laid_out: LaidOutProblem, arguments: Arguments) -> dict[str, Buffer]:
        plan, roles = laid_out.plan, self.variant.definition.array_roles
        layouts, optional = dict(laid_out.problem.layouts), self.variant.algorithm.optional_scratch
        layouts |= {name: each.layout for name, each in plan.scratch.items() if name not in optional}
        if words := record.callees_bytes // 4:
            layouts[CALLEES] = Layout("float32", 4, (words,), (4,), MAX_ARRAY_ALIGNMENT, on_host=False)
        make = buffer_for if laid_out.style == "wide" else Buffer
        return make_buffers(layouts, roles, arguments, self.harness.is_guarded, make)

    def _run_once(
        self,
        record: Record,
        laid_out: LaidOutProblem,
        buffers: Mapping[str, Buffer],
        arguments: Arguments,
        outputs: Arrays,
    ) -> None:
        context = self.harness.context
        # The emulator's checker sees more stray accesses among arrays that lie apart.
        may_join = self.harness.is_guarded and not context.device.emulated
        with (
            context.queue([0]) as queue,
            on_device(buffers.values(), queue, may_join),
        ):
            for name, buffer in buffers.items() if context.device.emulated else ():
                counts: Any = name in outputs and ~np.ma.getmask(outputs[name])
                queue.watch(buffer.bounds(name in arguments or name in laid_out.overwritten, counts))
            addresses = {CALLEES: 0} | {name: buffer.pointer for name, buffer in buffers.items()}
            addresses |= {source: addresses[output] for output, source in laid_out.overwritten.items()}
            row = record.row_for([addresses[name] for name, _ in laid_out.problem.layouts])
            record.enqueue(queue, row, 0, addresses)


def trespass(buffers: Mapping[str, Buffer]) -> str | None:
    return next(filter(None, (buffer.trespass() for buffer in buffers.values())), None)


def judge(
    variant: Variant, buffers: Mapping[str, Buffer], expectation: Expectation, in_place: Container[str] = ()
) -> str | None:
    """What is wrong with these buffers after a run, if anything: a stray write, or else an output."""
    names, roles = [name for name in expectation.outputs if name in buffers], variant.definition.array_roles
    poisoned = [name for name in names if roles[name] == "out" and name not in in_place]
    return trespass(buffers) or expectation.complaint(
        {name: buffers[name].final for name in names}, {name: buffers[name].unchanged() for name in poisoned}
    )


def avoid_answers(buffers: Mapping[str, Buffer], outputs: Arrays, arguments: Arguments) -> None:
    """An integer's poison could be the right answer."""
    for name, expected in outputs.items():
        if name not in arguments and (poison := buffers[name].initial).dtype.kind in "iu":
            with np.errstate(invalid="ignore"):
                poison ^= poison == np.ma.getdata(expected).astype(poison.dtype)
