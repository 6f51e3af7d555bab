"""What the runtime needs of a back end. Memory and streams are plain numbers, and arguments are bytes."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from kerngen.compiler.unit import Binary, Exports
from kerngen.device import Device
from kerngen.errors import BackendError

Exported = TypeVar("Exported")
Extents = tuple[int, ...]
Launcher = Callable[[int, bytes], None]  # takes a stream and the arguments
SourceLine = tuple[str, int]  # a file and a line in it


@dataclass(eq=False)
class Constant:
    """A module's `__constant__` variable. All calls share it, so they take turns."""

    address: int
    last_use: Any = None  # the back end's event

    # One for all of them, since two calls may fill the same two in opposite orders.
    lock: ClassVar["threading.RLock"] = threading.RLock()


@dataclass(frozen=True)
class Program:
    """A loaded binary. `module` and `functions` are the back end's own objects, for users."""

    module: Any  # None if the functions were compiled separately, and so may not be all of them
    functions: Mapping[str, Any]
    constants: Mapping[str, Constant]


class Bounds(NamedTuple):
    """An allocation that holds one array, with whatever surrounds it and lies between its elements."""

    name: str
    address: int
    inside: NDArray[np.bool_]  # for each byte, whether it is the array's
    pointer: int  # the address that kernels are given
    item_size: int
    writable: bool
    is_set: bool  # whether its elements start with values
    judged: NDArray[np.bool_] | None  # for each byte of an output, whether it must end with a value


class Image(NamedTuple):
    """How a 2-D texture's texels lie in memory, and how they are sampled."""

    width: int
    height: int
    pitch: int  # the bytes from one row to the next
    filter: str  # point or linear
    address: str  # clamp, wrap, mirror or border
    normalized: bool  # whether coordinates run from 0 to 1
    channels: int = 1  # the elements in a texel
    as_float: bool = False  # whether integers are read as fractions of their type's greatest value


class Kept(Protocol):
    """Memory that is freed with this object."""

    address: int


class KernelFault(BackendError):
    """What the emulator saw a kernel do wrong. The process is unharmed."""

    allowance: str | None = None  # the key of a check's `allow` that would let it pass

    def __init__(self, message: str, sites: Mapping[str, Sequence[SourceLine]] | None = None) -> None:
        super().__init__(message)
        self.sites = sites or {}  # for each thread involved, its line and then those that called it


class Queue(Protocol):
    """The work of one call, in order. Memory and textures from it last until that work has ended."""

    def allocate(self, size: int) -> int:
        """Aligned to 512 bytes. Raises `DeviceMemoryError`."""

    def clear(self, address: int, size: int, byte: int = 0) -> None: ...

    def write(self, address: int, data: bytes, count: int = 1) -> None:
        """This many copies of the data, end to end. Unlike `upload`, it can be captured and does not wait."""

    def copy(self, target: int, source: int, size: int) -> None: ...

    def upload(self, address: int, data: NDArray[np.uint8]) -> None: ...

    def download(self, data: NDArray[np.uint8], address: int) -> None:
        """Waits for the data."""

    def texture(self, address: int, elements: int, dtype: np.dtype[Any]) -> int: ...

    def image(self, address: int, image: Image, dtype: np.dtype[Any]) -> int:
        """A 2-D texture object. The address is a multiple of 512, and the pitch is one of 32."""

    def fill(self, constant: Constant, address: int, size: int) -> None:
        """Copies an array there, where it stays until this queue's work has ended."""

    def assign(self, constant: Constant, data: bytes) -> None:
        """As `fill`, with these bytes."""

    def time(self, work: Callable[[], object]) -> float:
        """The seconds that the device spends on what `work` puts on this queue's stream. Waits for it."""

    def admit(self, address: int, size: int, writable: bool) -> None:
        """Kernels may touch this memory of the caller's. Only the emulator needs to be told."""

    def watch(self, bounds: Bounds) -> None:
        """A checking back end lets kernels touch only the arrays that it is given here."""

    def launch(self, launcher: Launcher, arguments: bytes) -> None: ...


class Context(Hashable, Protocol):
    """One device's address space and loaded code."""

    device: Device
    ordinal: int
    serial: str  # of the device, among this machine's
    reads_host_memory: bool

    def load(self, binary: Binary, exports: Exports) -> Program: ...

    def allocate(self, size: int) -> Kept:
        """Raises `DeviceMemoryError`."""

    def keep(self, data: NDArray[np.uint8]) -> Kept:
        """Where kernels on any stream can read this data, which must not change."""

    def is_current(self) -> bool: ...

    def current(self) -> AbstractContextManager[None]:
        """While another library allocates in this context."""

    def restored(self) -> AbstractContextManager[None]:
        """Around calls of a library that leaves its own context current, as JAX does."""

    def queue(self, streams: Sequence[int]) -> AbstractContextManager[Queue]:
        """Work on the first stream, that every one of them sees in order."""

    def launcher(self, function: Any, grid: Extents, block: Extents, shared: int) -> Launcher:
        """Give it to a queue, or else call it while the context is current."""

    def bound_launcher(
        self, function: Any, grid: Extents, block: Extents, shared: int, arguments: bytes
    ) -> Callable[[int], None]:
        """The same, for arguments that stay."""

    def is_capturing(self, stream: int) -> bool:
        """Whether its work goes into a graph."""

    def order(self, first: int, then: int) -> None:
        """Later work on one stream waits for the work so far on another, unless only one is capturing."""

    def wait(self, stream: int) -> None:
        """Returns when the stream's work so far has run."""

    def has_run(self, stream: int, seconds: float) -> bool:
        """Whether the work so far on a stream that is not capturing ends within this short time."""

    def receive(self, stream: int, export: Callable[[int], Exported]) -> Exported:
        """Calls `export` with a stream that another library is to hold up. That holds up this stream."""

    def hold(self, stream: int, objects: Sequence[Any], size: int) -> None:
        """Keeps objects, which own this many bytes, until the stream's work so far has run."""


class Backend(Protocol):
    name: str

    def context(self, ordinal: int | None) -> Context:
        """The caller's current context if it is on this device (None: any), or else the primary one."""

    def current_id(self) -> int:
        """Differs between any two contexts that are current on this thread at some time."""

    def locate(self, address: int, known: int | None = None) -> int:
        """The ordinal of the device that holds this memory. That of a graph can only be `known`."""
