"""The work of one call, in the order of the caller's stream."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pycuda.driver as pycuda
from cuda.bindings import driver
from numpy.typing import NDArray

from kerngen.backends.cuda.driver import checked
from kerngen.backends.protocol import Bounds, Constant, Extents, Packed, Stream
from kerngen.errors import ArgumentError, BackendError, DeviceMemoryError

if TYPE_CHECKING:
    from kerngen.backends.cuda.context import CudaContext

_NON_BLOCKING = int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
_UNTIMED = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)


def is_capturing(stream: int) -> bool:
    return bool(checked(driver.cuStreamIsCapturing(stream)))


def launch_on(stream: Any, launch: Packed) -> None:
    """On a stream of PyCUDA's, or None for stream 0, in the current context."""
    function, grid, block, shared, arguments = launch
    try:
        # What PyCUDA's prepared_call ends in, given bytes that are already packed.
        function._launch_kernel(grid, block, arguments, shared, stream)
    except pycuda.Error as error:
        raise BackendError(f"The launch with grid {grid} and block {block} failed: {error}") from None


def _order(first: int, then: int) -> None:
    """Later work on one stream waits for the work so far on another. This can be captured in a graph."""
    event = checked(driver.cuEventCreate(_UNTIMED))
    try:
        checked(driver.cuEventRecord(event, first))
        checked(driver.cuStreamWaitEvent(then, event, 0))
    finally:
        driver.cuEventDestroy(event)


class Relay:
    """PyCUDA launches only on its own streams. This one runs launches on behalf of a foreign stream."""

    def __init__(self) -> None:
        self.stream = pycuda.Stream(_NON_BLOCKING)
        self.handle: int = self.stream.handle


class CudaQueue:
    """Memory is allocated, cleared, copied and freed on the caller's stream. Only launches use a relay."""

    def __init__(self, context: "CudaContext", streams: Sequence[Stream]) -> None:
        self._context = context
        self._handle, owner = streams[0]
        self._others = streams[1:]
        self._native = owner if isinstance(owner, pycuda.Stream) else None
        self._relay: Relay | None = None
        self._allocations: list[Any] = []
        self._textures: list[int] = []
        self._constants: list[Constant] = []

    def __enter__(self) -> "CudaQueue":
        self._entered = self._context.enter()
        try:
            for other in self._others:
                _order(other.handle, self._handle)
        except BaseException:
            self._context.leave(self._entered)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._join()
            for constant in self._constants:
                if constant.last_use is not None and not is_capturing(self._handle):
                    checked(driver.cuEventRecord(constant.last_use, self._handle))
            if self._textures:
                self._context.textures.retire(self._textures, self._handle)
            for other in self._others:
                _order(self._handle, other.handle)
        finally:
            for constant in self._constants:
                constant.lock.release()
            for allocation in self._allocations:
                driver.cuMemFreeAsync(allocation, self._handle)
            self._context.leave(self._entered)

    def allocate(self, size: int) -> int:
        self._join()
        try:
            allocation = checked(driver.cuMemAllocFromPoolAsync(size, self._context.pool, self._handle))
        except DeviceMemoryError:
            raise DeviceMemoryError(
                f"The GPU has no room for {size:,} bytes of scratch. Free some memory."
            ) from None
        self._allocations.append(allocation)
        return int(allocation)

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        self._join()
        checked(driver.cuMemsetD8Async(address, byte, size, self._handle))

    def copy(self, target: int, source: int, size: int) -> None:
        self._join()
        checked(driver.cuMemcpyDtoDAsync(target, source, size, self._handle))

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        self._before_host_copy()
        checked(driver.cuMemcpyHtoDAsync(address, data.ctypes.data, data.nbytes, self._handle))
        checked(driver.cuStreamSynchronize(self._handle))  # pinned memory would be read after we return

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        self._before_host_copy()
        checked(driver.cuMemcpyDtoHAsync(data.ctypes.data, address, data.nbytes, self._handle))
        checked(driver.cuStreamSynchronize(self._handle))

    def texture(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        if is_capturing(self._handle):
            return self._context.textures.for_graph(address, elements, dtype)
        self._textures.append(self._context.textures.create(address, elements, dtype))
        return self._textures[-1]

    def fill(self, constant: Constant, address: int, size: int) -> None:
        self._join()
        constant.lock.acquire()
        self._constants.append(constant)
        if not is_capturing(self._handle):  # a graph cannot wait for work outside it
            if constant.last_use is None:
                constant.last_use = checked(driver.cuEventCreate(_UNTIMED))
            checked(driver.cuStreamWaitEvent(self._handle, constant.last_use, 0))
        self.copy(constant.address, address, size)

    def time(self, work: Callable[[], object]) -> float:
        before, after = (checked(driver.cuEventCreate(0)) for _ in range(2))
        try:
            self._join()
            checked(driver.cuEventRecord(before, self._handle))
            work()
            self._join()
            checked(driver.cuEventRecord(after, self._handle))
            checked(driver.cuEventSynchronize(after))
            return float(checked(driver.cuEventElapsedTime(before, after))) / 1e3
        finally:
            driver.cuEventDestroy(before)
            driver.cuEventDestroy(after)

    def watch(self, bounds: Bounds) -> None:
        pass

    def launch(self, function: Any, grid: Extents, block: Extents, shared: int, arguments: bytes) -> None:
        stream = self._native
        if stream is None and self._handle:
            if self._relay is None:
                self._relay = self._context.relay(self._handle)
                _order(self._handle, self._relay.handle)
            stream = self._relay.stream
        launch_on(stream, (function, grid, block, shared, arguments))

    def _join(self) -> None:
        if self._relay is not None:
            relay, self._relay = self._relay, None
            _order(relay.handle, self._handle)

    def _before_host_copy(self) -> None:
        self._join()
        if is_capturing(self._handle):
            raise ArgumentError("A call on NumPy arrays cannot be captured in a graph. Pass device arrays.")
