"""One point of the matrix."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from kerngen.c_text import includes, without_text
from kerngen.errors import VariantError, suggest
from kerngen.spec.declared import macros_read
from kerngen.spec.diagnostics.textures import has_texture_reference, refuse_texture_references
from kerngen.spec.document import Node, Place
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.existing.signature import Requirement, requirements
from kerngen.spec.existing.source import Existing, c_type
from kerngen.spec.expression import Expression
from kerngen.spec.family import Algorithm, Family
from kerngen.spec.flags import Value, spell
from kerngen.spec.interface import Interface, resolve_interface
from kerngen.spec.naming import name_of
from kerngen.spec.render import Renderer, Subject
from kerngen.spec.rendering.declarations import parameter_names
from kerngen.spec.specialise import Sizes


class _LazyScope(dict[str, Any]):
    """Derives a value when it is first read, so that a constraint can guard against its failure."""

    derived: Mapping[str, Expression]

    def __missing__(self, name: str) -> Any:
        value = self[name] = self.derived[name](self)
        return value


@dataclass(frozen=True)
class Variant:
    """An algorithm at one value of each flag and specialised size. All else is worked out on first use."""

    definition: Family
    algorithm: Algorithm
    values: tuple[Value, ...]  # of the axes, then of the tunables
    sizes: Sizes
    renderer: Renderer = field(compare=False)

    def __repr__(self) -> str:
        return f"<Variant {self.name}>"

    @property
    def family(self) -> str:
        return self.definition.name

    @property
    def params(self) -> dict[str, Value]:
        """The axes, the algorithm if the family has several, the specialised sizes and the tunables."""
        pairs = list(zip((*self.definition.axes, *self.algorithm.tunables), self.values, strict=True))
        named = [("algorithm", self.algorithm.name)] if self.algorithm.name else []
        axes = len(self.definition.axes)
        return dict([*pairs[:axes], *named, *self._fixed.items(), *pairs[axes:]])

    @property
    def specialised(self) -> dict[str, int]:
        """The arguments that it fixes."""
        if not (names := self.algorithm.specialisation.arguments):
            return {}
        return {name: size for name, size in self._fixed.items() if name in names}

    @property
    def _fixed(self) -> dict[str, int]:
        """With the fitted sizes."""
        return dict(zip(self.algorithm.specialisation.sizes, self.sizes, strict=True))

    def at(self, sizes: Mapping[str, Any]) -> "Variant":
        """The same flags, specialised on any of these sizes that it fixes."""
        own = tuple(int(sizes.get(name, value)) for name, value in self._fixed.items())
        return self if own == self.sizes else replace(self, sizes=own)

    @property
    def axes(self) -> dict[str, Value]:
        return dict(zip(self.definition.axes, self.values, strict=False))

    @property
    def tunables(self) -> dict[str, Value]:
        """With the algorithm, if the family has several."""
        others = {*self.definition.axes, *self._fixed}
        return {name: value for name, value in self.params.items() if name not in others}

    @cached_property
    def name(self) -> str:
        return name_of(self.definition, self.algorithm, self.params)

    @property
    def pruned_by(self) -> str | None:
        """The message of the first constraint that rules this combination out."""
        for name, size in self.specialised.items():
            if size not in (kind := DTYPES[self.algorithm.scalars[name].text]).range:
                return f"{name} is {kind.name}, which cannot hold {size}"
        scope = self._lazy_scope()
        return next((why for why, test in self.algorithm.constraints.items() if not test.holds(scope)), None)

    @cached_property
    def scope(self) -> Mapping[str, Any]:
        """The flags and derived values, as expressions and templates see them."""
        scope = self._lazy_scope()
        return MappingProxyType({name: scope[name] for name in (*scope, *self.algorithm.derived)})

    @cached_property
    def interface(self) -> Interface:
        return resolve_interface(self.name, self.algorithm, self.scope, self._parameter_names)

    @cached_property
    def unused_scalars(self) -> frozenset[str]:
        """Those that neither a launch nor any code reads, so that a call may leave them out."""
        entries = self.interface.entries.values()
        taken = Counter(parameter.name for entry in entries for parameter in entry.given)
        unread = set()
        # A header, an option or a pasting macro could use a name that the text does not show.
        if self.algorithm.defines is None and not self.options and not any(includes(self.source)):
            words = Counter(re.findall(r"\w+|##", without_text(self.source)))
            if not words["##"]:
                unread = {name for name in taken if words[name] == taken[name]}
        others = self.algorithm.scalars.keys() - self.definition.planning_names
        return frozenset(name for name in others if name not in taken or name in unread)

    @cached_property
    def options(self) -> tuple[str, ...]:
        texts = (self.renderer.fill(option, self.scope) for option in self.algorithm.options)
        # In the short form, which the emulator and an existing file's branches go by.
        short = (
            re.sub(r"--(?:(d)|(u)nd)efine-macro[= ]", lambda m: f"-{(m[1] or m[2]).upper()}", t)
            for t in texts
        )
        return tuple(word for text in short for word in text.split())

    @cached_property
    def file(self) -> Path:
        """The template, or the existing file."""
        template = self.algorithm.template
        if self.algorithm.defines is None:
            return self._renderer.locate(template)
        files = [folder / str(template.value) for folder in self._renderer.folders]
        if not (file := next(filter(Path.is_file, files), files[0])).is_file():
            beside = [each.name for each in file.parent.glob("*.cu")]
            raise template.place.error(f"there is no file {file}. {suggest(file.name, beside)}")
        return file

    @cached_property
    def include_dirs(self) -> tuple[Path, ...]:
        """Where `#include` looks: beside the template and the files that name it, then in `include_dirs`."""
        listed = [
            self.renderer.beside(item).folder / self.renderer.fill(item, self.scope)
            for item in self.algorithm.include_dirs
        ]
        return tuple(dict.fromkeys([self.file.parent, *self._renderer.folders, *listed]))

    @cached_property
    def source(self) -> str:
        if self.renderer.stored_source:
            return self.renderer.stored_source(self)
        if self._existing:
            return self._existing.source()
        source = self._renderer.source(self._subject())
        if has_texture_reference(source):
            lines = enumerate(without_text(source).split("\n"), 1)
            found = [(number, code) for number, code in lines if has_texture_reference(code)]
            place = self.algorithm.template.place
            refuse_texture_references(
                (self._renderer.origin(self._subject(), n) or place, c) for n, c in found
            )
        return source

    @property
    def resolved_source(self) -> str:
        """An existing file with its own headers in place, and without the branches that are not taken."""
        return self._existing.source(resolved=True) if self._existing else self.source

    @cached_property
    def functions(self) -> dict[str, str]:
        """The C++ name of each kernel of an existing file, by its symbol."""
        if not self._existing:
            return {}
        types = {name: replace(v, c_type=c_type(v)) for name, v in self.scope.items() if isinstance(v, DType)}
        return {
            entry.symbol: " ".join(
                self.renderer.fill(self.algorithm.kernels[name].entry, {**self.scope, **types}).split()
            )
            for name, entry in self.interface.entries.items()
        }

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What must compile after an existing file, if its kernels are as the YAML says."""
        return requirements(self._existing, self.interface, self.functions) if self._existing else []

    def origin(self, line: int) -> Place | None:
        """The line of the template or existing file behind this line of `source`."""
        return self._existing.origin(line) if self._existing else self._renderer.origin(self._subject(), line)

    def refuse_textures_in(self, log: str) -> None:
        """Raises if a texture reference in an existing file is behind these errors of a compiler."""
        if self._existing:
            self._existing.refuse_textures_in(log)

    def _repr_html_(self) -> str:
        """For notebooks."""
        from pygments import highlight
        from pygments.formatters import HtmlFormatter
        from pygments.lexers import get_lexer_by_name

        return highlight(self.source, get_lexer_by_name("cuda"), HtmlFormatter(noclasses=True))

    def unless_pruned(self) -> "Variant":
        if why := self.pruned_by:
            raise VariantError(f"{self.family} has no variant with {describe(self.params)}: {why}.")
        return self

    @property
    def _renderer(self) -> Renderer:
        return self.renderer.beside(self.algorithm.template)

    @cached_property
    def _existing(self) -> Existing | None:
        if (defines := self.algorithm.defines) is None or self.renderer.stored_source:
            return None
        files, header = self._renderer.files, self._subject().header
        parts = self.file, files, self.include_dirs, defines, self.scope, self.options, header
        existing = Existing(*parts, headers=(*self._type_headers(defines), *self.algorithm.headers))
        if not self.algorithm.auto_macros:
            return existing
        names = existing.usage.read | existing.usage.tested
        return replace(existing, defines={**macros_read(self.algorithm.auto_macros, names), **defines})

    def _type_headers(self, defines: Mapping[str, Expression]) -> list[Node]:
        """For the types that the file is given, as macros or as a kernel's template arguments."""
        entries = " ".join(str(kernel.entry.value) for kernel in self.algorithm.kernels.values())
        values = [each(self.scope) for each in defines.values()]
        values += [self.scope[each.value.text] for each in self.algorithm.auto_macros]
        values += [self.scope.get(word) for word in re.findall(r"\w+", entries)]
        names = sorted({value.header for value in values if isinstance(value, DType) and value.header})
        return [Node(f"<{name}>", self.algorithm.template.place) for name in names]

    def _parameter_names(self, symbol: str) -> list[str]:
        try:
            return parameter_names(self.source, symbol)
        except VariantError:  # a bundle lacks it, so it may be planned but never launched
            return []

    def _subject(self) -> Subject:
        summaries = self.definition.summary, self.algorithm.summary
        template, epilogue = self.algorithm.template, self.algorithm.epilogue
        lines = (self.renderer.beside(epilogue.text), epilogue) if epilogue else None
        return Subject(
            self.name, summaries, self.params, self.options, template, self.scope, self.interface, lines
        )

    def _lazy_scope(self) -> _LazyScope:
        scope = _LazyScope(self.params)
        scope.derived = self.algorithm.derived
        for flag in (*self.definition.axes.values(), *self.algorithm.tunables.values()):
            if flag.is_dtype:
                scope[flag.name] = DTYPES[scope[flag.name]]
        return scope


def describe(params: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in params.items())
