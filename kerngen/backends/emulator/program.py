"""Load lowered kernels into the interpreter, and launch them."""

import ctypes
import math
import weakref
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.core import REGION, REQUEST, Report, interpreter
from kerngen.backends.emulator.faults import Scene, kernel_fault
from kerngen.backends.emulator.image import RESERVED_SHARED, SHARED_ARRAYS, Image, Storage
from kerngen.backends.emulator.images import Images
from kerngen.backends.emulator.memory import Reach, aligned
from kerngen.backends.protocol import Extents, KernelFault
from kerngen.device import MAX_STATIC_SHARED, Device

Variables = dict[str, NDArray[np.uint8]]

_PAST_LIMITS = "Launch past the device's limits:"
_GRID_WORKSPACE_BYTES = 64  # where cooperative groups count the blocks that have reached a grid's barrier


def load_variables(images: Images, shared: Mapping[str, NDArray[np.uint8]]) -> Variables:
    """A module's, in global and constant memory. Those under `shared` are there already."""
    storages = {
        name: Storage(*each) for image in images.kernels.values() for name, each in image.variables.items()
    }
    storages = {
        name: each for name, each in (storages | dict(images.constants)).items() if name not in shared
    }
    variables = {name: aligned(each.size, 0) for name, each in storages.items()} | dict(shared)
    for name, each in storages.items():
        variables[name][: len(each.data)] = np.frombuffer(each.data, np.uint8)
        for at, skipped, size, target, displacement in each.pointers:
            address = variables[target].ctypes.data + displacement if target in variables else 0
            variables[name][at : at + size] = [*address.to_bytes(16, "little")[skipped : skipped + size]]
    return variables


class Kernel:
    """One image, loaded."""

    def __init__(
        self, symbol: str, image: Image, variables: Variables, device: Device, is_cooperative: bool
    ) -> None:
        self.symbol, self.image, self._device, self._is_cooperative = symbol, image, device, is_cooperative
        self._variables = {name: variables[name] for name in image.variables}
        self._regions = b"".join(
            REGION.pack(data.ctypes.data, data.size, 0, image.variables[name][0] == "global")
            for name, data in self._variables.items()
        )
        self._cluster = (*image.directives.get("reqnctapercluster", ()), 1, 1, 1)[:3]
        self._library = library = interpreter()

        constants = np.frombuffer(image.constants, np.uint32).reshape(-1, 32).copy()
        for plane, name, displacement, word in image.relocations:
            constants[plane] = variables[name].ctypes.data + displacement >> 32 * word & 0xFFFF_FFFF
        handlers = array("Q", [library.kerngen_operation(name.encode()) for name in image.operations])
        tables = image.code, len(image.code) // 4, constants.tobytes(), len(constants)
        functions = image.functions, len(image.functions) // 8, image.stack_planes
        self._handle = ctypes.c_void_p(library.kerngen_load(handlers.tobytes(), *tables, *functions))
        weakref.finalize(self, library.kerngen_unload, self._handle).atexit = False

    @property
    def static_shared(self) -> int:
        return max([offset + size for _, _, offset, size in self.image.shared], default=0) - RESERVED_SHARED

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
        is_checked: bool,
        is_optimised: bool,
    ) -> int:
        """Returns the number of instructions that its warps ran. Raises `KernelFault`."""
        image = self.image
        # The grid's workspace comes first, and the arguments follow it. They are read in whole words.
        memory = aligned(_GRID_WORKSPACE_BYTES + max(image.parameter_bytes, len(arguments)) + 4, 0)
        memory.data[_GRID_WORKSPACE_BYTES : _GRID_WORKSPACE_BYTES + len(arguments)] = arguments
        workspace = memory.ctypes.data
        start = workspace + _GRID_WORKSPACE_BYTES
        regions = (
            reach.packed(is_checked) + self._regions + REGION.pack(start, image.parameter_bytes, 0, False)
        )
        regions += REGION.pack(workspace, _GRID_WORKSPACE_BYTES, 0, True)
        textures, end = b"".join(reach.textures), image.dynamic_start + shared

        arrays = array("I", [image.dynamic_start, end, *[end, 0] * (SHARED_ARRAYS - 1)])
        for _, number, offset, size in image.shared:
            arrays[2 * number] = min(arrays[2 * number], offset)
            arrays[2 * number + 1] = max(arrays[2 * number + 1], offset + size)
        words = (*divmod(workspace * self._is_cooperative, 1 << 32)[::-1], *divmod(start, 1 << 32)[::-1])
        request = REQUEST.pack(
            *(
                *grid,
                *block,
                *self._cluster,
                is_checked,
                is_optimised,
                end,
                len(regions) // REGION.size,
                len(reach.textures),
            ),
            *(0, 0, 0, 0, *block, *grid, shared, self._device.multiprocessors, *words),
            *(arrays.tobytes(), start, _address_of(regions), _address_of(textures)),
        )
        self._library.kerngen_launch(self._handle, request, ctypes.byref(report := Report()))
        if report.kind:
            scene = Scene(
                self.symbol, image, grid, block, shared, reach.watched, self._variables, self._is_cooperative
            )
            raise kernel_fault(report, scene, self._excuse)
        return int(report.steps)

    def _excuse(self, instruction: int) -> None:
        self._library.kerngen_excuse(self._handle, instruction)


def _address_of(data: bytes) -> Any:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value
