"""Variant names: readable C identifiers that parse back to their parameters.

A name is a stem, then one word for each remaining flag in the order of declaration. A word depends on
its own value alone, so adding or reordering values renames nothing.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from kerngen.errors import VariantError
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.family import Algorithm, Family
from kerngen.spec.flags import Flag, Value
from kerngen.spec.specialise import Size

Params = dict[str, Value]

_MAX_READINGS = 10_000


def name_of(family: Family, algorithm: Algorithm, params: Mapping[str, Value]) -> str:
    words = [_stem(family, params)]
    words += [_word(flag, params[flag.name]) for flag in _axes_after_stem(family)]
    words += [algorithm.label, *(_word(flag, params[flag.name]) for flag in _after_label(algorithm))]
    return "_".join(filter(None, words))


def name_parts(
    family: Family, algorithm: Algorithm
) -> Iterator[tuple[list[str], Callable[[Mapping[str, Value]], str]]]:
    """A name's stretches in order. Each has the flags, or the group of sizes, that it spells."""

    def words(flags: Sequence[Flag | Size], params: Mapping[str, Value]) -> str:
        return "".join(f"_{word}" for flag in flags if (word := _word(flag, params[flag.name])))

    yield [flag.name for flag in _axes_in_stem(family)], partial(_stem, family)
    yield from (([flag.name], partial(words, [flag])) for flag in _axes_after_stem(family))
    yield [], lambda _: algorithm.label and f"_{algorithm.label}"
    groups: list[Sequence[Flag | Size]] = [*algorithm.specialisation.groups]
    groups += ([flag] for flag in algorithm.tunables.values())
    for group in groups:
        yield [flag.name for flag in group], partial(words, group)


def likely_values(family: Family, name: str) -> dict[str, list[Value]]:
    """For a name that has no reading: each flag's values whose words it holds, the longest word first."""
    likely: dict[str, list[Value]] = {}
    for algorithm in family.algorithms:
        for flag in *family.axes.values(), *algorithm.tunables.values():
            held = {value: len(word) for value in flag.values if f"_{(word := _word(flag, value))}" in name}
            likely[flag.name] = sorted(held, key=held.__getitem__, reverse=True)
    return likely


def parse_name(family: Family, name: str) -> Iterator[tuple[Algorithm, Params]]:
    """Every reading of `name`, found word by word."""
    in_stem = _axes_in_stem(family)
    for values in itertools.product(*(flag.values for flag in in_stem)):
        start = {flag.name: value for flag, value in zip(in_stem, values, strict=True)}
        stem = _stem(family, start)
        if not name.startswith(stem):
            continue
        for axes, rest in _read(_axes_after_stem(family), name.removeprefix(stem)):
            for algorithm in family.algorithms:
                tail = _after(algorithm.label, rest)
                readings = [] if tail is None else _read(_after_label(algorithm), tail)
                yield from ((algorithm, start | axes | tunables) for tunables, left in readings if not left)


def _read(flags: Sequence[Flag | Size], text: str) -> list[tuple[Params, str]]:
    """The ways to read these flags from the start of `text`, each with the text left over."""
    readings: list[tuple[Params, str]] = [({}, text)]
    for flag in flags:
        readings = [
            (params | {flag.name: value}, rest)
            for params, left in readings
            for value in (flag.values if isinstance(flag, Flag) else _sizes_at(flag, left))
            if (rest := _after(_word(flag, value), left)) is not None
        ]
        if len(readings) > _MAX_READINGS:
            raise VariantError(
                f"'{flag.name}' and the flags before it share their words. Give each a 'label'."
            )
    return readings


def _sizes_at(size: Size, text: str) -> set[int]:
    """The values that `text` could start with."""
    values = [] if size.default is None else [size.default]
    if found := re.match(rf"_{_label(size)}(m?[0-9]{{1,19}})", text):
        values.append(int(found[1].replace("m", "-")))
    return set(values)


def _after(word: str, text: str) -> str | None:
    if not word:
        return text
    return text[len(word) + 1 :] if f"{text}_".startswith(f"_{word}_") else None


def _axes_in_stem(family: Family) -> list[Flag]:
    return [flag for flag in family.axes.values() if family.stem and flag.name in family.stem.names]


def _axes_after_stem(family: Family) -> list[Flag]:
    return [flag for flag in family.axes.values() if not family.stem or flag.name not in family.stem.names]


def _after_label(algorithm: Algorithm) -> list[Flag | Size]:
    return [*algorithm.specialisation.sizes.values(), *algorithm.tunables.values()]


def _label(flag: Flag | Size) -> str:
    return flag.name.replace("_", "") if flag.label is None else flag.label


def _stem(family: Family, params: Mapping[str, Value]) -> str:
    if family.stem is None:
        return family.name
    scope = {
        name: DTYPES[str(params[name])] if family.axes[name].is_dtype else params[name]
        for name in family.stem.names
    }
    stem = family.stem(scope)
    if not (isinstance(stem, str) and stem.isascii() and stem.isidentifier()):
        raise family.stem.place.error(f"'stem' must give a C identifier, not {stem!r}.")
    return stem


def _word(flag: Flag | Size, value: Value) -> str:
    label = _label(flag)
    if value == flag.default or (value is False and flag.default is None):
        return ""
    if isinstance(value, bool):
        return label if value else f"no{label}"
    if isinstance(value, str):
        return (flag.label or "") + re.sub(r"[^A-Za-z0-9]+", "_", value).strip("_")
    return label + str(value).replace("-", "m").replace(".", "p").replace("+", "")
