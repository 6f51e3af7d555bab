"""The symbol under which a cubin or PTX holds a variable."""

import re

_LENGTH = re.compile(r"L?(\d+)")
_UNNAMED = "_GLOBAL__N_", "_INTERNAL_"


def variable_symbol(code: bytes, name: str) -> str:
    """One in a namespace has a mangled name. The C++ name leaves out a namespace that has no name."""
    last = name.rpartition("::")[2]
    symbols = (each.decode() for each in re.findall(rf"\b_ZN\w*{len(last)}{last}E\b".encode(), code))
    return next((symbol for symbol in symbols if _qualified(symbol) == name), name)


def _qualified(symbol: str) -> str:
    parts, at = [], len("_ZN")
    while length := _LENGTH.match(symbol, at):
        at = length.end() + int(length[1])
        parts.append(symbol[length.end() : at])
    return "::".join(part for part in parts if not part.startswith(_UNNAMED))
