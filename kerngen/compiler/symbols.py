"""The name under which a binary holds each kernel."""

import re

from kerngen.compiler.unit import Binary, Exports
from kerngen.errors import CompileError

_SUBSTITUTION = re.compile(r"S[0-9A-Z]*_")


def binary_symbols(binary: Binary, exports: Exports) -> dict[str, str]:
    """An existing kernel is the template argument of an empty one, whose mangled name holds its own."""
    entries = re.findall(r"Compiling entry function '([^']+)'", binary.log)
    symbols = {symbol: symbol for symbol in exports.dynamic_shared}
    for symbol, function in exports.functions.items():
        tag = re.compile(rf"_Z{len(symbol)}{symbol}I(?:Tn\w+?)?XadL(_Z.+)EEEvv")
        inner = "".join(match[1] for match in map(tag.fullmatch, entries) if match)

        # Back references count from another start there, and an extern "C" name is mangled all the same.
        found = [
            entry for entry in entries if _SUBSTITUTION.sub("S_", entry) == _SUBSTITUTION.sub("S_", inner)
        ]
        plain = function.rpartition("::")[2]
        found = found or [entry for entry in entries if entry == plain]
        if len(found) != 1:
            raise CompileError(
                f"{function} is not __global__, or not one of these kernels: {', '.join(entries)}."
            )
        symbols[symbol] = found[0]
    return symbols
