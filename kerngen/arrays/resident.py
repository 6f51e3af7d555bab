"""Constant data that stays on the device between calls."""

import threading
from typing import Any

import numpy as np

from kerngen.arrays.libraries import host_values
from kerngen.arrays.views import Layout, alignment_of
from kerngen.backends.protocol import Context, Kept
from kerngen.errors import ArgumentError
from kerngen.handles import new_handle
from kerngen.spec.dtypes import DTYPES


class Resident:
    """A read-only copy of a host array, which serves as any `in` array.

    It is uploaded once to each context that uses it, and has no say in a call's stream or kind of result.
    """

    def __init__(self, array: Any) -> None:
        array = host_values("array", array)
        if not isinstance(array, np.ndarray) or np.ma.isMaskedArray(array) or array.dtype.name not in DTYPES:
            kind = getattr(array, "dtype", "")
            raise ArgumentError(f"Resident takes a NumPy array of numbers, not {type(array).__name__} {kind}")
        self.array = own = np.array(array, array.dtype.name)
        own.flags.writeable = False
        self.layout = Layout(
            own.dtype.name, own.itemsize, own.shape, own.strides, alignment_of(own.ctypes.data), on_host=True
        )
        self._kept: dict[Context, Kept] = {}
        self._lock = threading.Lock()
        self.handle = new_handle(self)

    def __repr__(self) -> str:
        return f"<Resident {self.layout.dtype} {self.layout.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self.array,)

    def address_in(self, context: Context) -> int:
        if context not in self._kept:
            with self._lock:
                if context not in self._kept:
                    self._kept[context] = context.keep(self.array.ravel("K").view(np.uint8))
        return self._kept[context].address

    def layout_in(self, context: Context) -> Layout:
        if context.reads_host_memory:
            return self.layout
        return self.layout._replace(alignment=alignment_of(0), on_host=False)
