"""CuPy's arrays."""

import sys
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from kerngen.arrays.dlpack import no_such_type
from kerngen.arrays.libraries.base import Keeper, Library, Maker
from kerngen.arrays.narrow import NARROW
from kerngen.arrays.views import Allocation, View, numpy_dtype, strided_view
from kerngen.backends.protocol import Backend, Context
from kerngen.device import TEXTURE_ALIGNMENT


class CuPy(Library):
    allocates_on_stream = True

    def view(self, name: str, array: Any) -> View:
        return strided_view(array.data.ptr, array, on_host=False)

    def address_reader(self) -> Callable[[Any], int]:
        return attrgetter("data.ptr")

    def signature(self, array: Any, backend: Backend) -> tuple[int, Hashable]:
        address = (data := array.data).ptr
        return address, (array.dtype, array.shape, array.strides, address % TEXTURE_ALIGNMENT, data.device_id)

    def device(self, array: Any) -> int:
        return int(array.data.device_id)

    def stream_reader(self, device: int) -> Callable[[Any], int]:
        current = sys.modules["cupy"].cuda.get_current_stream
        return lambda array: current(device).ptr

    def keeper(self, views: list[View], context: Context) -> Keeper:
        """Its pool reuses memory on the stream where it was allocated, and does not say which that is.

        Arrays that are used on stream 0 are taken to be from there, so that their memory is reused at once.
        """
        current, device = sys.modules["cupy"].cuda.get_current_stream, context.ordinal
        return lambda arrays, stream, named: arrays if stream or current(device).ptr else ()

    def maker(self, like: View, allocation: Allocation, context: Context) -> Maker:
        shape, dtype, order = allocation
        if dtype in NARROW and not _has_type(dtype):
            raise no_such_type("This CuPy", dtype)
        empty = partial(sys.modules["cupy"].ndarray, shape, numpy_dtype(dtype), order=order)

        def make(like: Any, stream: int, named: Any) -> Any:
            if named is None:
                return empty()
            with _cupy_stream(stream, context.ordinal):
                return empty()

        return make


def _has_type(dtype: str) -> bool:
    """CuPy 14 has bfloat16, but no 8-bit floats."""
    try:
        sys.modules["cupy"].ndarray((0,), numpy_dtype(dtype))
    except ValueError:
        return False
    return True


@lru_cache(256)
def _cupy_stream(handle: int, device: int) -> Any:
    cuda = sys.modules["cupy"].cuda
    if hasattr(cuda.Stream, "from_external"):  # from CuPy 14 on, which warns of the other way
        return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    return cuda.ExternalStream(handle, device)
