"""Find, list and count the combinations that meet some conditions, without trying each.

A variable's *domain* is the set of values that it may still take. Conditions narrow the domains after each
choice, and groups of variables that no condition joins are solved apart.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from kerngen.errors import VariantError

Domain = frozenset[Any]
Domains = tuple[Domain, ...]
Point = tuple[Any, ...]

MAX_CHOICES = 50_000  # in the search for one combination
_MAX_COUNTING_CHOICES = 10_000
_KEPT_DEAD_ENDS = 50_000


class TooHardError(VariantError):
    """A search went past its limit."""


class Revision(NamedTuple):
    domains: Domains
    is_met: bool  # by every combination of them, which is so at the latest when each has one value


class Condition(Protocol):
    variables: tuple[int, ...]

    def revise(self, domains: Domains, /) -> Revision | None:
        """Its variables' domains, less values that are known to fail. None if all do."""

    def rest(self, domains: Domains, /) -> Hashable:
        """All that matters of its decided variables: where it is equal, the same is asked of the others."""


class State(NamedTuple):
    domains: Domains
    unmet: tuple[Condition, ...]
    witness: Domains = ()  # within `domains`, and all of its combinations are solutions


class _Excluded:
    """Combinations of some variables that have been ruled out."""

    def __init__(self, variables: tuple[int, ...]) -> None:
        self.variables, self.points = variables, set[Point]()

    def rest(self, domains: Domains) -> Domains:
        return domains

    def revise(self, domains: Domains) -> Revision | None:
        undecided = [at for at, domain in enumerate(domains) if len(domain) > 1]
        if len(undecided) > 1:
            return Revision(domains, False)
        point = any_point(domains)
        if not undecided:
            return None if point in self.points else Revision(domains, True)
        (at,) = undecided
        left = frozenset(value for value in domains[at] if _put(point, at, value) not in self.points)
        return Revision(_put(domains, at, left), True) if left else None


