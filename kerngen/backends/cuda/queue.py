"""The work of one call, in the order of the caller's stream."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from kerngen.backends.cuda.driver import checked
from kerngen.backends.cuda.pending import Pending
from kerngen.backends.cuda.scratch import PlainScratch, PoolScratch
from kerngen.backends.cuda.stack import ContextStack
from kerngen.backends.cuda.staging import Staging
from kerngen.backends.cuda.streams import is_capturing, new_event, order
from kerngen.backends.cuda.textures import Textures, image_texture, linear_texture
from kerngen.backends.cuda.writing import Writer
from kerngen.backends.protocol import Bounds, Constant, Image, Launcher
from kerngen.errors import ArgumentError, DeviceMemoryError


class Resources(NamedTuple):
    """What the queues of one context share."""

    stack: ContextStack
    scratch: PoolScratch | PlainScratch
    textures: Textures
    pending: Pending
    writer: Writer
    staging: Staging


class CudaQueue:
    def __init__(self, resources: Resources, streams: Sequence[int]) -> None:
        self._stack, self._scratch, self._all_textures, self._pending, self._writer, self._staging = resources
        self._handle, self._others = streams[0], streams[1:]
        self._allocations: list[int] = []
        self._textures: list[int] = []
        self._constants: list[Constant] = []

    def __enter__(self) -> "CudaQueue":
        self._entered = self._stack.enter()
        try:
            for other in self._others:
                order(other, self._handle)
        except BaseException:
            self._stack.leave(self._entered)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for constant in self._constants:
                if constant.last_use is not None and not is_capturing(self._handle):
                    checked(driver.cuEventRecord(constant.last_use, self._handle))
            if self._textures:
                self._pending.add(self._handle, (), 0, partial(self._all_textures.destroy, self._textures))
            for other in self._others:
                order(self._handle, other)
        finally:
            for constant in self._constants:
                constant.lock.release()
            for allocation in self._allocations:
                self._scratch.free(allocation, self._handle)
            self._stack.leave(self._entered)

    def allocate(self, size: int) -> int:
        try:
            allocation = self._scratch.allocate(size, self._handle)
        except DeviceMemoryError:
            raise DeviceMemoryError(
                f"The GPU has no room for {size:,} bytes of scratch. Free some memory."
            ) from None
        self._allocations.append(allocation)
        return allocation

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        checked(driver.cuMemsetD8Async(address, byte, size, self._handle))

    def write(self, address: int, data: bytes, count: int = 1) -> None:
        self._writer.write(self._handle, address, data, count)

    def copy(self, target: int, source: int, size: int) -> None:
        checked(driver.cuMemcpyDtoDAsync(target, source, size, self._handle))

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        self._before_host_copy()
        self._staging.upload(address, data.ctypes.data, data.nbytes, self._handle)

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        self._before_host_copy()
        self._staging.download(data.ctypes.data, address, data.nbytes, self._handle)

    def texture(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        return self._texture(linear_texture, address, elements, dtype)

    def image(self, address: int, image: Image, dtype: np.dtype[Any]) -> int:
        return self._texture(image_texture, address, image, dtype)

    def fill(self, constant: Constant, address: int, size: int) -> None:
        self._take_turn(constant)
        self.copy(constant.address, address, size)

    def assign(self, constant: Constant, data: bytes) -> None:
        self._take_turn(constant)
        self.write(constant.address, data)

    def time(self, work: Callable[[], object]) -> float:
        before, after = (checked(driver.cuEventCreate(0)) for _ in range(2))
        try:
            checked(driver.cuEventRecord(before, self._handle))
            work()
            checked(driver.cuEventRecord(after, self._handle))
            checked(driver.cuEventSynchronize(after))
            return float(checked(driver.cuEventElapsedTime(before, after))) / 1e3
        finally:
            driver.cuEventDestroy(before)
            driver.cuEventDestroy(after)

    def admit(self, address: int, size: int, writable: bool) -> None:
        pass

    def watch(self, bounds: Bounds) -> None:
        pass

    def launch(self, launcher: Launcher, arguments: bytes) -> None:
        launcher(self._handle, arguments)

    def _texture(self, create: Callable[..., int], *description: Any) -> int:
        if is_capturing(self._handle):
            return self._all_textures.for_graph(create, *description)
        self._textures.append(create(*description))
        return self._textures[-1]

    def _take_turn(self, constant: Constant) -> None:
        constant.lock.acquire()
        self._constants.append(constant)
        if not is_capturing(self._handle):  # a graph cannot wait for work outside it
            if constant.last_use is None:
                constant.last_use = new_event()
            checked(driver.cuStreamWaitEvent(self._handle, constant.last_use, 0))

    def _before_host_copy(self) -> None:
        if is_capturing(self._handle):
            raise ArgumentError("A call on host arrays cannot be captured in a graph. Pass device arrays.")
