"""Name a problem for a report."""

from collections.abc import Mapping
from typing import Any

from kerngen.checking.layouts import LaidOutProblem
from kerngen.checking.problem import CheckProblem
from kerngen.checking.verdict import ProblemLabel
from kerngen.spec.flags import spell
from kerngen.spec.variant import Variant, describe


def label_of(
    variant: Variant, problem: CheckProblem, arguments: Mapping[str, Any], data: str = ""
) -> ProblemLabel:
    """`data` describes the arrays, if they are special."""
    scalars = {name: arguments[name] for name in problem.scalars}
    values = {name: spell(v) if isinstance(v, int) else f"{v:.4g}" for name, v in scalars.items()}
    parts = [" ".join(f"{name}={value}" for name, value in values.items())]
    parts += [f"in place of {describe(problem.moved_from)}"] if problem.moved_from else []
    if problem.inputs and problem.inputs != variant.algorithm.check.inputs:
        parts.append(f"inputs from {problem.inputs.value}")
    parts += [f"{'negative' if problem.sign < 0 else 'positive'} data"] if problem.sign else []
    parts += [data, *(f"without {name}" for name in problem.omitted)]
    is_own = problem.is_edge or bool(problem.moved_from)
    return ProblemLabel(problem.sizes, ", ".join(filter(None, parts)), is_own, _advice(problem))


def in_layout(label: ProblemLabel, laid_out: LaidOutProblem) -> ProblemLabel:
    words = f"{laid_out.style} arrays"
    if laid_out.style == "wide":
        span = max(layout.facts.span for _, layout in laid_out.problem.layouts)
        words = f"wide strides that span {span:,} elements"
    return label._replace(text=", ".join(filter(None, [label.text, words])))


def _advice(problem: CheckProblem) -> str:
    if problem.kind is None:
        return ""
    line = f"check: {{exclude: {{{problem.kind}: a reason}}}}"
    if problem.kind == "wide_strides":
        return f"If the kernel is not meant for such strides, limit spans under 'accepts', or say: {line}"
    ties = (
        "If ties may be broken in any way, name a function under 'compare'. "
        if problem.kind == "ties"
        else ""
    )
    return f"{ties}If such data is outside the family's domain, say: {line}"
