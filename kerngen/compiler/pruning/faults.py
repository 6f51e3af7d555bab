"""A compiler's errors, each laid to the declaration that it is in."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kerngen.compiler.pruning.declarations import Declaration
from kerngen.compiler.pruning.selection import Selection

_MESSAGE = re.compile(r"^(\S.*?)(?:\((\d+)\)|:(\d+):\d+): (?:\w+ )?(error|warning|remark)\b.*", re.M)
_INSTANTIATED = re.compile(r" at line (\d+)(?: of (.*))?$", re.M)
_SUMMARY = re.compile(
    r"^(?:\d+ (?:\w+ )?errors? detected|Remark:|Error limit|compilation terminated)(?s:.*)", re.M
)
_QUALIFIER = re.compile(r"(?<![\w:])([A-Za-z_]\w*)\s*::")
_MACRO = re.compile(r"\b[A-Z_]\w*")
_CONDITIONAL = re.compile(r"\s*#\s*(if|elif|endif)(.*)")


class Fault(NamedTuple):
    text: str  # the compiler's lines
    path: tuple[Declaration, ...]  # from namespace scope to a member. Empty if it is in no declaration
    span: tuple[int, int] | None  # of its line in the expansion

    @property
    def message(self) -> str:
        return self.text.partition("\n")[0].partition("error")[2]

    @property
    def culprit(self) -> str:
        """The text that the compiler did not know, if the message tells."""
        found = re.search(
            r'identifier "(\w+)" is undefined|name followed by "(::)"|"(\w+)" is not a template', self.message
        )
        return "".join(found.groups("")) if found else ""


def faults_in(log: str, selection: Selection) -> list[Fault]:
    """An error in a template is laid to the code that instantiated it."""
    expansion, found = selection.outline.expansion, []
    messages = list(_MESSAGE.finditer(log))
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if message[4] == "error":
            text = _SUMMARY.sub("", log[message.start() : following.start() if following else None]).rstrip()
            line, file = [
                (message[2] or message[3], ""),
                *_INSTANTIATED.findall(text.partition("detected during")[2]),
            ][-1]
            found += _laid(text, expansion.spans(file or message[1], int(line)), selection)
    return found


def preprocessor_faults(selection: Selection) -> list[Fault]:
    """Less those in unused code, in system headers, or about a missing header's macros."""
    outline, found = selection.outline, []
    for fault in faults_in(outline.expansion.log, selection):
        if fault.span and not fault.path:
            if any(each.start <= fault.span[0] < each.end for each in outline.declarations):
                continue
            if outline.expansion.missing and _may_be_for_want_of_a_header(fault, selection):
                continue
        found += [fault] * bool(fault.span)
    return found


def foreseen_faults(selection: Selection) -> Iterator[Fault]:
    """Uses of a namespace that nothing declares. The compiler skips code after one, which hides the next."""
    outline = selection.outline
    is_unknown: dict[str, bool] = {}
    for each, form in selection.forms.items():
        end = each.end if form == "whole" and not each.members else each.body
        for match in _QUALIFIER.finditer(outline.code, each.start, end):
            if (name := match[1]) not in is_unknown:
                is_unknown[name] = not outline.may_declare(name)
            if is_unknown[name]:
                file, line = outline.expansion.place(match.start())
                text = f'{file}({line}): error: identifier "{name}" is undefined'
                yield Fault(text, _path(match.span(), outline.declarations, selection), match.span())
                break


def _laid(text: str, spans: list[tuple[int, int]], selection: Selection) -> list[Fault]:
    """A macro can put several declarations on a line, and a header can be included several times."""
    outline = selection.outline
    faults = [
        Fault(text, _path(span, [each], selection), span)
        for span in spans
        for each in outline.declarations
        if each in selection.forms and _overlaps(span, each)
    ]
    likely = [
        fault for fault in faults if fault.culprit in outline.code[fault.path[-1].start : fault.path[-1].end]
    ]
    return likely or faults or [Fault(text, (), spans[0] if spans else None)]


def _path(
    span: tuple[int, int], among: Iterable[Declaration], selection: Selection
) -> tuple[Declaration, ...]:
    inside = [each for each in among if each in selection.forms and _overlaps(span, each)]
    return (inside[0], *_path(span, inside[0].members, selection)) if len(inside) == 1 else ()


def _overlaps(span: tuple[int, int], each: Declaration) -> bool:
    return span[0] < each.end and each.start <= span[1]


def _may_be_for_want_of_a_header(fault: Fault, selection: Selection) -> bool:
    """As `#error` is under `#if CUDNN_VERSION < 8000`, or where a header finds no configuration."""
    expansion, message = selection.outline.expansion, _MESSAGE.match(fault.text)
    if not (message and re.search("#error", fault.text)):
        return "missing binary operator" in fault.message or "function-like macro" in fault.message
    file = Path(message[1])
    text = file.read_text("utf-8", "replace") if file.is_absolute() and file.is_file() else expansion.source

    conditions, depth = "", 0
    for found in filter(None, map(_CONDITIONAL.match, reversed(text.split("\n")[: int(message[3])]))):
        depth += (found[1] == "endif") - (found[1] == "if")
        conditions += f" {re.sub(r'/[/*].*', '', found[2])}" * (depth < (found[1] == "elif"))
        if depth < 0:
            break

    def unknown(code: str) -> list[bool]:
        known = expansion.text + expansion.system_text
        return [not re.search(rf"#define {name}\b", known) for name in _MACRO.findall(code)]

    if any(unknown(re.sub(r"(?:defined|\bn?def)\W+\w+", "", conditions))):
        return True
    is_elsewhere = not set(_MACRO.findall(conditions)) & set(_MACRO.findall(expansion.source))
    return is_elsewhere and bool(unknown(conditions)) and all(unknown(conditions))
