"""Build a CUDA source as a shared library, and call its kernels."""

import ctypes
import mmap
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.backends.emulator.source import host_source
from kerngen.backends.emulator.translate import Translator, needs_gpu
from kerngen.backends.protocol import Bounds, Constant, Extents, KernelFault, Program
from kerngen.compiler.cache import build
from kerngen.compiler.host import HostCompiler
from kerngen.compiler.unit import Binary, Diagnostics, Exports, Unit
from kerngen.device import MAX_THREADS
from kerngen.errors import BackendError

HEADERS = Path(__file__).with_name("include")

# CUDA allows a thread 512 KiB of local memory. Pages that are never touched cost nothing.
_STACK_BYTES = 640 * 1024

# Optimising would drop some accesses and move others. runtime/hooks.h has what these options call.
_CHECKS = (
    *("-O0", "-fsanitize=thread,alignment,bounds", "-DKERNGEN_CHECKED"),
    *("-fno-threadsafe-statics", "-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-memset"),
    "-U_FORTIFY_SOURCE",
    *("-gdwarf-4", "-g1"),  # addr2line 2.40 mixes up the files of version 5
)
_GCC_CHECKS = ("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0")
_CLANG_CHECKS = (
    "-fno-sanitize-thread-func-entry-exit",
    *("-mllvm", "-tsan-distinguish-volatile", "-mllvm", "-tsan-instrument-read-before-write"),
)
_POISON_LOCALS = "-ftrivial-auto-var-init=pattern"

# The headers and names of CUDA that the emulator is known to lack.
_LACKING = re.compile(
    r"\b(?:(?:cuda_(?:fp|bf|pipeline|awbarrier)\w*|mma|cooperative_groups[\w/]*|cu(?:rand|blas|fft|sparse)\w*)\.h"
    r"|(?:cub|thrust|cuda|cute|cutlass)/[\w/.]+|tex(?:1D|2D|3D|Cubemap)(?!fetch)\w*|surf[123]D\w+|clock64"
    r"|erfc?invf?|normcdfinvf?|__(?:\w+_r[zud]|dp[24]a\w*|v[a-z]+[24]|cvta_\w+|match_all_sync|trap|brkpt))\b"
)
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
    entry_point: Any

    def __call__(
        self, grid: Extents, block: Extents, shared: int, arguments: bytes, watched: Sequence[Bounds]
    ) -> None:
        if not self.finishes(grid, block, arguments):
            raise KernelFault(f"{self.symbol} cannot finish: {_STUCK}")

    def finishes(self, grid: Extents, block: Extents, arguments: Any) -> bool:
        extents = (ctypes.c_uint * 6)(*grid, *block)
        return bool(self.entry_point(extents, arguments, _stacks(), ctypes.c_size_t(_STACK_BYTES)))


def build_library(unit: Unit, exports: Exports, checked: bool) -> Binary:
    command = settings.host_compiler()
    options = _check_options(HostCompiler(command)) if checked else ()
    wrapped = Unit(host_source(unit, exports), options, (HEADERS, *unit.include_dirs))

    def attempt(inlined: bool) -> Binary:
        translator = Translator(checked, inlined, unit.has_host_code)
        return build(wrapped, HostCompiler(command, _runtime(command, checked), translator))

    try:
        try:
            # GCC reports no access to a struct that is passed by value, unless the callee is inlined.
            return attempt(inlined=checked)
        except Diagnostics as diagnostics:
            if not (checked and "always_inline" in str(diagnostics)):
                raise
            return attempt(inlined=False)  # a recursive function cannot be
    except Diagnostics as diagnostics:
        raise _explained(diagnostics) from None


def load_program(code: bytes, exports: Exports) -> Program:
    # A private copy of the verified bytes: the cache's file could change while it is mapped.
    with library_file(code) as file:
        try:
            library = ctypes.CDLL(file)
        except OSError as error:
            raise BackendError(f"The emulator cannot load the kernel: {error}") from None
    functions = {symbol: Function(symbol, library[f"run_{symbol}"]) for symbol in exports.dynamic_shared}
    addresses = ctypes.CFUNCTYPE(ctypes.c_void_p)
    constants = {
        name: Constant(addresses((f"kerngen_constant_{name}", library))()) for name in exports.constants
    }
    return Program(library, functions, constants)


@contextmanager
def library_file(code: bytes) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(prefix="kerngen-", suffix=".so") as file:
        file.write(code)
        file.flush()
        yield file.name


def _explained(diagnostics: Diagnostics) -> Diagnostics:
    log = str(diagnostics)
    if lacking := _LACKING.search("".join(re.findall(r"error: .*", log)[:1])):
        return needs_gpu(log, lacking[0])
    if re.search(r"undefined (reference|symbol).*shared_memory", log):
        diagnostics.advice = "An extern __shared__ array needs its bytes under the kernel's 'dynamic_shared'."
    diagnostics.advice = diagnostics.advice or _LIMITED
    return diagnostics


def _check_options(compiler: HostCompiler) -> tuple[str, ...]:
    if compiler.number("__clang__"):
        return (*_CHECKS, *_CLANG_CHECKS, _POISON_LOCALS)
    return (*_CHECKS, *_GCC_CHECKS, *([_POISON_LOCALS] if compiler.number("__GNUC__") >= 12 else []))


@cache
def _runtime(command: str, checked: bool) -> bytes:
    """The scheduler and the checks, which are optimised even if the kernel is not."""
    options = ("-DKERNGEN_CHECKED",) if checked else ()
    unit = Unit('#include "hopper.h"\n', options, (HEADERS.with_name("runtime"), HEADERS))
    try:
        return build(unit, HostCompiler(command)).code
    except Diagnostics as diagnostics:
        advice = "Name a g++ or clang++ with C++17 in CXX."
        raise BackendError(f"'{command}' cannot build the emulator. {advice}\n{diagnostics}") from None


def _stacks() -> Any:
    if not hasattr(_per_thread, "stacks"):
        memory = mmap.mmap(-1, MAX_THREADS * _STACK_BYTES, flags=mmap.MAP_PRIVATE)
        _per_thread.stacks = (ctypes.c_char * len(memory)).from_buffer(memory)
    return _per_thread.stacks
