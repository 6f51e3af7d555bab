"""The problems that a variant is tried on: those that its family lists, and others of the sweep's own."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from kerngen.checking.edges import edge_problems
from kerngen.checking.layouts import repeated_axes, shapes_of
from kerngen.checking.problem import CheckProblem, ProblemMaker
from kerngen.checking.special import Kind
from kerngen.checking.wide import wide_axes
from kerngen.device import Device
from kerngen.errors import ArgumentError, LaunchLimitError, NotAcceptedError
from kerngen.spec.variant import Variant

# In elements: enough for special values to turn up, and few enough to cost little.
_SOME, _CHEAP, _AFFORDABLE = 96, 2**12, 2**18


class CheckProblems:
    """`accepted` holds the problems, smallest first, and `refusals` the variant's reasons against others."""

    def __init__(
        self,
        variant: Variant,
        device: Device,
        seed: int,
        sizes: Mapping[str, int],
        is_heeded: Callable[[str], bool] = lambda name: True,
    ) -> None:
        """A listed scalar that the reference does not heed keeps its value."""
        self._variant, self._inputs = variant, variant.algorithm.check.inputs
        self._maker = maker = ProblemMaker(variant, device, seed)
        self.accepted: list[CheckProblem] = []
        self.refusals: list[str] = []

        listed, refused = [], []
        for each in (each for each in variant.algorithm.check.problems if each.when.holds(maker.scope)):
            scalars = maker.scalars_of(each)
            try:
                listed.append(problem := maker.given(scalars, each.inputs))
                if (refusal := self._add(problem)) and not problem.is_empty:
                    refused.append((problem, refusal))
            except LaunchLimitError:
                raise
            except ArgumentError as error:
                raise each.place.error(f"this problem cannot be run: {error}") from None

        listed.sort(key=maker.hiding)
        bases = [maker.showing(problem, is_heeded) for problem in listed]
        for candidates in edge_problems(variant, device, maker.varied, bases or [maker.drawn]):
            any(self._add_own(scalars) for scalars in candidates)
        for problem, refusal in refused:
            if moved := maker.nearest(problem, refusal, self.accepted):
                self._add(moved)

        filled = [problem for problem in self.accepted if not problem.is_empty]
        self._add_odd_data(filled)
        self._add_ragged(
            filled, [each for each, base in zip(listed, bases, strict=True) if base != each.given]
        )
        self._add_special_data([each for each in filled if each.inputs == self._inputs] or filled)

        if sizes:
            self.accepted = [problem for problem in self.accepted if sizes.items() <= problem.sizes.items()]
            if all(problem.is_repeat for problem in self.accepted):
                self.refusals.clear()
                try:
                    self._add(
                        maker.given({**(listed[0].given if listed else maker.drawn), **sizes}, self._inputs)
                    )
                except ArgumentError as error:
                    self.refusals.append(str(error))
        self.accepted.sort(key=_order)

    def add(self, problem: CheckProblem) -> None:
        """Unless it is there already."""
        self._add(problem)
        self.accepted.sort(key=_order)

    def largest(self, sizes: Mapping[str, int]) -> CheckProblem:
        """The largest of the listed problems, or else of the edges, at these sizes and on dense arrays."""
        usual = [
            problem
            for problem in self.accepted
            if not (problem.sign or problem.omitted or problem.is_repeat) and problem.inputs == self._inputs
        ]
        base = max(
            usual or self.accepted, key=lambda problem: (not problem.is_edge, problem.elements), default=None
        )
        if base is None:
            raise NotAcceptedError(self.refusals[0] if self.refusals else "It accepts no problem.")
        problem = replace(self._maker.given({**base.given, **sizes}, base.inputs), styles=("dense",))
        self._maker.require_accepted(problem)
        return problem

    def _add_odd_data(self, filled: list[CheckProblem]) -> None:
        """One problem of middling size serves for other views, data of one sign and omitted arrays."""
        if problems := sorted(
            [problem for problem in filled if problem.is_edge] or filled, key=lambda each: each.elements
        ):
            problem = problems[(len(problems) - 1) // 2]
            self.accepted.append(replace(problem, sign=-1, styles=("dense", "reversed")))
            self.accepted.append(replace(problem, sign=1, styles=("dense", "in-place")))
            self.accepted += [
                replace(problem, omitted=frozenset([name]))
                for name, array in sorted(self._variant.definition.arrays.items())
                if array.optional
            ]
            if problem.inputs is None and repeated_axes(self._variant):  # it would spoil a maker's structure
                self.accepted.append(replace(problem, styles=("broadcast",)))

    def _add_ragged(self, filled: list[CheckProblem], hiding: list[CheckProblem]) -> None:
        """A scalar such as beta=0 may take a branch of its own, so that too gets an edge with odd sizes."""

        def is_ragged(problem: CheckProblem) -> bool:
            return all(problem.sizes[name] % 2 for name in self._maker.varied)

        edges = [problem for problem in filled if problem.is_edge and is_ragged(problem)]
        if edge := min(edges, key=self._lacks, default=None) if hiding else None:
            for problem in (problem for problem in hiding if not is_ragged(problem)):
                others = {name: value for name, value in problem.given.items() if name not in problem.sizes}
                self._add_own({**edge.given, **others}, styles=("dense",), is_repeat=True)

    def _add_special_data(self, filled: list[CheckProblem]) -> None:
        """On a small problem. Ties get a larger one, since they matter between warps and blocks too."""
        if not filled:
            return
        lacks = [(self._lacks(problem), problem) for problem in filled]
        least, small = min(lacks, key=lambda each: (self._cost(each[1]) > _AFFORDABLE, each[0]))
        cheap = [each for each in lacks if self._cost(each[1]) <= _CHEAP]
        alike = [problem for its, problem in cheap if its[:-1] <= least[:-1]]
        large = max(alike, key=lambda problem: problem.elements, default=small)
        chosen: list[tuple[Kind, CheckProblem]] = [("zeros", small), ("ties", large)]
        chosen += [("large", small), ("tiny", small), ("full_range", small)]

        if self._maker.device.emulated and wide_axes(self._variant):  # each element may take its own pages
            wide = [min(cheap, key=lambda each: each[0])[1]] if cheap else []
            few = self._maker.own({**small.given, **self._maker.varied})  # so a single stride can pass 2^31
            if (
                few
                and few.elements < (wide[0].elements if wide else _CHEAP)
                and self._maker.accepts(few.given)
            ):
                wide.append(few)
            chosen += [("wide_strides", problem) for problem in wide]
        excluded = self._variant.algorithm.check.excluded
        self.accepted += [
            replace(each, kind=kind, is_repeat=True) for kind, each in chosen if kind not in excluded
        ]

    def _cost(self, problem: CheckProblem) -> int:
        return max(problem.elements, math.prod(problem.sizes[name] for name in self._maker.varied))

    def _lacks(self, problem: CheckProblem) -> tuple[int, bool, int, int]:
        """The best has scalars that show, several elements along each axis, and enough but few in all."""
        shapes, roles = shapes_of(self._variant, problem.scalars), self._variant.definition.array_roles
        most = max((math.prod(shapes[name]) for name in roles if roles[name] != "out"), default=0)
        is_thin = any(problem.sizes[name] < 3 for name in self._maker.varied)
        return self._maker.hiding(problem)[1], is_thin, max(_SOME - most, 0), problem.elements

    def _add_own(self, scalars: dict[str, Any], **changes: Any) -> bool:
        with suppress(ArgumentError):
            problem = self._maker.own(scalars)
            return problem is not None and not self._add(replace(problem, **changes) if changes else problem)
        return False

    def _add(self, problem: CheckProblem) -> NotAcceptedError | None:
        """Returns the variant's refusal, if there is one."""
        same = (known for known in self.accepted if known.scalars == problem.scalars and not known.kind)
        if any(problem.inputs == known.inputs and problem.is_repeat >= known.is_repeat for known in same):
            return None
        try:
            self._maker.require_accepted(problem)
        except LaunchLimitError:
            raise
        except NotAcceptedError as refusal:
            self.refusals.append(str(refusal))
            return refusal
        self.accepted.append(problem)
        return None


def _order(problem: CheckProblem) -> tuple[int, int, int]:
    """Special data comes last, so that a plain bug is reported as one."""
    return (None, *get_args(Kind)).index(problem.kind), problem.elements, math.prod(problem.sizes.values())
