"""Sizes that are fixed in a variant's source: which values are listed, and which are asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from kerngen.spec.expression import Expression

Sizes = tuple[int, ...]

MAX_SIZE = 2**63 - 1


@dataclass(frozen=True)
class Size:
    """Any whole number will do for it. At its `default` it is left out of names."""

    name: str
    values: Sizes  # to list and sweep
    default: int | None = None
    label: str | None = None
    fit: Expression | None = None  # gives its value for a problem, if it is no argument


@dataclass(frozen=True)
class Specialisation:
    """The sizes of a group take their values together, by position. Groups are crossed."""

    groups: tuple[tuple[Size, ...], ...] = ()

    @cached_property
    def sizes(self) -> dict[str, Size]:
        return {size.name: size for group in self.groups for size in group}

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """The sizes that are not fitted, and that a problem must therefore have exactly."""
        return tuple(name for name, size in self.sizes.items() if not size.fit)

    def choices(self, wanted: Mapping[str, object]) -> list[tuple[Sizes, ...]]:
        """Each group's listed rows that have the wanted values. Where none has, those replace its own."""
        return [_rows(group, wanted) for group in self.groups]


def _rows(group: tuple[Size, ...], wanted: Mapping[str, object]) -> tuple[Sizes, ...]:
    listed = list(zip(*(size.values for size in group), strict=True))
    changed = [
        tuple(_whole(wanted.get(size.name, value)) for size, value in zip(group, row, strict=True))
        for row in listed
    ]
    known = set(listed)
    return tuple(dict.fromkeys([row for row in changed if row in known] or changed))


def _whole(value: object) -> int:
    assert isinstance(value, int)
    return int(value)
