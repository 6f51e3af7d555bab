"""A PTX module's variables and functions. A function's body stays text until a kernel needs it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kerngen.backends.emulator.ptx.literals import BITS, PtxError, integer

MAX_VARIABLE_BYTES = 1 << 36

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_ITEM = re.compile(
    r"""\s*+(?: \.file\s+(?P<file>\d{1,9})\s+"(?P<path>[^\n]*)"[^\n"]*
              | \.target\s+sm_(?P<target>\d{1,4})(?P<options>[^\n]*)
              | \.(?:version|address_size)\s[^\n]*
              | \.section\s+(?P<section>\S+)\s*\{(?P<contents>[^}]*)\}
              | (?P<head>[^;{=]++)(?:=(?P<values>[^;]*+);|(?P<sign>[;{])) )""",
    re.X,
)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s*(?:\.attribute\s*\(.*?\)\)\s*)?(?:\((?P<result>[^()]*)\))?\s*(?P<name>[\w$%]+)"
    r"\s*(?:\((?P<parameters>[^()]*)\))?(?P<directives>.*)",
    re.S,
)
_VARIABLE = re.compile(
    r"\s*(?P<words>(?:\.attribute\s*\([^()]*\)\s*|\.align\s+\w+\s*|\.\w++\s*)++)"
    r"(?P<name>[\w$%]+)\s*(?P<extents>(?:\[[^\[\]]*\]\s*)*)"
)
_SPACES = ("global", "const", "shared", "local", "param")
_BRACE = re.compile(r"[{}]")

# In DWARF, a local variable is at an address (3) plus (35) a number in base 128.
_LOCAL_PLACE = re.compile(r"\.b64 (__local_depot\d+)\s+\.b8 35((?:(?:\s+\.b8 |,)\d{1,3}\b){1,3})")

# An inlined call refers to its function, and then gives the labels between which it lies.
_INLINED_CALL = re.compile(r"\.b32 \d+\s+\.b64 (\$L__tmp\d+)\s+\.b64 (\$L__tmp\d+)")


class Variable(NamedTuple):
    name: str
    space: str
    kind: str  # of its elements
    size: int  # 0 for an extern array
    align: int
    values: tuple[str, ...] = ()


class Function(NamedTuple):
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, tuple[int, ...]]  # such as maxntid
    body: str


@dataclass
class Module:
    capability: int = 0
    is_unoptimised: bool = False
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)
    local_places: dict[str, set[int]] = field(default_factory=dict)  # by depot, where its variables start
    inlined_calls: dict[str, list[str]] = field(default_factory=dict)  # by a label, where those from it end


def parse_module(text: str) -> Module:
    """Raises `PtxError`."""
    text = _COMMENT.sub(lambda match: match[1] or " ", text).rstrip()
    module, position = Module(), 0
    while position < len(text):
        if not (item := _ITEM.match(text, position)):
            raise PtxError(f"cannot read {text[position : position + 60].strip()!r}")
        position = item.end()
        if item["file"]:
            module.files[int(item["file"])] = item["path"]
        elif item["target"]:
            module.capability, module.is_unoptimised = int(item["target"]), "debug" in item["options"]
        elif item["section"]:
            for depot, place in _local_places(item["contents"]):
                module.local_places.setdefault(depot, set()).add(place)
            for start, end in _INLINED_CALL.findall(item["contents"] * ("info" in item["section"])):
                module.inlined_calls.setdefault(start, []).append(end)
        elif item["sign"] == "{":
            position = _after_body(text, position)
            function = _function(item["head"], text[item.end() : position - 1])
            module.functions[function.name] = function
        elif alias := re.fullmatch(r"\.alias\s+(\S+)\s*,\s*(\S+)\s*", item["head"] or ""):
            module.aliases[alias[1]] = alias[2]
        elif item["head"] and not re.search(r"\.(func|entry|pragma|texref|surfref)\b", item["head"]):
            variable = parse_variable(item["head"], item["values"])
            module.variables[variable.name] = variable
    return module


def parse_variable(declaration: str, initialiser: str | None = None) -> Variable:
    found = _VARIABLE.fullmatch(declaration)
    words = re.findall(r"\.(\w+)", found["words"]) if found else []
    spaces, kinds = [word for word in words if word in _SPACES], [word for word in words if word in BITS]
    if not (found and spaces and kinds):
        raise PtxError(f"cannot read {declaration[:60].strip()!r}")

    values = tuple(filter(None, (each.strip("{} \t\n") for each in (initialiser or "").split(","))))
    item = BITS[kinds[0]] // 8 * math.prod(int(word[1]) for word in words if word in ("v2", "v4"))
    extents = re.findall(r"\[\s*([^\]]*)\]", found["extents"])
    size = item * math.prod(integer(extent) if extent else len(values) for extent in extents)
    # After .ptr, an alignment is that of the memory pointed to.
    given = re.search(r"\.align\s+(\w+)", found["words"].partition(".ptr")[0])
    align = integer(given[1]) if given else item
    if not (
        0 <= size <= MAX_VARIABLE_BYTES and 0 < align <= 1 << 16 and len(values) * BITS[kinds[0]] <= 8 * size
    ):
        raise PtxError(f"{found['name']} has an impossible size or alignment")
    return Variable(found["name"], spaces[0], kinds[0], size, align, values)


def _function(head: str, body: str) -> Function:
    if not (found := _FUNCTION.search(head)):
        raise PtxError(f"cannot read {head[:60].strip()!r}")
    results, parameters = (
        [parse_variable(each) for each in (text or "").split(",") if each.strip()]
        for text in (found["result"], found["parameters"])
    )
    directives = {
        name: tuple(map(integer, re.findall(r"\d+", numbers)))
        for name, numbers in re.findall(r"\.(\w+)([\d,\s]*)", found["directives"])
    }
    return Function(found["name"], found["kind"] == "entry", results, parameters, directives, body)


def _after_body(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise PtxError("a function does not end")


def _local_places(section: str) -> Iterator[tuple[str, int]]:
    for depot, digits in _LOCAL_PLACE.findall(section):
        place = 0
        for at, byte in enumerate(map(int, re.findall(r"\b\d+", digits))):
            place |= byte % 128 << 7 * at
            if byte < 128:
                break
        yield depot, place
