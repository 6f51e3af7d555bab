"""Any array with `__cuda_array_interface__` or `__dlpack__`."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from kerngen.arrays import dlpack
from kerngen.arrays.drafts import Draft
from kerngen.arrays.libraries.base import Keeper, Library, Maker, Notifier
from kerngen.arrays.libraries.numpy import host_empty
from kerngen.arrays.libraries.pycuda import device_empty
from kerngen.arrays.narrow import NARROW
from kerngen.arrays.streams import LEGACY_STREAM
from kerngen.arrays.views import (
    Allocation,
    Layout,
    View,
    alignment_of,
    axes_in,
    dense_strides,
    describe_dtype,
)
from kerngen.backends.protocol import Context
from kerngen.errors import ArgumentError
from kerngen.spec.dtypes import dtype_name

# The interface has no words for narrow floats. PyTorch and ml_dtypes write these, and "<V1" for many types.
_MAKESHIFT_TYPES = {"<V2": "bfloat16", "<f1": "float8_e5m2"}


class Generic(Library):
    """Results are its library's if that has a `from_dlpack`, and otherwise NumPy's or PyCUDA's."""

    has_one_stream = False
    may_move = makes_drafts = True

    def view(self, name: str, array: Any) -> View:
        view, export = self._read(name, array)
        if export is not None and view.layout.size and self._read(name, array)[0].address != view.address:
            raise ArgumentError(
                f"{name} shares a new copy of itself each time, so its memory cannot be kept alive. "
                f"Pass numpy.from_dlpack({name}), or your GPU library's from_dlpack of it."
            )
        return view

    def traits(self, array: Any) -> Hashable:
        return self._interface(array) is None

    def named_stream(self, array: Any) -> int | None:
        handle: int | None = (self._interface(array) or {}).get("stream")
        return 0 if handle == LEGACY_STREAM else handle

    def keeper(self, views: list[View], context: Context) -> Keeper | None:
        def keep(arrays: Sequence[Any], stream: int, named: Any) -> Sequence[Any]:
            return [held for array in arrays for held in self._keep(array, stream, context)]

        return None if views[0].layout.on_host else keep

    def notifier(self, views: list[View], are_written: bool, context: Context) -> Notifier | None:
        """DLPack cannot make a library's later reads and writes wait for us, so the host waits."""
        must_wait = not views[0].layout.on_host and any(self._interface(view.owner) is None for view in views)
        return (lambda arrays, stream: context.wait(stream)) if must_wait else None

    def maker(self, like: View, allocation: Allocation, context: Context) -> Maker:
        layout = allocation.layout(like.layout.on_host)

        def on_host(like: Any, stream: int, named: Any) -> Draft:
            array, convert = host_empty(allocation), self._importer(like)

            def publish(_: int) -> Any:
                return convert(array) if convert else array

            return Draft(array.ctypes.data, layout, publish, is_final=convert is not None)

        def on_device(like: Any, stream: int, named: Any) -> Draft:
            array, convert = device_empty(allocation, context), self._importer(like)
            stays_as_it_is = convert is None and self._interface(like) is not None

            def publish(stream: int) -> Any:
                context.order(stream, 0)
                if stays_as_it_is:
                    return array
                handover = dlpack.Handover(array, context, 0)
                return convert(handover) if convert else handover

            address = int(array.gpudata or 0)
            return Draft(address, layout, publish, is_final=convert is not None)

        return on_host if like.layout.on_host else on_device

    def _importer(self, like: Any) -> Callable[[Any], Any] | None:
        return dlpack.importer(like)

    def _interface(self, array: Any) -> dict[str, Any] | None:
        """Some libraries raise an error for an array on the host, and still share it through DLPack."""
        try:
            return getattr(array, "__cuda_array_interface__", None)
        except Exception:
            if hasattr(array, "__dlpack__"):
                return None
            raise

    def _read(self, name: str, array: Any) -> tuple[View, Any]:
        """A view, and the DLPack export that it was read from, if any."""
        try:
            if (interface := self._interface(array)) is not None:
                return _read_interface(name, array, interface), None
            if hasattr(array, "__dlpack__"):
                return dlpack.read(name, array)
        except Exception as error:
            raise dlpack.refusal(name, error) from None
        raise ArgumentError(
            f"{name} must be a NumPy or device array, not {type(array).__name__}. Try numpy.asarray({name})."
        )

    def _keep(self, array: Any, stream: int, context: Context) -> Sequence[Any]:
        """An interface that names no stream may hide one, which DLPack knows."""
        if hasattr(array, "__dlpack__"):
            if (interface := self._interface(array)) is None:
                dlpack.handshake(array, stream, context)
                return ()  # since the host waits
            if interface.get("stream") is None:
                with suppress(ArgumentError):  # it is on stream 0 then, as its interface says
                    return array, dlpack.handshake(array, stream, context)
        return (array,)


def _read_interface(name: str, array: Any, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise ArgumentError(f"{name} is masked, and kernels know no masks. Pass its data.")
    (address, read_only), shape = interface["data"], tuple(map(int, interface["shape"]))
    dtype, size, swapped = describe_dtype(_dtype_of(array, interface["typestr"]))
    strides = tuple(interface.get("strides") or dense_strides(shape, size, axes_in("C", len(shape))))
    layout = Layout(dtype, size, shape, strides, alignment_of(address), False, swapped)
    return View(address, layout, array, not read_only)


def _dtype_of(array: Any, typestr: str) -> str:
    if typestr[1:] not in ("V1", "V2", "f1"):
        return typestr
    own = dtype_name(getattr(array, "dtype", None))
    return own if own in NARROW else _MAKESHIFT_TYPES.get(typestr, typestr)
