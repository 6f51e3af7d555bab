"""Build a CUDA source as a shared library, and call its kernels."""

import ctypes
import mmap
import re
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.backends.protocol import Extents, Program
from kerngen.compiler.cache import build
from kerngen.compiler.host import HostCompiler
from kerngen.compiler.unit import SOURCE_NAME, Diagnostics, Unit
from kerngen.device import MAX_THREADS
from kerngen.errors import BackendError

# CUDA allows a thread 512 KiB of local memory. Pages that are never touched cost nothing.
_STACK_BYTES = 640 * 1024

_PTX_WRAPPERS = re.compile(r"^namespace ptx \{$.*?^\}  // namespace ptx$", re.M | re.S)
_TEXT_OR_ASSEMBLY = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\b(asm|__asm__|__asm)\b', re.S)
_MACRO_OPTION = re.compile(r"(?:^|\s)-([DU])\s*([^=\s]+)(?:=(\S*))?")
_LIMITED = (
    "The emulator supplies only part of CUDA. To see whether the GPU's compiler agrees, run kerngen inspect."
)
_STUCK = (
    "its threads wait for each other for ever. Look for a barrier or warp operation that only some reach."
)

_per_thread = threading.local()


@dataclass(frozen=True)
class Function:
    symbol: str
    run: Any

    def __call__(self, grid: Extents, block: Extents, arguments: bytes) -> None:
        extents = (ctypes.c_uint * 6)(*grid, *block)
        if not self.run(extents, arguments, _stacks(), ctypes.c_size_t(_STACK_BYTES)):
            raise BackendError(f"{self.symbol} cannot finish: {_STUCK}")


def load_program(unit: Unit, dynamic_shared: Mapping[str, int]) -> Program:
    host_unit = _host_unit(unit, dynamic_shared)
    try:
        code = build(host_unit, HostCompiler(settings.host_compiler())).code
    except Diagnostics as diagnostics:
        diagnostics.advice = _LIMITED
        raise

    # A private copy of the checked bytes: the cache's file could change while it is mapped.
    with tempfile.NamedTemporaryFile(prefix="kerngen-", suffix=".so") as file:
        file.write(code)
        file.flush()
        try:
            library = ctypes.CDLL(file.name)
        except OSError as error:
            raise BackendError(f"The emulator cannot load the kernel: {error}") from None
    return Program(library, {symbol: Function(symbol, library[f"run_{symbol}"]) for symbol in dynamic_shared})


def _host_unit(unit: Unit, dynamic_shared: Mapping[str, int]) -> Unit:
    """The source between the emulator's header and an entry point for each kernel, line for line."""
    source, wrappers = _PTX_WRAPPERS.subn(lambda match: "\n" * match[0].count("\n"), unit.source)
    for match in _TEXT_OR_ASSEMBLY.finditer(source):
        if match[1]:
            line = source.count("\n", 0, match.start()) + 1
            raise Diagnostics(f"{SOURCE_NAME}:{line}: error: the emulator cannot run inline PTX. Use a GPU.")

    lines = ['#include "kerngen_cuda.h"']
    if pool := max(dynamic_shared.values(), default=0):
        lines.append(f'extern "C" {{ alignas(1024) thread_local unsigned char shared_memory[{pool}]; }}')
    if wrappers:
        lines.append('#include "kerngen_ptx.h"')

    # As options, the user's macros would also rewrite the emulator's own headers.
    macros = [match.groups() for match in _MACRO_OPTION.finditer(" ".join(unit.options))]
    for action, name, value in macros:
        lines += [f"#undef {name.partition('(')[0]}"]
        lines += [f"#define {name} {'1' if value is None else value}"] if action == "D" else []
    lines += [f'#line 1 "{SOURCE_NAME}"', source, '#line 1 "entry points"']
    lines += [f"#undef {name.partition('(')[0]}" for _, name, _ in macros]
    lines += [f"KERNGEN_ENTRY_POINT({symbol})" for symbol in dynamic_shared]
    return Unit("\n".join(lines) + "\n", (), (Path(__file__).with_name("include"), *unit.include_dirs))


def _stacks() -> Any:
    if not hasattr(_per_thread, "stacks"):
        memory = mmap.mmap(-1, MAX_THREADS * _STACK_BYTES, flags=mmap.MAP_PRIVATE)
        _per_thread.stacks = (ctypes.c_char * len(memory)).from_buffer(memory)
    return _per_thread.stacks
