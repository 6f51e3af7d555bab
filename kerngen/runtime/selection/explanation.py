"""Say which rule chose a variant, and why each rival lost."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from kerngen.errors import ArgumentError, MatrixError
from kerngen.runtime.selection.candidates import Query
from kerngen.runtime.selection.selector import REACH, Choice, Rule, Selector
from kerngen.runtime.selection.winners import WinnerRecord
from kerngen.spec.flags import spell
from kerngen.spec.variant import Variant, describe

MAX_RIVALS = 1000

_REASONS = {
    "pin": "No other variant has the pinned values.",
    "winner": "It is your stored winner for this size class",
    "nearest": "It is your stored winner for the nearest tuned class",
    "shipped": "It is kerngen's winner for the nearest class",
    "stale": "It is preferred as the winner of a stale record",
    "preference": "No stored winner serves, and it is the first in the matrix's order to accept the problem.",
}


@dataclass(frozen=True)
class Explanation:
    variant: Variant
    rule: Rule
    reason: str
    notes: tuple[str, ...]  # on the records and algorithms that were passed over
    rivals: Mapping[str, str]  # why each lost, by name
    is_complete: bool  # or there are more rivals than these

    def __str__(self) -> str:
        width = max(map(len, self.rivals), default=0)
        lines = [f"{self.variant.name} is chosen by the rule '{self.rule}'.", self.reason, *self.notes]
        lines += ["", "The others:"] if self.rivals else []
        lines += [f"  {name:<{width}}  {why}" for name, why in self.rivals.items()]
        return "\n".join(lines + ([] if self.is_complete else ["  ... and more."]))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))


def explain(selector: Selector, query: Query) -> Explanation:
    choice = next(selector.choices(query))
    shipped = selector.shipped(query.family.name)
    if choice.rule == "shipped" and choice.record and shipped.staleness(choice.record, query.problem.device):
        choice = choice._replace(rule="stale")
    walk = selector.matrix.walk(query.family, query.axes, sizes=query.scalars)
    everyone = (each for space in walk.spaces() for each in space.promising() if not each.pruned_by)
    rivals = list(islice((each for each in everyone if each != choice.variant), MAX_RIVALS + 1))
    reasons = {rival.name: _why_not(selector, query, choice, rival) for rival in rivals[:MAX_RIVALS]}

    reason = _REASONS[choice.rule]
    if choice.record:
        reason = f"{reason}: {_problem(choice.record, query)}."
        if not choice.variant.tunables.items() >= choice.record.ranking[0].tunables.items():
            reason += " Those that were faster there are passed over, as below."
    notes = () if choice.rule == "pin" else tuple(_notes(selector, query, choice))
    if fallback := selector.fallback(choice.variant, choice.plan, query.problem):
        notes += (f"What it cannot finish goes to its fallback, {fallback.variant.name}.",)
    if query.family.has_epilogue:
        unfit = [each.name for each in query.family.algorithms if not each.epilogue]
        notes += tuple(
            f"The algorithm {name} is ruled out: it has no place for the epilogue." for name in unfit
        )
    return Explanation(choice.variant, choice.rule, reason, notes, reasons, len(rivals) <= MAX_RIVALS)


def _problem(record: WinnerRecord, query: Query) -> str:
    other = {name: value for name, value in record.axes.items() if query.axes.get(name) != value}
    return f"{describe({**record.sizes, **other}) or 'its one problem'} on {record.card}"


def _notes(selector: Selector, query: Query, choice: Choice) -> Iterator[str]:
    own, device = selector.own, query.problem.device
    nearest = next(iter(own.near(query, math.inf)), None)
    if complaint := selector.complaint(query):
        yield complaint
    elif nearest and nearest.record is not choice.record:
        subject = f"Your record for {_problem(nearest.record, query)}"
        if nearest in selector.own_records(query):
            yield f"{subject} names no variant that can serve here."
        else:
            yield f"{subject} is too far: a number of its class differs more than {2**REACH} times."
    if any((each.family, each.card) == (query.family.name, device.name) for each in own.set_aside):
        yield "Your records that were made with another --set, or without one, do not count."
    if choice.rule == "stale" and choice.record and choice.record not in own.records:
        why = selector.shipped(query.family.name).staleness(choice.record, device)
        yield f"kerngen's record is stale: {why}."


def _why_not(selector: Selector, query: Query, choice: Choice, rival: Variant) -> str:
    if missed := {name: value for name, value in query.pins.items() if rival.params.get(name) != value}:
        return f"lacks the pinned {describe(missed)}"
    try:
        selector.fallback(rival, plan := query.plan(rival), query.problem)
    except (ArgumentError, MatrixError) as refusal:
        return str(refusal).removeprefix(f"{rival.name} ").removesuffix(".")
    if selector.loader.lacks(rival, query.problem.device):
        return "is not in the bundle"
    if why := selector.failing_call(plan, query.problem.device):
        return why
    if choice.record is None:
        return _less_preferred(choice, rival)

    record = choice.record
    times = {selector.own.variant(record, each, query): each.microseconds for each in record.ranking}
    if rival not in times:
        return "is not among that record's fastest"
    if extra := plan.copies - choice.plan.copies:
        return f"would need a copy of {' and '.join(sorted(extra))}"
    return f"took {times[rival] / times[choice.variant]:.2f} times as long there"


def _less_preferred(choice: Choice, rival: Variant) -> str:
    name, value = next(item for item in choice.variant.params.items() if rival.params.get(item[0]) != item[1])
    rule = next((rule for rule in choice.preferences if value in rule.use.get(name, ())), None)
    why = f"by the rule at {rule.when.place.file.name}:{rule.when.place.line}" if rule else "as declared"
    if rule and rule.constants is not None:
        why += ", the cheapest that can serve"
    return f"has {name}={spell(rival.params[name])}, which comes after {spell(value)} {why}"
