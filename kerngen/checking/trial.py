"""Run one variant on its problems, smallest first, until one goes wrong."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kerngen.arrays.views import Layout
from kerngen.backends.emulator.passes import Passes, Turn
from kerngen.backends.protocol import Context, KernelFault, Program
from kerngen.checking.buffers import Buffer, make_buffers, on_device
from kerngen.checking.data import draw_array, generator
from kerngen.checking.expectation import Arguments, Arrays, Expectation
from kerngen.checking.growth import can_outgrow
from kerngen.checking.layouts import LaidOutProblem, lay_out, repeated_axes, shapes_of
from kerngen.checking.problems import CheckProblem
from kerngen.checking.reference import expected_outputs, made_inputs
from kerngen.checking.tolerance import relative_tolerance
from kerngen.checking.tracing import trace_fault, trace_findings
from kerngen.checking.verdict import Phase, ProblemLabel, Verdict
from kerngen.errors import BackendError, NotAcceptedError
from kerngen.runtime.records.builder import record_problem
from kerngen.runtime.records.record import CALLEES, Record
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.flags import spell
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT
from kerngen.spec.variant import Variant

NO_PROBLEM = "It accepted no non-empty problem."


@dataclass(frozen=True)
class Trial:
    variant: Variant
    program: Program
    selector: Selector
    context: Context
    seed: int
    is_guarded: bool  # whether arrays lie inside guard zones
    announce: Callable[[Phase, ProblemLabel | None], None]  # before anything that may hang or crash
    findings: Callable[[], str | None]  # of compute-sanitizer
    passes: Passes | None  # of a checking emulator

    def run(self, problems: Sequence[CheckProblem], refusals: list[str]) -> Verdict:
        """Raises what the family's YAML or Python raises. The latest announcement says where."""
        device = self.context.device
        right, has_content = 0, False
        if self.passes:
            self.passes.start_variant(self.variant.source, self.variant.algorithm.check.allowed)
        for problem in problems:
            self.announce("reference", self._label(problem, problem.scalars))
            arguments = self._arguments(problem)
            scalars = {name: arguments[name] for name in problem.scalars}
            try:
                layouts = list(lay_out(self.variant, device, scalars, problem.styles, problem.omitted))
            except NotAcceptedError as refusal:  # of this view, or of the sizes that a maker chose
                refusals.append(str(refusal))
                continue

            expectation = Expectation(
                partial(self._expected, self._label(problem, scalars)),
                arguments,
                relative_tolerance(self.variant, device, arguments),
                redraw=partial(self._arguments, replace(problem, sign=0)),
            )
            outgrows = partial(can_outgrow, self.variant, device, scalars, problem.sizes)
            for number, laid_out in enumerate(layouts):
                label = self._label(problem, scalars, laid_out)
                attempt = partial(self._attempt, laid_out, arguments, expectation, label)
                try:
                    turn = Turn(number, len(layouts), outgrows)
                    complaint = self.passes.examine(attempt, turn) if self.passes else attempt()
                except KernelFault as fault:
                    complaint = trace_fault(self.variant, fault)
                if complaint:
                    return Verdict("failed", complaint, label=label, problems=right)
            right += 1
            has_content |= not problem.is_empty and any(
                np.ma.count(each) for each in expectation.outputs.values()
            )

        if has_content:
            return Verdict("passed", problems=right)
        if any(not problem.is_empty for problem in problems) and not refusals:
            return Verdict("skipped", "The reference gave no element to compare.", problems=right)
        return Verdict("skipped", " ".join([NO_PROBLEM, *refusals[:1]]), problems=right)

    def _expected(self, label: ProblemLabel, arguments: Arguments) -> Arrays:
        self.announce("reference", label)
        return expected_outputs(self.variant, arguments)

    def _arguments(self, problem: CheckProblem, draw: int = 0) -> Arguments:
        return draw_arguments(self.variant, problem, self.seed + draw)

    def _attempt(
        self, laid_out: LaidOutProblem, arguments: Arguments, expectation: Expectation, label: ProblemLabel
    ) -> str | None:
        """One run on fresh memory, and what was wrong with it. Raises the emulator's faults."""
        self.announce("set-up", label)
        code = self.variant, self.program, laid_out.plan
        record = record_problem(self.selector, self.context, *code, laid_out.problem, arguments)
        buffers = self._buffers(record, laid_out, arguments)
        avoid_answers(buffers, expectation.outputs, arguments)
        for output, source in laid_out.overwritten.items():
            buffers[output].initial[...] = buffers.pop(source).initial
        self.announce("kernel", label)
        try:
            self._run_once(record, laid_out, buffers, arguments, expectation.outputs)
        except BackendError:
            if not self.findings():
                raise
        if findings := self.findings():
            return trace_findings(self.variant, findings)

        self.announce("reference", label)
        return judge(self.variant, buffers, expectation, laid_out.overwritten)

    def _buffers(self, record: Record, laid_out: LaidOutProblem, arguments: Arguments) -> dict[str, Buffer]:
        plan = laid_out.plan
        layouts = dict(laid_out.problem.layouts) | {name: each.layout for name, each in plan.scratch.items()}
        if words := (record.workspace_bytes - plan.workspace_bytes) // 4:
            layouts[CALLEES] = Layout("float32", 4, (words,), (4,), MAX_ARRAY_ALIGNMENT, on_host=False)
        return make_buffers(layouts, self.variant.definition.array_roles, arguments, self.is_guarded)

    def _run_once(
        self,
        record: Record,
        laid_out: LaidOutProblem,
        buffers: Mapping[str, Buffer],
        arguments: Arguments,
        outputs: Arrays,
    ) -> None:
        context = self.context
        # The emulator's checker sees more stray accesses among arrays that lie apart.
        may_join = self.is_guarded and not context.device.emulated
        with (
            context.queue([0]) as queue,
            on_device(buffers.values(), queue, may_join),
        ):
            for name, buffer in buffers.items() if context.device.emulated else ():
                counts = name in outputs and ~np.ma.getmask(outputs[name])
                queue.watch(buffer.bounds(name in arguments or name in laid_out.overwritten, counts))
            addresses = {CALLEES: 0} | {name: buffer.view.address for name, buffer in buffers.items()}
            addresses |= {source: addresses[output] for output, source in laid_out.overwritten.items()}
            row = record.row_for([addresses[name] for name, _ in laid_out.problem.layouts])
            record.enqueue(queue, row, 0, addresses)

    def _label(
        self, problem: CheckProblem, scalars: Mapping[str, Any], laid_out: LaidOutProblem | None = None
    ) -> ProblemLabel:
        values = {name: spell(v) if isinstance(v, int) else f"{v:.4g}" for name, v in scalars.items()}
        parts = [" ".join(f"{name}={value}" for name, value in values.items())]
        if problem.inputs and problem.inputs != self.variant.algorithm.check.inputs:
            parts.append(f"inputs from {problem.inputs.value}")
        parts += [f"{'negative' if problem.sign < 0 else 'positive'} data"] if problem.sign else []
        parts += [f"without {name}" for name in problem.omitted]
        parts += [f"{laid_out.style} arrays"] if laid_out else []
        return ProblemLabel(problem.sizes, ", ".join(filter(None, parts)), problem.is_edge)


