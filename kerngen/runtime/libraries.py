"""The array libraries: how to see their arrays, ask for their current stream, and allocate a result.

None is imported here. An array of one means that the program has imported it already.
"""

import sys
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np

from kerngen.backends.protocol import Backend, Stream
from kerngen.errors import ArgumentError
from kerngen.runtime.views import Layout, Shape, View, alignment_of, axes_in, dense_strides

_LEGACY_STREAM = 1  # another handle for stream 0


class Foreign:
    """Any array with `__cuda_array_interface__`. Results are PyCUDA's."""

    def view(self, name: str, array: Any) -> View:
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            kind = type(array).__name__
            raise ArgumentError(
                f"{name} must be a NumPy or device array, not {kind}. Try numpy.asarray({name})."
            )
        if interface.get("mask") is not None:
            raise ArgumentError(f"{name} is masked, and kernels know no masks. Pass its data.")
        (address, read_only), shape = interface["data"], tuple(map(int, interface["shape"]))
        dtype, size, swapped = _describe(interface["typestr"])
        strides = tuple(interface.get("strides") or dense_strides(shape, size, axes_in("C", len(shape))))
        layout = Layout(dtype, size, shape, strides, alignment_of(address), False, swapped)
        return View(address, layout, array, not read_only)

    def ordinal(self, view: View, backend: Backend) -> int | None:
        return backend.locate(view.address) if view.layout.size else None

    def stream(self, array: Any) -> int | None:
        """The stream that the array's library is working on, if it says."""
        handle: int | None = array.__cuda_array_interface__.get("stream")
        return 0 if handle == _LEGACY_STREAM else handle

    def empty(self, like: Any, shape: Shape, dtype: str, order: str, stream: Stream) -> Any:
        from pycuda import driver, gpuarray

        allocator = like.allocator if isinstance(like, gpuarray.GPUArray) else driver.mem_alloc
        return gpuarray.empty(shape, dtype, allocator, order=order)


class NumPy(Foreign):
    def view(self, name: str, array: Any) -> View:
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise ArgumentError(f"{name} is masked, and kernels know no masks. Pass {name}.filled().")
        address, (dtype, size, swapped) = array.ctypes.data, _describe(array.dtype)
        layout = Layout(dtype, size, array.shape, array.strides, alignment_of(address), True, swapped)
        return View(address, layout, array, array.flags.writeable)

    def ordinal(self, view: View, backend: Backend) -> int | None:
        return None

    def stream(self, array: Any) -> int | None:
        return None

    def empty(self, like: Any, shape: Shape, dtype: str, order: str, stream: Stream) -> Any:
        return np.empty(shape, dtype, "F" if order == "F" else "C")


class CuPy(Foreign):
    def view(self, name: str, array: Any) -> View:
        address, (dtype, size, swapped) = array.data.ptr, _describe(array.dtype)
        layout = Layout(dtype, size, array.shape, array.strides, alignment_of(address), False, swapped)
        return View(address, layout, array)

    def stream(self, array: Any) -> int | None:
        return int(sys.modules["cupy"].cuda.get_current_stream(array.data.device_id).ptr)

    def empty(self, like: Any, shape: Shape, dtype: str, order: str, stream: Stream) -> Any:
        cupy = sys.modules["cupy"]
        is_current = stream.handle == self.stream(like)
        with like.device, nullcontext() if is_current else cupy.cuda.Stream.from_external(_Shared(stream)):
            return cupy.empty(shape, dtype, order)


class PyTorch(Foreign):
    def view(self, name: str, array: Any) -> View:
        if not array.is_cuda or array.layout != sys.modules["torch"].strided:
            raise ArgumentError(
                f"{name} must be a dense tensor on a GPU. Pass {name}.cuda() or {name}.numpy()."
            )
        if array.requires_grad:
            raise ArgumentError(f"{name} requires grad, which kerngen cannot track. Pass {name}.detach().")
        address, size, dtype = array.data_ptr(), array.element_size(), str(array.dtype).removeprefix("torch.")
        strides = tuple([size * stride for stride in array.stride()])
        lazy = False, array.is_conj(), array.is_neg()
        return View(
            address,
            Layout(dtype, size, tuple(array.shape), strides, alignment_of(address), False, *lazy),
            array,
        )

    def stream(self, array: Any) -> int | None:
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)

    def empty(self, like: Any, shape: Shape, dtype: str, order: str, stream: Stream) -> Any:
        torch, cuda = sys.modules["torch"], sys.modules["torch"].cuda
        strides = dense_strides(shape, 1, axes_in(order, len(shape)))
        target = None  # the current stream
        if stream.handle != self.stream(like):
            target = (
                cuda.ExternalStream(stream.handle, like.device)
                if stream.handle
                else cuda.default_stream(like.device)
            )
        with nullcontext() if target is None else cuda.stream(target):
            return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=like.device)


class _Shared:
    """A stream, under the protocol by which libraries share them."""

    def __init__(self, stream: Stream) -> None:
        self._handle = stream.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


@cache
def _describe(dtype: Any) -> tuple[str, int, bool]:
    """The name, the size and whether it is byte-swapped. NumPy takes microseconds to tell a name."""
    dtype = np.dtype(dtype)
    return dtype.name, dtype.itemsize, not dtype.isnative


@cache
def _library_of(kind: type) -> Foreign:
    for module, name, library in (
        ("numpy", "ndarray", NumPy),
        ("cupy", "ndarray", CuPy),
        ("torch", "Tensor", PyTorch),
    ):
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library()
    return Foreign()


def library_of(array: Any) -> Foreign:
    return _library_of(type(array))  # type: ignore[arg-type]


def view_of(name: str, array: Any) -> View:
    return array if isinstance(array, View) else library_of(array).view(name, array)


def read_stream(stream: Any) -> Stream:
    """A stream of PyCUDA, PyTorch, CuPy or cuda-python, or a raw handle."""
    for attribute in "cuda_stream", "ptr", "handle":
        if isinstance(handle := getattr(stream, attribute, None), int):
            break
    else:
        handle = stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream
    if isinstance(handle, bool) or not isinstance(handle, int) or handle < 0:
        raise ArgumentError(f"stream must be a CUDA stream or its handle, not {stream!r}.")
    return Stream(0 if handle == _LEGACY_STREAM else handle, stream)
