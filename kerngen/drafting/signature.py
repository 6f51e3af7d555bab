"""The types of a kernel's parameters, as the compiler sees them. It names a type only in an error."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kerngen.compiler.pruning.declarations import Declaration
from kerngen.compiler.pruning.selection import with_members
from kerngen.drafting.kernel import Kernel, declared_name
from kerngen.drafting.knobs import Knob
from kerngen.errors import CompileError
from kerngen.spec.declared import VECTORS
from kerngen.spec.dtypes import DTYPES

_SHOWN = re.compile(r'kerngen_shown<((?:\d+, ){8})(.*?) ?>" has no member')
_NOT_DATA = re.compile(r"\b(static|typedef|using|friend|template)\b")
_MOST_LEVELS = 4  # of structs within structs

# By their C++ names: the dtype of a number or of a vector's lanes, and how many there are.
_KNOWN = {
    **{each.c_type: (name, 1) for name, each in DTYPES.items() if not each.is_complex},
    **{"char": ("int8", 1), "signed char": ("int8", 1), "long": ("int64", 1), "unsigned long": ("uint64", 1)},
    **{name: lanes for name, lanes in VECTORS.items() if name not in ("half2", "nv_bfloat162")},
    **{f"__nv_fp8x{lanes}_e4m3": ("float8_e4m3fn", lanes) for lanes in (2, 4)},
    **{f"__nv_fp8x{lanes}_e5m2": ("float8_e5m2", lanes) for lanes in (2, 4)},
}


@dataclass
class Typed:
    """A parameter, a `__constant__` variable, or a struct's member."""

    name: str
    spelling: str  # the words of its declaration, and of the aliases in that
    query: str = ""  # the C++ for its type
    element: str = ""  # that type without pointers, extents and const
    pointers: int = 0
    is_const: bool = False
    count: int = 1  # of elements, if it is an array or points to one
    size: int = 0
    align: int = 0
    is_enum: bool = False
    members: list["Typed"] = field(default_factory=list)

    @property
    def numbers(self) -> tuple[str | None, int]:
        """The dtype of the element or of its lanes, and how many there are."""
        return (f"int{8 * self.size}", 1) if self.is_enum else _KNOWN.get(self.element, (None, 1))


def read_signature(
    kernel: Kernel, knobs: Sequence[Knob], changes: Mapping[str, str]
) -> tuple[list[Typed], list[Typed]]:
    """The parameters, and the `__constant__` variables that a launch must set."""
    known = [each for each in knobs if not each.is_macro and (each.values or each.kind != "text")]
    lines = [_alias(kernel, each, changes.get(each.name, each.first)) for each in known]
    lines += [
        f"using {name} = {each.default};"
        for each in kernel.template_parameters[sum(not knob.is_macro for knob in knobs) :]
        if (name := declared_name(each.code)) and re.match(r"typename|class", each.code)
    ]
    parameters = []
    for at, each in enumerate(kernel.parameters):
        lines.append(f"using kerngen_{at} = void({each.code});")
        query = f"typename kerngen_first<kerngen_{at}>::type"
        parameters.append(
            Typed(declared_name(each.code) or f"parameter{at + 1}", kernel.with_aliases(each.code), query)
        )
    constants = [
        Typed(name, "", f"decltype({name})")
        for each in kernel.outline.declarations
        if each in kernel.selection.forms and _is_set_by_the_host(kernel, each)
        for name in (
            "::".join(filter(None, [each.scope, own])) for own in each.names if own in kernel.selection.words
        )
    ]

    waiting = [*parameters, *constants]
    for _ in range(_MOST_LEVELS):
        if waiting:
            _ask(kernel, lines, waiting, bool(constants))
        for owner in waiting:
            owner.members = [] if owner.numbers[0] else _members(kernel, owner)
        waiting = [member for owner in waiting for member in owner.members]
    return parameters, constants


def _alias(kernel: Kernel, knob: Knob, value: str) -> str:
    is_type = any(
        re.fullmatch(rf"(typename|class)\s+{knob.name}", each.code) for each in kernel.template_parameters
    )
    return f"using {knob.name} = {value};" if is_type else f"constexpr auto {knob.name} = {value};"


def _is_set_by_the_host(kernel: Kernel, each: Declaration) -> bool:
    code = kernel.outline.code[each.start : each.end]
    return each.kind == "other" and "((constant))" in code and "=" not in code


def _ask(kernel: Kernel, declarations: list[str], waiting: list[Typed], has_body: bool) -> None:
    """Fills them in."""
    shows = [
        f"static_assert(kerngen_facts<{at}, {each.query}>::shown::nothing);"
        for at, each in enumerate(waiting)
    ]
    scope = "::".join(filter(None, [kernel.declaration.scope, "kerngen_draft"]))
    probe = Path(__file__).with_name("signature.h").read_text(encoding="utf-8")
    wanted = "".join(f"#include <{name}>\n" for name in _headers(declarations))
    wanted += "".join(f"struct {name};" for name in _KNOWN if name.startswith("__"))
    probe += "".join(
        f"template <> constexpr int kerngen_known<{name}> = {at};" for at, name in enumerate(_KNOWN, 1)
    )
    log = kernel.errors(
        "\n".join([wanted, f"namespace {scope} {{", probe, *declarations, *shows, "}"]), has_body
    )

    for numbers, element in _SHOWN.findall(log):
        at, pointers, is_const, count, size, align, is_enum, known = map(int, numbers.split(",")[:-1])
        each, element = waiting[at], [element, *_KNOWN][known]
        each.element, each.pointers, each.is_const, each.count = element, pointers, bool(is_const), count
        each.size, each.align, each.is_enum = size, align, bool(is_enum)
    if unknown := next((each for each in waiting if not each.element or "<error" in each.element), None):
        errors = [line for line in log.splitlines() if "error" in line and "kerngen_" not in line]
        said = min(errors, key=lambda line: "undefined" not in line, default=log)
        missing = ", ".join(kernel.outline.expansion.missing)
        advice = f"These headers were not found: {missing}. Name their folders with -I.\n" * bool(missing)
        raise CompileError(
            f"The type of {unknown.name} in {kernel.name} cannot be read. "
            f"The compiler says:\n{said}\n{advice}"
            "If the file needs a header that it does not include, give it first: --from HEADER --from FILE."
        )


def _headers(declarations: list[str]) -> list[str]:
    """For narrow floats that are template arguments."""
    signs = {"cuda_fp16.h": "= __half;", "cuda_bf16.h": "= __nv_bfloat16;", "cuda_fp8.h": "= __nv_fp8"}
    return [name for name, sign in signs.items() if any(sign in line for line in declarations)]


def _members(kernel: Kernel, owner: Typed) -> list[Typed]:
    """The data of a struct that the user's files define."""
    outline = kernel.outline
    names = kernel.with_aliases(owner.element.partition("<")[0].rpartition("::")[2]).split()
    classes = [each for each in with_members(outline.declarations) if each.kind == "class"]
    found = next((each for name in names for each in classes if name in each.names), None)

    element, members = f"typename kerngen_facts<0, {owner.query}>::element", []
    for each in found.members if found else ():
        code = outline.code[each.start : each.end]
        is_data = each.kind in ("host variable", "other", "class") and not _NOT_DATA.search(
            code.partition("{")[0]
        )
        for name in each.names if is_data else ():
            if not re.search(
                rf"\b(struct|class|union|enum)\s+{name}\b|\benum\b[^;}}]*\{{[^}}]*\b{name}\b", code
            ):
                members.append(Typed(name, kernel.with_aliases(code), f"decltype((({element}*)0)->{name})"))
    return members
