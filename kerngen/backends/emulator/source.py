"""Wrap a CUDA source for the host's compiler, line for line."""

import re
from collections.abc import Mapping

from kerngen.compiler.unit import SOURCE_NAME, Diagnostics, Unit
from kerngen.errors import NeedsGpuError

_PTX_WRAPPERS = re.compile(r"^namespace ptx \{$.*?^\}  // namespace ptx$", re.M | re.S)
_TEXT = r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_TEXT_OR_ASSEMBLY = re.compile(rf"{_TEXT}|\b(asm|__asm__|__asm)\b", re.S)
_TEXT_OR_STRUCTURE = re.compile(rf"{_TEXT}|^[ \t]*#(?:\\\n|[^\n])*|(\b__global__\b|[{{}};])", re.M | re.S)
_MACRO_OPTION = re.compile(r"(?:^|\s)-([DU])\s*([^=\s]+)(?:=(\S*))?")


def host_source(unit: Unit, dynamic_shared: Mapping[str, int], checked: bool, inlined: bool) -> str:
    """The source between the emulator's header and an entry point for each kernel."""
    source, wrappers = _PTX_WRAPPERS.subn(lambda match: "\n" * match[0].count("\n"), unit.source)
    for match in _TEXT_OR_ASSEMBLY.finditer(source):
        if match[1]:
            line = source.count("\n", 0, match.start()) + 1
            error = Diagnostics(
                f"{SOURCE_NAME}:{line}: error: the emulator cannot run inline PTX. Use a GPU."
            )
            error.kind = NeedsGpuError
            raise error

    lines = ['#include "kerngen_cuda.h"']
    if inlined:
        lines += ["#undef __device__", "#define __device__ __attribute__((always_inline))"]
    if pool := max(dynamic_shared.values(), default=0):
        lines.append(f'extern "C" {{ __shared__ __align__(1024) unsigned char shared_memory[{pool}]; }}')
    if wrappers:
        lines.append('#include "kerngen_ptx.h"')

    # As options, the user's macros would also rewrite the emulator's own headers.
    macros = [match.groups() for match in _MACRO_OPTION.finditer(" ".join(unit.options))]
    for action, name, value in macros:
        lines += [f"#undef {name.partition('(')[0]}"]
        lines += [f"#define {name} {'1' if value is None else value}"] if action == "D" else []
    lines += [f'#line 1 "{SOURCE_NAME}"', _mark_ends(source) if checked else source, '#line 1 "entry points"']
    lines += [f"#undef {name.partition('(')[0]}" for _, name, _ in macros]
    lines += [f"KERNGEN_ENTRY_POINT({symbol})" for symbol in dynamic_shared]
    return "\n".join(lines) + "\n"


def _mark_ends(source: str) -> str:
    """Only the text can tell a thread that returns before a barrier from one that goes round it."""
    depth: int | None = None  # of braces, within a kernel

    def mark(match: re.Match[str]) -> str:
        nonlocal depth
        if match[1] == "__global__":
            depth = 0
        elif depth is not None and match[1]:
            depth += {"{": 1, "}": -1, ";": 0}[match[1]]
            if depth == 0:
                depth = None
                return "emulator::reach_end(); }" if match[1] == "}" else match[0]
        return match[0]

    return _TEXT_OR_STRUCTURE.sub(mark, source)
