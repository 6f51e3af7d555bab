"""PyTorch's tensors, on a GPU or the host.

Streams are read and set as PyTorch's own compiler does it. The public functions take microseconds.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from kerngen.arrays.libraries.base import Keeper, Library, Maker, Notifier
from kerngen.arrays.views import Allocation, Layout, View, alignment_of, axes_in, dense_strides
from kerngen.backends.protocol import Backend, Context
from kerngen.device import TEXTURE_ALIGNMENT
from kerngen.errors import ArgumentError

# By device and handle. They are PyTorch's own, of which there are few, and which it never destroys.
_recordable_streams: dict[int, dict[int, Any]] = {}


class PyTorch(Library):
    allocates_on_stream = may_move = True

    @cached_property
    def _forward_mode(self) -> Any:
        return sys.modules["torch"].autograd.forward_ad

    def view(self, name: str, array: Any) -> View:
        if not (array.is_cuda or array.is_cpu):
            raise ArgumentError(f"{name} is on {array.device}. Pass {name}.cuda() or {name}.cpu().")
        if not _has_own_elements(array):
            raise ArgumentError(
                f"{name} must be a dense tensor with memory of its own: not sparse, nested, quantized or "
                "masked. Under torch.func and torch.export, use kerngen.torch."
            )
        refuse_derivatives(name, array, may_be_dual=self._forward_mode._current_level >= 0)
        address, size, dtype = array.data_ptr(), array.element_size(), _name_of(array.dtype)
        shape, strides = tuple(array.shape), tuple([size * stride for stride in array.stride()])
        state = array.is_cpu, False, array.is_conj(), array.is_neg()
        return View(address, Layout(dtype, size, shape, strides, alignment_of(address), *state), array)

    def address_reader(self) -> Callable[[Any], int]:
        return sys.modules["torch"].Tensor.data_ptr  # type: ignore[no-any-return]

    def signature(self, array: Any, backend: Backend) -> tuple[int, Hashable]:
        address = array.data_ptr()
        return address, (
            array.dtype,
            array.shape,
            array.stride(),
            address % TEXTURE_ALIGNMENT if address else None,
            array.is_conj(),
            array.is_neg(),
            array.requires_grad and sys.modules["torch"].is_grad_enabled(),
            self._forward_mode._current_level >= 0 and has_tangent(array),
            array.get_device() if array.is_cuda else array.device,
        )

    def device(self, array: Any) -> int:
        return int(array.get_device())

    def stream_reader(self, device: int) -> Callable[[Any], int]:
        current = sys.modules["torch"]._C._cuda_getCurrentRawStream
        return lambda array: current(device)

    def keeper(self, views: list[View], context: Context) -> Keeper | None:
        """Its allocator is told of the use, which delays nothing on a tensor's own stream."""
        if views[0].layout.on_host:
            return None
        torch, device = sys.modules["torch"], context.ordinal
        current, recordable = torch._C._cuda_getCurrentRawStream, _recordable_streams.setdefault(device, {})
        is_lazy = any(view.owner.is_conj() or view.owner.is_neg() for view in views)
        record = _record_stored if is_lazy else torch.Tensor.record_stream

        def keep(arrays: Sequence[Any], stream: int, named: Any) -> Sequence[Any]:
            if stream not in recordable and not _learn_stream(stream, named, device):
                return arrays if stream or current(device) else ()
            own = recordable[stream]
            for array in arrays:
                record(array, own)
                if stream and not array.untyped_storage().resizable():  # which is another library's memory
                    return arrays
            return ()

        return keep

    def notifier(self, views: list[View], are_written: bool, context: Context) -> Notifier | None:
        """Autograd may have saved the old values, and then refuses to go on with the new."""
        increment = sys.modules["torch"].autograd.graph.increment_version

        def notify(arrays: Sequence[Any], stream: int) -> None:
            for array in arrays:
                increment(array)

        return notify if are_written else None

    def maker(self, like: View, allocation: Allocation, context: Context) -> Maker:
        torch, (shape, dtype, order), device = sys.modules["torch"], allocation, like.owner.device
        strides = dense_strides(shape, 1, axes_in(order, len(shape)))
        empty = partial(
            torch.empty_strided, shape, strides, dtype=(kind := getattr(torch, dtype)), device=device
        )
        if like.layout.on_host:
            return lambda *_: empty()

        # The allocator of its compiler takes half the time, but knows only the current device.
        quick = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
        current, index, is_alone = torch._C._cuda_getDevice, device.index, _has_one_gpu()

        def make(like: Any, stream: int, named: Any) -> Any:
            if named is None:
                return quick(shape, strides, kind) if quick and (is_alone or current() == index) else empty()
            before = torch._C._cuda_getCurrentStream(index)
            torch._C._cuda_setStream(*_stream_identity(stream, index))
            try:
                return make(like, stream, None)
            finally:
                torch._C._cuda_setStream(*before)

        return make


