"""Texture objects over linear memory, each kept until the work that reads it has ended."""

import threading
from collections import deque
from typing import Any

import numpy as np
from cuda.bindings import driver

from kerngen.backends.cuda.driver import checked

# The format and channels of the texel that templates/lib/types.cu.j2 fetches for each dtype.
_TEXELS = {
    "bool": ("UNSIGNED_INT8", 1),
    **{f"int{bits}": (f"SIGNED_INT{bits}", 1) for bits in (8, 16, 32)},
    **{f"uint{bits}": (f"UNSIGNED_INT{bits}", 1) for bits in (8, 16, 32)},
    "int64": ("UNSIGNED_INT32", 2),
    "uint64": ("UNSIGNED_INT32", 2),
    "float32": ("FLOAT", 1),
    "float64": ("SIGNED_INT32", 2),
    "complex64": ("FLOAT", 2),
    "complex128": ("SIGNED_INT32", 4),
}

# Past this many unfinished calls, the host waits for the oldest rather than run out of descriptors.
_MAX_PENDING = 4096


class Textures:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: deque[tuple[Any, list[int]]] = deque()
        self._in_graphs: dict[tuple[int, int, str], int] = {}

    def create(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        texel, channels = _TEXELS[dtype.name]
        resource = driver.CUDA_RESOURCE_DESC()
        resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
        resource.res.linear.devPtr = address
        resource.res.linear.format = getattr(driver.CUarray_format, f"CU_AD_FORMAT_{texel}")
        resource.res.linear.numChannels = channels
        resource.res.linear.sizeInBytes = elements * dtype.itemsize
        sampling = driver.CUDA_TEXTURE_DESC()
        sampling.flags = 0 if texel == "FLOAT" else driver.CU_TRSF_READ_AS_INTEGER
        return int(checked(driver.cuTexObjectCreate(resource, sampling, None)))

    def for_graph(self, address: int, elements: int, dtype: np.dtype[Any]) -> int:
        """A graph can be replayed at any time, so its textures are never destroyed, only shared."""
        key = address, elements, dtype.name
        with self._lock:
            if key not in self._in_graphs:
                self._in_graphs[key] = self.create(address, elements, dtype)
            return self._in_graphs[key]

    def retire(self, textures: list[int], stream: int) -> None:
        """These may go once the stream's work so far has ended. Destroys earlier ones that are due."""
        event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        checked(driver.cuEventRecord(event, stream))

        with self._lock:
            self._pending.append((event, textures))
            if len(self._pending) > _MAX_PENDING:
                checked(driver.cuEventSynchronize(self._pending[0][0]))
            while self._pending and not driver.cuEventQuery(self._pending[0][0])[0]:
                ended, due = self._pending.popleft()
                driver.cuEventDestroy(ended)
                for texture in due:
                    driver.cuTexObjectDestroy(texture)
