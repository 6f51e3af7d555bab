"""The declarations of preprocessed CUDA C++, as far as brackets and a few words can tell them apart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kerngen.c_text import COMMENT_OR_LITERAL

Kind = Literal[
    "kernel",
    "function",  # that device code may call
    "host function",
    "host variable",
    "class",
    "instantiation",
    "assertion",
    "using namespace",
    "other",  # an alias, an enum, a constant, or a variable on the device
]

_NOT_CODE = re.compile(rf"{COMMENT_OR_LITERAL}|^[ \t]*#(?:\\\n|[^\n])*", re.M | re.S)
_PRAGMA_OF_THE_NEXT = re.compile(r"#\s*pragma\s+(?:nv_exec_check_disable|hd_warning_disable)")
_RUNTIME = re.compile(r"(?<!operator)<<<|\bcuda[A-Z]\w*\s*\(|\bcuda(?:DeviceProp|Error_t)\b|\bmain\s*\(")
_SIGN = re.compile(r"[{}()\[\];]")
_GAP = re.compile(r"(?:\s|(?:public|protected|private)\s*:)*")
_SCOPE = re.compile(r'(?:inline\s+)?namespace\b([\w\s:]*)|extern\s*"\?*"\s*')

# A macro from a header that is missing, which is a declaration by itself but has no semicolon.
_LONE_MACRO = re.compile(
    r"(?!__|_Static|static_assert|alignas|decltype)\w+\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)[ \t]*\n"
    r"|[A-Z_][A-Z0-9_]*[A-Z0-9]\s+(?=\}|"
    r"(?:template|namespace|typedef|using|struct|class|enum|extern|__global__)\b|__attribute__\(\(global)"
)

# These read a declaration whose brackets have been emptied.
_ASIDE = re.compile(
    r"\b(?:__attribute__|__align__|__launch_bounds__|__cluster_dims__|__maxnreg__|__declspec|alignas"
    r"|noexcept|throw|requires|asm|__asm__)\s*\(\)|@"
)
_COMPUTED_TYPE = re.compile(r"\b(?:decltype|typeof|__typeof__)\s*\(\)")
_OPERATOR = re.compile(r"\boperator\b\s*(?:\(\)|[^(]*)")
_FUNCTION = re.compile(r"[^=({]*?(::\s*)?~?\s*\b(\w+)\s*\$?\s*\(\)")
_TYPE = re.compile(
    r"\b(struct|class|union|enum)\s+(?:class\s+|struct\s+)?(?:\w+\s*\$?\s*::\s*)*(\w*)\s*(\$?)\s*"
)
_DECLARATOR = re.compile(r"(\w+)\s*\$?\s*(?:\[\]\s*|\(\)\s*)*(?:=[^,;]*|\{\}\s*)?[,;]")
_POINTER_DECLARATOR = re.compile(r"\(\s*[*&][\s*&]*(?:const\s+|__restrict__\s+)*(\w+)")
_PLACE = re.compile(r"(?:__attribute__\s*\(\(\s*|\b__)(global|device|shared|constant|managed)(?:\s*\)|__\b)")


@dataclass(frozen=True, eq=False)
class Declaration:
    start: int
    body: int  # where a function's or a class's begins, or else the end
    end: int
    kind: Kind
    names: tuple[str, ...] = ()  # that it declares. Every operator is "operator"
    scope: str = ""  # its namespaces, as `outer::inner`
    is_qualified: bool = False  # a function that its class or namespace has declared already
    is_specialisation: bool = False
    members: tuple["Declaration", ...] = ()

    @property
    def has_body(self) -> bool:
        return self.body < self.end


def only_code(text: str) -> str:
    """Character for character, with spaces for comments and directives, and question marks in literals."""

    def blanked(match: re.Match[str]) -> str:
        if match[0].lstrip()[0] in "#/":
            return ("@" if _PRAGMA_OF_THE_NEXT.match(match[0]) else " ").ljust(len(match[0]))
        return '"' + "?" * (len(match[0]) - 2) + '"'

    return _NOT_CODE.sub(blanked, text)


def declarations(code: str, has_unknown_macros: bool = False) -> list[Declaration]:
    """Those at namespace scope, in text from `only_code`."""
    return list(_split(code, 0, len(code), has_unknown_macros))


def without_launchers(source: str) -> str:
    """For text that still has its macros, any of which may mean `__device__`. So only the certain goes."""
    code = only_code(source)
    for each in declarations(code):
        if each.kind == "host function" and _RUNTIME.search(code, each.start, each.end):
            pairs = zip(source[each.start : each.end], code[each.start : each.end], strict=True)
            emptied = "".join(own if seen.isspace() else " " for own, seen in pairs)
            source = source[: each.start] + emptied + source[each.end :]
    return source


def _split(code: str, position: int, stop: int, has_unknown_macros: bool) -> Iterator[Declaration]:
    scopes: list[str] = []
    while (start := _after(_GAP, code, position, stop)) < stop:
        macro = _LONE_MACRO.match(code, start, stop) if has_unknown_macros else None
        if macro and not code.startswith("{", _after(_GAP, code, macro.end(), stop)):
            position = macro.end()
            yield Declaration(start, position, position, "instantiation")
            continue

        flat, position, braces = "", start, []
        while sign := _SIGN.search(code, position, stop):
            flat, position = flat + code[position : sign.start()], sign.end()
            if sign[0] == "{" and (scope := _SCOPE.fullmatch(_ASIDE.sub("", flat))):
                scopes.append("".join((scope[1] or "").split()))
                break
            if sign[0] == "}":
                del scopes[-1:]
                break
            if sign[0] in "{([":
                position = _closing(code, position, stop)
                flat += _emptied(code, sign.start(), position)
                braces += [(sign.start(), position)] * (sign[0] == "{")
            if sign[0] == ";" or (sign[0] == "{" and _ends_a_function(flat, code, position, stop)):
                scope_name = "::".join(filter(None, scopes))
                yield _declaration(code, start, position, _plain(flat + ";"), braces, scope_name)
                break
        else:
            return


def _after(pattern: re.Pattern[str], code: str, position: int, stop: int) -> int:
    return match.end() if (match := pattern.match(code, position, stop)) else position


def _closing(code: str, position: int, stop: int) -> int:
    """Just after the bracket that closes the one before this position."""
    depth = 1
    for sign in _SIGN.finditer(code, position, stop):
        depth += (sign[0] in "{([") - (sign[0] in "})]")
        if not depth:
            return sign.end()
    return stop


def _emptied(code: str, start: int, end: int) -> str:
    if code.startswith("[[", start):
        return " "
    if (pointer := _POINTER_DECLARATOR.match(code, start)) and re.match(r"\s*[(\[]", code[end : end + 80]):
        return f" {pointer[1]}[]"
    return {"(": "()", "[": "[]", "{": "{}"}[code[start]]


def _plain(flat: str) -> str:
    """Without attributes, and with $ for each list of template arguments."""
    flat = _OPERATOR.sub("operator", _COMPUTED_TYPE.sub("auto", _ASIDE.sub(" ", flat))).replace("->", " % ")
    flat, count = re.sub(r"<<|<=", " ", flat), 1
    while count:
        flat, count = re.subn(r"<[^<>]*>", "$", flat)
    if re.match(r"\s*template\s*<", flat):  # left open by a comparison
        flat = re.sub(r"=\s*\(\)", "", flat).replace("<", "$ ").replace("=", " ")
    return flat.strip()


def _ends_a_function(flat: str, code: str, position: int, stop: int) -> bool:
    """Braces may also initialise a constructor's member."""
    return bool(_FUNCTION.match(_plain(flat))) and not code.startswith(
        (",", "{"), _after(_GAP, code, position, stop)
    )


