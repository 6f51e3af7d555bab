"""The interpreter, which is compiled once, and the structs that it shares with Python."""

import ctypes
import struct
import tempfile
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.compiler.cache import build
from kerngen.compiler.host import HostCompiler
from kerngen.compiler.unit import Diagnostics, Unit
from kerngen.errors import BackendError

# All of these mirror interpreter/state.h.
REGION = struct.Struct("=4Q")
TEXTURE = struct.Struct("=4Q8I")
REQUEST = struct.Struct("=9I5I16I512s3Q")
ADDRESSING = ("clamp", "wrap", "mirror", "border")

Kind = IntEnum(
    "Kind",
    "OUTSIDE READ_ONLY BAD_INDEX BAD_SUBSCRIPT MISALIGNED RACE UNWRITTEN TWO_BARRIERS SKIPPED_BARRIER STUCK "
    "NOT_IN_MASK PARTIAL_WARP TRAP ASSERTION BAD_TEXTURE BAD_CALL STACK_OVERFLOW NO_MEMORY",
)


class Party(ctypes.Structure):
    _fields_ = (
        *(("thread", ctypes.c_int), ("block", ctypes.c_int * 3), ("writes", ctypes.c_int)),
        *(("depth", ctypes.c_int), ("chain", ctypes.c_int * 48)),
    )


class Report(ctypes.Structure):
    _fields_ = (
        *(("kind", ctypes.c_int), ("parties", Party * 2), ("address", ctypes.c_uint64)),
        *(("size", ctypes.c_uint64), ("value", ctypes.c_int64), ("steps", ctypes.c_uint64)),
    )


def interpreter() -> Any:
    return _load(settings.host_compiler())


@cache
def _load(command: str) -> Any:
    unit = Unit('#include "entry_points.h"\n', (), (Path(__file__).with_name("interpreter"),))
    try:
        code = build(unit, HostCompiler(command)).code
    except Diagnostics as diagnostics:
        advice = "Name a g++ or clang++ with C++17 in CXX."
        raise BackendError(f"'{command}' cannot build the emulator. {advice}\n{diagnostics}") from None

    # A private copy of the verified bytes: the cache's file could change while it is mapped.
    with tempfile.NamedTemporaryFile(prefix="kerngen-", suffix=".so") as file:
        file.write(code)
        file.flush()
        try:
            library = ctypes.CDLL(file.name)
        except OSError as error:
            raise BackendError(f"The emulator cannot be loaded: {error}") from None
    library.kerngen_operation.restype = library.kerngen_load.restype = ctypes.c_void_p
    return library