class Solver:
    def __init__(self, choices: Sequence[Sequence[Any]], conditions: Iterable[Condition]) -> None:
        """`choices` has each variable's values, in the order in which to try them."""
        self.choices, self._conditions = choices, tuple(conditions)
        self._excluded: dict[tuple[int, ...], _Excluded] = {}
        self._added: list[Condition] = []
        self._dead_ends: set[Hashable] = set()
        self.changes = self._choices_left = 0

    def start(self) -> State | None:
        """None if there is no solution. Every state that is given out has one."""
        if not all(self.choices):
            return None
        conditions = (*self._conditions, *self._added)
        return self._witnessed(_revised(tuple(map(frozenset, self.choices)), conditions, conditions))

    def choose(self, state: State, at: int, value: Any) -> State | None:
        """With this value, if a solution has it."""
        if not (chosen := narrowed(state, at, value)):
            return None
        if value in state.witness[at]:
            return State(chosen.domains, chosen.unmet, _put(state.witness, at, chosen.domains[at]))
        return self._witnessed(chosen)

    def solutions(self, leading: int | None = None) -> Iterator[Point]:
        """In order, or one for each combination of so many `leading` variables. It heeds each change."""
        if state := self.start():
            yield from self._below(state, 0, len(self.choices) if leading is None else leading)

    def rank(self, point: Point) -> list[int]:
        """By which to sort solutions into their order."""
        return [values.index(value) for values, value in zip(self.choices, point, strict=True)]

    def exclude(self, values: Mapping[int, Any]) -> None:
        """Rules out all that have these values."""
        if (variables := tuple(values)) not in self._excluded:
            self._added.append(self._excluded.setdefault(variables, _Excluded(variables)))
        self._excluded[variables].points.add(tuple(values.values()))
        self.changes += 1

    def add(self, conditions: Iterable[Condition]) -> None:
        self._added += conditions
        self.changes += 1

    def count(self, most: int) -> int | None:
        """The number of solutions. None if it is over `most`, or takes too long to find."""
        if not (state := self.start()):
            return 0
        self._choices_left = _MAX_COUNTING_CHOICES
        try:
            found = self._count(state, range(len(self.choices)), most + 1, {})
        except TooHardError:
            return None
        return found if found <= most else None

    def _below(self, state: State, first: int, end: int) -> Iterator[Point]:
        at = next((at for at in range(first, end) if len(state.domains[at]) > 1), None)
        if at is None:
            yield any_point(state.witness)
            return
        known = self.changes
        for value in self.choices[at]:
            if known != self.changes:
                known, conditions = self.changes, tuple(dict.fromkeys([*state.unmet, *self._added]))
                if not (renewed := self._witnessed(_revised(state.domains, conditions, self._added))):
                    return
                state = renewed
            if chosen := self.choose(state, at, value):
                yield from self._below(chosen, at + 1, end)

    def _witnessed(self, state: State | None) -> State | None:
        self._choices_left = MAX_CHOICES
        if state is None or (witness := self._witness(state)) is None:
            return None
        return State(state.domains, state.unmet, witness)

    def _witness(self, state: State) -> Domains | None:
        domains = state.domains
        for group in _groups(state):
            if group.key in self._dead_ends:
                return None
            witnesses = map(self._witness, self._branches(State(domains, group.conditions), group.pivot))
            if (found := next(filter(None, witnesses), None)) is None:
                if len(self._dead_ends) >= _KEPT_DEAD_ENDS:
                    self._dead_ends.clear()
                self._dead_ends.add(group.key)
                return None
            domains = found
        return domains

    def _count(self, state: State, variables: Iterable[int], enough: int, known: dict[Hashable, int]) -> int:
        """Of the combinations of these variables. It may stop at any number from `enough` on."""
        groups = _groups(state)
        joined = {at for group in groups for at in group.undecided}
        total = math.prod(len(state.domains[at]) for at in variables if at not in joined)
        for group in groups:
            if (found := known.get(group.key)) is None:
                found, needed = 0, -(-enough // total)
                for branch in self._branches(State(state.domains, group.conditions), group.pivot):
                    if (
                        found := found + self._count(branch, group.undecided, needed - found, known)
                    ) >= needed:
                        break
                else:
                    known[group.key] = found
            if not (total := total * found):
                break
        return total

    def _branches(self, state: State, at: int) -> Iterator[State]:
        for value in filter(state.domains[at].__contains__, self.choices[at]):
            self._choices_left -= 1
            if self._choices_left < 0:
                raise TooHardError(
                    f"The search for a variant that meets the constraints is over the limit of "
                    f"{MAX_CHOICES:,} tries. Pin some flags, or split a constraint that depends on many."
                )
            if chosen := narrowed(state, at, value):
                yield chosen


class _Group(NamedTuple):
    """Conditions that are joined by undecided variables."""

    conditions: tuple[Condition, ...]
    undecided: set[int]
    pivot: int  # the variable to decide first
    key: tuple[Any, ...]  # all that its solutions depend on


def _groups(state: State) -> list[_Group]:
    domains = state.domains
    joined: list[tuple[set[int], list[Condition]]] = []
    for condition in state.unmet:
        own, members, apart = {at for at in condition.variables if len(domains[at]) > 1}, [condition], []
        for undecided, others in joined:
            if own.isdisjoint(undecided):
                apart.append((undecided, others))
            else:
                own, members = own | undecided, others + members
        joined = [*apart, (own, members)]

    groups = []
    for undecided, members in joined:
        uses = Counter([at for condition in members for at in condition.variables])
        pivot = min([(len(domains[at]) / uses[at], at) for at in undecided])[1]
        rests = [(each, each.rest(tuple([domains[at] for at in each.variables]))) for each in members]
        key = tuple(rests), tuple([(at, domains[at]) for at in uses if at in undecided])
        groups.append(_Group(tuple(members), undecided, pivot, key))
    return groups


def narrowed(state: State, at: int, value: Any) -> State | None:
    """With this value, unless that is seen to fail. It has no witness, and may have no solution."""
    if value not in state.domains[at]:
        return None
    due = [condition for condition in state.unmet if at in condition.variables]
    return _revised(_put(state.domains, at, frozenset([value])), state.unmet, due)


def _revised(start: Domains, conditions: Sequence[Condition], first: Iterable[Condition]) -> State | None:
    """Narrowed by the `first` conditions, and by all whose variables that narrows."""
    domains, unmet, due = list(start), dict.fromkeys(conditions), dict.fromkeys(first)
    while due:
        condition, _ = due.popitem()
        if (revision := condition.revise(tuple([domains[at] for at in condition.variables]))) is None:
            return None
        if revision.is_met:
            del unmet[condition]
        for at, domain in zip(condition.variables, revision.domains, strict=True):
            if len(domain) < len(domains[at]):
                domains[at] = domain
                due |= {other: None for other in unmet if at in other.variables}
    return State(tuple(domains), tuple(unmet))


def any_point(domains: Domains) -> Point:
    return tuple(map(next, map(iter, domains)))


def _put(items: tuple[Any, ...], at: int, item: Any) -> tuple[Any, ...]:
    return (*items[:at], item, *items[at + 1 :])
