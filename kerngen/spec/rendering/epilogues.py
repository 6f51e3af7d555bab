"""A family's epilogue as a block of C that means the same wherever in a kernel it stands.

The block takes each argument from a name that no template uses. So a kernel may change its own k, or have a
variable with the name of an argument that an extension has added.
"""

import re
import textwrap
from typing import NamedTuple

from kerngen.c_text import COMMENT_OR_LITERAL, without_text
from kerngen.spec.declared import Epilogue, as_given
from kerngen.spec.document import Place
from kerngen.spec.expression import Scope
from kerngen.spec.interface import Interface
from kerngen.spec.rendering.declarations import ORIGIN_MARK
from kerngen.spec.rendering.scopes import free_names

OPENING = "{  // the family's epilogue"


class Block(NamedTuple):
    """Called, it is the template function `epilogue`."""

    code: str = ""
    variables: tuple[str, ...] = ()  # that the code takes from the kernel

    def __call__(self, captures: bool = False) -> str:
        return ", ".join(self.variables) if captures else self.code


def epilogue_block(lines: str, epilogue: Epilogue, interface: Interface, scope: Scope) -> Block:
    """`lines` are rendered, with or without their origins."""
    plain = ORIGIN_MARK.sub("", lines)
    _check(plain, epilogue.text.place, is_folded=not epilogue.text.text_line)
    used = free_names(plain)
    _check_store(without_text(plain), used, epilogue.text.place, interface)
    aliases = [_alias(name, interface, scope) for name in epilogue.names if name in used]
    # A missing semicolon is reported at the closing brace.
    ends = [mark[0] for mark in ORIGIN_MARK.finditer(lines.rstrip("\n").rpartition("\n")[2])]
    body = textwrap.indent("\n".join([*aliases, lines.rstrip()]), "    ")
    variables = tuple(re.findall(rf"\b{as_given('')}\w+", " ".join(aliases)))
    return Block(f"{OPENING}\n{body}\n}}{''.join(ends)}", variables)


def _alias(name: str, interface: Interface, scope: Scope) -> str:
    if name in scope:  # a specialised size
        return f"constexpr {interface.scalars[name]} {name} = {scope[name]};"
    array = interface.arrays.get(name)
    return f"const auto& {name} = {array.symbol if array and array.constant else as_given(name)};"


def _check(lines: str, place: Place, is_folded: bool) -> None:
    """For text that would swallow the code after it, whether its own or the kernel's."""
    lines = re.sub(r"[ \t]+$", "", lines, flags=re.M)
    comments = [each[0] for each in re.finditer(COMMENT_OR_LITERAL, lines, re.S) if each[0].startswith("//")]
    code = without_text(lines)
    if is_folded and (comments or "#" in code):
        raise place.error("YAML joins these lines, so // or # would swallow code. Write 'epilogue: |'.")
    if lines.rstrip().endswith("\\") or any("\n" in each for each in comments):
        raise place.error(
            "a backslash ends a // comment or the last line, and would take the next. Remove it."
        )
    if "/*" in code:
        raise place.error("a /* comment in the epilogue has no end.")
    if code.count("{") != code.count("}") and not re.search(r"#\s*el", code):
        raise place.error(f"the epilogue has {code.count('{')} of '{{', but {code.count('}')} of '}}'.")


def _check_store(code: str, used: set[str], place: Place, interface: Interface) -> None:
    """For lines that compile, but whose work the store after them would undo."""
    if re.search(r"(?<![.\w])result\b", code) and "result" not in used:
        raise place.error("the epilogue declares its own 'result', which hides the one that is stored.")
    assigns_to_c = "c" in used and re.search(r"(?<![.\w])c\s*\[[^;=]*\](\.\w)?\s*[-+*/]?=(?!=)", code)
    if assigns_to_c and "c" in interface.arrays and not re.search(r"\breturn\b", code):
        raise place.error("'result' is stored in c after the epilogue. Assign to it, or end with 'return;'.")
