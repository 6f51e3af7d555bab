"""One CUDA context: its modules, its scratch pool, and the streams that stand in for foreign ones."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pycuda.driver as pycuda
from cuda.bindings import driver
from numpy.typing import NDArray

from kerngen.backends.cuda.driver import checked, refuse_if_forked
from kerngen.backends.cuda.memory import KeptMemory
from kerngen.backends.cuda.queue import CudaQueue, Relay, is_capturing, launch_on
from kerngen.backends.cuda.textures import Textures
from kerngen.backends.protocol import Constant, Packed, Program, Stream
from kerngen.compiler.symbols import binary_symbols
from kerngen.compiler.unit import Binary, Exports
from kerngen.device import Device
from kerngen.errors import BackendError, DeviceMemoryError, KerngenError

_MAX_RELAYS = 64
_PER_THREAD_STREAM = 2
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

# The pool keeps this share of the device's memory between calls, and returns the rest to the system.
_KEPT_SHARE = 1 / 32


class CudaContext:
    reads_host_memory = False

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self.textures = Textures()
        self._lock = threading.RLock()
        self._modules: dict[bytes, tuple[Any, dict[str, Constant]]] = {}
        self._relays: dict[tuple[int, int], Relay] = {}

        entered = self.enter()
        try:
            self.ordinal = int(checked(driver.cuCtxGetDevice()))
            self.serial = bytes(checked(driver.cuDeviceGetUuid(self.ordinal)).bytes).hex()
            self.device = _describe(self.ordinal)
            self._pycuda = _pycuda_context(handle, self.ordinal)
        finally:
            self.leave(entered)

    def is_current(self) -> bool:
        refuse_if_forked()
        return int(driver.cuCtxGetCurrent()[1]) == self.handle

    def enter(self) -> tuple[bool, Any]:
        """Makes the context current for the driver, and returns what `leave` must undo.

        In the default capture mode, an allocation or a new texture would spoil a capture on any thread.
        """
        if pushed := not self.is_current():
            checked(driver.cuCtxPushCurrent(self.handle))
        return pushed, driver.cuThreadExchangeStreamCaptureMode(_RELAXED)[1]

    def leave(self, entered: tuple[bool, Any]) -> None:
        pushed, capture_mode = entered
        if capture_mode is not None:
            driver.cuThreadExchangeStreamCaptureMode(capture_mode)
        if pushed:
            driver.cuCtxPopCurrent()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Current for PyCUDA as well, which keeps a stack of its own and needs it to make objects."""
        refuse_if_forked()
        before = checked(driver.cuCtxGetCurrent())
        self._pycuda.push()
        try:
            yield
        except KerngenError:  # which may be PyCUDA's kind too
            raise
        except pycuda.MemoryError:
            raise DeviceMemoryError("The GPU is out of memory. Free some, or split the problem.") from None
        except pycuda.Error as error:
            raise BackendError(f"PyCUDA reports: {error}") from None
        finally:
            pycuda.Context.pop()
            driver.cuCtxSetCurrent(before)

    def load(self, binary: Binary, exports: Exports) -> Program:
        symbols, code = binary_symbols(binary, exports), binary.code
        with self._lock, self.current():
            if code not in self._modules:
                self._modules[code] = pycuda.module_from_buffer(code), {}
            module, constants = self._modules[code]
            functions = {symbol: module.get_function(name) for symbol, name in symbols.items()}
            for symbol, size in exports.dynamic_shared.items():
                if size:
                    room = self.device.shared_per_block - functions[symbol].shared_size_bytes
                    attribute = pycuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                    functions[symbol].set_attribute(attribute, min(size, room))
            for name in exports.constants:
                constants.setdefault(name, Constant(module.get_global(name)[0]))
        return Program(module, functions, constants)

    def keep(self, data: NDArray[np.uint8]) -> KeptMemory:
        return KeptMemory(self, data)

    def queue(self, streams: Sequence[Stream]) -> CudaQueue:
        return CudaQueue(self, streams)

    def launch(self, streams: Sequence[Stream], launches: Sequence[Packed]) -> None:
        handle, owner = streams[0]
        if len(streams) == 1 and (not handle or isinstance(owner, pycuda.Stream)) and self.is_current():
            for launch in launches:
                launch_on(owner if handle else None, launch)
        else:
            with CudaQueue(self, streams) as queue:
                for launch in launches:
                    queue.launch(*launch)

    @cached_property
    def pool(self) -> Any:
        """Our own stream-ordered pool, so that the settings of the device's default one stay as they are."""
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = checked(driver.cuMemPoolCreate(properties))
        kept = driver.cuuint64_t(int(checked(driver.cuDeviceTotalMem(self.ordinal)) * _KEPT_SHARE))
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(driver.cuMemPoolSetAttribute(pool, threshold, kept))
        return pool

    def relay(self, handle: int) -> Relay:
        """One for each foreign stream, so that they stay independent and join their own graph captures."""
        key = handle, threading.get_ident() if handle == _PER_THREAD_STREAM else 0
        with self._lock:
            relay = self._relays.pop(key, None) or self._spare_relay()
            self._relays[key] = relay
        return relay

    def _spare_relay(self) -> Relay:
        if len(self._relays) >= _MAX_RELAYS:
            for key, relay in self._relays.items():  # least recently used first
                if not is_capturing(relay.handle):
                    return self._relays.pop(key)
        with self.current():
            return Relay()


def _pycuda_context(handle: int, ordinal: int) -> Any:
    """PyCUDA's object for the driver's current context."""
    current = pycuda.Context.get_current()
    if current is not None and current.handle == handle:
        return current
    if _is_primary(handle, ordinal):
        return pycuda.Device(ordinal).retain_primary_context()

    # Another library made it. Attaching pushes on PyCUDA's stack alone, while popping takes from both.
    checked(driver.cuCtxPushCurrent(handle))
    attached = pycuda.Context.attach()
    pycuda.Context.pop()
    return attached


def _is_primary(handle: int, ordinal: int) -> bool:
    """Not asked of PyCUDA, whose primary context makes itself current when it is dropped."""
    if not checked(driver.cuDevicePrimaryCtxGetState(ordinal)):
        return False
    primary = int(checked(driver.cuDevicePrimaryCtxRetain(ordinal)))
    checked(driver.cuDevicePrimaryCtxRelease(ordinal))
    return primary == handle


def _describe(ordinal: int) -> Device:
    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(key, ordinal)))

    widest = driver.CUarray_format.CU_AD_FORMAT_SIGNED_INT32, 4
    return Device(
        name=pycuda.Device(ordinal).name(),
        capability=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        shared_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        texture_elements=int(checked(driver.cuDeviceGetTexture1DLinearMaxWidth(*widest, ordinal))),
    )
