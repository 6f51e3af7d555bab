"""Choose a variant: by the caller's pins, then by stored winners, then as the matrix file prefers."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from kerngen.errors import KerngenWarning, NotAcceptedError, VariantError
from kerngen.runtime.candidates import Request, accepting
from kerngen.runtime.loader import Loader
from kerngen.runtime.plan import Plan
from kerngen.runtime.standings import Standings
from kerngen.runtime.winners import Record
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant, describe

Rule = Literal["pin", "winner", "nearest", "shipped", "stale", "preference"]

# In doublings of any one size. Further off, a winner says less than the family's own rules.
REACH = 2


class Choice(NamedTuple):
    variant: Variant
    plan: Plan
    rule: Rule
    record: Record | None = None


class Selector:
    """Reads the winners when it first needs them, and never again."""

    def __init__(
        self,
        matrix: Matrix,
        loader: Loader,
        read_own: Callable[[], list[Record]],
        read_shipped: Callable[[], list[Record]],
    ) -> None:
        self.matrix, self.loader, self._read_own, self._read_shipped = matrix, loader, read_own, read_shipped
        self._has_warned: set[str] = set()

    @cached_property
    def own(self) -> Standings:
        return Standings(self.matrix, self.loader, self._read_own())

    @cached_property
    def shipped(self) -> Standings:
        return Standings(self.matrix, self.loader, self._read_shipped())

    def choose(self, request: Request) -> Choice:
        """Warns, once for each family, if the user's nearest winner is stale."""
        name, device = request.family.name, request.problem.device
        for _, record in self.own_records(request)[:1]:
            if name not in self._has_warned and (why := self.own.staleness(record, device)):
                self._has_warned.add(name)
                subject = f"The stored winner for {name} at {describe(record.sizes)} is stale: {why}."
                advice = "It serves only as a preference. Tune again. kerngen winners lists all stale ones."
                warnings.warn(f"{subject} {advice}", KerngenWarning, stacklevel=1)
        return next(self.choices(request))

    def choices(self, request: Request) -> Iterator[Choice]:
        """Best first, and perhaps more than once. Raises, with the reasons, rather than give none."""
        lack, found = None, False
        for choice in self._ranked(request):
            if missing := self.loader.lacks(choice.variant, request.problem.device):
                lack = lack or missing
            else:
                found = True
                yield choice
        if not found:
            raise VariantError(lack)

    def own_records(self, request: Request) -> list[tuple[Rule, Record]]:
        """The user's that are near enough to count, nearest first."""
        reach = REACH if request.family.prefers else math.inf
        return [
            ("winner" if each.is_same_class else "nearest", each.record)
            for each in self.own.near(request, any_card=False)
            if each.widest_gap <= reach
        ]

    def _ranked(self, request: Request) -> Iterator[Choice]:
        device, stale = request.problem.device, []
        for rule, standings, record in self._records(request):
            if standings.staleness(record, device):
                stale.append((standings, record))
            else:
                yield from _finishers(request, rule, standings, record)
        for standings, record in stale:
            yield from _finishers(request, "stale", standings, record)
        for variant, plan in accepting(self.matrix, request):
            yield Choice(variant, plan, "preference")

    def _records(self, request: Request) -> Iterator[tuple[Rule, Standings, Record]]:
        for rule, record in self.own_records(request):
            yield rule, self.own, record
        for nearest in self.shipped.near(request, any_card=True)[:1]:
            yield "shipped", self.shipped, nearest.record


def copies(plan: Plan) -> set[str]:
    """The arrays that go through a temporary."""
    return {name for name, placement in plan.arrays.items() if placement.offset is not None}


def _finishers(request: Request, rule: Rule, standings: Standings, record: Record) -> list[Choice]:
    """Those that may take the problem. One that would need more copies than another comes after it."""
    choices = []
    for finisher in record.ranking:
        variant = standings.variant(record, finisher, request.axes)
        if variant and request.agrees_with(variant):
            with suppress(NotAcceptedError):
                choices.append(Choice(variant, request.plan(variant), rule, record))
    return sorted(choices, key=lambda choice: len(copies(choice.plan)))
