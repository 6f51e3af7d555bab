"""A lowered kernel, as flat data for the interpreter."""

from typing import NamedTuple

from kerngen.backends.protocol import SourceLine

Chain = tuple[SourceLine, ...]  # a line, and then each line that it was inlined into

# These mirror interpreter/addresses.h and interpreter/control.h.
SHARED_WINDOW, LOCAL_WINDOW, FUNCTION_WINDOW = 0xE000_0000, 0xF000_0000, 0xC000_0000
OFFSET_BITS, RANK_BIT, SHARED_ARRAYS = 18, 24, 64

# The manner of an access, and what an asynchronous one is waited for with, as in interpreter/shadows.h.
WINDOWED, VOLATILE, ATOMIC, IN_BLOCK, POLLS, RELAXED, LOCKS, GUESSES, WRITES = (
    1 << bit for bit in range(8, 17)
)
COPY_GROUP, BULK_GROUP, PRODUCT_GROUP, SIGNAL = (number << 20 for number in range(1, 5))
COMPLETION = 7 << 20
PAST_L1 = 1 << 23  # a load that is as good as a volatile one for polling

# As on a GPU, the start of shared memory is the system's. Cooperative groups keep their scratch there.
RESERVED_SHARED = 1024


class Image(NamedTuple):
    """It holds only what `marshal` takes."""

    operations: list[str]
    code: bytes  # as kerngen_load in interpreter/entry_points.h reads it
    functions: bytes
    stack_planes: int
    constants: bytes
    relocations: list[tuple[int, str, int, int]]  # a plane, and then a `Relocation`
    chains: list[Chain]  # of each instruction
    parameter_bytes: int
    local_bytes: int
    shared: list[tuple[str, int, int, int]]  # each a `SharedArray`
    dynamic_start: int
    has_dynamic: bool
    variables: dict[str, tuple[str, int, bytes, list[tuple[int, int, int, str, int]]]]  # each a `Storage`
    directives: dict[str, tuple[int, ...]]
    uses_grid_workspace: bool
    lacking: list[tuple[str, Chain]]  # if there is anything here, it cannot run


class Storage(NamedTuple):
    """A variable in global or constant memory."""

    space: str
    size: int
    data: bytes  # the rest is zeros
    pointers: list[tuple[int, int, int, str, int]]  # where, which bytes, and a variable and displacement
