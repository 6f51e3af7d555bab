"""Launch a checked library's kernels, and put its faults into words. The structs mirror runtime/checker.h."""

import ctypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from kerngen.backends.emulator.program import Function
from kerngen.backends.emulator.symbols import lines_behind, thread_locals
from kerngen.backends.protocol import Bounds, Extents, KernelFault, Program
from kerngen.device import MAX_STATIC_SHARED, Device

_CELL_BYTES = 36
_POOL = "shared_memory"
_NEAR = 1 << 15  # half the distance between shared arrays

# The thread-local variables that are not shared arrays. A guard says whether one was constructed.
_BUILT_IN = re.compile(r"(threadIdx|blockIdx|blockDim|gridDim|kerngen_anchor)$|emulator::")
_GUARD = re.compile(r"__tls_guard$|guard variable for ")


_Kind = IntEnum(
    "_Kind", "OUTSIDE READ_ONLY BAD_INDEX MISALIGNED RACE UNWRITTEN TWO_BARRIERS SKIPPED STUCK MASK"
)


class _Party(ctypes.Structure):
    _fields_ = (("thread", ctypes.c_int), ("writes", ctypes.c_int), ("site", ctypes.c_uint))


class _Fault(ctypes.Structure):
    _fields_ = (
        *(("kind", ctypes.c_int), ("block", ctypes.c_uint * 3), ("first", _Party), ("second", _Party)),
        *(("address", ctypes.c_ulong), ("size", ctypes.c_ulong), ("value", ctypes.c_longlong)),
    )


class _Region(ctypes.Structure):
    _fields_ = (
        *(("begin", ctypes.c_void_p), ("size", ctypes.c_ulong)),
        *(("inside", ctypes.c_void_p), ("cells", ctypes.c_void_p), ("writable", ctypes.c_bool)),
    )


class _Variable(NamedTuple):
    name: str
    address: int
    size: int


def with_checks(program: Program, code: bytes, device: Device) -> Program:
    """For the calling thread alone, since shared arrays are thread-local."""
    library, symbols = program.module, thread_locals(code)
    library.kerngen_anchor_address.restype = ctypes.c_void_p
    base = library.kerngen_anchor_address() - dict(symbols)["kerngen_anchor"].offset
    variables = [_Variable(name, base + offset, size) for name, (offset, size) in symbols]
    functions = {
        symbol: _CheckedFunction(function, library, code, variables, device)
        for symbol, function in program.functions.items()
    }
    return Program(library, functions, program.constants)


@dataclass(frozen=True)
class _CheckedFunction:
    plain: Function
    library: Any
    code: bytes
    variables: list[_Variable]
    device: Device

    def __call__(
        self, grid: Extents, block: Extents, shared: int, arguments: bytes, watched: Sequence[Bounds]
    ) -> None:
        arrays = self._shared_arrays(shared)
        cells = [np.zeros(array.size * _CELL_BYTES, np.uint8) for array in arrays]
        packed = ctypes.create_string_buffer(arguments)
        regions = [
            *(_Region(b.address, b.inside.size, b.inside.ctypes.data, None, b.writable) for b in watched),
            *(
                _Region(a.address, a.size, None, c.ctypes.data, True)
                for a, c in zip(arrays, cells, strict=True)
            ),
            *(_Region(each.address, each.size) for each in self.variables if _BUILT_IN.match(each.name)),
            *(_Region(each.address, 1, writable=True) for each in self.variables if _GUARD.match(each.name)),
            _Region(ctypes.addressof(packed), len(arguments)),
        ]
        fault, table = _Fault(), (_Region * len(regions))(*regions)
        self.library.kerngen_watch(table, len(table), ctypes.byref(fault))
        if self.plain.finishes(grid, block, packed):
            self._check_size(arrays, cells, shared)
            return

        parties = [party for party in (fault.first, fault.second) if party.thread >= 0]
        threads = [f"thread {_index(np.unravel_index(party.thread, block, 'F'), block)}" for party in parties]
        what = _describe(fault, threads, _name_address(fault.address, watched, arrays))
        sites = {
            thread: lines_behind(self.code, party.site)
            for thread, party in zip(threads, parties, strict=True)
            if party.site
        }
        raise KernelFault(
            f"{what}\nThat is in block {_index(fault.block, grid)} of {self.plain.symbol}.", sites
        )

    def _shared_arrays(self, dynamic: int) -> list[_Variable]:
        arrays = [
            each for each in self.variables if not (_BUILT_IN.match(each.name) or _GUARD.match(each.name))
        ]
        return [each._replace(size=dynamic) if each.name == _POOL else each for each in arrays]

    def _check_size(self, arrays: list[_Variable], cells: list[Any], dynamic: int) -> None:
        """Only a run shows which arrays of helper functions are this kernel's."""
        limit = min(MAX_STATIC_SHARED, self.device.shared_per_block - dynamic)
        static = [(array, used) for array, used in zip(arrays, cells, strict=True) if array.name != _POOL]
        if sum(array.size for array, _ in static) <= limit:
            return
        if (size := sum(array.size for array, used in static if used.any())) > limit:
            raise KernelFault(
                f"Launch past the device's limits: {self.plain.symbol} declares {size:,} bytes of shared "
                f"memory, and the limit is {limit:,}. Declare its arrays under 'shared', which allows more."
            )


def _describe(fault: _Fault, threads: list[str], place: str) -> str:
    first, second = [*threads, "the others"][:2]
    action = f"{first} {'writes' if fault.first.writes else 'reads'} {place}"
    return {
        _Kind.OUTSIDE: f"Out of bounds: {action} ({fault.size} bytes).",
        _Kind.READ_ONLY: f"Write to an input: {action}.",
        _Kind.BAD_INDEX: f"Out of bounds: {first} uses the index {fault.value}, outside its array's extent.",
        _Kind.MISALIGNED: f"Misaligned access: {first} needs {fault.value}-byte alignment at {place}.",
        _Kind.RACE: (
            f"Shared-memory race: {action}, which {second} {'wrote' if fault.second.writes else 'read'}, "
            "with no __syncthreads or __syncwarp between them."
        ),
        _Kind.UNWRITTEN: f"Unwritten shared memory: {action}, which no thread of its block has written.",
        _Kind.TWO_BARRIERS: f"Partial barrier: {first} reaches one barrier while {second} waits at another.",
        _Kind.SKIPPED: f"Partial barrier: {first} waits at a barrier that {second} has gone round.",
        _Kind.STUCK: f"Partial barrier: {first} and {second} wait for each other for ever.",
        _Kind.MASK: f"Wrong mask: {first} calls a warp operation whose mask leaves it out.",
    }[_Kind(fault.kind)]


def _name_address(address: int, watched: Sequence[Bounds], arrays: list[_Variable]) -> str:
    """In terms of the nearest array, if any is near."""
    spans = [(b.address, b.inside.size, f"{b.name}[{(address - b.pointer) // b.item_size}]") for b in watched]
    for name, start, size in arrays:
        title = "dynamic shared memory" if name == _POOL else name.rpartition("::")[2]
        spans += [(start, size, f"byte {address - start} of {title}")] if size else []
    distances = [(max(start - address, address - start - size + 1, 0), text) for start, size, text in spans]
    return min([*distances, (_NEAR, f"the address {address:#x}")])[1]


def _index(position: Sequence[Any], extents: Extents) -> str:
    """Without the dimensions that the launch does not use."""
    used = max((axis + 1 for axis, extent in enumerate(extents) if extent > 1), default=1)
    text = ", ".join(map(str, position[:used]))
    return text if used == 1 else f"({text})"
