"""Write a few of the host's bytes to the device in a stream's order, with no wait."""

import ctypes
import threading

from cuda.bindings import driver

from kerngen.backends.cuda.driver import checked
from kerngen.backends.cuda.streams import is_capturing

_SETTERS = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}


class Writer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_graphs: dict[bytes, int] = {}

    def write(self, stream: int, address: int, data: bytes, count: int) -> None:
        """Data that is repeated has the size of a dtype, and the address is a multiple of that."""
        if (size := len(data)) in _SETTERS and address % size == 0:
            checked(_SETTERS[size](address, int.from_bytes(data, "little"), count, stream))
        elif count > 1:  # each word as a column, one word wide
            for at in range(0, size, 4):
                word = int.from_bytes(data[at : at + 4], "little")
                checked(driver.cuMemsetD2D32Async(address + at, size, word, 1, count, stream))
        else:  # the driver has read pageable memory by the time that it returns
            source = self._for_graph(data) if is_capturing(stream) else data
            checked(driver.cuMemcpyHtoDAsync(address, source, size, stream))

    def _for_graph(self, data: bytes) -> int:
        """A graph reads its source at each replay, so this copy is never freed, only shared."""
        with self._lock:
            if data not in self._in_graphs:
                pinned = int(checked(driver.cuMemAllocHost(len(data))))
                ctypes.memmove(pinned, data, len(data))
                self._in_graphs[data] = pinned
            return self._in_graphs[data]
