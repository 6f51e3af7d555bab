"""The memory that a launch may touch."""

import mmap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.core import ADDRESSING, REGION, TEXTURE, region
from kerngen.backends.protocol import Bounds, Image
from kerngen.device import TEXTURE_ALIGNMENT

_MAX_RESERVED_BYTES = 1 << 25
_MAP_NORESERVE = 0x4000  # Python names it only from 3.13 on


def aligned(size: int, byte: int) -> NDArray[np.uint8]:
    """As a device's allocation is."""
    memory = (
        np.full(size + TEXTURE_ALIGNMENT, byte, np.uint8)
        if byte
        else np.zeros(size + TEXTURE_ALIGNMENT, np.uint8)
    )
    return np.ndarray((size,), np.uint8, memory, -memory.ctypes.data % TEXTURE_ALIGNMENT)


def lazy_zeros(size: int) -> NDArray[np.uint8]:
    """Only the pages that are written take memory, so it may be larger than the machine's."""
    if size <= _MAX_RESERVED_BYTES:
        return np.zeros(size, np.uint8)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.uint8)


@dataclass
class Reach:
    """What one queue's kernels can reach, packed as the interpreter reads it."""

    watched: list[Bounds] = field(default_factory=list)
    regions: list[bytes] = field(default_factory=list)
    textures: list[bytes] = field(default_factory=list)
    _changes: list[NDArray[np.uint8]] = field(default_factory=list)  # of each watched array

    def admit(self, address: int, size: int, writable: bool) -> None:
        """A GPU lets a kernel read a little beyond an array, and the host's page has room for that."""
        if size > 0:
            start, end = (
                address - address % TEXTURE_ALIGNMENT,
                address + size + -(address + size) % TEXTURE_ALIGNMENT,
            )
            self.regions += [region(address, size, writable), region(start, end - start, False)]

    def watch(self, bounds: Bounds) -> None:
        self.watched.append(bounds)
        self._changes.append(lazy_zeros(bounds.inside.size if bounds.writable else 0))

    def note_set(self, address: int, size: int, source: int | None = None) -> None:
        """These bytes have been given values, or else are copies of those at the source."""
        changes, start = self._changes_at(address, size)
        if source is None or not (copied := self._changes_at(source, size))[0].size:
            changes[:] = start
        elif changes.size:
            changes[:] = copied[0] ^ copied[1] ^ start

    def is_left_unset(self, address: int, distance: int) -> bool:
        """Whether a byte of an output is, within this distance of the address."""
        for bounds, changes in zip(self.watched, self._changes, strict=True):
            if 0 <= (offset := address - bounds.address) < changes.size and bounds.judged is not None:
                near = slice(max(offset - distance, 0), offset + distance + 1)
                return bool(((changes[near] != (0 if bounds.is_set else 0xFF)) & bounds.judged[near]).any())
        return False

    def _changes_at(self, address: int, size: int) -> tuple[NDArray[np.uint8], int]:
        """A bit of a watched array is unset if it has changed from being set, or has not from being unset."""
        for bounds, changes in zip(self.watched, self._changes, strict=True):
            if 0 <= (offset := address - bounds.address) < changes.size:
                return changes[offset : offset + size], 0 if bounds.is_set else 0xFF
        return np.zeros(0, np.uint8), 0

    def packed(self, is_checked: bool) -> bytes:
        if not (is_checked and self.watched):
            return b"".join(self.regions)
        return b"".join(
            REGION.pack(
                *(
                    b.address,
                    b.inside.size,
                    b.inside.ctypes.data,
                    0 if b.judged is None else b.judged.ctypes.data,
                ),
                *(changes.ctypes.data, b.writable, b.item_size, not b.is_set),
            )
            for b, changes in zip(self.watched, self._changes, strict=True)
        )

    def add_texture(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        """Wide elements are several channels of 32 bits."""
        size = min(dtype.itemsize, 4)
        texel = dtype.itemsize // size, size, dtype.kind == "i", dtype == np.float16
        self.textures.append(TEXTURE.pack(address, elements, 0, 0, *texel, 0, 0, 0, 0))
        return len(self.textures)

    def add_image(self, address: int, image: Image, dtype: np.dtype[Any]) -> int:
        size = min(dtype.itemsize, 4)
        texel = image.channels * dtype.itemsize // size, size, dtype.kind == "i", dtype == np.float16
        sampling = image.filter == "linear", ADDRESSING.index(image.address), image.normalized, image.as_float
        self.textures.append(TEXTURE.pack(address, image.width, image.height, image.pitch, *texel, *sampling))
        return len(self.textures)
