"""The emulated device. It is its own context, its memory is the host's, and work runs at once."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.images import images_of
from kerngen.backends.emulator.memory import Reach, aligned
from kerngen.backends.emulator.passes import Function, Passes
from kerngen.backends.emulator.program import Kernel
from kerngen.backends.emulator.variables import Variables
from kerngen.backends.protocol import Bounds, Constant, Exported, Extents, Image, Program
from kerngen.compiler.unit import Binary, Exports
from kerngen.device import EMULATOR, emulated_device
from kerngen.errors import ArgumentError, BackendError, DeviceMemoryError


class Module(NamedTuple):
    ptx: str
    variables: Variables


class Emulator:
    ordinal = 0
    serial = EMULATOR
    reads_host_memory = True
    device = emulated_device(EMULATOR)

    def __init__(self, name: str = EMULATOR, checked: bool = False) -> None:
        """Its name may say which card it poses as. A checked one serves one host thread."""
        self.name, self.passes = name, Passes(checked)
        if name != EMULATOR:
            self.device = emulated_device(name)

    def context(self, ordinal: int | None) -> "Emulator":
        if ordinal:
            raise BackendError(f"The emulator has only device 0, not {ordinal}.")
        return self

    def current_id(self) -> int:
        return 0

    def locate(self, address: int, known: int | None = None) -> int:
        raise ArgumentError(
            "The emulator cannot reach device arrays. Pass host arrays, or use the cuda back end."
        )

    def load(self, binary: Binary, exports: Exports) -> Program:
        optimised, *others = images_of(binary, exports, self.passes.is_checked)
        variables = Variables(optimised, {})
        filled = {name: variables[symbol] for name, symbol in optimised.symbols.items()}
        modules = [(optimised, variables)]
        for each in others:
            modules.append((each, Variables(each, {each.symbols[name]: filled[name] for name in filled})))

        def function(symbol: str) -> Function:
            is_cooperative = symbol in exports.cooperative
            kernels = [
                Kernel(symbol, each.kernels[symbol], own, self.device, is_cooperative)
                for each, own in modules
            ]
            return Function(kernels, self.passes)

        constants = {name: Constant(data.ctypes.data) for name, data in filled.items()}
        module = Module(binary.code.partition(b"\0")[0].decode(errors="replace"), variables)
        return Program(module, {symbol: function(symbol) for symbol in optimised.kernels}, constants)

    def allocate(self, size: int) -> "_InPlace":
        return _InPlace(np.empty(size, np.uint8))

    def keep(self, data: NDArray[np.uint8]) -> "_InPlace":
        return _InPlace(data)

    def is_current(self) -> bool:
        return True

    def current(self) -> AbstractContextManager[None]:
        return nullcontext()

    restored = current

    @contextmanager
    def queue(self, streams: Sequence[int]) -> Iterator["_Queue"]:
        with ExitStack() as held:
            yield _Queue(held)

    def launcher(self, function: Function, grid: Extents, block: Extents, shared: int) -> Callable[..., None]:
        return lambda stream, arguments, reach=None: function(
            grid, block, shared, arguments, reach or Reach()
        )

    def bound_launcher(
        self, function: Any, grid: Extents, block: Extents, shared: int, arguments: bytes
    ) -> Callable[[int], None]:
        return lambda stream: function(grid, block, shared, arguments, Reach())

    def is_capturing(self, stream: int) -> bool:
        return False

    def order(self, first: int, then: int) -> None:
        pass

    def wait(self, stream: int) -> None:
        pass

    def has_run(self, stream: int, seconds: float) -> bool:
        return True

    def receive(self, stream: int, export: Callable[[int], Exported]) -> Exported:
        return export(stream)

    def hold(self, stream: int, objects: Sequence[Any], size: int) -> None:
        pass


class _InPlace:
    def __init__(self, data: NDArray[np.uint8]) -> None:
        self._data, self.address = data, data.ctypes.data


class _Queue:
    def __init__(self, locks: ExitStack) -> None:
        self._locks = locks
        self._held: list[NDArray[Any]] = []
        self._reach = Reach()

    def allocate(self, size: int) -> int:
        try:
            # All ones is NaN, so that reading what was never written shows.
            self._held.append(aligned(size, 0xFF))
        except (MemoryError, ValueError):
            raise DeviceMemoryError(f"The emulator has no room for {size:,} bytes of scratch.") from None
        self.admit(address := self._held[-1].ctypes.data, size, True)
        return address

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        ctypes.memset(address, byte, size)
        if self._reach.watched:
            self._reach.note_set(address, size)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)
        if self._reach.watched:
            self._reach.note_set(target, size, source)

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        ctypes.memmove(data.ctypes.data, address, data.nbytes)

    def texture(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        return self._reach.add_texture(address, elements, dtype)

    def image(self, address: int, image: Image, dtype: np.dtype[Any]) -> int:
        return self._reach.add_image(address, image, dtype)

    def write(self, address: int, data: bytes, count: int = 1) -> None:
        ctypes.memmove(address, data * count, len(data) * count)
        if self._reach.watched:
            self._reach.note_set(address, len(data) * count)

    def assign(self, constant: Constant, data: bytes) -> None:
        self._locks.enter_context(constant.lock)
        self.write(constant.address, data)

    def fill(self, constant: Constant, address: int, size: int) -> None:
        self._locks.enter_context(constant.lock)
        self.copy(constant.address, address, size)

    def time(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def admit(self, address: int, size: int, writable: bool) -> None:
        self._reach.admit(address, size, writable)

    def watch(self, bounds: Bounds) -> None:
        self._reach.watch(bounds)

    def launch(self, launcher: Callable[..., None], arguments: bytes) -> None:
        launcher(0, arguments, self._reach)
