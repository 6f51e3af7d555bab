"""Launch PyCUDA's functions on any stream. Its own launch takes only the streams that it has made."""

import ctypes
import math
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import pycuda
from cuda.bindings import driver

from kerngen.backends.cuda.driver import checked
from kerngen.backends.cuda.versions import driver_version
from kerngen.backends.protocol import Extents, Launcher
from kerngen.errors import BackendError

_MAX_ARGUMENT_BYTES = 32768
_TOO_LARGE = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "CUDA_ERROR_INVALID_VALUE"
_HEADER_WORDS = 6
_HEADER_BYTES = 8 * _HEADER_WORDS


def _argument_buffer(size: int) -> tuple[int, memoryview, memoryview]:
    """cuLaunchKernel's `extra`: a list that points to the arguments' size and bytes, which follow it.

    Returns its address, the word with that size, and the room for those bytes.
    """
    words = (ctypes.c_uint64 * (_HEADER_WORDS + -(-size // 8)))()
    address = ctypes.addressof(words)
    words[:_HEADER_WORDS] = [
        *(driver.CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, address + _HEADER_BYTES),
        *(driver.CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, address + _HEADER_BYTES - 8),
        *(driver.CU_LAUNCH_PARAM_END_AS_INT, size),
    ]
    view = memoryview(words).cast("B")  # which is quicker to write to
    return address, view[_HEADER_BYTES - 8 : _HEADER_BYTES].cast("Q"), view[_HEADER_BYTES:]


class _Thread(threading.local):
    def __init__(self) -> None:
        self.buffer = _argument_buffer(_MAX_ARGUMENT_BYTES)


_thread = _Thread()


@lru_cache(256)  # similar sizes share their grids, and a launch configuration is slow to make
def launcher(function: Any, grid: Extents, block: Extents, shared: int) -> Launcher:
    """For a function that has been through `make_launchable`."""
    start = _starter(function, grid, block, shared)

    def launch(stream: int, arguments: bytes) -> None:
        extra, word, data = _thread.buffer
        word[0] = size = len(arguments)
        data[:size] = arguments
        if status := start(stream, 0, extra)[0]:
            raise _failure(function, grid, block, shared, status)

    return launch


def bound_launcher(
    function: Any, grid: Extents, block: Extents, shared: int, arguments: bytes
) -> Callable[[int], None]:
    """The same, for arguments that stay."""
    start = _starter(function, grid, block, shared)
    buffer = _argument_buffer(len(arguments))
    buffer[2][: len(arguments)] = arguments

    def launch(stream: int) -> None:
        if status := start(stream, 0, buffer[0])[0]:
            raise _failure(function, grid, block, shared, status)

    return launch


def _starter(function: Any, grid: Extents, block: Extents, shared: int) -> Callable[[int, int, int], Any]:
    """It takes the last three arguments of cuLaunchKernel."""
    if (attribute := function.launch_attribute) is None:
        return partial(driver.cuLaunchKernel, function.driver_handle, *grid, *block, shared)
    latest: tuple[int, Any] = -1, None  # never changed in place, since other threads may be launching it

    def start(stream: int, parameters: int, extra: int) -> Any:
        nonlocal latest
        made_for, config = latest
        if made_for != stream:
            config = driver.CUlaunchConfig()
            config.gridDimX, config.gridDimY, config.gridDimZ = grid
            config.blockDimX, config.blockDimY, config.blockDimZ = block
            config.sharedMemBytes, config.hStream = shared, stream
            config.attrs, config.numAttrs = [attribute], 1
            latest = stream, config
        return driver.cuLaunchKernelEx(config, function.driver_handle, parameters, extra)

    return start


def _launch_attribute(function: Any, is_cooperative: bool, is_dependent: bool) -> Any:
    attribute, kinds = driver.CUlaunchAttribute(), driver.CUlaunchAttributeID
    if is_cooperative:
        attribute.id, attribute.value.cooperative = kinds.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1
    # Code for an older card lacks the wait, and an older driver's graphs lack such edges.
    elif is_dependent and function.ptx_version >= 90 and (driver_version() or ()) >= (12, 3):
        attribute.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
    else:
        return None
    return attribute


def _failure(function: Any, grid: Extents, block: Extents, shared: int, status: Any) -> BackendError:
    advice = ""
    if status.name == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE":
        ask = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor
        most = checked(ask(function.driver_handle, math.prod(block), shared))
        advice = (
            f". All blocks of a cooperative grid must run at once, and a multiprocessor has room for {most} "
            f"of this kernel's. Keep the grid within {most} * device.multiprocessors."
        )
    elif status.name in _TOO_LARGE and math.prod(block) > function.max_threads_per_block:
        advice = (
            f". The kernel's registers or __launch_bounds__ allow {function.max_threads_per_block} threads "
            "in a block. Use no more."
        )
    return BackendError(f"The launch with grid {grid} and block {block} failed: {status.name}{advice}")


def make_launchable(function: Any, is_cooperative: bool = False, is_dependent: bool = False) -> None:
    """Gives PyCUDA's function the driver's handle for it, which PyCUDA holds but does not show.

    A launch that is captured in a graph would tell it too. But while any stream captures, even for
    microseconds, another thread's wait for the device fails. So it is read from Boost.Python's object,
    whose last field points to a holder within it: a table of methods, an empty link, and the handle.
    """
    start, size = id(function), type(function).__basicsize__
    holder = ctypes.c_uint64.from_address(start + size - 8).value
    if start + size <= holder <= start + size + 64:
        _, link, address = (ctypes.c_uint64 * 3).from_address(holder)
        handle, registers = driver.CUfunction(address), driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS
        if not link and driver.cuFuncGetAttribute(registers, handle) == (0, function.num_regs):
            function.driver_handle = handle
            function.launch_attribute = _launch_attribute(function, is_cooperative, is_dependent)
            return
    raise BackendError(
        f"kerngen cannot launch the functions of this build of PyCUDA {pycuda.VERSION_TEXT}. "
        "Install another: pip install --force-reinstall 'pycuda==2026.1'."
    )
