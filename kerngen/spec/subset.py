"""The variants that a pattern and some flag values pick, which may be far too many to list."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from kerngen.errors import VariantError
from kerngen.spec.reading.limits import MAX_LISTED, MAX_TRIED, figure
from kerngen.spec.spaces.space import FEW, Space
from kerngen.spec.variant import Variant, describe
from kerngen.spec.walk import Walk


class Subset:
    def __init__(self, walks: Sequence[Walk], named: Sequence[Variant]) -> None:
        """One walk for each family. A name picks the `named` alone, whose sizes need not be listed."""
        self.walks, self._named = walks, named

    @property
    def size(self) -> int:
        """Before pruning, and before a glob."""
        return sum(space.size for space in self.spaces())

    def variants(self) -> list[Variant]:
        if self._named:
            return unpruned(self._met())
        self._require_few(with_pruned=False)
        return unpruned(chain.from_iterable(space.promising() for space in self.spaces()))

    def pruned(self) -> list[Variant]:
        if not self._named:
            self._require_few(with_pruned=True)
        return [each for each in (self._met() if self._named else chain(*self.walks)) if each.pruned_by]

    def require(self, pick: Callable[[Space], Iterable[Variant]] | None = None) -> list[Variant]:
        """All, or those that `pick` gives for each algorithm. Raises rather than give none."""
        if pick and not self._named:
            variants = unpruned(chain.from_iterable(map(pick, self.spaces())))
        else:
            variants = self.variants()
        if not variants:
            reasons = "; ".join(dict.fromkeys(self._reasons()))
            raise VariantError(f"No variant matches: {reasons or 'see the names with kerngen list'}.")
        return variants

    def survey(self) -> tuple[list[Variant], str]:
        """All of a few variants, or else each algorithm's first. With words for how many there are."""
        if all(space.has_at_most(FEW) for space in self.spaces()):
            return (variants := self.variants()), f"{len(variants):,} variants"
        kept = ((each for each in space.promising() if not each.pruned_by) for space in self.spaces())
        return [
            first for each in kept for first in islice(each, 1)
        ], f"{figure(self.size)} combinations before pruning"

    def spaces(self) -> Iterator[Space]:
        return chain.from_iterable(walk.spaces() for walk in self.walks)

    def _met(self) -> list[Variant]:
        return [variant for walk in self.walks for variant in walk.in_order(self._named)]

    def _reasons(self) -> Iterator[str]:
        if self._named:
            yield from (str(variant.pruned_by) for variant in self._met())
            return
        for space in self.spaces():
            yield from space.conflict() or (str(variant.pruned_by) for variant in space.promising())

    def _require_few(self, with_pruned: bool) -> None:
        if (size := self.size) <= MAX_TRIED:
            return
        left = MAX_LISTED
        for space in self.spaces():
            if (count := space.count(left, with_pruned)) is None:
                families = [walk.family.name for walk in self.walks]
                subject = f"{families[0]} has" if len(families) == 1 else "These families have"
                advice = "a pattern or --where" if len(families) == 1 else "a family, a pattern or --where"
                cover = "" if with_pruned else ", or take --cover pairs"
                raise VariantError(
                    f"{subject} {figure(size)} combinations here, over the limit of {MAX_TRIED:,} for one "
                    f"listing. Narrow them to {MAX_LISTED:,} variants with {advice}{cover}."
                )
            left -= count


def unpruned(variants: Iterable[Variant]) -> list[Variant]:
    found: dict[str, Variant] = {}
    for variant in variants:
        if not variant.pruned_by and (twin := found.setdefault(variant.name, variant)) is not variant:
            raise name_clash(twin, variant)
    return list(found.values())


def name_clash(first: Variant, second: Variant) -> Exception:
    both = " and ".join(f"{variant.family} ({describe(variant.params)})" for variant in (first, second))
    advice = "Give a flag a 'label', or change the family's 'stem'."
    return second.definition.place.error(f"{both} are both named {first.name}. {advice}")
