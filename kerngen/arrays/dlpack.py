"""Take arrays through DLPack, and hand results over through it. NumPy and cuda.core read its structures."""

import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.capsules import Bits, labelled, passes_as_bits
from kerngen.arrays.streams import LEGACY_STREAM
from kerngen.arrays.views import (
    Layout,
    View,
    alignment_of,
    axes_in,
    dense_strides,
    describe_dtype,
    numpy_dtype,
    strided_view,
)
from kerngen.backends.protocol import Context
from kerngen.errors import ArgumentError, KerngenError

# DLPack's kinds of device.
_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13


def refusal(name: str, error: Exception) -> Exception:
    """Passes on a library's reason for not sharing an array. Each has error types of its own."""
    if isinstance(error, KerngenError | MemoryError):
        return error
    return ArgumentError(f"{name} cannot be shared by its library: {error}")


def is_on_host(name: str, array: Any) -> bool:
    kind = array.__dlpack_device__()[0] if hasattr(array, "__dlpack_device__") else _CPU
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise ArgumentError(f"{name} is on a device that CUDA cannot reach (DLPack's type {int(kind)}).")
    return kind in (_CPU, _PINNED)


def read(name: str, array: Any) -> tuple[View, Any]:
    """A view, and the export, which holds its memory."""
    if is_on_host(name, array):
        with Bits(array) as bits:
            shared: NDArray[Any] = np.from_dlpack(bits)
        shared = shared.view(numpy_dtype(bits.dtype)) if bits.dtype else shared
        view = strided_view(shared.ctypes.data, shared, on_host=True, writable=shared.flags.writeable)
        return view._replace(owner=array), shared

    from cuda.core.utils import StridedMemoryView

    # The call's stream is not known yet. DLPack has -1 for that, but JAX takes it for a handle.
    capsule = _export(array, LEGACY_STREAM)
    tells_if_writable = "dltensor_versioned" in repr(capsule)
    with Bits(_Capsule(capsule, array.__dlpack_device__())) as bits:
        seen = StridedMemoryView.from_dlpack(bits, LEGACY_STREAM)
        (dtype, size, _), shape = describe_dtype(bits.dtype or seen.dtype), tuple(seen.shape)
    steps = seen.strides or dense_strides(shape, 1, axes_in("C", len(shape)))
    layout = Layout(dtype, size, shape, tuple([size * step for step in steps]), alignment_of(seen.ptr), False)
    return View(seen.ptr, layout, array, tells_if_writable and not seen.readonly), seen


def handshake(array: Any, stream: int, context: Context) -> Any:
    """Has the array's library hold up the stream until the array is ready. The result holds its memory."""
    if context.is_capturing(stream):
        raise ArgumentError(
            f"A call on this {type(array).__name__} cannot be captured: a graph could not wait for it. "
            "Share it with the capturing library first, by from_dlpack."
        )
    try:
        return context.receive(stream, partial(_export, array))
    except Exception as error:
        raise refusal(f"This {type(array).__name__}", error) from None


def importer(like: Any) -> Callable[[Any], Any] | None:
    """The `from_dlpack` of an array's namespace or package."""
    homes = [like.__array_namespace__()] if hasattr(like, "__array_namespace__") else []
    packages = (kind.__module__.partition(".")[0] for kind in type(like).__mro__)
    homes += [sys.modules.get(package) for package in packages if package != "__main__"]
    convert = next((home.from_dlpack for home in homes if hasattr(home, "from_dlpack")), None)
    return convert and partial(_imported, convert)


def _imported(convert: Callable[[Any], Any], result: Any) -> Any:
    if not passes_as_bits(dtype := describe_dtype(result.dtype)[0]):
        return convert(result)
    try:
        return convert(_NarrowOnHost(result) if isinstance(result, np.ndarray) else result)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise no_such_type("The arrays' library", dtype) from error


def no_such_type(library: str, dtype: str) -> ArgumentError:
    return ArgumentError(
        f"{library} cannot hold a {dtype} result. Pass an output of one that can, such as PyTorch."
    )


class _NarrowOnHost:
    """A NumPy array that NumPy would not export."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._bits, self._dtype = array.view(f"u{array.itemsize}"), array.dtype.name

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0

    def __dlpack__(self, **options: Any) -> Any:
        return labelled(self._bits.__dlpack__(**options), self._dtype)


class Handover:
    """A device array, whose readers are made to wait for the work so far on a stream."""

    def __init__(self, array: Any, context: Context, stream: int) -> None:
        self._array, self._context, self._stream = array, context, stream
        self.shape, self.dtype = array.shape, array.dtype

    def __repr__(self) -> str:
        return f"<DLPack array {self.dtype} {self.shape} on GPU {self._context.ordinal}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._context.ordinal

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream != -1:
            self._context.order(self._stream, 0 if stream in (None, LEGACY_STREAM) else stream)
        if hasattr(self._array, "__dlpack__"):
            return self._array.__dlpack__(stream=stream, **options)

        from cuda.core.utils import StridedMemoryView

        array, (dtype, size, _) = self._array, describe_dtype(self.dtype)
        if passes_as_bits(dtype):
            interface = array.__cuda_array_interface__ | {"typestr": f"<u{size}"}
            array = SimpleNamespace(__cuda_array_interface__=interface, owner=array)
        with self._context.current():
            capsule = StridedMemoryView.from_cuda_array_interface(array, -1).__dlpack__(**options)
        return labelled(capsule, dtype) if passes_as_bits(dtype) else capsule


def _export(array: Any, stream: int) -> Any:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the standard's way to meet a library that knows no versions
        return array.__dlpack__(stream=stream)


class _Capsule:
    """An export that has been made, for a reader that asks for one."""

    def __init__(self, capsule: Any, device: tuple[int, int]) -> None:
        self._capsule, self._device = capsule, device

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device
