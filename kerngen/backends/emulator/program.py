"""Load lowered kernels into the interpreter, and launch them."""

import ctypes
import math
import threading
import weakref
from array import array
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerngen.backends.emulator.core import REGION, REQUEST, Finding, Kind, Order, Report, interpreter, region
from kerngen.backends.emulator.faults import InterpreterFault, kernel_fault
from kerngen.backends.emulator.image import (
    ATOMIC,
    COMPLETION,
    RESERVED_SHARED,
    SHARED_ARRAYS,
    VOLATILE,
    WRITES,
    Image,
)
from kerngen.backends.emulator.memory import Reach, aligned
from kerngen.backends.emulator.scene import Scene
from kerngen.backends.emulator.variables import Variables
from kerngen.backends.protocol import Extents, KernelFault
from kerngen.device import MAX_STATIC_SHARED, Device
from kerngen.errors import DeviceMemoryError

_PAST_LIMITS = "Launch past the device's limits:"
_GRID_WORKSPACE_BYTES = 64  # where cooperative groups count the blocks that have reached a grid's barrier
_MAX_CLUSTER, _MAX_LOCAL_BYTES = 8, 512 * 1024
_EXCUSABLE = Kind.SHARED_RACE, Kind.GLOBAL_RACE, Kind.UNWAITED, Kind.TWO_BARRIERS, Kind.BAD_SUBSCRIPT
_STRONG = VOLATILE | ATOMIC

_one_at_a_time = threading.Lock()  # as on a GPU's default stream


class Checks(NamedTuple):
    """How a launch is checked."""

    is_optimised: bool = True
    allowed: int = 0  # a bit for each kind
    order: Order = Order.FORWARD
    seed: int = 0  # of a shuffled order


_PLAIN = Checks()


class Outcome(NamedTuple):
    """Of a launch that ran to its end."""

    steps: int  # the instructions that its warps ran
    may_depend_on_order: bool
    leak: InterpreterFault | None = None  # an unset value that it left in an output
    wait: InterpreterFault | None = None  # a block that could not end before another had started


