"""An array inside poisoned guard zones, and what a run has done to them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.views import Layout, numpy_dtype
from kerngen.backends.protocol import Bounds, Queue
from kerngen.device import TEXTURE_ALIGNMENT
from kerngen.spec.arithmetic import round_up
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT

_GUARD_BYTES = 4096
_MAX_GUARD_BYTES = 1 << 20
_MAX_JOINED_BYTES = 1 << 20

# Signalling NaNs, which any arithmetic changes. Arrays take them in turn, so that a copy shows too.
_FLOAT_POISON: dict[str, Sequence[int]] = {
    "float8_e4m3fn": (0x7F, 0xFF),  # its only NaNs
    "float8_e5m2": (0x7D, 0xFD),
    "float16": range(0x7DA5, 0x7DE5),
    "bfloat16": range(0x7F81, 0x7FC0),
    "float32": range(0x7FA5_A500, 0x7FA5_A540),
    "float64": range(0x7FF5_A5A5_A5A5_A500, 0x7FF5_A5A5_A5A5_A540),
}
_INTEGER_POISON = range(0xA5A5_A5A5_A5A5_A5A5, 0xA5A5_A5A5_A5A5_A5E5)


class Buffer:
    """Starts as poison throughout. Write the array's first contents to `initial` before `upload`."""

    def __init__(self, name: str, layout: Layout, number: int, writable: bool, guarded: bool) -> None:
        self.name, self.layout, self._writable = name, layout, writable
        widest = min(max(map(abs, layout.strides), default=0), _MAX_GUARD_BYTES)  # a step too many
        guard = round_up(_GUARD_BYTES + widest, TEXTURE_ALIGNMENT) if guarded else 0
        low, high = layout.reach
        self._origin = guard - low + (layout.alignment + low) % MAX_ARRAY_ALIGNMENT

        real = DTYPES[layout.dtype].real
        word, poisons = real.size, _FLOAT_POISON.get(real.name, _INTEGER_POISON)
        poison = poisons[number % len(poisons)]
        size = (
            round_up(self._origin + high + guard, 16)
            if guarded
            else max(self._origin + high, layout.item_size)
        )
        self._before = np.full(size // word, poison % (1 << 8 * word), f"u{word}").view(np.uint8)
        self._after, self._address = self._before, 0

    @property
    def initial(self) -> NDArray[Any]:
        return self._array(self._before, self.layout.dtype)

    @property
    def final(self) -> NDArray[Any]:
        return self._array(self._after, self.layout.dtype)

    @property
    def pointer(self) -> int:
        """The address that kernels are given."""
        return self._address + self._origin

    @property
    def extent(self) -> tuple[int, int]:
        """The address and size of its whole allocation."""
        return self._address, self._before.size

    def upload(self, queue: Queue) -> None:
        self._address = self._address or queue.allocate(self._before.size)
        queue.upload(self._address, self._before)

    def download(self, queue: Queue) -> None:
        if self._after is self._before:
            self._after = np.empty_like(self._before)
        queue.download(self._after, self._address)

    def bounds(self, is_set: bool, counts: NDArray[np.bool_] | bool) -> Bounds:
        """`counts` says which of its elements are judged, if it is an output."""
        item = self.layout.item_size
        inside = self._slots(True).repeat(item)
        judged = (
            None if not np.any(counts) else inside if np.all(counts) else self._slots(counts).repeat(item)
        )
        return Bounds(self.name, self._address, inside, self.pointer, item, self._writable, is_set, judged)

    def unchanged(self) -> NDArray[np.bool_]:
        """For each element, whether its bits are as they were."""
        return self._elements(~self._changes())

    def trespass(self) -> str | None:
        """What the run changed that it must not have."""
        changed = self._changes()
        if self._writable:
            self._elements(changed)[...] = False
        if not changed.any():
            return None
        first, count = int(changed.argmax()), int(changed.sum())
        element = f"{self.name}[{first - self._origin // self.layout.item_size}]"
        others = f" and {count - 1:,} more" if count > 1 else ""
        if self._slots(True)[first]:
            return f"Write to an input: the kernel changed {element}{others}."
        return f"Out of bounds: the kernel wrote {element}{others}, outside the array."

    def _changes(self) -> NDArray[np.bool_]:
        """For each slot of one element's width, in the whole buffer."""
        word = f"u{min(self.layout.item_size, 8)}"
        differs: NDArray[np.bool_] = self._before.view(word) != self._after.view(word)
        return differs if self.layout.item_size <= 8 else differs[::2] | differs[1::2]

    def _slots(self, of_elements: NDArray[np.bool_] | bool) -> NDArray[np.bool_]:
        slots = np.zeros(self._before.size // self.layout.item_size, bool)
        self._elements(slots)[...] = of_elements
        return slots

    def _elements(self, slots: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return self._array(slots, "bool", self.layout.item_size)

    def _array(self, memory: NDArray[Any], dtype: str, shrink: int = 1) -> NDArray[Any]:
        strides = [stride // shrink for stride in self.layout.strides]
        return np.ndarray(self.layout.shape, numpy_dtype(dtype), memory, self._origin // shrink, strides)


def make_buffers(
    layouts: Mapping[str, Layout],
    roles: Mapping[str, str],
    arguments: Mapping[str, Any],
    guarded: bool,
    make: Callable[[str, Layout, int, bool, bool], Buffer] = Buffer,
) -> dict[str, Buffer]:
    """Those among the arguments start with their values. One that has no role is scratch."""
    buffers = {}
    for number, (name, layout) in enumerate(layouts.items()):
        buffers[name] = make(name, layout, number, roles.get(name) != "in", guarded)
        if name in arguments:
            buffers[name].initial[...] = arguments[name]
    return buffers


@contextmanager
def on_device(buffers: Iterable[Buffer], queue: Queue, may_join: bool) -> Iterator[None]:
    """Uploads them, and afterwards downloads them. Small ones go as one, since each copy waits."""
    alone, joined, size = [], {}, 0
    for buffer in buffers:
        if may_join and buffer._before.size <= _MAX_JOINED_BYTES:
            joined[buffer] = slice(size, size + buffer._before.size)
            size = round_up(joined[buffer].stop, TEXTURE_ALIGNMENT)
        else:
            alone.append(buffer)
            buffer.upload(queue)
    if joined:
        data, address = np.zeros(size, np.uint8), queue.allocate(size)
        for buffer, part in joined.items():
            data[part] = buffer._before
            buffer._address, buffer._after = address + part.start, data[part]
        queue.upload(address, data)
    yield
    if joined:
        queue.download(data, address)
    for buffer in alone:
        buffer.download(queue)
