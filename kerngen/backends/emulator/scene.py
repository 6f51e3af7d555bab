"""The launch in which a fault happened, and names for its threads and its memory."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.image import LOCAL_WINDOW, OFFSET_BITS, RANK_BIT, SHARED_WINDOW, Image
from kerngen.backends.protocol import Bounds, Extents

DYNAMIC = "dynamic shared memory"

_NEAR = 1 << 15  # the furthest that an address can be from the array that names it


class Scene(NamedTuple):
    symbol: str
    image: Image
    grid: Extents
    block: Extents
    shared: int
    watched: Sequence[Bounds]
    variables: Mapping[str, NDArray[np.uint8]]
    is_cooperative: bool


def name_address(address: int, scene: Scene) -> str:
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
        arrays += [(DYNAMIC, scene.image.dynamic_start, scene.shared)] if scene.image.has_dynamic else []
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


def text_at(address: int, scene: Scene) -> str:
    for data in scene.variables.values():
        if 0 <= (offset := address - data.ctypes.data) < data.size:
            return data[offset:].tobytes().partition(b"\0")[0].decode(errors="replace")
    return "its condition"


def name_index(position: Sequence[Any], extents: Extents) -> str:
    """Without the dimensions that the launch does not use."""
    used = max((axis + 1 for axis, extent in enumerate(extents) if extent > 1), default=1)
    text = ", ".join(map(str, position[:used]))
    return text if used == 1 else f"({text})"