class Kernel:
    """One image, loaded."""

    def __init__(
        self, symbol: str, image: Image, variables: Variables, device: Device, is_cooperative: bool
    ) -> None:
        self.symbol, self.image, self._device, self._is_cooperative = symbol, image, device, is_cooperative
        self._variables, self._excused, self._allowed = variables, set[int](), 0
        self._regions = b"".join(
            region(variables[name].ctypes.data, size, space == "global")
            for name, (space, size, *_) in image.variables.items()
        )
        self._cluster = (*image.directives.get("reqnctapercluster", ()), 1, 1, 1)[:3]
        self._library = library = interpreter()

        constants = np.frombuffer(image.constants, np.uint32).reshape(-1, 32).copy()
        for plane, name, displacement, word in image.relocations:
            constants[plane] = variables[name].ctypes.data + displacement >> 32 * word & 0xFFFF_FFFF
        operations = array("Q", [library.kerngen_operation(name.encode()) for name in image.operations])
        tables = image.code, len(image.code) // 4, constants.tobytes(), len(constants)
        functions = image.functions, len(image.functions) // 8, image.stack_planes
        self._handle = ctypes.c_void_p(
            library.kerngen_load(operations.tobytes(), len(operations), *tables, *functions)
        )
        weakref.finalize(self, library.kerngen_unload, self._handle).atexit = False

    @property
    def static_shared(self) -> int:
        return sum(size for _, _, offset, size in self.image.shared if offset >= RESERVED_SHARED)

    def require_limits(self, grid: Extents, block: Extents, shared: int) -> None:
        """What a GPU would refuse to launch."""
        limit = min(MAX_STATIC_SHARED, self._device.shared_per_block - shared)
        if self.static_shared > limit:
            raise KernelFault(
                f"{_PAST_LIMITS} {self.symbol} declares {self.static_shared:,} bytes of shared memory, "
                f"and the limit is {limit:,}. Declare its arrays under 'shared', which allows more."
            )
        threads, directives = math.prod(block), self.image.directives
        if threads > (most := math.prod(directives.get("maxntid", (threads,)))):
            raise KernelFault(
                f"{_PAST_LIMITS} {self.symbol} has a block of {threads} threads, "
                f"and its __launch_bounds__ allow {most}."
            )
        if (*directives.get("reqntid", block), 1, 1)[:3] != block:
            raise KernelFault(f"{_PAST_LIMITS} {self.symbol} needs a block of {directives['reqntid']}.")
        if self.image.local_bytes > _MAX_LOCAL_BYTES:
            raise KernelFault(f"{_PAST_LIMITS} {self.symbol} has over 512 KiB of local memory in a thread.")
        if math.prod(self._cluster) > _MAX_CLUSTER:
            raise KernelFault(f"{_PAST_LIMITS} {self.symbol} has over {_MAX_CLUSTER} blocks in a cluster.")
        if any(extent % size for extent, size in zip(grid, self._cluster, strict=True)):
            raise KernelFault(
                f"{_PAST_LIMITS} the grid {grid} of {self.symbol} "
                f"is not made of whole clusters of {self._cluster}."
            )

    def run(
        self,
        grid: Extents,
        block: Extents,
        shared: int,
        arguments: bytes,
        reach: Reach,
        checks: Checks | None,
    ) -> Outcome:
        """Raises `KernelFault`."""
        image, is_checked, (is_optimised, allowed, order, seed) = self.image, bool(checks), checks or _PLAIN
        # The grid's workspace comes first, and the arguments follow it. They are read in whole words.
        memory = aligned(_GRID_WORKSPACE_BYTES + max(image.parameter_bytes, len(arguments)) + 4, 0)
        memory.data[_GRID_WORKSPACE_BYTES : _GRID_WORKSPACE_BYTES + len(arguments)] = arguments
        workspace = memory.ctypes.data
        start = workspace + _GRID_WORKSPACE_BYTES
        regions = reach.packed(is_checked) + self._regions + region(start, image.parameter_bytes, False)
        regions += region(workspace, _GRID_WORKSPACE_BYTES, True)
        textures, end = b"".join(reach.textures), image.dynamic_start + shared

        arrays = array("I", [image.dynamic_start, end, *[end, 0] * (SHARED_ARRAYS - 1)])
        for _, number, offset, size in image.shared:
            arrays[2 * number] = min(arrays[2 * number], offset)
            arrays[2 * number + 1] = max(arrays[2 * number + 1], offset + size)
        words = (*divmod(workspace * self._is_cooperative, 1 << 32)[::-1], *divmod(start, 1 << 32)[::-1])
        counts = len(regions) // REGION.size, len(reach.textures)
        settings = is_checked, is_optimised, allowed | self._allowed, order
        request = REQUEST.pack(
            *(*grid, *block, *self._cluster, *settings, end, *counts, seed),
            *(0, 0, 0, 0, *block, *grid, shared, self._device.multiprocessors, *words),
            *(arrays.tobytes(), start, _address_of(regions), _address_of(textures)),
        )
        with _one_at_a_time:
            self._library.kerngen_launch(self._handle, request, ctypes.byref(report := Report()))
        if not (report.fault.kind or report.leak.kind or report.wait.kind):
            return Outcome(report.steps, bool(report.may_depend_on_order))
        if report.fault.kind:
            self._variables.reset()  # or a counter that was left halfway would spoil the next launch
        if report.fault.kind == Kind.NO_MEMORY:
            raise DeviceMemoryError(f"The emulator has no room for the threads of {self.symbol}.")
        scene = Scene(
            self.symbol, image, grid, block, shared, reach.watched, self._variables, self._is_cooperative
        )
        fault, leak, wait = (
            self._fault(each, scene, order) for each in (report.fault, report.leak, report.wait)
        )
        if fault:
            fault.steps = report.steps
            raise fault
        return Outcome(report.steps, bool(report.may_depend_on_order), leak, wait)

    def _fault(self, finding: Finding, scene: Scene, order: Order) -> InterpreterFault | None:
        """The optimiser loads early what may never be used, copies barriers, and leaves registers unset."""
        if not finding.kind:
            return None
        fault = kernel_fault(finding, scene)
        reader = next((party for party in finding.parties if not party.manner & (WRITES | COMPLETION)), None)
        # Unoptimised code is judged less strictly with atomics and flags, and has other turns when shuffled.
        is_repeatable = order != Order.SHUFFLED and not any(
            party.manner & _STRONG for party in finding.parties
        )
        if fault.kind == Kind.UNSET_LOCAL:
            fault.excuse = self._trust_registers
        elif reader and is_repeatable and fault.kind in _EXCUSABLE:
            fault.excuse = partial(self._excuse, reader.chain[0])
        return fault

    def _excuse(self, instruction: int) -> bool:
        self._library.kerngen_excuse(self._handle, instruction)
        is_new, self._excused = instruction not in self._excused, self._excused | {instruction}
        return is_new

    def _trust_registers(self) -> bool:
        is_new, self._allowed = not self._allowed, 1 << Kind.UNSET_LOCAL
        return is_new


def _address_of(data: bytes) -> Any:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value
