"""One kernel of a file, as the preprocessor leaves it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kerngen.compiler.cuda import cuda_toolchain
from kerngen.compiler.nvcc import Nvcc
from kerngen.compiler.pruning.declarations import Declaration
from kerngen.compiler.pruning.expansion import expand
from kerngen.compiler.pruning.selection import Form, Outline, Selection
from kerngen.compiler.unit import Diagnostics, Unit
from kerngen.errors import ArgumentError, BackendError, suggest
from kerngen.spec.existing.preprocess import Files
from kerngen.spec.existing.prototypes import Declared, Prototype, prototypes

_ARCH = "sm_90a"
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")


@dataclass(frozen=True)
class Source:
    file: Path
    headers: Sequence[str] = ()  # to include first: paths, or names in <>
    include_dirs: Sequence[Path] = ()

    @property
    def folders(self) -> tuple[Path, ...]:
        return self.file.parent, *self.include_dirs

    @property
    def own_files(self) -> list[Path]:
        return [*(Path(each) for each in self.headers if not each.startswith("<")), self.file]

    def unit(self, macros: Mapping[str, str]) -> Unit:
        opening = "".join(
            f"#include {each}\n" if each[0] == "<" else f'#include "{each}"\n' for each in self.headers
        )
        text = "".join(line.text for line in Files().lines(self.file))
        options = tuple(f"-D{name}={value}" for name, value in macros.items())
        return Unit(f'{opening}#line 1 "{self.file}"\n{text}', options, self.folders)


class Kernel:
    """`wanted` is its name, with or without its namespaces. A file's only kernel needs none."""

    def __init__(self, source: Source, wanted: str | None, macros: Mapping[str, str]) -> None:
        toolchain = cuda_toolchain(_ARCH, None, "ptx", prefers_nvcc=True)
        if not isinstance(toolchain, Nvcc):
            raise BackendError(
                "Reading a file's kernels needs nvcc and gcc. Run kerngen doctor to see which is lacking."
            )
        self._toolchain, self._unit = toolchain, source.unit(macros)
        self.outline = Outline(expand(self._unit, toolchain.preprocessor(self._unit)), None)
        self.declaration = _chosen(self.outline, source.file, wanted)
        self.outline.roots = [self.declaration]
        self.name, self.full_name = self.declaration.names[0], _full_name(self.declaration)
        self.body = self.outline.code[self.declaration.body : self.declaration.end]

    @cached_property
    def selection(self) -> Selection:
        """All that it may need."""
        return Selection(self.outline, self._without_assertions, is_lean=True)

    @cached_property
    def signature(self) -> Selection:
        """What its parameters need."""
        return Selection(
            self.outline, {**self._without_assertions, self.declaration: "prototype"}, is_lean=True
        )

    def with_aliases(self, text: str) -> str:
        """The text, and after it the declarations of the aliases that it names, and of theirs."""
        names = re.findall(r"\w+", text)
        for name in names:  # which grows meanwhile
            for each in self.outline.by_name.get(name, ()):
                if each.kind == "other" and (words := self.outline.words(each.start, each.end)) & {
                    "typedef",
                    "using",
                }:
                    names += sorted(words - {*names})
        return " ".join(names)

    @cached_property
    def code(self) -> str:
        """Of the kernel, and of what it may need."""
        kept = (each for each in self.outline.declarations if self.selection.forms.get(each) == "whole")
        return "\n".join(self.outline.code[each.start : each.end] for each in kept)

    @cached_property
    def parameters(self) -> list[Declared]:
        """Less those that have default arguments."""
        return [each for each in self._prototype.parameters if each.default is None]

    @cached_property
    def defaulted(self) -> list[str]:
        return [declared_name(each.code) for each in self._prototype.parameters if each.default is not None]

    @cached_property
    def template_parameters(self) -> list[Declared]:
        return split_list(self._prototype.template.partition("<")[2][:-1])

    @cached_property
    def launches(self) -> list[tuple[list[str], str]]:
        """The file's own: their template arguments, with constants looked up, and what is within <<< >>>."""
        code, found = self.outline.code, []
        for launch in re.finditer(rf"\b{self.name}\s*(?:<(?!<)([^;]*?)>)?\s*<<<([^;]*?)>>>", code):
            given = [each.code for each in split_list(launch[1] or "")]
            for at, text in enumerate(given):
                if text.isidentifier():
                    values = re.findall(
                        rf"\bconst(?:expr)?\b[\w\s]*\b{text}\s*=\s*(\w+)\s*;", code[: launch.start()]
                    )
                    given[at] = values[-1] if values else text
            found.append((given, " ".join(launch[2].split())))
        return found

    def errors(self, after: str = "", has_body: bool = True) -> str:
        """The compiler's, on the kernel with this text after it."""
        source = (self.selection if has_body else self.signature).source()
        source += "".join(f"\n#undef {name}" for name in re.findall(r"^#define (\w+)", source, re.M))
        options = (*self._unit.options, "-Xcudafe=--error_limit=10000")
        try:
            self._toolchain.compile(replace(self._unit, source=f"{source}\n{after}", options=options))
        except Diagnostics as diagnostics:
            return str(diagnostics)
        return ""

    @property
    def _without_assertions(self) -> dict[Declaration, Form]:
        return {each: "absent" for each in self.outline.declarations if each.kind == "assertion"}

    @cached_property
    def _prototype(self) -> Prototype:
        head = self.outline.code[self.declaration.start : self.declaration.body]
        plain = _ATTRIBUTE.sub(lambda found: " __global__ " if "global" in found[0] else " ", head)
        return next(prototypes(f"{plain};", self.name), Prototype("", [], False))


def split_list(text: str) -> list[Declared]:
    return next((each.parameters for each in prototypes(f"__global__ f({text});", "f")), [])


def declared_name(code: str) -> str:
    """Of a parameter, or nothing if it has only a type."""
    if pointer := re.search(r"\(\s*[*&][^()]*?(\w+)\s*\)", code):
        return pointer[1]
    bare = re.sub(r"\b(const|volatile|struct|enum|__restrict(__)?)\b|\[.*", " ", code)
    found = re.search(r"[\w>*&.][\s*&]*(?<![\w:])([A-Za-z_]\w*)\s*$", bare)
    return found[1] if found and found[1] not in ("char", "short", "int", "long", "double") else ""


def _full_name(kernel: Declaration) -> str:
    return "::".join(filter(None, [kernel.scope, kernel.names[0]]))


def _chosen(outline: Outline, file: Path, wanted: str | None) -> Declaration:
    kernels = [each for each in outline.roots if each.has_body and not each.is_specialisation]
    names = list(dict.fromkeys(map(_full_name, kernels)))
    if not kernels:
        missing = ", ".join(outline.expansion.missing)
        advice = f" These headers were not found: {missing}. Name their folders with -I." * bool(missing)
        raise ArgumentError(f"{file} defines no __global__ function in the branches that are taken.{advice}")

    found = [name for name in names if wanted is None or f"::{name}".endswith(f"::{wanted.lstrip(':')}")]
    listing = "".join(f"\n    {name}" for name in found or names)
    if not found:
        raise ArgumentError(
            f"{file} has no kernel {wanted}. {suggest(str(wanted), names)} It has these:{listing}"
        )
    if len(found) > 1:
        raise ArgumentError(f"{file} has {len(found)} kernels. Choose one with --kernel:{listing}")
    first, *others = (each for each in kernels if _full_name(each) == found[0])
    if others:
        raise ArgumentError(f"{found[0]} is overloaded in {file}. Rename the one that you want to launch.")
    return first
