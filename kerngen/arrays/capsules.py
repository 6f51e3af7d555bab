"""The type that a DLPack capsule names. NumPy and cuda.core read a narrow float only as its bits."""

import ctypes
from typing import Any

# DLPack's codes.
_UNSIGNED = 1
_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}
_NAMES = {code: name for name, code in _CODES.items()}

# Of the type's code, in the structure behind a capsule of each name.
_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def passes_as_bits(dtype: str) -> bool:
    return dtype in _CODES


def labelled(capsule: Any, dtype: str) -> Any:
    """A new export of unsigned integers, as one of the type whose bits they are."""
    _code_in(capsule).value = _CODES[dtype]
    return capsule


class Bits:
    """An array for a reader of DLPack, which sees a narrow float's bits. It must read within the `with`."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._changed: tuple[Any, ctypes.c_uint8] | None = None
        self.dtype: str | None = None  # the true one, if the reader was told another

    def __enter__(self) -> "Bits":
        return self

    def __exit__(self, *_: object) -> None:
        if self._changed and self.dtype:  # a library may hand the same structure out again
            self._changed[1].value = _CODES[self.dtype]
        self._changed = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        code = _code_in(capsule)
        if dtype := _NAMES.get(code.value):
            self.dtype, self._changed, code.value = dtype, (capsule, code), _UNSIGNED
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def _code_in(capsule: Any) -> ctypes.c_uint8:
    if (name := _name_of(capsule)) not in _OFFSETS:
        raise BufferError("its __dlpack__ gave no unused DLPack capsule.")
    return ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _OFFSETS[name])
