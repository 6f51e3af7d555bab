"""Choose a variant: by the caller's pins, then by stored winners, then as the matrix file prefers."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from kerngen.device import Device
from kerngen.errors import KerngenError, KerngenWarning, NotAcceptedError, VariantError, suggest
from kerngen.runtime.binaries.loader import Loader
from kerngen.runtime.call import Problem, split_pins
from kerngen.runtime.planning.placement import device_problem
from kerngen.runtime.planning.plan import Plan
from kerngen.runtime.planning.steps import Delegation, step_error
from kerngen.runtime.selection.candidates import (
    Query,
    Rules,
    Wanted,
    accepting,
    follows_cheapest,
    preferred_by,
    read_query,
)
from kerngen.runtime.selection.winner_index import Neighbour, WinnerIndex
from kerngen.runtime.selection.winners import WinnerRecord, shipped_records
from kerngen.spec.document import builtin_matrix
from kerngen.spec.family import Family
from kerngen.spec.flags import Value
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.variant import Variant, describe
from kerngen.spec.walk import allowed

Rule = Literal["pin", "winner", "nearest", "shipped", "stale", "preference"]

# In doublings of any one size. Further off, a winner says less than the family's own rules.
REACH = 2
# Shipped records are kept only where they beat the rules, often by a wave of blocks that fits just there.
SHIPPED_REACH = 1 / 16

_KEPT_WALKS, _REMEMBERED_REFUSALS = 4096, 16

Refusals = tuple[frozenset[str] | None, ...]


class Choice(NamedTuple):
    variant: Variant
    plan: Plan
    rule: Rule
    record: WinnerRecord | None = None
    preferences: Rules = ()  # by which it was chosen


class Selector:
    """Reads the winners when it first needs them, and never again."""

    def __init__(
        self,
        matrix: Matrix,
        loader: Loader,
        read_own: Callable[[], list[WinnerRecord]] = list,
        read_shipped: Callable[[str], list[WinnerRecord]] = lambda family: [],
    ) -> None:
        self.matrix, self.loader, self._read_own, self._read_shipped = matrix, loader, read_own, read_shipped
        self._has_warned: set[str] = set()
        self._shipped: dict[str, WinnerIndex] = {}
        self._others: dict[Path, Selector] = {}
        self._after = lru_cache(_KEPT_WALKS)(self._find_after)
        self._is_pinned = lru_cache(_KEPT_WALKS)(self._find_if_pinned)

    @cached_property
    def own(self) -> WinnerIndex:
        return WinnerIndex(self.matrix, self.loader, self._read_own())

    def shipped(self, family: str) -> WinnerIndex:
        if family not in self._shipped:
            self._shipped[family] = WinnerIndex(
                self.matrix, self.loader, self._read_shipped(family), is_shipped=True
            )
        return self._shipped[family]

    def for_step(self, step: Delegation) -> "Selector":
        """That of this matrix, or of the file that names the plan, or of the built-ins."""
        holders = (each for each in self._within_reach(step) if step.family in each.matrix.families)
        if (selector := next(holders, None)) is None:
            known = [name for each in self._within_reach(step) for name in each.matrix.families]
            raise step_error(step.origin, f"the unknown family '{step.family}'", suggest(step.family, known))
        # A plan that was written for the family behind it would get other results.
        if selector.matrix.family(step.family).has_epilogue and (other := next(holders, None)):
            advice = (
                f"It hides the one in {other.matrix.file}, which the plan may mean. Give it another name."
            )
            raise step_error(step.origin, f"a call of {step.family}, which has an epilogue", advice)
        return selector

    def _within_reach(self, step: Delegation) -> Iterator["Selector"]:
        yield self
        seen = {self.matrix.path.resolve()}
        for file in step.origin.place.matrix_file, builtin_matrix():
            if file != self.matrix.file and file.resolve() not in seen:
                seen.add(file.resolve())
                if file not in self._others:
                    matrix = load(file)
                    self._others[file] = Selector(matrix, self.loader, list, partial(shipped_records, matrix))
                yield self._others[file]

    def query(self, family: Family, pins: Mapping[str, Value], problem: Problem) -> Query:
        return read_query(self.matrix, family, pins, problem)

    def choose(self, query: Query) -> Choice:
        """Warns, once for each family, of a stale winner that would have had a say."""
        choice, name = next(self.choices(query)), query.family.name
        may_warn = choice.rule != "pin" and self.own.records and name not in self._has_warned
        if may_warn and (complaint := self.complaint(query)):
            self._has_warned.add(name)
            advice = "It serves as a preference at most. Tune again. kerngen winners lists all stale ones."
            warnings.warn(f"{complaint} {advice}", KerngenWarning, stacklevel=1)
        return choice

    def choices(self, query: Query) -> Iterator[Choice]:
        """Best first, and perhaps more than once. Raises, with the reasons, rather than give none."""
        device, found, refusal, last = query.problem.device, False, None, []
        for choice in self._ranked(query):
            if self.loader.lacks(choice.variant, device):
                continue
            try:
                self.fallback(choice.variant, choice.plan, query.problem)
            except NotAcceptedError as error:
                refusal = refusal or str(error)
                continue
            found = True
            if self.failing_call(choice.plan, device):
                last.append(choice)  # whose record names the step at fault
            else:
                yield choice
        yield from last
        if not found:
            if refusal:
                raise NotAcceptedError(refusal)
            best = next(self._by_winners(query), None) or next(accepting(self.matrix, query))
            raise VariantError(self.loader.lacks(best[0], device))

    def failing_call(self, plan: Plan, device: Device) -> str | None:
        """Why a family that the plan calls cannot serve, as in a bundle that lacks it. Each is tried once."""
        for name, step in {step.family: step for step in plan.delegations}.items():
            try:
                selector = self.for_step(step)
                pins, scalars = split_pins(family := selector.matrix.family(name), dict(step.keywords))
                layouts = [(key, part.layout._replace(on_host=False)) for key, part in step.parts.items()]
                query = selector.query(family, pins, device_problem(family, layouts, scalars, device))
                if all(self.loader.lacks(each.variant, device) for each in selector._ranked(query)):
                    return f"calls {name}, and the bundle has no variant for that call"
            except KerngenError as error:
                return f"cannot call {name}: {str(error).removesuffix('.')}"
        return None

    def fallback(self, variant: Variant, plan: Plan, problem: Problem) -> Choice | None:
        """The best variant of the plan's fallback, if it has one. Raises if none can take over from it."""
        if not plan.fallback:
            return None
        family, (name, pins, handed) = variant.definition, plan.fallback
        try:
            seen = plan.as_seen(problem, dict(problem.layouts))
            for choice in self.choices(
                self.query(family, family.read_flags(pins | {"algorithm": name}), seen)
            ):
                taken = {each.name for step in choice.plan.launches for each in step.entry.given}
                is_alike = all(plan.scratch[each][:2] == choice.plan.scratch[each][:2] for each in handed)
                if handed and is_alike and (handed <= taken or not choice.plan.steps):
                    return choice
            why = "No variant of it takes optional scratch of the same name, type and shape."
        except (NotAcceptedError, VariantError) as error:
            why = str(error)
        raise NotAcceptedError(f"{variant.name} needs its fallback, {name}. {why}")

    def complaint(self, query: Query) -> str | None:
        """That the user's nearest record is stale, or one that can no longer be placed."""
        device, nearest = query.problem.device, next(iter(self.own_records(query)), None)
        for record in nearest and nearest.record, self.own.unplaced(query.family, device):
            if record and (why := self.own.staleness(record, device)):
                return f"Your winner for {record.family} at {describe(record.sizes)} is stale: {why}."
        return None

    def own_records(self, query: Query) -> list[Neighbour]:
        """The user's that are near enough to count, nearest first."""
        return self.own.near(query, REACH if query.family.prefers else math.inf)

    def _ranked(self, query: Query) -> Iterator[Choice]:
        if len(query.pins) > len(query.axes) and self._is_pinned(query.family, query.wanted):
            yield Choice(*next(accepting(self.matrix, query)), "pin")
            return
        yield from self._by_winners(query)
        yield from self._by_rules(query)

    def _by_rules(self, query: Query) -> Iterator[Choice]:
        """If the cheapest rule cannot be followed, the next cheapest takes its place."""
        rules, held = query.rules, self.loader.held(query.problem.device)
        pairs = self._accepting(query, rules) if held is None else self._among(held, query, rules)
        if (first := next(pairs, None)) and not follows_cheapest(first[0], rules):
            yield from self._by_rules(replace(query, passed_over=query.passed_over + 1))
        elif first:
            yield from (Choice(*pair, "preference", preferences=rules) for pair in chain([first], pairs))

    def _among(self, held: list[Variant], query: Query, rules: Rules) -> Iterator[tuple[Variant, Plan]]:
        for variant in query.walk(self.matrix, preferred_by(rules)).in_order(held):
            with suppress(NotAcceptedError):
                yield variant, query.plan(variant)

    def _accepting(self, query: Query, rules: Rules) -> Iterator[tuple[Variant, Plan]]:
        """As `accepting`, but the walk to the first is remembered, so that only plans are worked out anew."""
        refusals, refused = Refusals(), {}
        while len(refusals) < _REMEMBERED_REFUSALS:
            if (variant := self._after(query.family, query.wanted, rules, refusals)) is None:
                break
            try:
                plan = query.plan(variant)
            except NotAcceptedError as refusal:
                refusals, refused[variant] = (*refusals, refusal.names), (refusal.names, str(refusal))
            else:
                yield variant, plan
                break
        yield from accepting(self.matrix, query, refused=refused)

    def _find_after(self, family: Family, wanted: Wanted, rules: Rules, refusals: Refusals) -> Variant | None:
        """The one that the walk comes to when those before it have failed tests of these names."""
        walk = self.matrix.walk(family, dict(wanted[0]), preferred_by(rules), dict(wanted[1]))
        for at, variant in enumerate(allowed(walk)):
            if at == len(refusals):
                return self.matrix.keep(variant)
            walk.rule_out(variant, variant.params if (names := refusals[at]) is None else names)
        return None

    def _find_if_pinned(self, family: Family, wanted: Wanted) -> bool:
        walk = self.matrix.walk(family, dict(wanted[0]), sizes=dict(wanted[1]))
        return len(list(islice(allowed(walk), 2))) == 1

    def _by_winners(self, query: Query) -> Iterator[Choice]:
        device, stale = query.problem.device, []
        for record, is_same_class, _ in self.own_records(query):
            if self.own.staleness(record, device):
                stale.append((self.own, record))
            else:
                yield from _from_record(query, "winner" if is_same_class else "nearest", self.own, record)
        shipped = self.shipped(query.family.name)
        for record, *_ in shipped.near(query, SHIPPED_REACH)[:1]:
            # To find out takes its variants' sources, and matters only if it would then come after another.
            if stale and shipped.staleness(record, device):
                stale.append((shipped, record))
            else:
                yield from _from_record(query, "shipped", shipped, record)
        for winners, record in stale:
            yield from _from_record(query, "stale", winners, record)


def _from_record(query: Query, rule: Rule, winners: WinnerIndex, record: WinnerRecord) -> Iterator[Choice]:
    """Those that may take the problem. One that would need more copies than another comes after it."""
    later = []
    for ranked in record.ranking:
        variant = winners.variant(record, ranked, query)
        if variant and query.agrees_with(variant):
            with suppress(NotAcceptedError):
                if (choice := Choice(variant, query.plan(variant), rule, record)).plan.copies:
                    later.append(choice)
                else:
                    yield choice
    yield from sorted(later, key=lambda choice: len(choice.plan.copies))
