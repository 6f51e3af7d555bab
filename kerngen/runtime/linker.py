"""Make routines, and for a plan that calls a family, select and load the variant that serves."""

from functools import cached_property
from typing import Any

from kerngen.backends.protocol import Context, Program
from kerngen.errors import ArgumentError, NotAcceptedError, suggest
from kerngen.runtime.call import Problem, read_number
from kerngen.runtime.candidates import read_request
from kerngen.runtime.launch import Callee, Routine, checked_values
from kerngen.runtime.loader import Loader
from kerngen.runtime.plan import Plan
from kerngen.runtime.selection import Selector
from kerngen.runtime.steps import Delegation, step_error
from kerngen.runtime.winners import shipped_records
from kerngen.spec.family import Family
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.variant import Variant

MAX_DEPTH = 16


class Linker:
    def __init__(self, selector: Selector) -> None:
        self.loader, self._selector = selector.loader, selector
        self._programs: dict[tuple[Variant, Context], Program] = {}

    @classmethod
    def without_winners(cls, matrix: Matrix, loader: Loader) -> "Linker":
        return cls(Selector(matrix, loader, list, list))

    def routine(
        self, variant: Variant, program: Program, plan: Plan, context: Context, depth: int = 0
    ) -> Routine:
        alike: dict[object, Callee] = {}
        callees = []
        for step in plan.delegations:
            if depth == MAX_DEPTH:
                raise step_error(step.origin, f"calls that nest deeper than the limit of {MAX_DEPTH}")
            try:
                selector = self._selector_for(step)
                family = selector.matrix.family(step.family)
                pins, scalars, problem = _read_step(family, step, context)
                if (key := (family, *pins.items(), None, *scalars.items(), problem)) not in alike:
                    choice = selector.choose(read_request(selector.matrix, family, pins, problem))
                    code = self._program(choice.variant, context)
                    routine = self.routine(choice.variant, code, choice.plan, context, depth + 1)
                    values = checked_values(choice.variant, choice.plan, scalars)
                    alike[key] = Callee(routine, values, self.loader)
            except NotAcceptedError:
                raise
            except ArgumentError as error:
                raise step_error(
                    step.origin, f"a call of {step.family} that cannot be made", str(error)
                ) from None
            callees.append(alike[key])
        return Routine(variant, program, plan, context, callees)

    def _selector_for(self, step: Delegation) -> Selector:
        if (family := step.family) in (own := self._selector.matrix).families:
            return self._selector
        if family not in (builtin := self._builtin.matrix).families:
            advice = suggest(family, {**own.families, **builtin.families})
            raise step_error(step.origin, f"the unknown family '{family}'", advice)
        return self._builtin

    @cached_property
    def _builtin(self) -> Selector:
        matrix = load()
        return Selector(matrix, self.loader, list, lambda: shipped_records(matrix))

    def _program(self, variant: Variant, context: Context) -> Program:
        known = self._programs.get((variant, context))
        return known or self._programs.setdefault((variant, context), self.loader.program(variant, context))


def _read_step(
    family: Family, step: Delegation, context: Context
) -> tuple[dict[str, Any], dict[str, Any], Problem]:
    keywords, parts, arrays = dict(step.keywords), step.parts, family.algorithms[0].arrays
    pins = family.read_flags({name: keywords.pop(name) for name in family.flags if name in keywords})
    for name in *keywords, *parts:
        if name not in family.args:
            raise ArgumentError(f"It has no argument '{name}'. {suggest(name, family.args)}")
    for name, role in family.array_roles.items():
        if name in keywords or (name not in parts and not arrays[name].optional):
            raise ArgumentError(f"It needs a part of an array as '{name}'.")
        if role != "in" and name in step.is_input:
            raise ArgumentError(f"It writes {name}, which is a part of the input {parts[name].name}.")
    scalars = {
        name: read_number(name, value)
        for name, value in (keywords | dict(parts)).items()
        if name not in family.array_roles
    }
    aliased = [
        name
        for name, role in family.array_roles.items()
        if role != "in" and any(parts[name].overlaps(part) for other, part in parts.items() if other != name)
    ]
    problem = Problem(
        layouts=tuple((name, part.layout) for name, part in parts.items()),
        scalars=tuple(item for item in scalars.items() if item[0] in family.planning_names),
        aliased=tuple(aliased),
        device=context.device,
        reads_host_memory=False,
        results_on_host=False,
    )
    return pins, scalars, problem
