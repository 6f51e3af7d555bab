"""A variant of an existing `.cu` file: its text, under the macros that the YAML gives it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kerngen.c_text import Include
from kerngen.errors import suggest
from kerngen.spec.diagnostics.textures import refuse_texture_references
from kerngen.spec.document import Node, Place
from kerngen.spec.dtypes import DType
from kerngen.spec.existing.preprocess import Files, Line, Usage
from kerngen.spec.expression import Expression, Scope

_OPTION = re.compile(r"(?:^|\s)-([DU])\s*(\w+)(?:=(\S*))?")


@dataclass(frozen=True)
class Existing:
    file: Path
    files: Files
    include_dirs: Sequence[Path]
    defines: Mapping[str, Expression]
    scope: Scope
    options: Sequence[str]
    header: str  # the comment on top
    headers: Sequence[Node] = ()  # to include before the file, as `common.h` or `<cuda_fp16.h>`

    @cached_property
    def usage(self) -> Usage:
        return self.files.usage(self._own_files, self.include_dirs)

    @cached_property
    def macros(self) -> dict[str, str | None]:
        """Each one's text. One that is off stays undefined where `#ifdef` would take 0 for on."""
        usage, macros = self.usage, {}
        for name, expression in self.defines.items():
            if usage.is_complete and name not in usage.read | usage.tested:
                capitals = [word for word in usage.read | usage.tested if word.isupper()]
                advice = (
                    f"{suggest(name, sorted(capitals))} If a system header reads it, pass -D under 'options'."
                )
                raise expression.place.error(f"{self.file.name} never reads the macro {name}. {advice}")
            value = expression(self.scope)
            if name in self._given:
                raise expression.place.error(f"{name} is also set under 'options'. Remove one.")
            is_switch = name not in usage.read or (value is False and name not in usage.defined)
            is_off = isinstance(value, int) and not value and name in usage.tested and is_switch
            macros[name] = None if is_off else _as_c(expression, value)
        return macros

    @cached_property
    def lines(self) -> list[Line]:
        """With the branches resolved. Raises if the file cannot be what the YAML says."""
        usage = self.usage
        own = dict.fromkeys(usage.defaults | {name for name in usage.defined if name[0] != "_"})
        lines = self.files.resolve(self._own_files, self.include_dirs, {**own, **self._given, **self.macros})
        for line in lines:
            name = "".join(re.findall(r"\w+", line.rest)[:1])
            if line.is_certain and line.directive in ("define", "undef") and name in self.macros:
                advice = f"Put that line inside #ifndef {name} ... #endif, or take {name} out of 'defines'."
                if self.macros[name] is None:
                    advice = f"The file asks only whether {name} is defined, so this line keeps it always on."
                raise line.place.error(
                    f"this redefines {name}, which {self.defines[name].place} maps. {advice}"
                )
        return lines

    def source(self, resolved: bool = False) -> str:
        lines = self.lines  # for its checks
        return self._opening(resolved) + "".join(
            line.text for line in (lines if resolved else self.files.lines(self.file))
        )

    def refuse_textures_in(self, log: str) -> None:
        """Raises if the compiler's errors name a texture reference. One for another kernel does no harm."""
        named = set(re.findall(r"\w+", log))
        declared = ((line, re.findall(r">\s*(\w+)\s*;", line.code)) for line in self.lines)
        refuse_texture_references((line.place, line.code) for line, names in declared if named & {*names})

    def origin(self, line: int) -> Place | None:
        line -= self._opening().count("\n")
        return Place(self.file, line) if line > 0 else None

    @property
    def _given(self) -> dict[str, str | None]:
        found = _OPTION.findall(" ".join(self.options))
        return {name: (value or "1") if action == "D" else None for action, name, value in found}

    @cached_property
    def _header_files(self) -> dict[str, Path | None]:
        """By the name as `#include` takes it. One that only the compiler has is None."""
        found = {}
        for node in self.headers:
            include = Include(node.value.strip("<>"), is_quoted=not node.value.startswith("<"))
            file = next((file.resolve() for _, file in include.files(self.include_dirs)), None)
            if include.is_quoted and not file:
                raise node.place.error(
                    f"there is no header {include.name} beside the file, or under 'include_dirs'. "
                    f"If it is one of the compiler's own, write <{include.name}>."
                )
            found[f'"{include.name}"' if include.is_quoted else node.value] = file
        return found

    @property
    def _own_files(self) -> list[Path]:
        return [*filter(None, self._header_files.values()), self.file]

    def _opening(self, resolved: bool = False) -> str:
        lines = [
            f"// {name} is not defined." if text is None else f"#define {name} {text}"
            for name, text in self.macros.items()
        ]
        lines += [f"#include {name}" for name, file in self._header_files.items() if not (resolved and file)]
        return "\n".join([self.header, *lines, *([""] if lines else []), ""])


def c_type(dtype: DType) -> str:
    """An existing file knows CUDA's complex types, not kerngen's. `cuComplex` is `float2`."""
    return f"{dtype.real}2" if dtype.is_complex else str(dtype)


def _as_c(expression: Expression, value: Any) -> str:
    if isinstance(value, DType):
        return c_type(value)
    text = str(int(value) if isinstance(value, bool) else value)
    if not isinstance(value, int | float | str) or not text.isprintable() or text.endswith("\\"):
        raise expression.place.error(f"a macro must be a number, a type or one line of text, not {value!r}.")
    return text
