"""Say which rule chose a variant, and why each rival lost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from kerngen.errors import ArgumentError, MatrixError
from kerngen.runtime.candidates import Request
from kerngen.runtime.selection import REACH, Choice, Rule, Selector, copies
from kerngen.runtime.winners import Record
from kerngen.spec.family import spell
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
    walk = selector.matrix.walk(request.family, request.axes, sizes=request.scalars)
    everyone = (each for each in walk if not each.pruned_by)
    rivals = list(islice((each for each in everyone if each != choice.variant), MAX_RIVALS + 1))
    reasons = {rival.name: _why_not(selector, request, choice, rival) for rival in rivals[:MAX_RIVALS]}

    reason = _REASONS[choice.rule]
    if choice.record:
        reason = f"{reason}: {_problem(choice.record, request)}."
        if choice.variant.tunables != choice.record.ranking[0].tunables:
            reason += " Those that were faster there are passed over, as below."
    notes = () if choice.rule == "pin" else tuple(_notes(selector, request, choice))
    return Explanation(choice.variant, choice.rule, reason, notes, reasons, len(rivals) <= MAX_RIVALS)


def _problem(record: Record, request: Request) -> str:
    other = {name: value for name, value in record.axes.items() if request.axes.get(name) != value}
    return f"{describe({**record.sizes, **other}) or 'its one problem'} on {record.card}"


def _notes(selector: Selector, request: Request, choice: Choice) -> Iterator[str]:
    own, device = selector.own, request.problem.device
    nearest = next(iter(own.near(request, any_card=False)), None)
    if complaint := selector.complaint(request):
        yield complaint
    elif nearest and nearest.record is not choice.record:
        subject = f"Your record for {_problem(nearest.record, request)}"
        if nearest in selector.own_records(request):
            yield f"{subject} names no variant that can serve here."
        else:
            yield f"{subject} is too far: a number of its class differs more than {2**REACH} times."
    if any((each.family, each.card) == (request.family.name, device.name) for each in own.set_aside):
        yield "Your records that were made with another --set, or without one, do not count."
    if choice.rule == "stale" and choice.record and choice.record not in own.records:
        yield f"kerngen's record is stale: {selector.shipped.staleness(choice.record, device)}."


def _why_not(selector: Selector, request: Request, choice: Choice, rival: Variant) -> str:
    if missed := {name: value for name, value in request.pins.items() if rival.params.get(name) != value}:
        return f"lacks the pinned {describe(missed)}"
    try:
        plan = request.plan(rival)
    except (ArgumentError, MatrixError) as refusal:
        return str(refusal).removeprefix(f"{rival.name} ").removesuffix(".")
    if selector.loader.lacks(rival, request.problem.device):
        return "is not in the bundle"
    if choice.record is None:
        return _less_preferred(request, choice.variant, rival)

    record = choice.record
    times = {selector.own.variant(record, each, request): each.microseconds for each in record.ranking}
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
