"""Stored winners, held against a matrix as it is now: which are near a problem, and which are stale."""

import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from kerngen.device import Device
from kerngen.errors import MatrixError, VariantError
from kerngen.runtime.binaries.loader import Loader
from kerngen.runtime.selection.candidates import Pairs, Query
from kerngen.runtime.selection.size_classes import Position, class_values, position_at, position_of, sizes_of
from kerngen.runtime.selection.winners import RankedVariant, WinnerRecord
from kerngen.spec.family import Family
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant, describe
from kerngen.spec.walk import allowed
from kerngen.symbolic import opaque

_KEPT_CLASSES = 4096

Group = tuple[Family, Pairs, Device]  # with the axes that records do not reach across


class Neighbour(NamedTuple):
    record: WinnerRecord
    is_same_class: bool
    distance: float  # in doublings, summed


class WinnerIndex:
    """The records of one file. It keeps no more than a few values for each of them."""

    def __init__(
        self, matrix: Matrix, loader: Loader, records: Iterable[WinnerRecord], is_shipped: bool = False
    ) -> None:
        """Shipped ones serve any card of their capability, and any value of an added axis."""
        self.records: list[WinnerRecord] = []
        self.set_aside: list[WinnerRecord] = []  # made with other overrides
        for record in records:
            (self.records if record.overrides == matrix.overrides else self.set_aside).append(record)
        self._matrix, self._is_shipped = matrix, is_shipped
        self._provenance = lru_cache(None)(loader.provenance)
        self._placed = lru_cache(None)(self._place)
        self._shortlist = lru_cache(_KEPT_CLASSES)(self._find_shortlist)
        self._near = opaque(lru_cache(_KEPT_CLASSES, typed=True)(self._find_near))
        self.staleness = lru_cache(None)(self._find_staleness)
        self._variant = lru_cache(_KEPT_CLASSES)(self._find_variant)

    def near(self, query: Query, reach: float) -> list[Neighbour]:
        """Those within `reach` doublings in each number, nearest first."""
        if not self.records:
            return []
        family, axes = query.family, query.axes
        fixed = tuple([item for item in axes.items() if item[0] not in family.classes.across])
        if not self._placed(*(group := (family, fixed, query.problem.device))):
            return []
        values = class_values(family, axes, sizes_of(family, query.scalars))
        return [] if values is None else self._near(group, tuple(axes.items()), reach, *values)

    def _find_near(self, group: Group, axes: Pairs, reach: float, *values: Any) -> list[Neighbour]:
        here = position_at(group[0], dict(axes), [*values])
        found = []
        for record, magnitudes, is_same_class, extra in self._shortlist(group, here.size_class, reach):
            gaps = list(map(abs, map(operator.sub, here.magnitudes, magnitudes)))
            if not gaps or max(gaps) <= reach:
                found.append(Neighbour(record, is_same_class, sum(gaps) + extra))
        return sorted(found, key=lambda each: (not each.is_same_class, each.distance))

    def unplaced(self, family: Family, device: Device) -> WinnerRecord | None:
        """One for this card that can be near no problem, as the family is now."""
        placed = {record for record, *_ in self._placed(family, (), device)}
        own = (each for each in self.records if (each.family, each.card) == (family.name, device.name))
        return next((record for record in own if record not in placed), None)

    def variant(
        self, record: WinnerRecord, ranked: RankedVariant, query: Query | None = None
    ) -> Variant | None:
        """For the record's own problem or for this one, if the matrix still has it."""
        axes, sizes = (query.axes, query.scalars) if query else (record.axes, record.sizes)
        if (family := self._matrix.families.get(record.family)) is None:
            return None
        if self._is_shipped and not query:
            axes = {**{name: axis.values[0] for name, axis in family.axes.items()}, **axes}
        fixed = tuple((name, int(size)) for name, size in family.fixed_sizes(sizes).items())
        return self._variant(family, tuple({**axes, **ranked.tunables}.items()), fixed)

    def _find_staleness(self, record: WinnerRecord, device: Device, by_compiler: bool = True) -> str | None:
        """Why its winner can no longer be said to be right and fastest."""
        winner = record.ranking[0]
        if (variant := self.variant(record, winner)) is None:
            return f"the matrix no longer has {describe({**record.axes, **winner.tunables})}"
        if position_of(variant.definition, variant.axes, record.sizes) is None:
            return "its sizes are not those that the family's classes go by"
        for ranked in record.ranking:
            variant = self.variant(record, ranked)
            if variant and (provenance := self._provenance(variant, device)):
                if provenance.source != ranked.source:
                    return f"the source of {variant.name} has changed"
                if by_compiler and provenance.compiler != record.compiler:
                    return f"it was compiled by {record.compiler}, not {provenance.compiler}"
        return None

    def _find_shortlist(
        self, group: Group, size_class: Position, reach: float
    ) -> list[tuple[WinnerRecord, tuple[float, ...], bool, float]]:
        """Those that a problem of this class could reach, with the part of the distance that it fixes."""
        return [
            (record, there.magnitudes, there.size_class == size_class, size_class.distance_by_cases(there))
            for record, there in sorted(self._placed(*group), key=lambda each: each[0].subject)
            if all(
                abs(gap) <= reach + 0.5 for gap in map(operator.sub, size_class.magnitudes, there.magnitudes)
            )
        ]

    def _place(self, family: Family, fixed: Pairs, device: Device) -> list[tuple[WinnerRecord, Position]]:
        placed, added = [], dict(fixed if self._is_shipped else ())
        for record in self.records:
            is_kin = self._is_shipped and record.capability == device.capability and not device.emulated
            if record.family == family.name and (is_kin or record.card == device.name):
                with suppress(VariantError, MatrixError):  # the family has changed too much
                    axes = family.axes_of({**added, **family.read_flags(record.axes)})
                    if set(fixed) <= axes.items() and (there := position_of(family, axes, record.sizes)):
                        placed.append((record, there))
        return placed

    def _find_variant(self, family: Family, params: Pairs, sizes: Pairs) -> Variant | None:
        try:
            return next(
                allowed(self._matrix.walk(family, family.read_flags(dict(params)), sizes=dict(sizes)))
            )
        except VariantError:
            return None
