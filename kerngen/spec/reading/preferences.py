"""Read a family's rules under `prefers`, and the estimate by which some of them are compared."""

import keyword
from collections.abc import Sequence

from kerngen.device import Device
from kerngen.errors import suggest
from kerngen.spec.document import Node
from kerngen.spec.estimate import RESULT, Estimate
from kerngen.spec.expression import CONSTANTS, FUNCTIONS, Names, parse_expression
from kerngen.spec.family import ArrayFacts, Family, Preference
from kerngen.spec.reading.flags import advised_values, value_of


def parse_preferences(node: Node, family: Family) -> tuple[tuple[Preference, ...], Estimate | None]:
    rules = node.get("prefers").elements()
    first = family.algorithms[0]
    later = [*(name for name in family.flags if name not in family.axes), *first.derived, *first.let]
    names = Names({}, later, advised_values(family.axes)).plus([*family.axes, *first.scalars])
    names = names.plus(["device"], Device._fields)
    estimate = _estimate(node.get("estimate"), [rule for rule in rules if "with" in rule.value], names)

    names = names.plus([stride for array in first.arrays.values() for stride in array.stride_names])
    names = names.plus(family.array_roles, ArrayFacts._fields)
    return tuple(_preference(rule, family, names, estimate) for rule in rules), estimate


def _preference(rule: Node, family: Family, names: Names, estimate: Estimate | None) -> Preference:
    tunables = {name: flag for name, flag in family.flags.items() if name not in family.axes}
    use = {}
    for name, values in rule.get("use").entries().items():
        if name not in tunables:
            raise values.place.error(f"'{name}' is not a tunable. {suggest(name, tunables)}")
        use[name] = tuple(value_of(tunables[name], value) for value in values.elements())
    when = parse_expression(rule.get("when", True), names)
    if not (estimate and "with" in rule.value):
        return Preference(when, use)
    given = rule.get("with").entries()
    if missing := [name for name in estimate.constants if name not in given]:
        raise rule.get("with").place.error(
            f"this needs '{missing[0]}', which another rule gives the estimate."
        )
    return Preference(when, use, tuple(_number(given[name]) for name in estimate.constants))


def _estimate(section: Node, rules: Sequence[Node], names: Names) -> Estimate | None:
    if not rules:
        return None
    entries = section.entries()
    if RESULT not in entries:
        raise (
            rules[0]
            .get("with")
            .place.error(f"'with' needs the family's 'estimate', with a value '{RESULT}'.")
        )
    constants = {name: node for rule in rules for name, node in rule.get("with").entries().items()}
    taken = {"device", *FUNCTIONS, *CONSTANTS, *keyword.kwlist}
    for name, node in [*constants.items(), *entries.items()]:
        if name in taken:
            raise node.place.error(f"the name '{name}' is taken. Choose another.")
        taken.add(name)

    # The result comes last, so that it can use what an extension adds.
    values, names = {}, names.plus(constants)
    for name in sorted(entries, key=RESULT.__eq__):
        values[name], names = parse_expression(entries[name], names), names.plus([name])

    used = frozenset[str]().union(*(value.names for value in values.values()))
    for name in constants:
        if name not in used and not all(name in rule.get("with").value for rule in rules):
            raise constants[name].place.error(f"the estimate does not use '{name}'. {suggest(name, used)}")
    try:
        return Estimate(values, list(constants))
    except RecursionError:
        raise section.place.error("a value of the estimate is too long. Split it.") from None


def _number(node: Node) -> float:
    if not abs(node.value) < 1e300:
        raise node.place.error("this must be a finite number.")
    return float(node.value)
