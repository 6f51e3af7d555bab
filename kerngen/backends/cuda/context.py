"""One CUDA context: its modules, its memory, and the work on its streams."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pycuda.driver as pycuda
from cuda.bindings import driver
from numpy.typing import NDArray

from kerngen.backends.cuda import streams as cuda_streams
from kerngen.backends.cuda.driver import checked, name_and_capability
from kerngen.backends.cuda.launch import bound_launcher, launcher, make_launchable
from kerngen.backends.cuda.memory import DeviceMemory
from kerngen.backends.cuda.pending import Pending
from kerngen.backends.cuda.queue import CudaQueue, Resources
from kerngen.backends.cuda.scratch import PlainScratch, PoolScratch
from kerngen.backends.cuda.stack import ContextStack
from kerngen.backends.cuda.staging import Staging
from kerngen.backends.cuda.textures import Textures
from kerngen.backends.cuda.writing import Writer
from kerngen.backends.protocol import Constant, Exported, Program
from kerngen.compiler.symbols import binary_symbols
from kerngen.compiler.unit import Binary, Exports
from kerngen.compiler.variables import variable_symbol
from kerngen.device import Device
from kerngen.errors import DeviceMemoryError

# Shares of the device's memory: scratch that is kept between calls, and arrays held for earlier calls.
_KEPT_SHARE = 1 / 32
_HELD_SHARE = 1 / 8


class CudaContext(ContextStack):
    reads_host_memory = False
    launcher, bound_launcher = staticmethod(launcher), staticmethod(bound_launcher)

    def __init__(self, handle: int) -> None:
        super().__init__(handle)
        self._lock = threading.RLock()
        self._modules: dict[bytes, tuple[Any, dict[str, Constant]]] = {}
        with self.entered():
            self.serial = bytes(checked(driver.cuDeviceGetUuid(self.ordinal)).bytes).hex()
            self.device = _describe(self.ordinal)
            memory = checked(driver.cuDeviceTotalMem(self.ordinal))
            kept, has_pools = int(memory * _KEPT_SHARE), _attribute(self.ordinal, "MEMORY_POOLS_SUPPORTED")
            scratch = PoolScratch(self.ordinal, kept) if has_pools else PlainScratch(self, kept)
            pending = Pending(self, int(memory * _HELD_SHARE))
            self.resources = Resources(self, scratch, Textures(), pending, Writer(), Staging(self))

    def load(self, binary: Binary, exports: Exports) -> Program:
        symbols, code = binary_symbols(binary, exports), binary.code
        with self._lock, self.current():
            if code not in self._modules:
                self._modules[code] = pycuda.module_from_buffer(code), {}
            module, constants = self._modules[code]
            functions = {symbol: module.get_function(name) for symbol, name in symbols.items()}
            for symbol, function in functions.items():
                make_launchable(function, symbol in exports.cooperative, symbol in exports.dependent)
            for symbol, size in exports.dynamic_shared.items():
                if size:
                    room = self.device.shared_per_block - functions[symbol].shared_size_bytes
                    attribute = pycuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                    functions[symbol].set_attribute(attribute, min(size, room))
            for name in exports.constants:
                constants.setdefault(name, Constant(module.get_global(variable_symbol(code, name))[0]))
        return Program(module, functions, constants)

    def allocate(self, size: int) -> DeviceMemory:
        return DeviceMemory(self, size)

    def keep(self, data: NDArray[np.uint8]) -> DeviceMemory:
        try:
            memory = self.allocate(data.size)
        except DeviceMemoryError:
            raise DeviceMemoryError(f"The GPU has no room to keep {data.size:,} bytes.") from None
        if data.size:
            with self.queue([0]) as queue:
                queue.upload(memory.address, data)
        return memory

    def queue(self, streams: Sequence[int]) -> CudaQueue:
        return CudaQueue(self.resources, streams)

    def is_capturing(self, stream: int) -> bool:
        return cuda_streams.is_capturing(stream)

    def order(self, first: int, then: int) -> None:
        if first == then:
            return
        with self.entered():
            is_implied = not first and self._waits_for_stream_0(then)
            if not is_implied and self.is_capturing(first) == self.is_capturing(then):
                cuda_streams.order(first, then)

    def wait(self, stream: int) -> None:
        with self.entered():
            checked(driver.cuStreamSynchronize(stream))

    def has_run(self, stream: int, seconds: float) -> bool:
        deadline = time.perf_counter() + seconds
        with self.entered():
            while driver.cuStreamQuery(stream)[0]:
                if time.perf_counter() > deadline:
                    return False
        return True

    def receive(self, stream: int, export: Callable[[int], Exported]) -> Exported:
        # These handles mean a stream of whichever context is current, and the library may push its own.
        given = stream if stream > cuda_streams.PER_THREAD_STREAM else self._stand_in
        with self.restored():
            exported = export(given)
        if given != stream:
            with self.entered():
                cuda_streams.order(given, stream)
        return exported

    def hold(self, stream: int, objects: Sequence[Any], size: int) -> None:
        self.resources.pending.add(stream, objects, size)

    def _waits_for_stream_0(self, stream: int) -> bool:
        """An event on stream 0 would also make it wait for all other streams of its kind."""
        is_blocking = (
            not checked(driver.cuStreamGetFlags(stream)) & driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        )
        return is_blocking and int(checked(driver.cuStreamGetCtx(stream))) == self.handle

    @cached_property
    def _stand_in(self) -> int:
        with self.entered():
            return int(checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))


def _attribute(ordinal: int, name: str) -> int:
    key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(driver.cuDeviceGetAttribute(key, ordinal)))


def _describe(ordinal: int) -> Device:
    name, capability = name_and_capability(ordinal)
    widest = driver.CUarray_format.CU_AD_FORMAT_SIGNED_INT32, 4
    return Device(
        name=name,
        capability=capability,
        multiprocessors=_attribute(ordinal, "MULTIPROCESSOR_COUNT"),
        shared_per_block=_attribute(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        texture_elements=int(checked(driver.cuDeviceGetTexture1DLinearMaxWidth(*widest, ordinal))),
    )
