"""The emulated device. It is its own context, its memory is the host's, and work runs at once."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.program import Function, load_program
from kerngen.backends.protocol import Bounds, Constant, Exported, Extents, Program
from kerngen.compiler.unit import Binary, Exports
from kerngen.device import TEXTURE_ALIGNMENT, nominal_device
from kerngen.errors import ArgumentError, BackendError, DeviceMemoryError


class Emulator:
    name = "emulator"
    ordinal = 0
    serial = "emulator"
    reads_host_memory = True
    device = nominal_device("sm_90")._replace(name="CPU emulator", emulated=True)

    def __init__(self, checked: bool = False) -> None:
        """A checked one stops a kernel at its first fault, and serves one host thread."""
        self._checked = checked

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
        program = load_program(binary.code, exports)
        if not self._checked:
            return program
        from kerngen.backends.emulator.checker import with_checks

        return with_checks(program, binary.code, self.device)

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
        return lambda stream, arguments, watched=(): function(grid, block, shared, arguments, watched)

    def bound_launcher(
        self, function: Any, grid: Extents, block: Extents, shared: int, arguments: bytes
    ) -> Callable[[int], None]:
        return lambda stream: function(grid, block, shared, arguments, ())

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
        self._watched: list[Bounds] = []

    def allocate(self, size: int) -> int:
        try:
            # All ones is NaN, so that reading what was never written shows.
            self._held.append(np.full(size + TEXTURE_ALIGNMENT, 0xFF, np.uint8))
        except (MemoryError, ValueError):
            raise DeviceMemoryError(f"The emulator has no room for {size:,} bytes of scratch.") from None
        address = self._held[-1].ctypes.data
        return address + -address % TEXTURE_ALIGNMENT

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        ctypes.memset(address, byte, size)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        ctypes.memmove(data.ctypes.data, address, data.nbytes)

    def texture(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        self._held.append(np.array([address, elements], np.uint64))  # emulator::Texture
        return self._held[-1].ctypes.data

    def fill(self, constant: Constant, address: int, size: int) -> None:
        self._locks.enter_context(constant.lock)
        self.copy(constant.address, address, size)

    def time(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def admit(self, address: int, size: int) -> None:
        pass

    def watch(self, bounds: Bounds) -> None:
        self._watched.append(bounds)

    def launch(self, launcher: Callable[..., None], arguments: bytes) -> None:
        launcher(0, arguments, self._watched)
