"""Write out the values that dots stand for, as in `[16, 32, 48, ... 256]` or `[16, 32, 64, ... 256]`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

from kerngen.spec.document import DOTS, MAX_VALUES, Node, read_scalar
from kerngen.spec.flags import is_number

_EXAMPLES = "as in 16, 32, 48, ... 256 or 16, 32, 64, ... 256"
_SECTIONS = "axes", "tunables", "specialise"


class SeriesError(ValueError):
    """Its text has no subject, so that a file's line or an option can go before it."""


class _Rule(NamedTuple):
    """Each term is the one before, times `ratio`, plus `step`."""

    ratio: Fraction
    step: Fraction

    def after(self, term: Fraction) -> Fraction:
        return term * self.ratio + self.step

    def reaches(self, start: Fraction, end: Fraction) -> bool:
        if self.step:
            return (steps := (end - start) / self.step) > 0 and steps.denominator == 1
        return end in self.between(start, end)

    def between(self, start: Fraction, end: Fraction) -> Iterator[Fraction]:
        """Those after `start`, as far as `end` and the limit allow."""
        low, high = sorted([start, end])
        for _ in range(MAX_VALUES + 1 if self.step else 256):
            if not low <= (start := self.after(start)) <= high:
                return
            yield start


def written_series(values: Sequence[Any], warn: Callable[[str], None]) -> list[Any]:
    """With numbers in place of dots. The three values before the dots, or else the two, give the rule."""
    items = [item for value in values for item in _parted(value, is_alone=len(values) == 1)]
    written: list[Any] = []
    for at, item in enumerate(items):
        written += _filling(written[-3:], items[at + 1 : at + 3], warn) if item is ... else [item]
        if len(written) > MAX_VALUES:
            raise SeriesError(f"has over the limit of {MAX_VALUES:,} values. Give fewer.")
    return written


def _parted(value: Any, is_alone: bool) -> list[Any]:
    """Dots with no comma beside them are read as part of a number's text, as is a list with no brackets."""
    if not (isinstance(value, str) and DOTS.search(value)) or (is_alone and "," not in value):
        return [value]
    words = [word.strip() for part in value.split(",") for word in DOTS.split(part)]
    items = [... if DOTS.fullmatch(word) else read_scalar(word) for word in words if word]
    is_series = {"...", "\u2026"} & {*words} or all(item is ... or is_number(item) for item in items)
    return items if is_series else [value]


def _filling(before: Sequence[Any], after: Sequence[Any], warn: Callable[[str], None]) -> list[Any]:
    if len(before) < 2 or not after or not all(map(_is_finite, [*before, after[0]])):
        raise SeriesError(f"needs two or three numbers before its dots and one after, {_EXAMPLES}.")
    terms, end = [Fraction(str(term)) for term in before], Fraction(str(after[0]))
    is_whole = all(isinstance(term, int) for term in [*before, after[0]])
    last, shown = terms[-1], ", ".join(map(str, before))

    def number(term: Fraction) -> int | float:
        return int(term) if is_whole else float(term)

    def example(rule: _Rule) -> str:
        first = [*before, *map(number, islice(rule.between(last, end), 1))]
        return ", ".join(map(str, first)) + ("" if first[-1] == after[0] else f", ... {after[0]}")

    if not (rules := _rules(terms)):
        raise SeriesError(f"has {shown} before its dots, with no common step or ratio. Write it {_EXAMPLES}.")
    reaching = [rule for rule in rules if rule.reaches(last, end)]
    if is_whole:
        reaching = [r for r in reaching if r.step or all(t.denominator == 1 for t in r.between(last, end))]
    if not reaching:
        raise SeriesError(f"never comes to {after[0]} by going on from {shown}. Check its last value.")

    if len(after) > 1 and _is_finite(after[1]):
        reaching = [rule for rule in reaching if rule.after(end) == Fraction(str(after[1]))] or reaching
    # Steps come first, since from a, 2a they give all that doubling does.
    rule, *others = reaching
    if others:
        warn(
            f"goes in steps of {number(rule.step)}, though a common ratio fits too. "
            f"Say which with a third value: {example(rule)} or {example(others[0])}."
        )
    return [number(term) for term in rule.between(last, end) if term != end]


def _is_finite(value: Any) -> bool:
    return is_number(value) and (isinstance(value, int) or math.isfinite(value))


def _rules(terms: Sequence[Fraction]) -> list[_Rule]:
    """Those that lead from each term to the next."""
    first, second = terms[:2]
    rules = [_Rule(Fraction(1), second - first)] if first != second else []
    if rules and first * second > 0:
        rules.append(_Rule(second / first, Fraction(0)))
    return [rule for rule in rules if rule.after(terms[-2]) == terms[-1]]


class FileSeries:
    """Writes out those of one file's flags, which share one limit."""

    def __init__(self) -> None:
        self._added = 0

    def in_matrix(self, root: Node) -> Node:
        return _changed(root, ["families"], lambda families: _each(families, self.in_holder))

    def in_holder(self, holder: Node) -> Node:
        """A family or an algorithm."""
        holder = _changed(holder, _SECTIONS, self._in_section)
        holder = _changed(holder, ["prefers"], lambda rules: _each(rules, self._in_rule))
        return _changed(holder, ["algorithms"], lambda algorithms: _each(algorithms, self.in_holder))

    def _in_rule(self, rule: Node) -> Node:
        return _changed(rule, ["use"], self._in_section)

    def _in_section(self, section: Node) -> Node:
        if isinstance(section.value, list):
            return _each(section, self._in_section)
        flags = {name: self._in_flag(name, flag) for name, flag in section.entries().items()}
        return replace(section, value=flags) if flags else section

    def _in_flag(self, name: str, flag: Node) -> Node:
        if isinstance(flag.value, dict):
            return _changed(flag, ["values"], lambda values: self._in_flag(name, values))
        items = flag.elements()
        given = [item if item.is_quoted else item.value for item in items]
        try:
            values = written_series(given, lambda slip: flag.place.warn(f"'{name}' {slip}"))
        except SeriesError as error:
            raise flag.place.error(f"'{name}' {error}") from None
        if values == given:
            return flag
        self._added += len(values)
        if self._added > MAX_VALUES:
            raise flag.place.error(f"the file's dots stand for over the limit of {MAX_VALUES:,} values.")
        nodes = [value if isinstance(value, Node) else Node(value, flag.place) for value in values]
        return Node(nodes, flag.place, 1 + len(nodes), 1)


def _changed(node: Node, keys: Sequence[str], change: Callable[[Node], Node]) -> Node:
    if not isinstance(node.value, dict):
        return node
    return replace(node, value={key: change(old) if key in keys else old for key, old in node.value.items()})


def _each(node: Node, change: Callable[[Node], Node]) -> Node:
    if isinstance(node.value, list):
        return replace(node, value=list(map(change, node.value)))
    return _changed(node, list(node.entries()), change)
