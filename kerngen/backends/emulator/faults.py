"""Put the interpreter's reports into words."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.core import Kind, Report
from kerngen.backends.emulator.image import LOCAL_WINDOW, OFFSET_BITS, RANK_BIT, SHARED_WINDOW, Image
from kerngen.backends.protocol import Bounds, Extents, KernelFault
from kerngen.errors import DeviceMemoryError

_NEAR = 1 << 15  # the furthest that an address can be from the array that names it
_DYNAMIC = "dynamic shared memory"
_STUCK_ADVICE = "Look for a barrier or warp operation that only some reach."


class Scene(NamedTuple):
    """The launch in which a fault happened."""

    symbol: str
    image: Image
    grid: Extents
    block: Extents
    shared: int
    watched: Sequence[Bounds]
    variables: Mapping[str, NDArray[np.uint8]]
    is_cooperative: bool


class InterpreterFault(KernelFault):
    kind: Kind
    steps = 0  # the instructions that ran before it

    # If the source may be innocent of it, this lets it pass from now on. It returns whether that is news.
    excuse: Callable[[], bool] | None = None


def kernel_fault(report: Report, scene: Scene, excuse: Callable[[int], bool]) -> Exception:
    kind = Kind(report.kind)
    if kind == Kind.NO_MEMORY:
        return DeviceMemoryError(f"The emulator has no room for the threads of {scene.symbol}.")
    parties = [party for party in report.parties if party.thread >= 0]
    blocks = [_index(party.block, scene.grid) for party in parties]
    threads = [
        f"thread {_index(np.unravel_index(party.thread, scene.block, 'F'), scene.block)}"
        + (f" of block {block}" if block != blocks[0] else "")
        for party, block in zip(parties, blocks, strict=True)
    ]
    sites = {
        thread: [line for at in party.chain[: party.depth] for line in scene.image.chains[at]]
        for thread, party in zip(threads, parties, strict=True)
    }
    what = _describe(report, scene, *[*threads, "the others"][:2])
    fault = InterpreterFault(f"{what}\nThat is in block {blocks[0]} of {scene.symbol}.", sites)
    fault.kind, fault.steps = kind, report.steps

    # The optimiser loads early what a branch may never use, and it copies barriers.
    reader = next((party for party in parties if not party.writes), None)
    if reader and kind in (Kind.RACE, Kind.UNWRITTEN, Kind.TWO_BARRIERS, Kind.BAD_SUBSCRIPT):
        fault.excuse = partial(excuse, reader.chain[0])
    return fault


def _describe(report: Report, scene: Scene, first: str, second: str) -> str:
    place, (own, other) = _name_address(report.address, scene), report.parties
    action = f"{first} {'writes' if own.writes else 'reads'} {place}"
    match Kind(report.kind):
        case Kind.OUTSIDE:
            is_unsized = place.endswith(_DYNAMIC) and not scene.shared
            advice = " An extern __shared__ array needs its bytes under the kernel's 'dynamic_shared'."
            return f"Out of bounds: {action} ({report.size} bytes).{advice * is_unsized}"
        case Kind.READ_ONLY if scene.watched:
            return f"Write to an input: {action}."
        case Kind.READ_ONLY:
            return f"Out of bounds: {action} ({report.size} bytes), which is in no writable array."
        case Kind.BAD_INDEX | Kind.BAD_SUBSCRIPT:
            array = "a local variable" if report.kind == Kind.BAD_INDEX else "one row of an array"
            return (
                f"Out of bounds: {first} uses the index {report.value}, outside its array's extent. "
                f"That is in {array}, in steps of {report.size} bytes."
            )
        case Kind.MISALIGNED:
            return f"Misaligned access: {first} needs {report.value}-byte alignment at {place}."
        case Kind.RACE:
            return (
                f"Shared-memory race: {action}, which {second} {'wrote' if other.writes else 'read'}, "
                "with no __syncthreads or __syncwarp between them."
            )
        case Kind.UNWRITTEN:
            return f"Unwritten shared memory: {action}, which no thread of its block has written."
        case Kind.TWO_BARRIERS:
            return f"Partial barrier: {first} reaches one barrier while {second} waits at another."
        case Kind.SKIPPED_BARRIER:
            return f"Partial barrier: {first} waits at a barrier that {second} has gone round."
        case Kind.STUCK:
            return f"Partial barrier: {first} and {second} wait for each other for ever. {_STUCK_ADVICE}"
        case Kind.NOT_IN_MASK:
            return f"Wrong mask: {first} calls a warp operation whose mask leaves it out."
        case Kind.PARTIAL_WARP:
            return f"Partial warp: {first} calls a matrix operation without all 32 lanes of its warp."
        case Kind.ASSERTION:
            return f"Failed assertion: {first} finds that '{_text_at(report.address, scene)}' is false."
        case Kind.BAD_TEXTURE:
            given = f"a {report.size}-D texture" if report.size else "something that is not a texture"
            fetch = "tex2D" if report.value == 2 else "tex1D" if report.size == 1 else "tex1Dfetch"
            return f"Wrong texture: {first} calls {fetch} on {given}. See the array's 'texture' in the YAML."
        case Kind.BAD_CALL:
            return f"Bad call: {first} calls the address {report.address:#x}, where there is no function."
        case Kind.STACK_OVERFLOW:
            return f"Stack overflow: the calls of {first} nest too deeply."
    needs_launch = scene.image.uses_grid_workspace and not scene.is_cooperative
    advice = " If it synchronises the grid, add 'cooperative: true' to the kernel in the YAML."
    return f"Trap: {first} ends the kernel.{advice * needs_launch}"


def _name_address(address: int, scene: Scene) -> str:
    """In terms of the nearest array, if any is near."""
    window, low = divmod(address + (1 << 31), 1 << 32)
    if window >= LOCAL_WINDOW:
        return "a place in its local memory"
    if window == SHARED_WINDOW:
        address = low - (1 << 31)
        address -= max(address >> RANK_BIT, 0) << RANK_BIT
        arrays = [
            (_plain_name(name), number << OFFSET_BITS | at, size)
            for name, number, at, size in scene.image.shared
        ]
        arrays += [(_DYNAMIC, scene.image.dynamic_start, scene.shared)] if scene.image.has_dynamic else []
        spans, otherwise = [], f"the address {address:#x} of shared memory"
    else:
        arrays = [(_plain_name(name), data.ctypes.data, data.size) for name, data in scene.variables.items()]
        spans = [
            (b.address, b.inside.size, f"{b.name}[{(address - b.pointer) // b.item_size}]")
            for b in scene.watched
        ]
        otherwise = f"the address {address:#x}"
    spans += [(start, size, f"byte {address - start} of {name}") for name, start, size in arrays]
    distances = [(max(start - address, address - start - size + 1, 0), text) for start, size, text in spans]
    return min([*distances, (_NEAR, otherwise)])[1]


def _plain_name(symbol: str) -> str:
    """A mangled name ends with the variable's own, after its length. A number may tell it from a namesake."""
    for text in symbol, re.sub(r"E$|_\d$|__\d+_$", "", symbol):
        for digit in re.finditer(r"(?=([1-9]\d*)(\D.*))", text) if symbol.startswith("_Z") else ():
            if int(digit[1]) == len(digit[2]):
                return digit[2]
    return symbol


def _text_at(address: int, scene: Scene) -> str:
    for data in scene.variables.values():
        if 0 <= (offset := address - data.ctypes.data) < data.size:
            return data[offset:].tobytes().partition(b"\0")[0].decode(errors="replace")
    return "its condition"


def _index(position: Sequence[Any], extents: Extents) -> str:
    """Without the dimensions that the launch does not use."""
    used = max((axis + 1 for axis, extent in enumerate(extents) if extent > 1), default=1)
    text = ", ".join(map(str, position[:used]))
    return text if used == 1 else f"({text})"
