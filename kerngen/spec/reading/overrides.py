"""The values that a caller gives a flag in place of its own, read as the kind that the flag holds."""

import math
import numbers
import warnings
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from kerngen.errors import KerngenWarning, VariantError, suggest
from kerngen.spec.diagnostics.typography import odd_character
from kerngen.spec.document import DOTS, MAX_VALUES, Node, read_scalar
from kerngen.spec.dtypes import DTYPES, dtype_name, suggest_name
from kerngen.spec.flags import Flag, Value, distinct, is_number, read_size, spell
from kerngen.spec.reading.extend import flags_of
from kerngen.spec.reading.flags import listed_values, size_groups
from kerngen.spec.reading.holders import holders_of


def read_overrides(families: Mapping[str, Node], overrides: Mapping[str, Any]) -> dict[str, list[Value]]:
    """As plain values, which winners and bundles store. Reading them again changes nothing."""
    declared: dict[str, list[Value]] = {}
    sizes: set[str] = set()
    for family in families.values() if overrides else ():
        for holder in holders_of(family):
            sizes.update(*size_groups(holder.get("specialise")))
        for name, node in flags_of(family):
            declared.setdefault(name, []).extend(item.value for item in listed_values(node))

    read: dict[str, list[Value]] = {}
    for name, given in overrides.items():
        if name not in declared:
            raise VariantError(f"No family has a flag '{name}' to set. {suggest(name, declared)}")
        flag, values = Flag(name, distinct(declared[name])), _listed(name, given)
        read[name] = [read_size(name, value) if name in sizes else _value(flag, value) for value in values]
    return read


def as_options(overrides: Mapping[str, Iterable[Value]]) -> list[str]:
    """The words that give them on a command line."""
    settings = (f"{flag}={','.join(map(spell, values))}" for flag, values in overrides.items())
    return [word for setting in settings for word in ("--set", setting)]


def _listed(name: str, given: Any) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    is_several = is_several and getattr(given, "ndim", None) != 0
    values = list(islice(given, MAX_VALUES + 1)) if is_several else [given]
    if not values:
        raise VariantError(f"{name} must be set to one or more numbers, words or booleans, not {given!r}.")
    if len(values) > MAX_VALUES:
        raise VariantError(f"The values for {name} are over the limit of {MAX_VALUES:,}. Give fewer.")
    return _written_out(name, values)


def _written_out(name: str, values: list[Any]) -> list[Any]:
    """With numbers in place of any dots."""
    if not any(value is ... or (isinstance(value, str) and DOTS.search(value)) for value in values):
        return values
    from kerngen.spec.reading.series import SeriesError, written_series

    read = [read_scalar(str(value).strip()) for value in values]
    given = [number if is_number(number) else value for number, value in zip(read, values, strict=True)]
    try:
        return written_series(given, lambda slip: warnings.warn(f"{name} {slip}", KerngenWarning, 1))
    except SeriesError as error:
        raise VariantError(f"{name} {error}") from None


def _value(flag: Flag, given: Any) -> Value:
    if (known := flag.find_strictly(given)) is not None:
        return known
    if flag.is_dtype:
        if (name := dtype_name(given)) not in DTYPES:
            raise VariantError(f"{flag.name} cannot be {given!r}. {suggest_name(given, DTYPES)}")
        return name

    kinds = set(map(type, flag.values))
    value = read_scalar(given) if isinstance(given, str) else given
    if kinds == {bool}:
        return Flag(flag.name, (True, False)).require(given)
    if is_number(value):
        # A template prints 2 and 2.0 as numbers of different C types, so the flag keeps its own.
        if isinstance(value, numbers.Integral) and kinds != {float}:
            return int(value)
        number = read_scalar(str(value))  # by its digits, as a float32 of 0.1 widens to another number
        if is_number(number) and math.isfinite(number):
            return int(number) if kinds == {int} and number == int(number) else float(number)
    if str in kinds and isinstance(given, str) and not odd_character(given):
        return given
    wanted = "numbers or words" if str in kinds else "numbers"
    advice = odd_character(str(given)) or f"Its own are {', '.join(map(spell, flag.values[:30]))}."
    raise VariantError(f"{flag.name} must be set to {wanted}, not {given!r}. {advice}")
