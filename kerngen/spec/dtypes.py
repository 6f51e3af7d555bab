"""Element types, as expressions and templates see them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from kerngen.errors import suggest


@dataclass(frozen=True, eq=False)
class DType:
    """Prints as its C type, and equals its NumPy name."""

    name: str
    c_type: str
    size: int
    code: str  # for the struct module, which is given the bits of a narrow float
    blas: str = ""
    header: str = ""  # of CUDA's, that declares the C type

    @cached_property
    def is_complex(self) -> bool:
        return self.name.startswith("complex")

    @cached_property
    def is_integer(self) -> bool:
        return "int" in self.name

    @cached_property
    def is_narrow(self) -> bool:
        """Whether it is a floating-point type of 8 or 16 bits."""
        return "float" in self.name and self.size < 4

    @cached_property
    def real(self) -> "DType":
        return DTYPES[f"float{4 * self.size}"] if self.is_complex else self

    @cached_property
    def range(self) -> range:
        """Of an integer type, or of bool."""
        count = 2 if self.name == "bool" else 1 << 8 * self.size
        return range(-count // 2, count // 2) if self.name.startswith("int") else range(count)

    def __str__(self) -> str:
        return self.c_type

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and other not in DTYPES:  # the test would be false for every variant
            raise ValueError(f"'{other}' is not a dtype. {suggest_name(other, DTYPES)}")
        return self.name == (other.name if isinstance(other, DType) else other)

    def __hash__(self) -> int:
        return hash(self.name)


DTYPE_ATTRIBUTES = ("name", "size", "real", "is_complex", "is_integer", "blas")

DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 1, "?"),
        DType("int8", "signed char", 1, "b"),
        DType("int16", "short", 2, "h"),
        DType("int32", "int", 4, "i"),
        DType("int64", "long long", 8, "q"),
        DType("uint8", "unsigned char", 1, "B"),
        DType("uint16", "unsigned short", 2, "H"),
        DType("uint32", "unsigned", 4, "I"),
        DType("uint64", "unsigned long long", 8, "Q"),
        DType("float8_e4m3fn", "__nv_fp8_e4m3", 1, "B", header="cuda_fp8.h"),
        DType("float8_e5m2", "__nv_fp8_e5m2", 1, "B", header="cuda_fp8.h"),
        DType("float16", "__half", 2, "H", header="cuda_fp16.h"),
        DType("bfloat16", "__nv_bfloat16", 2, "H", header="cuda_bf16.h"),
        DType("float32", "float", 4, "f", "s"),
        DType("float64", "double", 8, "d", "d"),
        DType("complex64", "complex64", 8, "ff", "c"),
        DType("complex128", "complex128", 16, "dd", "z"),
    )
}

NARROW_FLOATS = tuple(name for name, dtype in DTYPES.items() if dtype.is_narrow)

_C_NAMES = {
    **{dtype.c_type: name for name, dtype in DTYPES.items()},
    **{"char": "int8", "long": "int64", "size_t": "uint64", "cuComplex": "complex64"},
    **{"cuFloatComplex": "complex64", "cuDoubleComplex": "complex128"},
    **{"unsigned int": "uint32", "unsigned long": "uint64", "single": "float32"},
    **{"fp32": "float32", "fp64": "float64", "f4": "float32", "f8": "float64"},
    **{"cfloat": "complex64", "cdouble": "complex128"},
    **{"half": "float16", "fp16": "float16", "f2": "float16", "bf16": "bfloat16", "nv_bfloat16": "bfloat16"},
    **{"e4m3": "float8_e4m3fn", "float8_e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"},
}
_LIBRARY = re.compile(r"^(np|numpy|cp|cupy|torch|jnp|ml_dtypes)\.")


def dtype_name(given: object, c_names: bool = False) -> str:
    """Of a dtype or scalar type of NumPy, CuPy or PyTorch, or of its text. It may not be in `DTYPES`.

    `float` is 32 bits in C and 64 in NumPy, so `c_names` is for advice alone.
    """
    if isinstance(given, type) and given.__module__ == "numpy":
        import numpy

        with suppress(TypeError):  # an abstract one, such as numpy.floating
            given = numpy.dtype(given)
    text = (
        given if isinstance(given, str) else getattr(given, "name", None) or getattr(given, "__name__", given)
    )
    name = _LIBRARY.sub("", str(text))
    return _C_NAMES.get(name, name) if c_names else name


def suggest_name(word: object, choices: Iterable[str]) -> str:
    """As `suggest`, but knows that by spelling alone `float` is nearest to the wrong type."""
    choices = list(choices)
    name = dtype_name(word, c_names=isinstance(word, str))
    if name in choices or name.lower() in choices:
        return f"Did you mean '{name if name in choices else name.lower()}'?"
    # The nearest spelling of a type that is not to be had is a type of another size.
    is_type = isinstance(word, type) or name in DTYPES or re.fullmatch(r"float(8|128)|complex(32)?", name)
    return suggest("" if is_type else name, choices)
