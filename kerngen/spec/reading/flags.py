"""Read the entries under `axes`, `tunables` and `specialise`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kerngen.errors import suggest
from kerngen.spec.document import Node
from kerngen.spec.dtypes import DTYPES, NARROW_FLOATS, suggest_name
from kerngen.spec.expression import Names, parse_expression
from kerngen.spec.flags import Flag, Value, spell
from kerngen.spec.specialise import MAX_SIZE, Size, Specialisation

_RUN_TOGETHER = re.compile(r"[\w.+-]+(, *[\w.+-]+)+|([0-9.+-]+|true|false)([ ;]+([0-9.+-]+|true|false))+")


def parse_flags(entries: Mapping[str, Node]) -> dict[str, Flag]:
    flags = {}
    for name, node in entries.items():
        values = tuple(item.value for item in listed_values(node))
        _check_values(name, values, node)
        flag = Flag(name, values, label=node.get("label").value)
        default = node.get("default")
        flags[name] = flag if default.value is None else replace(flag, default=value_of(flag, default))
    return flags


def value_of(flag: Flag, node: Node) -> Value:
    value = flag.find(node.value)
    if value is None:
        choices = suggest(node.value, map(spell, flag.values))
        raise node.place.error(f"{spell(node.value)} is not a value of '{flag.name}'. {choices}")
    if flag.find_strictly(node.value) is None:
        node.place.warn(
            f"'{flag.name}' holds numbers, so {spell(node.value)} is read as {value}. Write that."
        )
    return value


def size_groups(section: Node) -> list[dict[str, Node]]:
    """In a mapping each size is a group of its own. In a list each item is one."""
    if isinstance(section.value, list):
        return [group.entries() for group in section.elements()]
    return [{name: node} for name, node in section.entries().items()]


def is_fitted(size: Node) -> bool:
    return size.get("fit").value is not None


def parse_specialisation(groups: Iterable[Mapping[str, Node]], scalars: Names) -> Specialisation:
    parsed, seen = [], set()
    for group in groups:
        sizes = tuple(_size(name, node, scalars) for name, node in group.items())
        for size in sizes:
            place = group[size.name].place
            if size.name in seen:
                raise place.error(f"'{size.name}' is specialised twice. Remove one.")
            if len(size.values) != len(sizes[0].values):
                raise place.error(f"'{size.name}' goes with '{sizes[0].name}', so it needs as many values.")
            seen.add(size.name)
        parsed.append(sizes)
    return Specialisation(tuple(parsed))


def listed_values(node: Node) -> list[Node]:
    return (node.get("values") if isinstance(node.value, dict) else node).elements()


def _size(name: str, node: Node, scalars: Names) -> Size:
    for item in *listed_values(node), *node.get("default").elements():
        if type(item.value) is not int or abs(item.value) > MAX_SIZE:
            raise item.place.error(f"'{name}' is a size, so it takes whole numbers, not {item.value!r}.")
    values = tuple(item.value for item in listed_values(node))
    fit = parse_expression(node.get("fit"), scalars) if is_fitted(node) else None
    return Size(name, values, node.get("default").value, node.get("label").value, fit)


def _check_values(name: str, values: tuple[Value, ...], node: Node) -> None:
    """Any text is a legal value, so a slip of the hand would otherwise make one."""
    also_words = "bool", *NARROW_FLOATS  # as in [float16, tf32]
    holds_dtypes = name == "dtype" or any(value in DTYPES for value in values if value not in also_words)
    has_booleans = any(isinstance(value, bool) for value in values)
    for value in values:
        if isinstance(value, str) and _RUN_TOGETHER.fullmatch(value):
            raise node.place.error(f"'{value}' is read as one value. Write a list as [a, b].")
        if value not in DTYPES and holds_dtypes:
            raise node.place.error(f"unknown dtype '{value}'. {suggest_name(value, DTYPES)}")
        if not isinstance(value, bool) and has_booleans:
            advice = "Check the spelling, or quote true, false, yes, no, on and off to mean words."
            raise node.place.error(f"'{name}' mixes true or false with {value!r}. {advice}")
    if len(set(values)) < len(values):
        raise node.place.error(f"'{name}' lists a value twice. Remove one.")


def advised_values(flags: Mapping[str, Flag]) -> dict[str, tuple[Value, ...]]:
    """For advice, which a long list must not slow."""
    return {name: flag.values[:100] for name, flag in flags.items()}
