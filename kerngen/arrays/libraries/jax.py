"""JAX's arrays, which are immutable, and are computed on a stream that JAX does not name."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

from kerngen.arrays import dlpack
from kerngen.arrays.drafts import Draft
from kerngen.arrays.libraries.base import Encloser, Maker, Notifier
from kerngen.arrays.libraries.generic import Generic
from kerngen.arrays.libraries.jax_computation import JaxComputation, exactly, stored_shape
from kerngen.arrays.views import Allocation, Shape, View
from kerngen.backends.protocol import Backend, Context
from kerngen.device import TEXTURE_ALIGNMENT
from kerngen.errors import ArgumentError

# Telling JAX of work that is still running takes several times as long as this, so a short kernel is awaited.
_PATIENCE_SECONDS = 30e-6


class Jax(Generic):
    has_no_stream = True

    def signature(self, array: Any, backend: Backend) -> tuple[int, Hashable]:
        if (interface := super()._interface(array)) is None:
            return super().signature(array, backend)
        address, layout = interface["data"][0], (interface["typestr"], array.shape, interface.get("strides"))
        return address, (self, layout, address % TEXTURE_ALIGNMENT, array.sharding)

    def encloser(self, views: list[View], context: Context) -> Encloser | None:
        (device,) = views[0].owner.devices()
        return JaxComputation(device, context)

    def notifier(self, views: list[View], are_written: bool, context: Context) -> Notifier | None:
        """Holding the arrays would make JAX refuse to donate them.

        It is given a computation on them that waits for our work, and so keeps them as they are till then.
        """
        if views[0].layout.on_host:
            return None
        jax, (device,) = sys.modules["jax"], views[0].owner.devices()

        def notify(arrays: Sequence[Any], stream: int) -> None:
            if not context.has_run(stream, _PATIENCE_SECONDS):
                with context.restored(), exactly():
                    # Never reused: XLA ends an export on a thread of its own, and counts them with no lock.
                    token = _allocator((), "int32", device)()
                    _fence()(jax.dlpack.from_dlpack(dlpack.Handover(token, context, stream)), *arrays)

        return notify

    def maker(self, like: View, allocation: Allocation, context: Context) -> Maker:
        """JAX takes most of the GPU's memory at its start, so a result is written into an array of its own.

        If the work is still running, the caller gets a second array on that memory, for which JAX waits.
        """
        if like.layout.on_host:
            return super().maker(like, allocation, context)
        jax, layout, (device,) = sys.modules["jax"], allocation.layout(on_host=False), like.owner.devices()
        is_transposed, shape = allocation.order == "F", stored_shape(allocation)

        def make(like: Any, stream: int, named: Any) -> Draft:
            with context.restored(), exactly():
                array = _allocator(shape, allocation.dtype, device)()
            dlpack.handshake(array, stream, context)  # which is also when JAX reports a lack of memory

            def prepare(other: int) -> None:
                if other != stream:
                    dlpack.handshake(array, other, context)

            def publish(last: int) -> Any:
                has_run = context.has_run(last, 0)
                if has_run and not is_transposed:
                    return array
                with context.restored(), exactly():
                    result = (
                        array if has_run else jax.dlpack.from_dlpack(dlpack.Handover(array, context, last))
                    )
                    return result.T if is_transposed else result

            interface = getattr(array, "__cuda_array_interface__", None)  # bfloat16 and fp8 have none
            address = interface["data"][0] if interface else array.unsafe_buffer_pointer()
            return Draft(address, layout, publish, True, prepare)

        return make

    def _importer(self, like: Any) -> Callable[[Any], Any]:
        def put(array: Any) -> Any:
            with exactly():
                return sys.modules["jax"].device_put(array, *like.devices())

        return put

    def _keep(self, array: Any, stream: int, context: Context) -> Sequence[Any]:
        if context.is_capturing(stream) or not _is_computed(array):
            dlpack.handshake(array, stream, context)
        return ()

    def _interface(self, array: Any) -> dict[str, Any] | None:
        return None if dlpack.is_on_host("the array", array) else super()._interface(array)

    def _read(self, name: str, array: Any) -> tuple[View, Any]:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise ArgumentError(
                f"{name} is being traced by JAX, and has no values. Call kerngen outside jit, grad and vmap."
            )
        view, export = super()._read(name, array)
        return view._replace(writable=False), export


def _is_computed(array: Any) -> bool:
    """Not if its computation has failed, which the handshake then reports."""
    if array.is_deleted():  # on which is_ready crashes
        return False
    try:
        return bool(array.is_ready() and array.block_until_ready() is not None)
    except (RuntimeError, ValueError):
        return False


@lru_cache(1024)
def _allocator(shape: Shape, dtype: str, device: Any) -> Any:
    jax = sys.modules["jax"]
    placed = jax.sharding.SingleDeviceSharding(device)
    with exactly():
        return jax.jit(lambda: jax.numpy.empty(shape, dtype), out_shardings=placed).lower().compile()


@cache
def _fence() -> Any:
    return sys.modules["jax"].jit(lambda token, *arrays: token + 1, keep_unused=True)
