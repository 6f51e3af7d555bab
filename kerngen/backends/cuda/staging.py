"""Copy between the host's arrays and the device, and wait for that.

The driver passes pageable memory through a pinned buffer on one core, at a fraction of the bus's speed.
So a large copy is cut into pieces, which several threads pass through buffers of their own.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cached_property, partial

from cuda.bindings import driver

from kerngen.backends.cuda.driver import checked
from kerngen.backends.cuda.stack import ContextStack
from kerngen.threads import share

_PIECE, _LEAST, _MOST_THREADS = 2 << 20, 8 << 20, 8
_MEMORY_TYPE = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE


class Staging:
    """It is used while its context is current. `host` and `device` are addresses."""

    def __init__(self, stack: ContextStack) -> None:
        self._stack, self._lock = stack, threading.Lock()
        self._threads = min(len(os.sched_getaffinity(0)) // 2, _MOST_THREADS)

    def upload(self, device: int, host: int, size: int, stream: int) -> None:
        def move(start: int, count: int, buffer: int, own: int) -> None:
            ctypes.memmove(buffer, host + start, count)
            _upload(device + start, buffer, count, own)

        if self._repays(host, size):
            self._share(move, size, stream)
        else:
            _upload(device, host, size, stream)

    def download(self, host: int, device: int, size: int, stream: int) -> None:
        def move(start: int, count: int, buffer: int, own: int) -> None:
            _download(buffer, device + start, count, own)
            ctypes.memmove(host + start, buffer, count)

        if self._repays(host, size):
            self._share(move, size, stream)
        else:
            _download(host, device, size, stream)

    def _repays(self, host: int, size: int) -> bool:
        """The driver knows an address on the host only if that is pinned already."""
        is_large = size >= _LEAST and self._threads > 1
        return is_large and bool(driver.cuPointerGetAttribute(_MEMORY_TYPE, host)[0])

    def _share(self, move: Callable[[int, int, int, int], None], size: int, stream: int) -> None:
        def move_piece(buffer: int, own: int, start: int) -> None:
            with self._stack.entered():
                move(start, min(_PIECE, size - start), buffer, own)

        checked(driver.cuStreamSynchronize(stream))
        with self._lock:
            lanes = self._lanes[: size // (2 * _PIECE)]
            share([partial(move_piece, *lane) for lane in lanes], range(0, size, _PIECE))

    @cached_property
    def _lanes(self) -> list[tuple[int, int]]:
        """A pinned buffer and a stream for each thread. They last as long as the context."""
        pinned = int(checked(driver.cuMemAllocHost(self._threads * _PIECE)))
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        return [
            (pinned + at * _PIECE, int(checked(driver.cuStreamCreate(flags)))) for at in range(self._threads)
        ]


def _upload(device: int, host: int, size: int, stream: int) -> None:
    checked(driver.cuMemcpyHtoDAsync(device, host, size, stream))
    checked(driver.cuStreamSynchronize(stream))  # pinned memory would be read after we return


def _download(host: int, device: int, size: int, stream: int) -> None:
    checked(driver.cuMemcpyDtoHAsync(host, device, size, stream))
    checked(driver.cuStreamSynchronize(stream))
