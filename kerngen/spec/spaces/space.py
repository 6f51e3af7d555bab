"""One algorithm's combinations. A few are tried in turn, and among many a solver finds the way."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, product
from operator import getitem
from typing import TYPE_CHECKING, Any, NamedTuple

from kerngen.errors import VariantError
from kerngen.spec.expression import Scope
from kerngen.spec.family import Algorithm, Family
from kerngen.spec.flags import Value
from kerngen.spec.render import Renderer
from kerngen.spec.specialise import Sizes
from kerngen.spec.variant import Variant

if TYPE_CHECKING:
    from kerngen.spec.spaces.constraints import Constraint
    from kerngen.spec.spaces.solver import Condition, Solver

FEW = 10_000  # combinations that are tried in turn
MAX_RULED_OUT = 50_000  # among more

_OFTEN = 16


class Pattern(NamedTuple):
    glob: str
    # If given, names are matched at the sizes that a listing with these values has, whatever their own.
    listed_with: Mapping[str, Value] | None = None


class Space:
    def __init__(
        self,
        family: Family,
        algorithm: Algorithm,
        sizes: Sequence[Sequence[Sizes]],
        values: Sequence[Sequence[Value]],
        renderer: Renderer,
        pattern: Pattern | None,
    ) -> None:
        """It takes the choices for each group of specialised sizes, and for each axis and tunable."""
        self.family, self.algorithm = family, algorithm
        self._sizes, self._values, self._renderer, self._pattern = sizes, values, renderer, pattern
        self.size = math.prod(map(len, [*sizes, *values]))  # before pruning
        self._is_solved = self.size > FEW or (pattern is not None and pattern.listed_with is not None)
        self._failures: dict[tuple[int, ...], set[tuple[Value, ...]]] = {}  # by the flags' positions
        self._refusals: dict[frozenset[str], int] = {}  # how many, by their names

    def __iter__(self) -> Iterator[Variant]:
        """In order, pruned or not."""
        if self._is_solved and self._pattern:
            return map(self.variant, self._solver([]).solutions())
        return self._in_turn()

    def promising(self) -> Iterator[Variant]:
        """The same, but it may leave out those that are pruned."""
        return map(self.variant, self.solver.solutions()) if self._is_solved else self._in_turn()

    def count(self, most: int, with_pruned: bool = False) -> int | None:
        """The number of its variants. None if it is over `most`, or takes too long to find."""
        return (self._solver([]) if with_pruned else self.solver).count(most)

    def has_at_most(self, most: int) -> bool:
        return self.size <= most or self.count(most) is not None

    def conflict(self) -> list[str]:
        """The reasons of constraints that together leave no variant, where `promising` would show none."""
        if not self._is_solved or self.solver.changes or self.solver.start():
            return []
        needed = list(self._constraints)
        for constraint in self._constraints[::-1]:
            if not self._solver(rest := [each for each in needed if each is not constraint]).start():
                needed = rest
        return [constraint.reason for constraint in needed]

    def rule_out(self, variant: Variant, names: Collection[str], call: Scope | None = None) -> None:
        """`call` has the device and the scalars for which it failed, if they are known."""
        behind = self.algorithm.names_behind(names)
        flags = (*self.family.axes, *self.algorithm.tunables)
        positions = tuple(position for position, flag in enumerate(flags) if flag in behind)
        if not self._is_solved:
            self._failures.setdefault(positions, set()).add(tuple(variant.values[at] for at in positions))
            return
        if self.solver.changes >= MAX_RULED_OUT:
            raise VariantError(
                f"The variants of {self.family.name} that refuse the problem are over the limit of "
                f"{MAX_RULED_OUT:,}. Rule such ones out under 'constraints', or pin some tunables."
            )
        sizes, groups = iter(variant.sizes), self.algorithm.specialisation.groups
        rows = {at: tuple(next(sizes) for _ in group) for at, group in enumerate(groups)}
        self.solver.exclude(rows | {len(groups) + at: variant.values[at] for at in positions})
        key = frozenset(names)
        self._refusals[key] = self._refusals.get(key, 0) + 1
        if call and self._refusals[key] == _OFTEN:
            self._foresee(key, call)

    def _foresee(self, names: frozenset[str], call: Scope) -> None:
        """Gives the solver the algorithm's tests of these names, so that it need not meet each failure."""
        from kerngen.spec.spaces.constraints import as_constraints

        algorithm, behind = self.algorithm, self.algorithm.names_behind
        tests = [
            item
            for item in (*algorithm.requires.items(), *algorithm.accepts.items())
            if item[1].names == names
        ]
        # A size that is read from a shape with a tunable in it may differ from variant to variant.
        alike = [
            name for name in behind(names) & call.keys() if behind([name]).isdisjoint(algorithm.tunables)
        ]
        self.solver.add(as_constraints(self.family, algorithm, tests, {name: call[name] for name in alike}))

    def variant(self, point: Sequence[Any]) -> Variant:
        """For a value of each of the solver's variables."""
        sizes, values = point[: len(self._sizes)], point[len(self._sizes) :]
        return Variant(self.family, self.algorithm, tuple(values), tuple(chain(*sizes)), self._renderer)

    @cached_property
    def solver(self) -> "Solver":
        """Its variables are the groups of sizes, then the axes, then the tunables."""
        return self._solver(self._constraints)

    @cached_property
    def _constraints(self) -> list["Constraint"]:
        from kerngen.spec.spaces.constraints import constraints_of

        return constraints_of(self.family, self.algorithm)

    def _solver(self, constraints: Iterable["Condition"]) -> "Solver":
        from kerngen.spec.spaces.globs import glob_of
        from kerngen.spec.spaces.solver import Solver

        if self._pattern:
            glob, wanted = self._pattern
            listed = None if wanted is None else tuple(self.algorithm.specialisation.choices(wanted))
            constraints = [*constraints, glob_of(glob, self.family, self.algorithm, listed)]
        return Solver([*self._sizes, *self._values], constraints)

    def _in_turn(self) -> Iterator[Variant]:
        for rows in product(*self._sizes):
            self._failures, sizes = {}, tuple(chain(*rows))
            for values in self._odometer():
                variant = Variant(self.family, self.algorithm, values, sizes, self._renderer)
                if not self._pattern or fnmatchcase(variant.name, self._pattern.glob):
                    yield variant

    def _odometer(self) -> Iterator[tuple[Value, ...]]:
        """After a failure it turns the last wheel that had a part in it."""
        choices = self._values
        wheels = [0] * len(choices)
        while all(choices):
            values = tuple(map(getitem, choices, wheels))
            if self._failed_wheel(values) is None:
                yield values
            turn = self._failed_wheel(values)
            turn = len(wheels) - 1 if turn is None else turn
            while turn >= 0 and wheels[turn] + 1 == len(choices[turn]):
                turn -= 1
            if turn < 0:
                return
            wheels[turn:] = [wheels[turn] + 1] + [0] * (len(wheels) - turn - 1)

    def _failed_wheel(self, values: tuple[Value, ...]) -> int | None:
        failed = [
            max(positions, default=-1)
            for positions, known in self._failures.items()
            if tuple(values[at] for at in positions) in known
        ]
        return min(failed) if failed else None
