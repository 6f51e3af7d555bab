"""Say which rule chose a variant, and why each rival lost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from kerngen.errors import NotAcceptedError
from kerngen.runtime.candidates import Request
from kerngen.runtime.classes import sizes_of
from kerngen.runtime.selection import REACH, Choice, Rule, Selector, copies
from kerngen.runtime.winners import Record
from kerngen.spec.family import spell
from kerngen.spec.variant import Variant, describe

MAX_RIVALS = 1000

_OPENINGS = {
    "winner": "It is your stored winner for this size class",
    "nearest": "It is your stored winner for the nearest tuned class",
    "shipped": "It is kerngen's winner for the nearest class",
    "stale": "It is preferred as the winner of a stale record",
}


@dataclass(frozen=True)
class Explanation:
    variant: Variant
    rule: Rule
    reason: str
    notes: tuple[str, ...]  # on the records that were passed over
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


def explain(selector: Selector, request: Request) -> Explanation:
    choice = next(selector.choices(request))
    everyone = (each for each in selector.matrix.walk(request.family, request.axes) if not each.pruned_by)
    rivals = list(islice((each for each in everyone if each != choice.variant), MAX_RIVALS + 1))
    is_complete = len(rivals) <= MAX_RIVALS

    rule, notes = choice.rule, tuple(_notes(selector, request, choice))
    if (
        request.pins.keys() != request.axes.keys()
        and is_complete
        and not any(map(request.agrees_with, rivals))
    ):
        rule, reason, notes = "pin", "No other variant has the pinned values.", ()
    elif choice.record:
        reason = f"{_OPENINGS[rule]}: {_problem(choice.record, request)}."
        if _times(selector, choice)[choice.variant] != choice.record.ranking[0].microseconds:
            reason += " Those that were faster there cannot serve here."
    else:
        reason = "No stored winner serves, and it is the first in the matrix's order to accept the problem."
    reasons = {rival.name: _why_not(selector, request, choice, rival) for rival in rivals[:MAX_RIVALS]}
    return Explanation(choice.variant, rule, reason, notes, reasons, is_complete)


def _problem(record: Record, request: Request) -> str:
    other = {name: value for name, value in record.axes.items() if request.axes.get(name) != value}
    return f"{describe({**record.sizes, **other}) or 'its one problem'} on {record.card}"


def _notes(selector: Selector, request: Request, choice: Choice) -> Iterator[str]:
    device, within = request.problem.device, [record for _, record in selector.own_records(request)]
    for each in selector.own.near(request, any_card=False)[:1]:
        subject = f"Your record for {_problem(each.record, request)}"
        if each.record not in within:
            sizes = describe(sizes_of(request.family, request.scalars))
            yield f"{subject} is too far from {sizes}: a size differs more than {2**REACH} times."
        elif why := selector.own.staleness(each.record, device):
            yield f"{subject} is stale: {why}."
        elif each.record is not choice.record:
            yield f"{subject} names no variant that can serve here."
    if choice.rule == "stale" and choice.record and choice.record not in within:
        yield f"kerngen's record is stale: {selector.shipped.staleness(choice.record, device)}."


def _times(selector: Selector, choice: Choice) -> dict[Variant | None, float]:
    record, axes = choice.record, choice.variant.axes
    finishers = record.ranking if record else ()
    return {selector.own.variant(record, each, axes): each.microseconds for each in finishers if record}


def _why_not(selector: Selector, request: Request, choice: Choice, rival: Variant) -> str:
    if missed := {name: value for name, value in request.pins.items() if rival.params.get(name) != value}:
        return f"lacks the pinned {describe(missed)}"
    try:
        plan = request.plan(rival)
    except NotAcceptedError as refusal:
        return str(refusal).removeprefix(f"{rival.name} ").removesuffix(".")
    if selector.loader.lacks(rival, request.problem.device):
        return "is not in the bundle"
    if choice.record is None:
        return _less_preferred(request, choice.variant, rival)

    times = _times(selector, choice)
    if rival not in times:
        return "is not among that record's fastest"
    if extra := copies(plan) - copies(choice.plan):
        return f"would need a copy of {' and '.join(sorted(extra))}"
    return f"took {times[rival] / times[choice.variant]:.2f} times as long there"


def _less_preferred(request: Request, chosen: Variant, rival: Variant) -> str:
    name, value = next(item for item in chosen.params.items() if rival.params.get(item[0]) != item[1])
    rule = next((rule for rule in request.rules if value in rule.use.get(name, ())), None)
    why = f"by the rule at {rule.when.place.file.name}:{rule.when.place.line}" if rule else "as declared"
    return f"has {name}={spell(rival.params[name])}, which comes after {spell(value)} {why}"
