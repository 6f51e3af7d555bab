"""A loaded matrix file: find variants by flags, by pattern or by name."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from kerngen.errors import VariantError, suggest
from kerngen.spec.document import Node, builtin_folder, is_builtin
from kerngen.spec.family import Family
from kerngen.spec.flags import Value
from kerngen.spec.naming import likely_values, parse_name
from kerngen.spec.reading.extend import Overrides, with_overrides
from kerngen.spec.reading.families import Families, names_files
from kerngen.spec.reading.overrides import read_overrides
from kerngen.spec.reading.parse import parse_family
from kerngen.spec.render import Renderer
from kerngen.spec.spaces.space import FEW, Pattern
from kerngen.spec.subset import Subset, name_clash
from kerngen.spec.variant import Variant
from kerngen.spec.walk import Walk, allowed

T = TypeVar("T")

_KEPT_VARIANTS = 1024


def load(path: str | os.PathLike[str] | None = None, *, overrides: Overrides | None = None) -> "Matrix":
    """Read and check a matrix file, or a folder's `variants.yaml`. With no path, the built-in one.

    A family that is given by the names of files is read and checked when it is first used.
    `overrides` gives flags other values, as in `{"tile": [8, 48]}`.
    """
    file = builtin_folder() if path is None else Path(path)
    return Matrix(file / "variants.yaml" if file.is_dir() else file, overrides or {})


class _OnDemand(Mapping[str, T]):
    """Makes each value when it is first asked for. Threads that race get the same one."""

    def __init__(self, names: Collection[str], make: Callable[[str], T]) -> None:
        self._names, self._make = names, make
        self._made: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._made:
            if name not in self._names:
                raise KeyError(name)
            self._made.setdefault(name, self._make(name))
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Matrix:
    def __init__(self, file: Path, overrides: Overrides, nodes: Mapping[str, Node] | None = None) -> None:
        """Given the `nodes` of another matrix, it reads no file."""
        self.file, self.renderer = file, Renderer(file.parent)
        self._reader: Families | None = None
        if nodes is None:
            self._reader = Families(file)
            nodes = _OnDemand(self._reader.declared, self._reader.whole)
            if overrides:  # a flag may be any family's
                overrides = read_overrides(nodes, overrides)
                nodes = with_overrides(nodes, overrides)
        self.nodes: Mapping[str, Node] = nodes
        self.overrides = {flag: list(values) for flag, values in overrides.items()}
        self.families: Mapping[str, Family] = _OnDemand(nodes, lambda name: parse_family(name, nodes[name]))

        declared = self._reader.declared if self._reader and not overrides else nodes
        self._at_hand = dict.fromkeys(name for name, node in declared.items() if not names_files(node))
        for mapping in self.nodes, self.families:  # the limit on size comes before any parsing
            for name in self._at_hand:
                mapping[name]

        # Gives the first of equal variants, with all that it has worked out.
        self.keep = lru_cache(_KEPT_VARIANTS)(_same)

    @cached_property
    def files(self) -> list[Path]:
        """With all that it includes or extends."""
        return self._reader.files() if self._reader else []

    @property
    def path(self) -> Path:
        """The file, whatever the working directory has become."""
        return self.renderer.folder / self.file.name

    @property
    def is_builtin(self) -> bool:
        return is_builtin(self.path)

    def builtin_ancestor(self, family: str) -> str | None:
        return self._reader.builtin_ancestor(family) if self._reader else None

    def reloaded(self) -> "Matrix":
        """The files as they are now."""
        return Matrix(self.path, self.overrides)

    def __repr__(self) -> str:
        return f"<Matrix {self.file}: {', '.join(self.families)}>"

    def family(self, name: str) -> Family:
        if name not in self.families:
            raise VariantError(f"{self.file} has no family '{name}'. {suggest(name, self.families)}")
        return self.families[name]

    def variants(self, pattern: str | None = None, /, **where: Any) -> list[Variant]:
        """The variants of a family, or those whose names match a glob, that have these flag values."""
        return self.subset(pattern, where).variants()

    def require(
        self, pattern: str | None, where: Mapping[str, Any], sizes: Mapping[str, int] | None = None
    ) -> list[Variant]:
        """As `variants`, specialised on any `sizes`. Raises, with the reasons, rather than give none."""
        return self.subset(pattern, where, sizes).require()

    def pruned(self, pattern: str | None = None, /, **where: Any) -> list[Variant]:
        """The combinations that constraints remove. Each has its reason in `pruned_by`."""
        return self.subset(pattern, where).pruned()

    def get(self, family: str, /, **flags: Any) -> Variant:
        """The variant with these axes. Tunables that are left out take their first allowed values."""
        definition = self.family(family)
        return next(allowed(self.walk(definition, definition.read_flags(flags))))

    def __getitem__(self, name: str) -> Variant:
        readings = self._readings(name)
        if not readings:
            # Only a mistake pays for looking at other names, and only at a bounded number.
            others = islice(self._names_near(str(name)), 5000)
            raise VariantError(f"No variant is named '{name}'. {suggest(name, others)}")
        kept = [variant for variant in readings if not variant.pruned_by]
        if len(kept) > 1:
            raise name_clash(kept[0], kept[1])
        return (kept or readings)[0].unless_pruned()

    def __contains__(self, name: str) -> bool:
        return any(not variant.pruned_by for variant in self._readings(name))

    def __iter__(self) -> Iterator[Variant]:
        return iter(self.variants())

    def walk(
        self,
        family: Family,
        pins: Mapping[str, Value],
        preferred: Mapping[str, list[Value]] | None = None,
        sizes: Mapping[str, Value] | None = None,
    ) -> Walk:
        """Over the tunables, at one value of every axis."""
        return Walk(family, self.renderer, {**pins, **family.axes_of(pins)}, preferred, sizes)

    def _readings(self, name: str) -> list[Variant]:
        """A variant's name nearly always holds its family's, so others are read only if need be."""
        likely = [each for each in self.families if each in self._at_hand or each in str(name)]
        readings = self._readings_in(likely, name)
        return (
            readings
            if any(not each.pruned_by for each in readings)
            else self._readings_in(self.families, name)
        )

    def _readings_in(self, families: Iterable[str], name: str) -> list[Variant]:
        return [
            Variant(
                family,
                algorithm,
                tuple(params[key] for key in (*family.axes, *algorithm.tunables)),
                tuple(int(params[key]) for key in algorithm.specialisation.sizes),
                self.renderer,
            )
            for family in map(self.family, families)
            for algorithm, params in parse_name(family, str(name))
        ]

    def subset(
        self, pattern: str | None, where: Mapping[str, Any], sizes: Mapping[str, int] | None = None
    ) -> Subset:
        """What `require` would list."""
        glob, named = None, []
        if pattern is not None and pattern not in self.families:
            glob = pattern
            if not set(pattern) & set("*?[") and not (named := self._readings(pattern)):
                advice = f"{suggest(pattern, self.families)} A glob such as '{pattern}*' matches names."
                raise VariantError(f"No family or variant is named '{pattern}'. {advice}")
        if named and not where:
            families = list(dict.fromkeys(each.definition for each in named))
        else:
            families = [self.families[pattern]] if pattern and not glob else list(self.families.values())

        names, filters = Pattern(glob) if glob and not named else None, _filters(families, where)
        sizes = None if named else sizes
        return Subset(
            [Walk(family, self.renderer, pins, None, sizes, names) for family, pins in filters], named
        )

    def _names_near(self, name: str) -> Iterator[str]:
        """All of a small space's, and the likeliest of a large one's."""
        for family in self.families.values():
            likely = Walk(family, self.renderer, {}, likely_values(family, name)).spaces()
            for space, ordered in zip(Walk(family, self.renderer, {}).spaces(), likely, strict=True):
                yield from (each.name for each in (space if space.size <= FEW else islice(ordered, 1)))


def _same(variant: Variant) -> Variant:
    return variant


def _filters(families: list[Family], where: Mapping[str, Any]) -> list[tuple[Family, dict[str, Value]]]:
    """The families to which `where` applies. It is a mistake only if it applies to none."""
    filters, errors = [], []
    for family in families:
        try:
            filters.append((family, family.read_flags(where)))
        except VariantError as error:
            errors.append(error)
    if not filters:
        raise errors[0]
    return filters
