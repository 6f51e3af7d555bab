"""A record: what a call allocates, clears, copies and launches. Every launch of a variant replays one.

Its commands take addresses and scalars from a row, which is a flat list. A slot is a position in the row.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from kerngen.arrays.views import Layout
from kerngen.backends.protocol import Constant, Context, Extents, Image, Launcher, Queue
from kerngen.device import TEXTURE_ALIGNMENT

Row = list[Any]

# The area that holds the scratch of the families that a plan calls, and of a fallback.
CALLEES = "the scratch of its calls"


class Command(Protocol):
    def enqueue(self, queue: Queue, row: Row) -> None: ...


class Launch(NamedTuple):
    launcher: Launcher
    pack: Callable[..., bytes]
    pick: Callable[[Row], Sequence[Any]]  # its arguments
    geometry: tuple[Any, Extents, Extents, int]  # the function, the grid, the block and the shared bytes

    def enqueue(self, queue: Queue, row: Row) -> None:
        queue.launch(self.launcher, self.pack(*self.pick(row)))


class Clear(NamedTuple):
    slot: int
    size: int

    def enqueue(self, queue: Queue, row: Row) -> None:
        queue.clear(row[self.slot], self.size)


class Fill(NamedTuple):
    slot: int
    size: int
    element: bytes

    def enqueue(self, queue: Queue, row: Row) -> None:
        queue.write(row[self.slot], self.element, self.size // len(self.element))


class WritePointers(NamedTuple):
    """To the items of an array along its first axis."""

    table: int  # the slots of the two
    array: int
    extent: int
    stride: int

    def enqueue(self, queue: Queue, row: Row) -> None:
        addresses = row[self.array] + self.stride * np.arange(self.extent, dtype=np.int64)
        queue.write(row[self.table], addresses.tobytes())


class SetVariable(NamedTuple):
    """One in __constant__ memory."""

    constant: Constant
    pack: Callable[..., bytes]
    pick: Callable[[Row], Sequence[Any]]

    def enqueue(self, queue: Queue, row: Row) -> None:
        queue.assign(self.constant, self.pack(*self.pick(row)))


class FillConstant(NamedTuple):
    constant: Constant
    slot: int
    size: int

    def enqueue(self, queue: Queue, row: Row) -> None:
        queue.fill(self.constant, row[self.slot], self.size)


class BindTexture(NamedTuple):
    """Makes a texture from the aligned address below an array's lowest."""

    slot: int
    layout: Layout
    dtype: np.dtype[Any]  # of its texels
    results: Sequence[int]  # the slot of the texture, and that of the array's offset in it, if it has one

    def enqueue(self, queue: Queue, row: Row) -> None:
        address, (low, high), size = row[self.slot], self.layout.reach, self.layout.item_size
        base = (address + low) // TEXTURE_ALIGNMENT * TEXTURE_ALIGNMENT
        texture = queue.texture(base, (address + high - base) // size, self.dtype)
        for slot, value in zip(self.results, (texture, (address - base) // size), strict=False):
            row[slot] = value


class BindImage(NamedTuple):
    """Makes a 2-D texture."""

    slot: int
    image: Image
    dtype: np.dtype[Any]
    result: int

    def enqueue(self, queue: Queue, row: Row) -> None:
        row[self.result] = queue.image(row[self.slot], self.image, self.dtype)


# Scratch or a temporary: its name, its slot, and its offset in the workspace.
Area = tuple[str, int, int]


class Record(NamedTuple):
    """It holds no array. All memory but the arguments' is one workspace, so a call gets all or none."""

    context: Context
    row: Row  # with all values that stay
    workspace_bytes: int
    callees_bytes: int  # of those, the ones in the area CALLEES, which may lie over other areas
    areas: Sequence[Area]
    offsets: Sequence[tuple[int, int, int]]  # a slot, that of an address, and the bytes to add to that
    commands: Sequence[Any]  # each a Command
    needs_queue: bool  # or else it has only launches, and no workspace
    admitted: Sequence[tuple[int, Layout, bool]]  # for the emulator, which refuses a pointer to anything else

    def row_for(self, addresses: list[int]) -> Row:
        """A new one, with these as the addresses of the first arrays."""
        return addresses + self.row[len(addresses) :]

    def replayer(self) -> Callable[[Sequence[int], Row], None]:
        """The quickest form of `replay`, for use while the context is current."""
        if self.needs_queue:
            return self.replay
        offsets = self.offsets
        launches = [each[:3] for each in self.commands]  # plain tuples, which unpack faster

        def replay(streams: Sequence[int], row: Row) -> None:
            if len(streams) > 1:
                return self.replay(streams, row)
            for slot, base, offset in offsets:
                row[slot] = row[base] + offset
            for launch, pack, pick in launches:
                launch(streams[0], pack(*pick(row)))
            return None

        return replay

    def replay(self, streams: Sequence[int], row: Row) -> None:
        """On a row that has the call's addresses and scalars, whichever context is current."""
        with self.context.queue(streams) as queue:
            self.enqueue(queue, row, queue.allocate(self.workspace_bytes) if self.workspace_bytes else 0)

    def enqueue(self, queue: Queue, row: Row, workspace: int, moved: Mapping[str, int] | None = None) -> None:
        """A sweep gives areas addresses of their own, inside guard zones."""
        for name, slot, offset in self.areas:
            row[slot] = moved[name] if moved else workspace + offset
        for slot, base, offset in self.offsets:
            row[slot] = row[base] + offset
        for slot, layout, writable in self.admitted:
            low, high = layout.reach
            queue.admit(row[slot] + low, high - low, writable)
        for command in self.commands:
            command.enqueue(queue, row)

    def bound(self, row: Row) -> Callable[[Sequence[int], None], None]:
        """Replays in any context, with arguments that are packed ahead where they can be."""
        context, launches = self.context, None
        if not (self.needs_queue or self.offsets):
            launches = [
                context.bound_launcher(*each.geometry, each.pack(*each.pick(row)))
                for each in cast(Sequence[Launch], self.commands)
            ]

        def replay(streams: Sequence[int], _: None) -> None:
            if launches is not None and len(streams) == 1 and context.is_current():
                for launch in launches:
                    launch(streams[0])
            else:
                self.replay(streams, row.copy())

        return replay
