"""The names that a kernel's body takes from outside itself."""

import re
from dataclasses import dataclass, field

from kerngen.c_text import without_text

_TOKEN = re.compile(r"\w+|->|::|&&|[-+*/%&|^<>=!]=|\S")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.M)
_OF_AN_EXPRESSION = re.compile(r"[-+(]|.?=")
_BEFORE_A_VALUE = {"return", "if", "else", "do", "case", "sizeof", "and", "or", "not", "xor"}


@dataclass
class _Scope:
    """A pair of brackets. What a `for` or a lambda declares in its own lasts through the next statement."""

    names: set[str] = field(default_factory=set)
    for_next_statement: set[str] = field(default_factory=set)
    is_declaration: bool | None = None  # of the present statement, once that shows

    def end_statement(self, after: str) -> None:
        self.is_declaration = None
        if after != "else":
            self.for_next_statement.clear()


def free_names(body: str) -> set[str]:
    """Without members, and without the body's own variables. Any word of a directive counts."""
    code = without_text(body)
    tokens = ["{", "{", *_TOKEN.findall(_DIRECTIVE.sub("", code)), "}"]
    scopes, free = [_Scope()], set(re.findall(r"\w+", " ".join(_DIRECTIVE.findall(code))))
    for earlier, before, token, after in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        if scopes[-1].is_declaration is None and _OF_AN_EXPRESSION.fullmatch(token):
            scopes[-1].is_declaration = False
        if token in "({":
            scopes.append(_Scope())
        elif token in ")}" and len(scopes) > 1:
            closed = scopes.pop()
            if token == ")":
                scopes[-1].for_next_statement |= closed.names
            elif after != ",":
                scopes[-1].end_statement(after)
        elif token == ";":
            scopes[-1].end_statement(after)
        elif token.isidentifier() and before not in (".", "->", "::"):
            if _declares(earlier, before, after, scopes[-1].is_declaration is not False):
                scopes[-1].names.add(token)
                scopes[-1].is_declaration = True
            elif not any(token in each.names or token in each.for_next_statement for each in scopes):
                free.add(token)
    return free


def _declares(earlier: str, before: str, after: str, may_go_on: bool) -> bool:
    """Whether the name between these is being declared: `int a`, `int b, a = 1` or `int* a = p`.

    A comma goes on with a declaration only where the statement is not an expression, as `b = 0, a = 1` is.
    """
    if before in ("*", "&", "&&"):
        return after == "=" and (earlier in (">", "*") or _is_type(earlier))
    return _is_type(before) or (after == "=" and (before == ">" or (before == "," and may_go_on)))


def _is_type(token: str) -> bool:
    return token.isidentifier() and token not in _BEFORE_A_VALUE
