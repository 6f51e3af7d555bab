"""Compile what the kernels need, and cut down whatever else came along by its name and does not compile.

A function that is cut down is deleted, and a class is left incomplete. So if a kernel does need one, the next
attempt fails too, and the first error is reported. It never runs with another overload in its place.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate

from kerngen.compiler.pruning.declarations import Declaration
from kerngen.compiler.pruning.expansion import expand
from kerngen.compiler.pruning.faults import Fault, faults_in, foreseen_faults, preprocessor_faults
from kerngen.compiler.pruning.preprocessors import Preprocessor
from kerngen.compiler.pruning.selection import Form, Outline, Selection
from kerngen.compiler.unit import SOURCE_NAME, Binary, Diagnostics, Unit

Compile = Callable[[Unit], Binary]

_MOST_ATTEMPTS = 12
_REDEFINED = re.compile("has already been defined|distinguished by return type alone")
_EXTERNAL = re.compile(r"\.extern \.func[^;]*")
_LOOKUP_FAILED = re.compile(
    "is undefined|has no member|not a template|name followed by|incomplete type|no instance of|namespace name"
    "|qualified name"
    "|no operator|no suitable|not defined|Unresolved extern|before it has been defined"
)


def compile_needed(unit: Unit, preprocessor: Preprocessor, compile_whole: Compile) -> Binary:
    expansion = expand(unit, preprocessor)
    checks = expansion.spans(SOURCE_NAME, unit.checks_from) if unit.checks_from else []
    return _Attempts(unit, Outline(expansion, checks[0][0] if checks else None), compile_whole).binary()


class _Attempts:
    def __init__(self, unit: Unit, outline: Outline, compile_whole: Compile) -> None:
        self._unit, self._outline, self._compile = unit, outline, compile_whole
        self._missing = outline.expansion.missing
        self._repairs: dict[Declaration, Form] = {}
        self._repaired: list[Fault] = []
        self._suspects: list[Fault] = []  # those of them in types and constants that a kernel names
        self._is_lean = True

    def binary(self) -> Binary:
        selection = self._first_selection()
        source = selection.source()
        for _ in range(_MOST_ATTEMPTS):
            try:
                binary = self._compile(replace(self._unit, source=source))
            except Diagnostics as error:
                log = str(error)
            else:
                if causes := self._causes("".join(_EXTERNAL.findall(binary.code.decode("latin-1")))):
                    raise self._error(causes)
                return binary

            faults = faults_in(log, selection)
            if self._is_lean and any(map(self._may_be_left_out, faults)) and self._widen() != source:
                fatal = []
            elif (fatal := self._repair(faults, selection)) or not faults:
                break
            selection = self._select()
            source = selection.source()

        # The outline is no C++ parser, so a file that the compiler takes as a whole has the last word.
        if not self._missing and not any(map(self._is_plainly_wrong, fatal)):
            with suppress(Diagnostics):
                return self._compile(self._unit)
        raise self._error(fatal, log)

    def _first_selection(self) -> Selection:
        selection = self._select()
        if fatal := self._repair(preprocessor_faults(selection), selection):
            raise self._error(fatal)
        if self._missing:
            self._repair(list(foreseen_faults(selection)), selection)
        return self._select() if self._repairs else selection

    def _select(self) -> Selection:
        return Selection(self._outline, self._repairs, self._is_lean)

    def _widen(self) -> str:
        self._is_lean = False
        return self._select().source()

    def _may_be_left_out(self, fault: Fault) -> bool:
        """Whether the error may come from a declaration or a header that is there but was not compiled."""
        if not _LOOKUP_FAILED.search(fault.message) or self._causes(fault.message):
            return False
        if not fault.culprit.isidentifier():
            return not (fault.path and fault.path[0] in self._outline.roots and self._unit.checks_from)
        word, outline = re.compile(rf"\b{fault.culprit}\b"), self._outline
        mentions = (found.start() for found in word.finditer(outline.code))
        is_elsewhere = any(
            not fault.path or not fault.path[0].start <= at < fault.path[0].end for at in mentions
        )
        is_own = fault.culprit in outline.by_name or (is_elsewhere and not self._missing)
        return is_own or bool(word.search(outline.expansion.system_text))

    def _is_plainly_wrong(self, fault: Fault) -> bool:
        is_unknown = fault.culprit.isidentifier() and not self._may_be_left_out(fault)
        return "assertion failed" in fault.message or (is_unknown and not self._repairs)

    def _repair(self, faults: Sequence[Fault], selection: Selection) -> list[Fault]:
        """Returns the faults that matter, if there is nothing more to try."""
        needed, repairs, fatal = _surely_needed(selection), dict[Declaration, Form](), []
        cured = []
        faults = [_in_owner(fault, self._outline) for fault in faults]
        for fault in faults:
            is_direct = bool(fault.path) and (
                fault.path[0] in selection.outline.roots or fault.path[0].kind == "kernel"
            )
            is_needed = bool(fault.path) and fault.path[-1] in needed and (is_direct or not self._missing)
            is_needed &= is_direct or not _REDEFINED.search(fault.message)  # CUDA has other overloads
            if not is_needed and (cure := self._cure(fault, selection)):
                repairs[cure[0]] = "absent" if repairs.get(cure[0]) == "absent" else cure[1]
                cured.append(fault)
            elif not (
                repairs and any("expected a" in each.message for each in faults)
            ):  # or it may be an echo
                fatal.append(fault)
        if fatal:
            return [fault for fault in faults if fault in fatal or (fault.path and fault.path[-1] in needed)]
        self._repairs |= repairs
        self._repaired += cured
        self._suspects += [
            each for each in cured if each.path[-1] in needed and each.path[-1].kind != "function"
        ]
        return []

    def _cure(self, fault: Fault, selection: Selection) -> tuple[Declaration, Form] | None:
        """How to do without the faulty declaration, such that no code can change its meaning."""
        outline, path = self._outline, fault.path
        if not path or not fault.span:
            return None
        each = path[-1]
        if each.kind == "assertion":
            return (each, "absent") if self._missing and "assertion failed" not in fault.message else None

        if _REDEFINED.search(fault.message):
            is_free = each.kind == "function" and len(path) == 1 and not each.is_qualified
            return (each, "apart") if is_free and selection.forms[each] == "whole" else None

        among = (
            path[-2].members
            if len(path) > 1
            else [one for name in each.names for one in outline.by_name.get(name, ())]
        )
        namesakes = [one for one in among if one is not each and set(one.names) & set(each.names)]
        head = outline.code[max(each.start, fault.span[0]) : min(each.body, fault.span[1])]
        body = outline.code[max(each.body, fault.span[0]) : min(each.end, fault.span[1])]
        is_in_head = not body or (
            fault.culprit in head and (fault.culprit.isidentifier() or fault.culprit not in body)
        )
        if each.has_body and selection.forms[each] == "whole" and not is_in_head:
            is_declared = each.kind == "class" or any(not one.has_body for one in namesakes)
            return each, "absent" if each.is_qualified else "prototype" if is_declared else "deleted"

        is_foreign = bool(self._missing) and _takes(
            outline.code[each.start : each.body], each.names, fault.culprit
        )
        return (each, "absent") if not namesakes or is_foreign or each.kind == "host function" else None

    def _causes(self, text: str) -> list[Fault]:
        """The earlier faults in declarations that this text names, and those behind them in turn."""
        found: list[Fault] = []
        for fault in reversed(self._repaired):
            each = fault.path[-1]
            names = "|".join(each.names)
            is_overload = any(len(self._outline.by_name.get(name, ())) > 1 for name in each.names)
            if (
                self._repairs.get(each) == "absent"
                and is_overload
                and each.kind != "other"
                and not each.is_qualified
            ):
                continue  # which no code here could have meant
            if names and re.search(rf"(?<![A-Za-z_])(?:{names})(?![a-z])|\d(?:{names})", text):
                found.insert(0, fault)
                text += fault.message
        return found

    def _error(self, faults: Sequence[Fault], log: str = "") -> Diagnostics:
        causes = self._causes("\n".join(fault.text.partition("error")[2] for fault in faults) or log)
        causes = [*self._suspects, *causes]
        texts = list(dict.fromkeys(fault.text for fault in (*causes, *faults)))
        error = Diagnostics("\n\n".join(texts if faults else [*texts, log]))
        if self._missing and re.search(
            f"{_LOOKUP_FAILED.pattern}|expected a|#error|No such file|open source", str(error)
        ):
            unknown = next((fault.culprit.lower() for fault in (*causes, *faults)), "")
            likely = sorted(self._missing, key=lambda name: -_shared_letters(name.lower(), unknown))
            advice = "If the kernel needs one, name its folder under 'include_dirs'."
            error.advice = f"These headers were not found: {', '.join(likely)}. {advice}"
        return error


def _shared_letters(header: str, identifier: str) -> int:
    return SequenceMatcher(None, header, identifier).find_longest_match().size


def _in_owner(fault: Fault, outline: Outline) -> Fault:
    """A fault in a member that its class cannot do without is a fault in that class."""
    while len(fault.path) > 1 and _is_data(fault.path[-1], outline):
        fault = fault._replace(path=fault.path[:-1])
    return fault


def _takes(head: str, names: Sequence[str], culprit: str) -> bool:
    """Whether the unknown type is among its parameters. Then no code that compiles can mean this overload."""
    if not (culprit and names and (name := re.search(rf"\b{names[0]}\b", head))):
        return False
    before = head[: name.start()].partition(culprit)[0]
    depths = accumulate((sign == "<") - (sign == ">") for sign in re.findall("[<>]", before))
    is_templates = before.startswith("template") and "<" in before and all(depths)
    return is_templates or culprit in head[name.end() :]


def _is_data(member: Declaration, outline: Outline) -> bool:
    """Its class would have another layout without it."""
    words = outline.words(member.start, member.body)
    if member.kind in ("function", "host function"):
        return not member.has_body and "virtual" in words
    return member.kind != "assertion" and not words & {"static", "typedef", "using", "friend"}


def _surely_needed(selection: Selection) -> set[Declaration]:
    """The roots, and what they lead to by names that have only one definition."""
    outline, needed, pending = selection.outline, set[Declaration](), list(selection.outline.roots)
    while pending:
        if (each := pending.pop()) not in needed:
            needed.add(each)
            is_root = each in outline.roots
            calls = outline.calls(each.start, each.end)
            for name in outline.words(each.start, each.body if each.members else each.end):
                found = [one for one in outline.by_name.get(name, ()) if one in selection.forms]
                is_used = is_root or name in calls or all(one.kind in ("class", "other") for one in found)
                pending += (
                    found if is_used and max(len(found) - 1, sum(one.has_body for one in found)) < 2 else []
                )
    return needed
