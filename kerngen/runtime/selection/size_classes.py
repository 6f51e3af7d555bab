"""Size classes, and how far one problem is from another."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from kerngen.errors import MatrixError
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.family import Family
from kerngen.spec.flags import Value

# In doublings, for a truth value, a word or an axis that differs.
_OTHER_CASE = 0.25

_REAL = int, float


class Position(NamedTuple):
    magnitudes: tuple[float, ...]  # to the base of 2
    cases: tuple[Any, ...]

    @property
    def size_class(self) -> "Position":
        return Position(tuple(map(round, self.magnitudes)), self.cases)

    def distance_by_cases(self, other: "Position") -> float:
        """In doublings."""
        return _OTHER_CASE * sum(ours != theirs for ours, theirs in zip(self.cases, other.cases, strict=True))


def sizes_of(family: Family, scalars: Mapping[str, Any]) -> dict[str, Any]:
    """The scalars by which a problem is known in a record."""
    return {
        name: value
        for name in family.args
        if name in family.planning_names and isinstance(value := scalars.get(name), _REAL)
        if abs(value) < 1e300
    }


def position_of(family: Family, axes: Mapping[str, Value], sizes: Mapping[str, Any]) -> Position | None:
    values = class_values(family, axes, sizes)
    return None if values is None else position_at(family, axes, values)


def class_values(family: Family, axes: Mapping[str, Value], sizes: Mapping[str, Any]) -> list[Any] | None:
    """None if the sizes are not those that the family's classes go by."""
    if (by := family.classes.by) is None:
        scalars = family.scalars
        whole = [
            name for name, kind in scalars.items() if kind.text in DTYPES and DTYPES[kind.text].is_integer
        ]
        if not (names := {*whole} & family.planning_names) <= sizes.keys():
            return None
        return [sizes[name] for name in whole if name in names]
    typed = {name: DTYPES[str(v)] if family.axes[name].is_dtype else v for name, v in axes.items()}
    scope = {**typed, **sizes}
    if not by.names <= scope.keys():
        return None
    try:
        return [str(value) if isinstance(value, list | tuple) else value for value in by(scope)]
    except MatrixError:  # such as a ratio of sizes on an empty problem, which must still run
        return None


def position_at(family: Family, axes: Mapping[str, Value], values: list[Any]) -> Position:
    # Each value takes a place in both, since an expression may give a number now and a word later.
    magnitudes: list[float] = []
    cases: list[Any] = []
    for value in values:
        is_number = type(value) in _REAL and abs(value) < math.inf
        magnitudes.append((math.log2(abs(value)) if value else -1) if is_number else 0)
        cases.append(None if is_number else str(value))
    return Position(tuple(magnitudes), (*cases, *map(axes.get, family.classes.across)))
