"""Choose among a family's variants: the first, in the order of `prefers`, that accepts the problem."""

from collections.abc import Iterator, Mapping

from kerngen.errors import ArgumentError, NotAcceptedError
from kerngen.runtime.call import Problem
from kerngen.runtime.placement import measure
from kerngen.runtime.plan import Plan, make_plan
from kerngen.spec.family import Family, Value
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.spec.walk import allowed


def accepting(
    matrix: Matrix, family: Family, pins: Mapping[str, Value], problem: Problem
) -> Iterator[tuple[Variant, Plan]]:
    """The variants that accept the problem, best first. Raises, with their reasons, rather than give none."""
    pins = {**_inferred_dtypes(family, problem), **pins}
    preferred = _preferred(next(allowed(matrix.walk(family, pins))), problem)
    refusals: dict[frozenset[str] | None, str] = {}  # one example for each condition
    found = False
    for variant in allowed(walk := matrix.walk(family, pins, preferred)):
        try:
            plan = make_plan(variant, problem)
        except NotAcceptedError as refusal:
            refusals.setdefault(refusal.names, str(refusal))
            walk.rule_out(variant, variant.params if refusal.names is None else refusal.names)
        else:
            found = True
            yield variant, plan
    if not found:
        opening = f"No {family.name} variant with these flags accepts the problem."
        raise NotAcceptedError("\n".join([opening, *refusals.values()]))


def _inferred_dtypes(family: Family, problem: Problem) -> dict[str, Value]:
    """An axis that is the declared type of an array takes the dtype of the first such array."""
    layouts, inferred = dict(problem.layouts), {}
    for name, declared in family.algorithms[0].arrays.items():
        axis = family.axes.get(declared.dtype.text)
        if axis and name in layouts and axis.name not in inferred:
            if (value := axis.find(layouts[name].dtype)) is None:
                known = ", ".join(map(str, axis.values))
                raise ArgumentError(
                    f"{name} is {layouts[name].dtype}, but {family.name} takes {known}. Convert it first."
                )
            inferred[axis.name] = value
    return inferred


def _preferred(sample: Variant, problem: Problem) -> dict[str, list[Value]]:
    """Each tunable's preferred values, best first. Any candidate serves to infer the sizes."""
    scalars, layouts = measure(sample, problem)
    facts = {name: layout.facts for name, layout in layouts.items()}
    scope = {**sample.scope, **scalars, **facts, "device": problem.device}
    preferred: dict[str, list[Value]] = {}
    for rule in sample.definition.prefers:
        if rule.when.holds(scope):
            for name, values in rule.use.items():
                preferred.setdefault(name, []).extend(values)
    return preferred
