"""Copy an array to another layout, or between the host and the device."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kerngen.arrays.views import Layout, View
from kerngen.backends.protocol import Context, Launcher, Queue
from kerngen.errors import ArgumentError
from kerngen.runtime.binaries.loader import Loader
from kerngen.runtime.records.record import Command, Row
from kerngen.spec.arithmetic import ceil_div
from kerngen.strides import merged
from kerngen.symbolic import deferred

RELAYOUT = Path(__file__).with_name("relayout.cu")

# These four mirror that file.
_MAX_DIMENSIONS = 16
_SIDE = f"Qq{_MAX_DIMENSIONS}q"
_COPY = struct.Struct(f"={_SIDE}{_SIDE}4q2Q{_MAX_DIMENSIONS}q")
_THREADS = 256


@deferred
def transfer(
    source: int, target: int, layouts: Sequence[Layout], context: Context, loader: Loader
) -> Command:
    """Between the addresses in two slots. The layouts are theirs.

    The host uploads only to a new array. None of them is empty.
    """
    pairs = zip(layouts[1].shape, layouts[1].strides, strict=True)
    shape = tuple(extent if stride else 1 for extent, stride in pairs)  # a temporary may be broadcast
    old, new = (each._replace(shape=shape) for each in layouts)
    if old.on_host or new.on_host:
        return _HostCopy(source, old, target, new)

    axes = _axes(old, new)
    if len(axes) > _MAX_DIMENSIONS:
        raise ArgumentError(f"A view that needs copying can have {_MAX_DIMENSIONS} dimensions at most.")
    extents, new_strides, old_strides = zip(*axes, *[(0, 0, 0)] * (_MAX_DIMENSIONS - len(axes)), strict=True)

    negated, conjugated = old.negated != new.negated, old.conjugated != new.conjugated
    words = 2 if new.dtype.startswith("complex") else 1
    sign = 1 << 8 * new.item_size // words - 1
    rest = (
        *(new.swapped, *new_strides),
        *(new.size, len(axes), words, new.item_size // words),
        *(sign * negated, sign * (negated != conjugated), *extents),
    )
    blocks = min(ceil_div(new.size, _THREADS), 32 * context.device.multiprocessors)
    launcher = context.launcher(loader.helper(RELAYOUT, context), (blocks, 1, 1), (_THREADS, 1, 1), 0)
    return _DeviceCopy(launcher, source, (old.swapped, *old_strides), target, rest)


def _axes(old: Layout, new: Layout) -> list[tuple[int, ...]]:
    """As few as will do, each as its extent, the target's stride and the source's.

    The target's fastest comes first, and then the source's fastest of the rest.
    """
    axes = [(extent, *strides) for extent, strides in merged([new, old], range(len(new.shape)))]
    nearest = min(axes[1:], key=lambda axis: abs(axis[2]) or math.inf, default=None)
    return [*axes[:1], *sorted(axes[1:], key=lambda axis: axis is not nearest)]


class _DeviceCopy(NamedTuple):
    launcher: Launcher
    source: int
    after_source: Sequence[int]  # in the kernel's argument
    target: int
    after_target: Sequence[int]

    def enqueue(self, queue: Queue, row: Row) -> None:
        arguments = _COPY.pack(row[self.source], *self.after_source, row[self.target], *self.after_target)
        queue.launch(self.launcher, arguments)


class _HostCopy(NamedTuple):
    """NumPy rearranges the array on the host, where the two layouts differ."""

    source: int
    old: Layout
    target: int
    new: Layout

    def enqueue(self, queue: Queue, row: Row) -> None:
        source, target = View(row[self.source], self.old, None), View(row[self.target], self.new, None)
        if not self.new.on_host:
            if not self._is_same_bytes():
                source, given = _buffer(self.new), source
                source.assign(given.values())
            queue.upload(target.address, _bytes_of(source))
        elif self.old.on_host:
            target.assign(source.values())
        else:
            copy = target if self._is_same_bytes() else _buffer(self.old)
            queue.download(_bytes_of(copy), source.address + self.old.reach[0])
            if copy is not target:
                target.assign(copy.values())

    def _is_same_bytes(self) -> bool:
        on_device = self.old if self.new.on_host else self.new
        has_no_gaps = on_device.reach == (0, on_device.size * on_device.item_size)
        return has_no_gaps and self.new.is_plain and self.old.is_laid_out_as(self.new)


def _buffer(layout: Layout) -> View:
    """New memory on the host, in a device array's layout."""
    low, high = layout.reach
    data = np.empty(high - low, np.uint8)
    return View(data.ctypes.data - low, layout._replace(on_host=True), data)


def _bytes_of(view: View) -> Any:
    low, high = view.layout.reach
    return View(view.address + low, Layout("uint8", 1, (high - low,), (1,), 1, True), view.owner).as_numpy()