def draw_arguments(variant: Variant, problem: CheckProblem, seed: int) -> Arguments:
    arguments = dict(problem.scalars)
    repeated = repeated_axes(variant) if "broadcast" in problem.styles else {}
    for name, shape in shapes_of(variant, problem.scalars).items():
        array = variant.interface.arrays[name]
        if array.declaration.role != "out":
            rng = generator(seed, name, problem.sizes)
            arguments[name] = draw_array(rng, array.dtype, shape, problem.sign)
        if name in repeated and arguments[name].size:
            arguments[name] = np.broadcast_to(arguments[name].take([0], repeated[name]), shape)
    if problem.inputs:
        arguments = dict(made_inputs(problem.inputs, variant, arguments, generator(seed, "", problem.sizes)))
    return arguments | dict.fromkeys(problem.omitted)


def judge(
    variant: Variant, buffers: Mapping[str, Buffer], expectation: Expectation, in_place: Container[str] = ()
) -> str | None:
    """What is wrong with these buffers after a run, if anything: a stray write, or else an output."""
    for buffer in buffers.values():
        if complaint := buffer.trespass():
            return complaint
    for name in filter(buffers.__contains__, expectation.outputs):
        is_poisoned = variant.definition.array_roles[name] == "out" and name not in in_place
        unwritten = buffers[name].unchanged() if is_poisoned else None
        if complaint := expectation.mismatch(name, buffers[name].final, unwritten):
            return complaint
    return None


def avoid_answers(buffers: Mapping[str, Buffer], outputs: Arrays, arguments: Arguments) -> None:
    """An integer's poison could be the right answer."""
    for name, expected in outputs.items():
        if name not in arguments and (poison := buffers[name].initial).dtype.kind in "iu":
            with np.errstate(invalid="ignore"):
                poison ^= poison == np.ma.getdata(expected).astype(poison.dtype)