def is_compiling() -> bool:
    """Whether torch.compile is following this code, or would follow the functions that it calls.

    The second holds where it has left a function to Python, as it does if no argument is a tensor.
    """
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    return torch.compiler.is_dynamo_compiling() or bool(torch._C._dynamo.eval_frame.get_eval_frame_callback())


def has_tangent(tensor: Any) -> bool:
    """Where autograd is off, as it is within an operator, PyTorch may not be asked."""
    torch = sys.modules["torch"]
    is_off = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality)
    return not is_off and torch._unpack_dual(tensor, 0).tangent is not None


def refuse_derivatives(name: str, tensor: Any, may_be_dual: bool) -> None:
    """They would be dropped without a word."""
    if may_be_dual and has_tangent(tensor):
        raise ArgumentError(f"{name} has a tangent, which this call cannot track. Pass {name}.detach().")
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ArgumentError(
            f"{name} requires grad, which this call cannot track. Pass {name}.detach(), call under "
            "torch.no_grad(), or use kerngen.torch.matmul or kerngen.torch.op."
        )


@cache
def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def _has_one_gpu() -> bool:
    return bool(sys.modules["torch"]._C._cuda_getDeviceCount() == 1)


def _has_own_elements(tensor: Any) -> bool:
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested or tensor.is_quantized:
        return False
    try:
        return bool(tensor.data_ptr() or not tensor.numel())
    except (RuntimeError, TypeError):
        return False


def _record_stored(tensor: Any, stream: Any) -> None:
    """A lazy conjugate or negative would be worked out, and its copy recorded."""
    tensor = tensor.conj() if tensor.is_conj() else tensor
    (tensor._neg_view() if tensor.is_neg() else tensor).record_stream(stream)


def _learn_stream(handle: int, named: Any, device: int) -> bool:
    """Whether it can be recorded. The allocator uses it when a tensor is freed, so it must still exist then.

    Only the native allocator passes over memory that is not its own.
    """
    torch = sys.modules["torch"]
    if not handle:
        number, index, kind = _stream_identity(0, device)
    elif isinstance(named, torch.Stream):
        number, index, kind = named.stream_id, named.device_index, named.device_type
    elif handle == torch._C._cuda_getCurrentRawStream(device):
        number, index, kind = torch._C._cuda_getCurrentStream(device)
    else:
        return False
    is_external = handle and number == handle
    if is_external or torch.cuda.get_allocator_backend() != "native":
        return False
    _recordable_streams[device][handle] = torch.Stream(stream_id=number, device_index=index, device_type=kind)
    return True


@lru_cache(256)
def _stream_identity(handle: int, device: int) -> tuple[int, int, int]:
    cuda = sys.modules["torch"].cuda
    stream = cuda.ExternalStream(handle, device) if handle else cuda.default_stream(device)
    return stream.stream_id, stream.device_index, stream.device_type
