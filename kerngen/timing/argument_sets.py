"""The sets of arguments that a timed problem is checked on, with what the reference makes of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from kerngen.checking.arguments import conversions_of, draw_arguments
from kerngen.checking.comparison import compared
from kerngen.checking.data import draw_scalars
from kerngen.checking.expectation import Arrays, Expectation
from kerngen.checking.layouts import shapes_of
from kerngen.checking.problem import CheckProblem
from kerngen.checking.reference import expected_outputs, named_parameters, references_of
from kerngen.checking.tolerance import relative_tolerance
from kerngen.device import Device
from kerngen.runtime.call import Problem
from kerngen.runtime.selection.candidates import dense_problem
from kerngen.spec.variant import Variant
from kerngen.timing.timed_problem import TimedProblem


@dataclass(frozen=True, eq=False)
class ArgumentSet:
    arguments: Mapping[str, Any]
    problem: Problem
    redraw: Callable[[int], Mapping[str, Any]] | None
    before_reference: Callable[[], None]

    # Hashes of named buffers. Many variants give the very same bits, and those need judging only once.
    found_right: set[tuple[Expectation, str, int]] = field(default_factory=set)
    _expectations: dict[object, Expectation] = field(default_factory=dict)

    def expectation(self, variant: Variant) -> Expectation:
        """Shared by the variants that the reference cannot tell apart."""

        def expected(arguments: Mapping[str, Any]) -> Arrays:
            self.before_reference()
            return expected_outputs(variant, arguments)

        references, node = references_of(variant.algorithm.check), variant.algorithm.check.compare
        assert references
        tolerance = relative_tolerance(variant, self.problem.device, self.arguments)
        functions = list(filter(None, [*references, node]))
        taken = [variant.params.get(name) for each in functions for name in named_parameters(each)]
        key = *((each.place.file, each.value) for each in functions), *taken, tolerance
        if key not in self._expectations:
            self._expectations[key] = Expectation(
                expected,
                self.arguments,
                tolerance,
                self.redraw,
                conversions=conversions_of(variant),
                compare=partial(compared, node, variant, self.arguments) if node else None,
            )
        return self._expectations[key]


def argument_sets(
    timed: TimedProblem, sample: Variant, device: Device, seed: int, before_reference: Callable[[], None]
) -> list[ArgumentSet]:
    """The last is to be timed. A caller's zeros could hide a bug, so seeded data is always there."""
    family, scalars = sample.definition, dict(timed.scalars)
    if timed.inputs is not None:
        drawn = draw_scalars(sample, seed).items()
        scalars |= {name: v for name, v in drawn if name not in family.planning_names and type(v) is not int}
    seeded = CheckProblem(timed.sizes, scalars, sample.algorithm.check.inputs, ("dense",), 0, is_empty=False)
    seeded = replace(seeded, omitted=family.optional - dict(timed.layouts).keys())

    def draw(number: int) -> Mapping[str, Any]:
        return draw_arguments(sample, seeded, seed + number)

    # An input maker may change sizes, and a broadcast view could not hold what it makes.
    before_reference()
    arguments = draw(0)
    made = replace(timed, scalars={name: arguments[name] for name in scalars})
    fits = not any(layout.may_repeat for _, layout in timed.layouts)
    fits &= shapes_of(sample, made.scalars) == shapes_of(sample, scalars)
    problem = made.runtime_problem(family, device) if fits else dense_problem(sample, made.scalars, device)
    kept = tuple(item for item in problem.layouts if item[0] not in seeded.omitted)
    sets = [ArgumentSet(arguments, problem._replace(layouts=kept), draw, before_reference)]
    if timed.inputs is not None:
        given = {**timed.scalars, **timed.inputs, **dict.fromkeys(seeded.omitted)}
        sets.append(ArgumentSet(given, timed.runtime_problem(family, device), None, before_reference))
    return sets
