"""The matrix file and the reference of a drafted family."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jinja2

from kerngen.drafting.arguments import Argument, Arguments
from kerngen.drafting.kernel import Kernel, Source
from kerngen.drafting.knobs import Knob, file_macros, template_knobs, undefined_macros
from kerngen.drafting.signature import read_signature
from kerngen.errors import KerngenError
from kerngen.spec.diagnostics.marks import MARK
from kerngen.spec.dtypes import DTYPES

_MOST_ROUNDS = 3  # of defining macros that the compiler misses
_MOST_FIXED = 8  # macros that a comment names
_MOST_SWITCHES = 8  # that are tried, to see whether they change the signature


def draft(name: str, folder: Path, source: Source, wanted: str | None) -> dict[str, str]:
    """The texts of the files, by name. They name the source by its path from `folder`."""
    kernel, undefined = Kernel(source, wanted, {}), list[Knob]()
    macros, fixed = file_macros(source, kernel)
    for _ in range(_MOST_ROUNDS):
        if not (found := undefined_macros(kernel, template_knobs(kernel))):
            break
        undefined += found
        kernel = Kernel(source, kernel.full_name, {each.name: each.first for each in undefined})
    macros = [each for each in macros if all(each.name != other.name for other in undefined)]
    knobs = [*template_knobs(kernel), *macros, *undefined]

    arguments = Arguments(kernel, *read_signature(kernel, knobs, {}))
    types = [each for each in knobs if each.kind == "type"]
    flags = {
        each.name: arguments.names.new("dtype" if [each] == types else each.name.lower()) for each in knobs
    }
    switches = [each for each in macros if each.kind == "switch" and each.may_change_types][:_MOST_SWITCHES]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        varied = threads.map(partial(_varied, source, kernel, knobs, undefined), [*types, *switches])
        base = [each.dtype for each in arguments.declared]
        for knob, others in zip([*types, *switches], varied, strict=True):
            _follow(knob, flags[knob.name], arguments.declared, base, others)

    def relative(path: str | Path) -> str:
        return str(path) if str(path).startswith("<") else os.path.relpath(path, os.path.realpath(folder))

    given = [
        each.values[0]
        if each.kind == "text" and each.values
        else f"{{{{ {flags[each.name]}{' | lower' * (each.kind == 'switch')} }}}}"
        for each in knobs
        if not each.is_macro
    ]
    axes = [
        each
        for each in knobs
        if each.kind == "type" or (each.kind == "switch" and (len(each.values) > 1 or not each.is_macro))
    ]
    arrays = [each for each in arguments.declared if each.role]
    facts = {
        "MARK": MARK,
        "name": name,
        "kernel": kernel.name,
        "key": arguments.names.new(kernel.name),
        "entry": kernel.full_name + f"<{', '.join(given)}>" * bool(kernel.template_parameters),
        "sources": [*map(relative, source.headers), relative(source.file)],
        "include_dirs": [*map(relative, source.include_dirs)],
        "flags": flags,
        "axes": axes,
        "tunables": [each for each in knobs if each not in axes and each.kind != "text"],
        "texts": [each for each in knobs if each.kind == "text" and not each.values],
        "macros": [each for each in knobs if each.is_macro],
        "fixed": [*fixed[:_MOST_FIXED], *["and more"] * (len(fixed) > _MOST_FIXED)],
        "arguments": arguments.declared,
        "passed": arguments.items,
        "sizes": [
            each.name
            for each in arguments.declared
            if not each.role and each.dtype.removeprefix("u").startswith("int")
        ],
        "inputs": [each.name for each in arguments.declared if each.role != "out"],
        "outputs": [each.name for each in arrays if each.role != "in"],
        "defaulted": kernel.defaulted,
        "launch": next((configuration for _, configuration in kernel.launches), ""),
        "has_dynamic_shared": bool(
            re.search(r"\bextern\b[^;]*\(\(shared\)\)|\(\(shared\)\)\s*extern\b", kernel.code)
        ),
        "is_cooperative": "this_grid" in kernel.code
        and bool(re.search(r"(?i)grid\S*\s*\.\s*sync|sync\s*\(\s*\S*grid", kernel.code)),
        "calls_the_hosts_constexpr": bool(re.search(r"numeric_limits|\bstd\s*::\s*m(in|ax)\b", kernel.code)),
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["text"] = _as_text
    return {
        file: environment.get_template(f"{file}.j2").render(facts)
        for file in ("variants.yaml", "reference.py")
    }


def _other_type(knob: Knob) -> str:
    return "float32" if knob.values[0] == "float64" else "float64"


def _varied(
    source: Source, kernel: Kernel, knobs: list[Knob], undefined: list[Knob], knob: Knob
) -> list[Argument]:
    """The arguments at another value of this knob, if the file allows that."""
    change = {knob.name: str(DTYPES[_other_type(knob)]) if knob.kind == "type" else "1"}
    try:
        if knob.is_macro:
            kernel = Kernel(source, kernel.full_name, {each.name: each.first for each in undefined} | change)
        return Arguments(kernel, *read_signature(kernel, knobs, change)).declared
    except KerngenError:
        return []


def _follow(knob: Knob, flag: str, declared: list[Argument], base: list[str], others: list[Argument]) -> None:
    """Makes the types that change with the knob depend on its flag."""
    if [(each.name, each.role) for each in others] != [(each.name, each.role) for each in declared]:
        return
    for argument, usual, other in zip(declared, base, others, strict=True):
        if argument.dtype.split()[-1] != usual or other.dtype in (usual, MARK):
            continue
        if knob.kind == "switch":
            argument.dtype, knob.values = (
                f"{argument.dtype.removesuffix(usual)}{other.dtype} if {flag} else {usual}",
                ["false", "true"],
            )
        elif (argument.dtype, other.dtype) == (knob.values[0], _other_type(knob)):
            argument.dtype = flag


def _as_text(value: str) -> str:
    """In quotes, unless YAML would surely take it as it is."""
    is_plain = re.fullmatch(r"[\w./][\w./-]*", value, re.ASCII) and not re.fullmatch(
        r"(?i)[\d.].*\d|\d|true|false|yes|no|on|off|null", value
    )
    return value if is_plain else json.dumps(value, ensure_ascii=False)
