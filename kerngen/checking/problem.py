"""One problem of a trial, and how it is made from a variant's scalars."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from kerngen.checking.data import draw_scalars, hides_terms, rounded, showing
from kerngen.checking.edges import limits_of
from kerngen.checking.layouts import Style, lay_out, shapes_of
from kerngen.checking.nearest import nearest_sizes
from kerngen.checking.special import Kind
from kerngen.device import Device
from kerngen.errors import ArgumentError, MatrixError, NotAcceptedError, suggest
from kerngen.runtime.scalars import pack_scalar
from kerngen.spec.document import Node
from kerngen.spec.family import ListedProblem
from kerngen.spec.variant import Variant, describe

MAX_ELEMENTS = 2**28
GIVEN_STYLES: tuple[Style, ...] = "dense", "offset", "reversed", "in-place"

# The sweep's own problems stay small, since nobody has vouched for their cost.
_OWN_ELEMENTS, _OWN_WORK = 2**19, 2**22
_MAX_GROWTH = 4  # of a listed problem that is moved, unless it stays as small as those


@dataclass(frozen=True)
class CheckProblem:
    """Sizes, scalars and a kind of data. It is run once in each of its layout styles."""

    sizes: Mapping[str, int]
    scalars: Mapping[str, Any]  # the sizes among them
    inputs: Node | None
    styles: tuple[Style, ...]
    elements: int
    is_empty: bool
    is_edge: bool = False  # of the sweep's own choosing
    sign: int = 0  # of all its data, or 0 for both
    given: Mapping[str, Any] = field(default_factory=dict)  # the scalars without their defaults
    omitted: frozenset[str] = frozenset()  # optional arrays
    moved_from: Mapping[str, int] = field(default_factory=dict)  # listed sizes that the variant refuses
    is_repeat: bool = False  # it tries other values at sizes that are covered
    kind: Kind | None = None  # of special data


def size_names(variant: Variant) -> list[str]:
    """The integer arguments that shapes depend on, and those that are specialised or have defaults."""
    arrays, family = variant.algorithm.arrays, variant.definition
    expressions = [*(arrays[name].shape for name in family.array_roles), *family.defaults.values()]
    used = {*family.specialised, *family.defaults}.union(*(each.names for each in expressions))
    return [name for name, dtype in variant.interface.scalars.items() if name in used and dtype.is_integer]


def require_sizes(variants: Iterable[Variant], names: Iterable[str]) -> None:
    for variant in {variant.definition: variant for variant in variants}.values():
        for name in names:
            if name not in (known := size_names(variant)):
                raise ArgumentError(f"{variant.family} has no size '{name}'. {suggest(name, known)}")


class ProblemMaker:
    def __init__(self, variant: Variant, device: Device, seed: int) -> None:
        self.variant, self.device, self._seed = variant, device, seed
        self.scope, self._names = {**variant.scope, "device": device}, size_names(variant)
        self.drawn, algorithm = draw_scalars(variant, seed), variant.algorithm
        self._conditions = algorithm.names_behind(
            name for test in algorithm.accepts.values() for name in test.names
        )

        constants = [name for name, default in variant.definition.defaults.items() if not default.names]
        edges = [*self.drawn, *constants] if algorithm.check.edges is None else algorithm.check.edges
        free = [name for name in self._names if name in edges and name not in variant.specialised]
        self.varied = {name: self.drawn.get(name, 3) for name in free}  # the sizes that get edges, when small

    def scalars_of(self, listed: ListedProblem) -> dict[str, Any]:
        values = {}
        for name, expression in listed.scalars.items():
            value = expression(self.scope)
            if not isinstance(value, int | float | complex):
                raise expression.place.error(
                    f"{name} must be one number, not {value!r}. List a problem for each."
                )
            try:
                values[name] = rounded(name, value, self.variant.interface.scalars[name])
            except ArgumentError as error:
                raise expression.place.error(str(error)) from None
        return self.drawn | values | self.variant.specialised

    def given(self, scalars: Mapping[str, Any], inputs: Node | None) -> CheckProblem:
        """One that a user has asked for. Raises `ArgumentError` if it makes no sense."""
        problem = self._problem(scalars, inputs)
        if problem.elements > MAX_ELEMENTS:
            limit = f"over the limit of {MAX_ELEMENTS:,}"
            raise ArgumentError(f"{describe(problem.sizes)} has {problem.elements:,} elements, {limit}.")
        return replace(problem, styles=GIVEN_STYLES)

    def own(self, scalars: Mapping[str, Any]) -> CheckProblem | None:
        """None if no arrays have these sizes, or if it is too large."""
        try:
            problem = self._problem(scalars, self.variant.algorithm.check.inputs)
        except (ArgumentError, MatrixError):
            return None
        work = math.prod(max(size, 1) for name, size in problem.sizes.items() if name in scalars)
        is_small = problem.elements <= _OWN_ELEMENTS and work <= _OWN_WORK
        return replace(problem, is_edge=True) if is_small else None

    def require_accepted(self, problem: CheckProblem) -> None:
        next(lay_out(self.variant, self.device, problem.scalars, problem.styles))

    def accepts(self, scalars: Mapping[str, Any], most: int = MAX_ELEMENTS) -> bool:
        """Whether they make a problem that has some elements, but not too many, and that it takes."""
        with suppress(ArgumentError, MatrixError):
            if not (problem := self._problem(scalars, None)).is_empty and problem.elements <= most:
                self.require_accepted(replace(problem, styles=("dense",)))
                return True
        return False

    def hiding(self, problem: CheckProblem) -> tuple[bool, int]:
        """Whether its edges would be empty, and how many of its other scalars hide terms."""
        is_empty = problem.is_empty
        if is_empty and (small := self.own({**problem.given, **self.varied})):
            is_empty = small.is_empty
        others = (value for name, value in problem.given.items() if name not in self._names)
        return is_empty, sum(value is not True and hides_terms(value) for value in others)

    def showing(self, problem: CheckProblem, is_heeded: Callable[[str], bool]) -> dict[str, Any]:
        """Its scalars, with others for the floats that hide terms, as far as the variant accepts that."""
        scalars, types = dict(problem.given), self.variant.interface.scalars
        for name, value in problem.given.items():
            if isinstance(value, float | complex) and hides_terms(value) and is_heeded(name):
                changed = scalars | {name: showing(name, value, types[name], self._seed)}
                if name not in self._conditions or self._refuses_no_more(changed, scalars, name):
                    scalars = changed
        return scalars

    def nearest(
        self, problem: CheckProblem, refusal: NotAcceptedError, known: Iterable[CheckProblem]
    ) -> CheckProblem | None:
        """To a listed one that the variant refuses. It accepts the `known` ones."""
        causes = self._conditions | self.variant.algorithm.names_behind(refusal.names or ())
        movable = causes & problem.given.keys() - self.variant.specialised.keys()
        wanted = {name: size for name, size in problem.sizes.items() if name in movable}
        most = min(max(_MAX_GROWTH * problem.elements, _OWN_ELEMENTS), MAX_ELEMENTS)

        @cache
        def accepts(*sizes: int) -> bool:
            return self.accepts({**problem.given, **dict(zip(wanted, sizes, strict=True))}, most)

        starts = [each.sizes for each in known if not each.is_empty]
        found = nearest_sizes(wanted, starts, limits_of(self.variant), lambda sizes: accepts(*sizes.values()))
        if not found:
            return None
        moved = {name: size for name, size in wanted.items() if size != found[name]}
        return replace(self.given({**problem.given, **found}, problem.inputs), moved_from=moved)

    def _refuses_no_more(self, changed: Mapping[str, Any], scalars: Mapping[str, Any], name: str) -> bool:
        """Where the sizes are refused too, a condition on this scalar alone can still be tested."""
        if self.accepts(scalars):
            return self.accepts(changed)
        scope = {**self.scope, **changed}
        algorithm = self.variant.algorithm
        tests = [each for each in algorithm.accepts.values() if name in algorithm.names_behind(each.names)]
        with suppress(MatrixError):
            return all(test.names <= scope.keys() and test.holds(scope) for test in tests)
        return False

    def _problem(self, given: Mapping[str, Any], inputs: Node | None) -> CheckProblem:
        scalars = self.variant.definition.completed(given, self.scope)
        shapes = shapes_of(self.variant, scalars)
        for name, shape in shapes.items():
            if min(shape, default=0) < 0:
                raise ArgumentError(f"{name} would have the shape {shape}.")
        for name in self._names:
            pack_scalar(name, scalars[name], self.variant.interface.scalars[name])
        counts = [math.prod(shape) for shape in shapes.values()]
        sizes = {name: scalars[name] for name in self._names}
        is_empty = 0 in counts and (0 in sizes.values() or not any(counts))  # one array may be unused
        return CheckProblem(sizes, scalars, inputs, ("dense", "offset"), sum(counts), is_empty, given=given)