def _declaration(
    code: str, start: int, end: int, plain: str, braces: list[tuple[int, int]], scope: str
) -> Declaration:
    places = set(_PLACE.findall(code, start, braces[0][0] if braces else end))
    words = set(re.findall(r"\w+", plain.partition("=")[0]))
    if re.match(r"(extern\s+)?template\s*[^\s$]", plain):
        return Declaration(start, end, end, "instantiation")
    if words & {"static_assert", "_Static_assert"}:
        return Declaration(start, end, end, "assertion")
    if re.match(r"using\s+namespace\b", plain):
        return Declaration(start, end, end, "using namespace", tuple(re.findall(r"\w+", plain)[2:]))

    is_alias = bool(words & {"typedef", "using", "namespace"})
    if (function := _FUNCTION.match(plain)) and not is_alias:
        body = (
            _body_of_function(code, start, braces[-1][0], plain) if braces and code[end - 1] == "}" else end
        )

        # Without a body, it may be a constant that is made by a constructor, or a deduction guide.
        is_constant = words & {"constexpr", "consteval"} or (
            body == end and ("%" in plain or re.search(r"\bconst\b", function[0]) is not None)
        )
        kind: Kind = (
            "kernel" if "global" in places else "function" if places or is_constant else "host function"
        )
        return Declaration(
            start, body, end, kind, (function[2],), scope, bool(function[1]), "$" in function[0][-8:]
        )

    names, rest = [], plain
    if (tag := _TYPE.search(plain)) and re.match(r"(final\s*)?(:[^;]*)?(\{\}|;)", plain[tag.end() :]):
        names, rest = [tag[2]] * bool(tag[2]), plain.partition("{}")[2]
        if braces and tag[1] == "enum":
            names += re.findall(r"[{,]\s*(\w+)", code[slice(*braces[0])])
    names += _DECLARATOR.findall(rest)
    if rest is not plain and tag and braces and tag[1] != "enum":
        members = tuple(_split(code, braces[0][0] + 1, braces[0][1] - 1, False))
        return Declaration(
            start, braces[0][0], end, "class", tuple(names), scope, False, bool(tag[3]), members
        )
    is_shared = rest is not plain or is_alias or places or words & {"const", "constexpr", "concept"}
    is_specialisation = bool(re.match(r"template[^=]*\w\s*\$\s*=", plain))
    kind = "other" if is_shared else "host variable"
    return Declaration(start, end, end, kind, tuple(names), scope, False, is_specialisation)


def _body_of_function(code: str, start: int, braces: int, plain: str) -> int:
    """A constructor's starts at the colon before its members."""
    if re.search(r"\(\)\s*(?:noexcept\s*)?:(?!:)", plain):
        colon = re.compile(r"\)\s*(?:noexcept\s*)?:(?!:)").search(code, start, braces)
        return colon.end() - 1 if colon else braces
    return braces
