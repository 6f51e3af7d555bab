"""Choose the declarations that the launched kernels may need, by the names that each one mentions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from kerngen.compiler.pruning.declarations import Declaration, declarations, only_code
from kerngen.compiler.pruning.expansion import Expansion, SystemInclude
from kerngen.compiler.pruning.libraries import COMMON, if_there, is_wanted, needed_headers, taken_for_granted

# How much of a declaration is compiled. A deleted function still takes part in overload resolution.
# So does one that is set apart in a namespace, where a call of it is ambiguous with what it would redefine.
Form = Literal["whole", "prototype", "deleted", "apart", "absent"]

_WORD = re.compile(r"[A-Za-z_]\w*")
_CALL = re.compile(r"\b([A-Za-z_]\w*)\s*[(<]")
_PRAGMA = re.compile(r"^#pragma .*", re.M)
_CUT_LINE = re.compile(r"^(?!#(?:line|define|undef) ).+", re.M)
_DEFINITION = re.compile(r"^#define (\w+).*", re.M)

# The language, or a library's templates, may use these though no code names them.
_IMPLICIT = ("begin", "end", "get", "swap")
_LIBRARIES = ("std", "cuda", "cub", "thrust", "nvcuda", "cooperative_groups")


class Outline:
    """The declarations of an expansion. Those from `roots_from` on are wanted, or else all kernels are."""

    def __init__(self, expansion: Expansion, roots_from: int | None) -> None:
        self.expansion, self.code = expansion, only_code(expansion.text)
        self.declarations = declarations(self.code, has_unknown_macros=bool(expansion.missing))
        self.roots = [
            each
            for each in self.declarations
            if (each.kind == "kernel" if roots_from is None else each.end > roots_from)
        ]
        self.by_name: dict[str, list[Declaration]] = defaultdict(list)
        for each in self.declarations:
            for name in each.names if each.kind != "using namespace" else ():
                self.by_name[name].append(each)

    def words(self, start: int, end: int) -> set[str]:
        pragmas = _PRAGMA.findall(self.expansion.text, start, end)  # as in `#pragma unroll STEPS`
        return {*_WORD.findall(self.code, start, end), *_WORD.findall(" ".join(pragmas))}

    def calls(self, start: int, end: int) -> set[str]:
        return set(_CALL.findall(self.code, start, end))

    def may_declare(self, qualifier: str) -> bool:
        """Whether anything could make this name a namespace or a type."""
        own = (
            rf"(?<!using namespace )(?<![.>])\b{qualifier}\b(?!\s*::)|namespace\s+{qualifier}\s*::[\w:]*\s*{{"
        )
        system = (
            rf"(?:namespace|struct|class|enum|union|using)\s[^;{{=]*?\b{qualifier}\b|\b{qualifier}\s*[;,]"
        )
        text = self.expansion.system_text
        return bool(re.search(own, self.code) or (qualifier in text and re.search(system, text)))

    def has_namespace(self, name: str) -> bool:
        opening = re.compile(rf"namespace\s[\w\s:]*?\b{name}\b[^;{{=]*[{{=]")
        return bool(opening.search(self.code) or opening.search(self.expansion.system_text))


class Selection:
    """What is compiled of an outline, with these declarations cut short because they do not compile.

    A lean selection also does without variables on the host, and slow headers that seem unused.
    """

    def __init__(self, outline: Outline, repairs: Mapping[Declaration, Form], is_lean: bool) -> None:
        self.outline, self._repairs, self._is_lean = outline, repairs, is_lean
        self.forms: dict[Declaration, Form] = {}
        self.words: set[str] = set()
        self._calls: set[str] = set()
        self._on_mention: dict[str, list[Declaration]] = defaultdict(list)
        self._on_call: dict[str, list[Declaration]] = defaultdict(list)
        self._pending = list(outline.roots)
        self._device_methods = {
            name
            for each in with_members(outline.declarations)
            if each.kind == "function"
            for name in each.names
        }

        for each in outline.declarations:
            self._register(each)
        self._mention(set(_IMPLICIT), set())
        for root in outline.roots:
            self._mention(set(), outline.words(root.start, root.end))
        while self._pending:
            self._keep(self._pending.pop())

    def source(self) -> str:
        """Every line keeps its file and its number."""
        expansion, text = self.outline.expansion, self.outline.expansion.text
        edits = list(self._cuts(self.outline.declarations))
        kept = [each for each in self.outline.declarations if each in self.forms]
        for include in expansion.includes:
            if not include.name:
                edits.append((include.start, include.end, ""))
            elif not any(each.start < include.start < each.end for each in kept):
                names = self._headers(include)
                if names != [include.name]:
                    file, line = expansion.place(include.start)
                    edits.append((include.start, include.end, f'{if_there(names)}#line {line} "{file}"\n'))

        pieces, position = [], 0
        for start, end, replacement in sorted(edits):
            if start >= position:
                pieces += [text[position:start], replacement]
                position = end
        source = "".join([*pieces, text[position:]])

        # Macros are there for system headers and pragmas. One that names itself must not be expanded again.
        left = set(_WORD.findall(only_code(source)))
        return _DEFINITION.sub(lambda match: "" if match[1] in left else match[0], source)

    def _headers(self, include: SystemInclude) -> list[str]:
        name, outline = include.name, self.outline
        if include.is_missing and (name in outline.expansion.missing or not is_wanted(name, self.words)):
            granted = taken_for_granted(self.words - outline.by_name.keys())
            return granted if self._is_lean else [*granted, *COMMON]

        # A library may well serve without the part of it that is missing.
        return (
            needed_headers(name, include.nested, self.words)
            if self._is_lean or include.is_missing
            else [name]
        )

    def _register(self, each: Declaration) -> None:
        """Says on what occasion a declaration at namespace scope is needed."""
        outline, kind = self.outline, self._kind(each)
        namesakes = [other for name in each.names for other in outline.by_name.get(name, ())]
        if kind == "instantiation" or (kind == "host variable" and self._is_lean):
            return
        if kind == "host function":  # its prototype, so that a call of it gets the compiler's own error
            if not (each.is_qualified or any(other.kind == "kernel" for other in namesakes)):
                self._on_call[each.names[0]].append(each)
        elif kind == "kernel":
            self._on_call[each.names[0]].append(each)
        elif kind == "using namespace":
            self._pending += [each] * all(map(outline.has_namespace, each.names))
        elif "operator" in each.names:
            head = outline.words(each.start, each.body)
            classes = [
                name for name in head if any(one.kind == "class" for one in outline.by_name.get(name, ()))
            ]
            for name in classes:
                self._on_mention[name].append(each)
            self._pending += [each] * (not classes)
        elif (
            not each.names
            or each.scope.partition(":")[0] in _LIBRARIES
            or all(other.is_specialisation for other in namesakes)
        ):
            self._pending.append(each)
        else:
            for name in each.names:
                self._on_mention[name].append(each)

    def _kind(self, each: Declaration) -> str:
        """A method's definition need not repeat the `__device__` of its declaration."""
        is_method = (
            each.kind == "host function" and each.is_qualified and each.names[0] in self._device_methods
        )
        return "function" if is_method else each.kind

    def _keep(self, each: Declaration) -> None:
        if each in self.forms or self._repairs.get(each) == "absent":
            return
        code = self.outline.code
        is_empty = re.fullmatch(
            r"\{\s*\}", code[each.body : each.end]
        )  # as a __shared__ object's constructor is
        is_hosts = self._kind(each) == "host function" and each.has_body and not is_empty
        form = self.forms[each] = self._repairs.get(
            each, "prototype" if is_hosts and each not in self.outline.roots else "whole"
        )
        if each.kind == "using namespace" and each.names == ("std",):
            return

        members = each.members if form == "whole" else ()
        stops = [each.start, *(at for member in members for at in (member.start, member.end))]
        stops.append(each.end if form == "whole" else each.body)
        for start, end in zip(stops[::2], stops[1::2], strict=True):
            self._mention(self.outline.words(start, end), self.outline.calls(start, end))
        for member in members:
            name = "".join(member.names[:1])
            head = self.outline.words(member.start, member.body)
            is_special = name in (*each.names, "operator") or head & {"virtual", "override", "final"}
            is_hosts = member.kind in ("function", "host function") and not head & {"device", "__device__"}
            if is_hosts and not is_special and name not in self.words:
                self._on_mention[name].append(member)
            else:
                self._pending.append(member)

    def _mention(self, words: set[str], calls: set[str]) -> None:
        for known, new, waiting in (self.words, words, self._on_mention), (self._calls, calls, self._on_call):
            self._pending += [each for name in new - known for each in waiting.pop(name, ())]
            known |= new

    def _cuts(self, among: Sequence[Declaration]) -> Iterator[tuple[int, int, str]]:
        for each in among:
            form = self.forms.get(each, "absent")
            if form == "whole":
                yield from self._cuts(each.members)
            else:
                if form == "apart":
                    yield each.start, each.start, "inline namespace kerngen_apart { "
                start = each.start if form == "absent" else each.body
                ending = {"absent": "", "prototype": ";", "deleted": " = delete;", "apart": "; }"}[form]
                yield (
                    start,
                    each.end,
                    ending + _CUT_LINE.sub("", self.outline.expansion.text[start : each.end]),
                )


def with_members(among: Sequence[Declaration]) -> Iterator[Declaration]:
    for each in among:
        yield each
        yield from with_members(each.members)
