"""Wrap a CUDA source for the host's compiler, line for line."""

import re
from collections.abc import Mapping

from kerngen.compiler.unit import SOURCE_NAME, Exports, Unit

ENDING = "entry points"  # the name of the part that follows the source

_PTX_WRAPPERS = re.compile(r"^namespace ptx \{$.*?^\}  // namespace ptx$", re.M | re.S)
_MACRO_OPTION = re.compile(r"(?:^|\s)-([DU])\s*([^=\s]+)(?:=(\S*))?")


def host_source(unit: Unit, exports: Exports) -> str:
    """The source between the emulator's header and an entry point for each kernel."""
    source, wrappers = _PTX_WRAPPERS.subn(lambda match: "\n" * match[0].count("\n"), unit.source)
    lines = ['#include "kerngen_cuda.h"', *_pool(exports.dynamic_shared)]
    if wrappers:
        lines.append('#include "kerngen_ptx.h"')

    # As options, the user's macros would also rewrite the emulator's own headers.
    macros = [match.groups() for match in _MACRO_OPTION.finditer(" ".join(unit.options))]
    for action, name, value in macros:
        lines += [f"#undef {name.partition('(')[0]}"]
        lines += [f"#define {name} {'1' if value is None else value}"] if action == "D" else []
    lines += [f'#line 1 "{SOURCE_NAME}"', source, f'#line 1 "{ENDING}"']

    for symbol in exports.dynamic_shared:
        lines.append(f"KERNGEN_ENTRY_POINT({symbol}, &{exports.functions.get(symbol, symbol)})")
    lines += [f"KERNGEN_CONSTANT({symbol})" for symbol in exports.constants]
    return "\n".join(lines) + "\n"


def _pool(dynamic_shared: Mapping[str, int]) -> list[str]:
    size = max(dynamic_shared.values(), default=0)
    definition = f'extern "C" {{ __shared__ __align__(1024) unsigned char shared_memory[{size}]; }}'
    return [definition] if size else []
