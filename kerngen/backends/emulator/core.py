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

# All of these mirror interpreter/requests.h.
REGION = struct.Struct("=5QI2H")
TEXTURE = struct.Struct("=4Q8I")
REQUEST = struct.Struct("=9I7IQ16I512s3Q")
ADDRESSING = ("clamp", "wrap", "mirror", "border")
LACKS = ("synchronisation", "scope", "fence")
SINKS = ("branch", "address", "output")


class Order(IntEnum):
    FORWARD = 0
    BACKWARD = 1
    SHUFFLED = 2


Kind = IntEnum(
    "Kind",
    "OUTSIDE READ_ONLY BAD_INDEX BAD_SUBSCRIPT MISALIGNED SHARED_RACE GLOBAL_RACE UNWAITED "
    "UNSET_LOCAL UNSET_MEMORY ABSENT_LANE UNWAITED_PRODUCT TWO_BARRIERS SKIPPED_BARRIER BLOCK_ORDER "
    "STUCK NOT_IN_MASK PARTIAL_WARP TRAP ASSERTION BAD_TEXTURE BAD_CALL STACK_OVERFLOW NO_MEMORY",
)

# What each key of a check's `allow` stands for.
ALLOWANCES = {
    "shared_race": (Kind.SHARED_RACE,),
    "global_race": (Kind.GLOBAL_RACE,),
    "unset_value": (Kind.UNSET_LOCAL, Kind.UNSET_MEMORY, Kind.ABSENT_LANE),
    "partial_barrier": (Kind.TWO_BARRIERS, Kind.SKIPPED_BARRIER),
    "block_order": (Kind.BLOCK_ORDER,),
}


class Party(ctypes.Structure):
    _fields_ = (
        *(("thread", ctypes.c_int), ("block", ctypes.c_uint * 3), ("manner", ctypes.c_uint)),
        *(("depth", ctypes.c_int), ("chain", ctypes.c_int * 48), ("address", ctypes.c_uint64)),
    )


class Finding(ctypes.Structure):
    _fields_ = (
        *(("kind", ctypes.c_int), ("parties", Party * 2)),
        *(("size", ctypes.c_uint64), ("value", ctypes.c_int64)),
    )


class Report(ctypes.Structure):
    _fields_ = (
        *(("fault", Finding), ("leak", Finding), ("wait", Finding)),
        *(("steps", ctypes.c_uint64), ("may_depend_on_order", ctypes.c_uint64)),
    )


def region(address: int, size: int, writable: bool) -> bytes:
    """Of memory that is all one array's, and has values."""
    return REGION.pack(address, size, 0, 0, 0, writable, 4, False)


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
