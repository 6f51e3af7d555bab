"""An algorithm's constraints, as conditions for the solver.

The variables are its groups of specialised sizes, then the axes, then its tunables.
"""

import ast
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from kerngen.spec.dtypes import DTYPES
from kerngen.spec.expression import Expression, Scope, compile_tree
from kerngen.spec.family import Algorithm, Family
from kerngen.spec.spaces.outcomes import Given, Term, Terms, constant, truths, variable
from kerngen.spec.spaces.solver import Domains, Revision

# With more undecided variables or values than these, to try each value costs more than it saves.
_FEW_VARIABLES, _FEW_VALUES = 5, 80
_KEPT_REVISIONS, _KEPT_ALGORITHMS = 4096, 16


class Constraint:
    """A combination at which it cannot be worked out passes, so that the variant reports the mistake."""

    def __init__(self, reason: str, term: Term) -> None:
        self.reason, self.variables, self._term = reason, term.variables, term
        self.revise = lru_cache(_KEPT_REVISIONS)(self._revise)
        self.rest = lru_cache(_KEPT_REVISIONS)(self._rest)

    def _revise(self, domains: Domains) -> Revision | None:
        given = dict(zip(self.variables, domains, strict=True))
        undecided = [at for at, domain in given.items() if len(domain) > 1]
        if True not in (possible := self._truths(given)):
            return None
        if False not in possible or not undecided:
            return Revision(domains, True)
        if len(undecided) > _FEW_VARIABLES or sum(len(given[at]) for at in undecided) > _FEW_VALUES:
            return Revision(domains, False)
        for at in undecided:
            left = [value for value in given[at] if True in self._truths({**given, at: frozenset([value])})]
            if not left:
                return None
            given[at] = frozenset(left)
        return Revision(tuple(given.values()), len(undecided) == 1)

    def _rest(self, domains: Domains) -> Hashable:
        if len(domains) <= _FEW_VARIABLES:
            return domains
        return self._term.rest(dict(zip(self.variables, domains, strict=True)))

    def _truths(self, given: Given) -> set[bool]:
        outcomes = self._term(given)
        is_mistake = isinstance(outcomes, frozenset) and not {*map(type, outcomes)} <= {bool, int}
        return truths(None if is_mistake else outcomes)


@lru_cache(_KEPT_ALGORITHMS)
def constraints_of(family: Family, algorithm: Algorithm) -> list[Constraint]:
    return as_constraints(
        family, algorithm, [*_size_limits(family, algorithm), *algorithm.constraints.items()], {}
    )


def as_constraints(
    family: Family, algorithm: Algorithm, tests: Iterable[tuple[str, Expression]], call: Scope
) -> list[Constraint]:
    """For tests with their reasons, which may use the values that are known of a `call`."""
    known = {name: constant(value) for name, value in {**call, "algorithm": algorithm.name}.items()}
    groups = algorithm.specialisation.groups
    for at, group in enumerate(groups):
        known |= {size.name: variable(at, itemgetter(column)) for column, size in enumerate(group)}
    for at, flag in enumerate([*family.axes.values(), *algorithm.tunables.values()], len(groups)):
        known[flag.name] = variable(at, DTYPES.__getitem__) if flag.is_dtype else variable(at)

    terms, constraints = Terms(known, {**algorithm.derived, **algorithm.let}), []
    for reason, test in tests:
        tree = test.tree
        parts = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
        try:
            constraints += [Constraint(reason, terms.of(part, test)) for part in parts]
        except RecursionError:
            raise test.place.error("the values behind this are nested past the limit. Use fewer.") from None
    return constraints


def _size_limits(family: Family, algorithm: Algorithm) -> Iterator[tuple[str, Expression]]:
    for name in algorithm.specialisation.arguments:
        kind = DTYPES[algorithm.scalars[name].text]
        text = f"{kind.range[0]} <= {name} <= {kind.range[-1]}"
        tree = ast.parse(text, mode="eval").body
        yield f"{name} is {kind.name}, which cannot hold that size", compile_tree(text, family.place, tree)
