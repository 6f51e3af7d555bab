"""The C++ default arguments of an existing kernel, which its compiler has left in __constant__ memory."""

import itertools
import struct
from functools import lru_cache

import numpy as np

from kerngen.backends.protocol import Constant, Context, Program
from kerngen.spec.existing.signature import default_symbol
from kerngen.spec.interface import Entry

_HEADER = struct.Struct("=2I56x")  # as in signature.h: the size and alignment of the value that follows


def default_bytes(entry: Entry, program: Program, context: Context) -> bytes:
    """What follows the arguments that the YAML lists."""
    data = b""
    for at in itertools.count(len(entry.arguments)):
        if (constant := program.constants.get(default_symbol(entry, at))) is None:
            break
        value, align = _read(constant, context)
        data += bytes(-(entry.packer.size + len(data)) % align) + value
    return data


@lru_cache(1024)
def _read(constant: Constant, context: Context) -> tuple[bytes, int]:
    with context.queue([0]) as queue:
        queue.download(header := np.empty(_HEADER.size, np.uint8), constant.address)
        size, align = _HEADER.unpack(header.tobytes())
        queue.download(value := np.empty(size, np.uint8), constant.address + _HEADER.size)
    return value.tobytes(), align
