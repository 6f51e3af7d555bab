"""One point of the matrix, and the walk over a family's points."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from kerngen.errors import VariantError
from kerngen.spec.document import Place
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.expression import Expression
from kerngen.spec.family import Algorithm, Family, Value, spell
from kerngen.spec.interface import Interface, resolve_interface
from kerngen.spec.naming import name_of
from kerngen.spec.render import Renderer, Subject


class _LazyScope(dict[str, Any]):
    """Derives a value when it is first read, so that a constraint can guard against its failure."""

    derived: Mapping[str, Expression]

    def __missing__(self, name: str) -> Any:
        value = self[name] = self.derived[name](self)
        return value


@dataclass(frozen=True)
class Variant:
    """A family's algorithm at one value of each flag. Everything else is worked out on first use."""

    definition: Family
    algorithm: Algorithm
    values: tuple[Value, ...]  # of the axes, then of the tunables
    renderer: Renderer = field(compare=False)

    def __repr__(self) -> str:
        return f"<Variant {self.name}>"

    @property
    def family(self) -> str:
        return self.definition.name

    @property
    def params(self) -> dict[str, Value]:
        """The axes, the algorithm if the family has several, and the tunables, as plain values."""
        pairs = list(zip((*self.definition.axes, *self.algorithm.tunables), self.values, strict=True))
        if self.algorithm.name:
            pairs.insert(len(self.definition.axes), ("algorithm", self.algorithm.name))
        return dict(pairs)

    @cached_property
    def name(self) -> str:
        return name_of(self.definition, self.algorithm, self.params)

    @property
    def pruned_by(self) -> str | None:
        """The message of the first constraint that rules this combination out."""
        scope = self._lazy_scope()
        return next((why for why, test in self.algorithm.constraints.items() if not test.holds(scope)), None)

    @cached_property
    def scope(self) -> Mapping[str, Any]:
        """The flags and derived values, as expressions and templates see them."""
        scope = self._lazy_scope()
        return MappingProxyType({name: scope[name] for name in (*scope, *self.algorithm.derived)})

    @cached_property
    def interface(self) -> Interface:
        return resolve_interface(self.name, self.algorithm, self.scope)

    @cached_property
    def options(self) -> tuple[str, ...]:
        texts = (self.renderer.fill(option, self.scope) for option in self.algorithm.options)
        return tuple(word for text in texts for word in text.split())

    @cached_property
    def include_dirs(self) -> tuple[Path, ...]:
        """Where `#include` looks: beside the template, beside the matrix file, then in `include_dirs`."""
        folder = self.renderer.folder
        listed = [folder / self.renderer.fill(item, self.scope) for item in self.algorithm.include_dirs]
        beside_template = self.renderer.locate(self.algorithm.template).parent
        return tuple(dict.fromkeys([beside_template, folder, *listed]))

    @cached_property
    def source(self) -> str:
        return self.renderer.source(self._subject())

    def origin(self, line: int) -> Place | None:
        """The template line that emitted this line of `source`."""
        return self.renderer.origin(self._subject(), line)

    def unless_pruned(self) -> "Variant":
        if why := self.pruned_by:
            raise VariantError(f"{self.family} has no variant with {describe(self.params)}: {why}.")
        return self

    def _subject(self) -> Subject:
        summaries = self.definition.summary, self.algorithm.summary
        template = self.algorithm.template
        return Subject(self.name, summaries, self.params, self.options, template, self.scope, self.interface)

    def _lazy_scope(self) -> _LazyScope:
        scope = _LazyScope(self.params)
        scope.derived = self.algorithm.derived
        for flag in (*self.definition.axes.values(), *self.algorithm.tunables.values()):
            if flag.is_dtype:
                scope[flag.name] = DTYPES[scope[flag.name]]
        return scope


def describe(params: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in params.items())
