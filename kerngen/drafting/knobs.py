"""The macros and template parameters that shape a kernel, each with the values that its file suggests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kerngen.compiler.pruning.selection import Selection
from kerngen.drafting.kernel import Kernel, Source, declared_name
from kerngen.spec.dtypes import DTYPES, dtype_name
from kerngen.spec.existing.conditions import integer_value
from kerngen.spec.existing.preprocess import MAX_LINES, Files, Line

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_INTEGER_TYPE = re.compile(r"\b(u?int\w*|unsigned|long|short|size_t|\w+_int_t)\b")
_OF_OTHER_SYSTEMS = re.compile("ROCM|HIP|MUSA|SYCL|OPENCL|WIN32|WIN64")
_OF_PRECISION = re.compile("DOUBLE|SINGLE|FLOAT|HALF|PREC|FP[0-9]|BF16")
_UNDEFINED = re.compile(r'error: identifier "([A-Z][A-Z0-9_]*)" is undefined')


@dataclass
class Knob:
    name: str  # in C++
    kind: Literal["type", "number", "switch", "text"]
    values: list[str] = field(default_factory=list)  # as YAML, or else C++ for text. Empty if unknown
    is_macro: bool = False
    may_change_types: bool = True

    @property
    def first(self) -> str:
        """The C++ for a value at which to read the signature."""
        if self.kind == "type":
            return str(DTYPES[self.values[0]])
        return next(iter(self.values), "32")


def template_knobs(kernel: Kernel) -> list[Knob]:
    """Those at the end that have defaults which cannot be flags are left to them."""
    knobs: list[Knob] = []
    needed = 0
    parameters = kernel.template_parameters
    own = {declared_name(each.code) for each in parameters}
    for at, parameter in enumerate(parameters):
        name = declared_name(parameter.code) or f"parameter{at + 1}"
        given = [texts[at] for texts, _ in kernel.launches if at < len(texts)] + [parameter.default or ""]
        if re.fullmatch(r"(typename|class)\b\s*\w*", parameter.code):
            is_class = re.search(rf"\b{name}\s*(::|\{{|\(\))", kernel.body) and not any(map(_dtype, given))
            knob = Knob(
                name, "text" if is_class else "type", [*filter(None, map(_dtype, given))] or ["float32"]
            )
        elif re.search(r"\bbool\b", parameter.code):
            knob = Knob(name, "switch", [given[-1]] if given[-1] in ("true", "false") else ["false", "true"])
        elif _INTEGER_TYPE.search(parameter.code) and "(" not in parameter.code:
            knob = Knob(name, "number", [*filter(None, map(_number, given))][:1])
        else:
            knob = Knob(name, "text")
        if knob.kind == "text":
            knob.values = [text for text in given if text and _is_known(text, kernel, own)][:1]
        knob.values = list(dict.fromkeys(knob.values))
        knobs.append(knob)
        is_simple = _dtype(given[-1]) or _number(given[-1]) or given[-1] in ("true", "false")
        needed = len(knobs) if parameter.default is None or is_simple else needed
    return knobs[:needed]


def undefined_macros(kernel: Kernel, template: list[Knob]) -> list[Knob]:
    """Words in capitals that the compiler does not know. Types come alone, since they cause other errors."""
    own = {declared_name(each.code) for each in (*kernel.parameters, *kernel.template_parameters)}

    # The compiler reads a template's body only to instantiate it.
    given = f"<{', '.join(each.first for each in template)}>" * bool(kernel.template_parameters)
    log = kernel.errors(f"auto kerngen_instance = &{kernel.full_name}{given};")
    names = [name for name in dict.fromkeys(_UNDEFINED.findall(log)) if name not in own]
    names = [
        name
        for name in names
        if not re.search(rf"\b{name}\s*\([^;]*\)\s*[;{{]", kernel.code) or _is_type(name, kernel)
    ]
    types = [Knob(name, "type", ["float32"], is_macro=True) for name in names if _is_type(name, kernel)]
    return types or [Knob(name, "number", is_macro=True) for name in names]


def file_macros(source: Source, kernel: Kernel) -> tuple[list[Knob], list[str]]:
    """Those that reach the kernel and may be set from outside. Then those that the file fixes as numbers."""
    files, expansion = Files(), kernel.outline.expansion
    usage = files.usage(source.own_files, source.folders)
    paths = {Path(each.file) for each in expansion.segments}
    lines = [
        each for file in sorted(paths) if file.is_absolute() for each in _under_conditions(files.lines(file))
    ]
    defined = dict(re.findall(r"^#define (\w+)(?: (.*))?$", expansion.text, re.M))

    # A shared header's switches are seldom about this kernel.
    start, end = kernel.declaration.start, kernel.declaration.end
    near = {
        *source.own_files,
        *(Path(each.file) for each in expansion.segments if each.end > start and each.start < end),
    }
    tested = {word for _, conditions in lines for word in conditions}
    tested_near = {word for line, conditions in lines if line.place.file in near for word in conditions}
    in_signature = _reaching(lines, kernel.signature)

    # As in `#ifdef WANTED`, `#define TILE WANTED`, `#else`, `#define TILE 16`.
    pairs = [line.rest.split() for line, _ in lines if line.directive == "define"]
    setters = {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and pair[1] in tested - usage.defined}
    values = {word for pair in pairs for word in _WORD.findall(" ".join(pair[1:]))}
    aliases = {
        pair[1] for pair in pairs if len(pair) == 2 and pair[0] in tested_near and pair[1].isidentifier()
    }
    aliases -= {"true", "false"}
    tested_near |= aliases
    switches = {
        name for name in ((tested - values) | aliases) - usage.defined if not _OF_OTHER_SYSTEMS.search(name)
    }

    knobs, fixed = [], []
    for name in _reaching(lines, kernel.selection):
        text = defined.get(name, "").strip()
        number = _number(text)
        if name.startswith("_") or re.search(rf"^#define {name}\b", expansion.system_text, re.M):
            continue
        if (name in usage.defaults or name in setters) and (number or _dtype(text)):
            macro = name if name in usage.defaults else setters[name]
            knobs.append(Knob(macro, "number" if number else "type", [number or _dtype(text)], True))
        elif number:
            fixed.append(f"{name}={number}")
        elif name in switches and (
            name in tested_near or (name in in_signature and _OF_PRECISION.search(name))
        ):
            knobs.append(Knob(name, "switch", ["false"], True, name in in_signature))
    return list({each.name: each for each in knobs}.values()), fixed


def _under_conditions(lines: list[Line]) -> Iterator[tuple[Line, list[str]]]:
    """Each line, with the words of the `#if`s that decide whether it is compiled."""
    chains: list[list[str]] = []
    for line in lines:
        chains += [[]] * line.directive.startswith("if")
        if chains and line.directive.startswith(("if", "elif")):
            chains[-1] = [*chains[-1], *(word for word in _WORD.findall(line.rest) if word != "defined")]
        yield line, [word for chain in chains for word in chain]
        del chains[len(chains) - (line.directive == "endif") :]


def _reaching(lines: list[tuple[Line, list[str]]], selection: Selection) -> list[str]:
    """The words of the kernel and of all that it needs, before any macro is expanded."""
    expansion, forms = selection.outline.expansion, selection.forms
    ranges: dict[str, list[range]] = {}
    for each in selection.outline.declarations:
        if each in forms:
            end = each.end if forms[each] == "whole" else each.body
            (file, first), (_, last) = expansion.place(each.start), expansion.place(end - 1)
            ranges.setdefault(file, []).append(range(first, last + 1))
            for included in expansion.segments:
                if each.start < included.start < end and included.file != file:
                    ranges[included.file] = [range(MAX_LINES)]

    words: list[str] = []
    definitions: dict[str, list[str]] = {}
    for line, conditions in lines:
        found = [*_WORD.findall(line.rest if line.directive else line.code), *conditions]
        if line.directive == "define" and found:
            definitions.setdefault(found[0], []).extend(found[1:])
        if any(line.place.line in each for each in ranges.get(str(line.place.file), ())):
            words += found
    for word in words:  # which grows meanwhile
        words += definitions.pop(word, [])
    return list(dict.fromkeys(words))


def _is_type(name: str, kernel: Kernel) -> bool:
    declares = rf"(?:^|[;{{}}]|\b(?:const|typedef)|\)\))\s*{name}(?:\s+\w|\s*\*)|\b{name}\s+\w"
    in_signature = any(re.search(rf"\b{name}\b(?![^[]*\])", each.code) for each in kernel.parameters)
    return in_signature or bool(re.search(declares, kernel.code))


def _is_known(text: str, kernel: Kernel, own: set[str]) -> bool:
    """Whether these template arguments mean the same outside the function that gives them."""
    words = set(_WORD.findall(text))
    return not words & own and bool(words & kernel.outline.by_name.keys())


def _number(text: str) -> str:
    value = None if text.strip() in ("true", "false") else integer_value(text, {})
    return "" if value is None else str(value)


def _dtype(text: str) -> str:
    name = dtype_name(text.strip(), c_names=True)
    return name if name in DTYPES else ""
