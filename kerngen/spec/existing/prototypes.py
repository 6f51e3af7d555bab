"""A kernel's declaration as its file spells it, for what types do not tell: names and default arguments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kerngen.c_text import without_comments, without_text

_PUNCTUATION = re.compile(r"<<|[<>=!]=|->|[][(){}<>,=]")
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}


class Declared(NamedTuple):
    code: str  # the parameter's type and name
    default: str | None


class Prototype(NamedTuple):
    template: str  # `template <...>`, or nothing
    parameters: list[Declared]
    is_definition: bool


def prototypes(text: str, function: str) -> Iterator[Prototype]:
    """Each declaration of a kernel of this name, unless a macro makes it. The text has no directives."""
    code, name = without_text(text), "".join(re.findall(r"\w+", function.partition("<")[0])[-1:])
    for found in re.finditer(rf"__global__[^;{{}}]*?\b{name}\s*\(", code):
        if items := _items(code, found.end()):
            parameters = [_declared(text, code, *item) for item in items]
            start = max(code.rfind(each, 0, found.start()) for each in ";{}") + 1
            opening = re.compile(r"\btemplate\s*<").search(code, start, found.start())
            closed = _items(code, opening.end()) if opening else []
            yield Prototype(
                " ".join(code[opening.start() : closed[-1][2] + 1].split()) if opening and closed else "",
                [each for each in parameters if each.code not in ("", "void")],
                is_definition=bool(re.compile(r"[\w\s]*\{").match(code, items[-1][2] + 1)),
            )


def _declared(text: str, code: str, start: int, equals: int | None, end: int) -> Declared:
    default = None if equals is None else " ".join(without_comments(text[equals + 1 : end]).split())
    return Declared(code[start : equals or end].strip(), default)


def _items(code: str, start: int) -> list[tuple[int, int | None, int]]:
    """Where each item within the bracket before `start` begins, has its `=`, and ends."""
    items: list[tuple[int, int | None, int]] = []
    opened, equals = [code[start - 1]], None
    for found in _PUNCTUATION.finditer(code, start):
        if (sign := found[0]) in _OPENERS.values():
            opened.append(sign)
        elif sign in _OPENERS and (sign != ">" or opened[-1] == "<"):
            while opened and opened.pop() != _OPENERS[sign]:  # those were comparisons
                pass
        elif sign == "=" and len(opened) == 1:
            equals = equals or found.start()
        if not opened or (sign == "," and len(opened) == 1):
            items.append((start, equals, found.start()))
            start, equals = found.end(), None
        if not opened:
            return items
    return []
