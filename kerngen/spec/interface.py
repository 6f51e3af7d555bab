"""A variant's types, C signatures, block sizes and shared memory.

The emitted source and the host's argument packing both come from here, so they cannot disagree.
"""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kerngen.device import MAX_BLOCK, MAX_STATIC_SHARED, MAX_THREADS
from kerngen.spec.arithmetic import round_up
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.expression import Expression, Scope
from kerngen.spec.family import Algorithm, ArrayDeclaration, KernelDeclaration

MAX_ARRAY_ALIGNMENT = 256


@dataclass(frozen=True)
class Array:
    declaration: ArrayDeclaration
    dtype: DType
    texture: bool
    align: int
    sizes: tuple[str | None, ...]  # for each dimension, the scalar that it alone determines


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["scalar", "input", "output", "texture"]
    dtype: DType

    @property
    def c_type(self) -> str:
        return {
            "scalar": f"{self.dtype}",
            "input": f"const {self.dtype}* __restrict__",
            "output": f"{self.dtype}* __restrict__",
            "texture": f"texture_{self.dtype.name}",
        }[self.kind]


@dataclass(frozen=True)
class SharedArray:
    name: str
    dtype: DType
    shape: tuple[int, ...]
    align: int
    offset: int


@dataclass(frozen=True, eq=False)
class Entry:
    """One `__global__` function."""

    name: str
    symbol: str
    parameters: tuple[Parameter, ...]
    block: tuple[int, ...]
    min_blocks: int | None
    shared: tuple[SharedArray, ...]
    shared_bytes: int
    grid: Expression
    when: Expression

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def dynamic_shared_bytes(self) -> int:
        return self.shared_bytes if self.shared_bytes > MAX_STATIC_SHARED else 0

    @property
    def signature(self) -> str:
        return f"void {self.symbol}({', '.join(f'{p.c_type} {p.name}' for p in self.parameters)})"

    @property
    def block_fits(self) -> bool:
        within = all(extent <= limit for extent, limit in zip(self.block, MAX_BLOCK, strict=True))
        return within and self.threads <= MAX_THREADS

    @cached_property
    def packer(self) -> struct.Struct:
        """Lays the parameters out as C does. A complex number and a texture take two values each."""
        layout = "="
        for parameter in self.parameters:
            code, align = ("Qq" if parameter.kind == "texture" else "Q"), 8
            if parameter.kind == "scalar":
                code, align = parameter.dtype.code, parameter.dtype.size
            layout += "x" * (-struct.calcsize(layout) % align) + code
        return struct.Struct(layout)


@dataclass(frozen=True)
class Interface:
    scalars: Mapping[str, DType]
    arrays: Mapping[str, Array]
    parameters: Mapping[str, Parameter]  # everything that a kernel could be given
    entries: Mapping[str, Entry]  # without the kernels that this variant never launches
    omitted: frozenset[str]

    @property
    def dynamic_shared(self) -> dict[str, int]:
        """Each kernel's bytes of dynamic shared memory, by its symbol."""
        return {entry.symbol: entry.dynamic_shared_bytes for entry in self.entries.values()}


def resolve_interface(name: str, algorithm: Algorithm, scope: Scope) -> Interface:
    scalars = {key: dtype.dtype(scope) for key, dtype in algorithm.scalars.items()}
    arrays = {key: _array(declared, scalars, scope) for key, declared in algorithm.arrays.items()}

    strides = [stride for declared in algorithm.arrays.values() for stride in declared.stride_names]
    whole = dict.fromkeys([*strides, *algorithm.let], DTYPES["int64"])
    parameters = {key: Parameter(key, "scalar", dtype) for key, dtype in (scalars | whole).items()}
    for key, array in arrays.items():
        read_only = array.declaration.role == "in"
        parameters[key] = Parameter(
            key, "texture" if array.texture else "input" if read_only else "output", array.dtype
        )

    entries = {
        key: _entry(key, f"{name}_{key}", kernel, parameters, scope)
        for key, kernel in algorithm.kernels.items()
        if not kernel.when.names <= scope.keys() or kernel.when.holds(scope)
    }
    return Interface(scalars, arrays, parameters, entries, frozenset(algorithm.kernels.keys() - entries))


def three_dimensions(extents: Expression, scope: Scope) -> tuple[int, ...]:
    values = extents.integers(scope)
    if not 1 <= len(values) <= 3:
        raise extents.place.error(f"a block or grid has one to three dimensions, not {len(values)}.")
    return (*values, 1, 1)[:3]


def _array(declared: ArrayDeclaration, scalars: Mapping[str, DType], scope: Scope) -> Array:
    dtype = declared.dtype.dtype(scope)
    align = _alignment(declared.align, MAX_ARRAY_ALIGNMENT, scope) if declared.align else 1
    texts = [item.text for item in declared.shape.items(scope) or ()]
    sizes = tuple(text if text in scalars and scalars[text].is_integer else None for text in texts)
    texture = declared.texture is not None and declared.texture.holds(scope)
    return Array(declared, dtype, texture, max(align, dtype.size), sizes)


def _alignment(expression: Expression, limit: int, scope: Scope) -> int:
    value = expression.integer(scope)
    if not 0 < value <= limit or value.bit_count() != 1:
        raise expression.place.error(f"'align' must be a power of two up to {limit} bytes, not {value}.")
    return value


def _positive(expression: Expression, values: tuple[int, ...]) -> tuple[int, ...]:
    if any(value < 1 for value in values):
        raise expression.place.error(f"'{expression.text}' must be positive, but is {list(values)}.")
    return values


def _entry(
    name: str, symbol: str, kernel: KernelDeclaration, parameters: Mapping[str, Parameter], scope: Scope
) -> Entry:
    shared, end = [], 0
    for key, declared in kernel.shared.items():
        dtype, shape = declared.dtype.dtype(scope), _positive(declared.shape, declared.shape.integers(scope))
        align = max(_alignment(declared.align, 1024, scope), dtype.size)
        shared.append(SharedArray(key, dtype, shape, align, round_up(end, align)))
        end = shared[-1].offset + dtype.size * math.prod(shape)
    return Entry(
        name=name,
        symbol=symbol,
        parameters=tuple(parameters[key] for key in kernel.args),
        block=_positive(kernel.block, three_dimensions(kernel.block, scope)),
        min_blocks=kernel.min_blocks.integer(scope) if kernel.min_blocks else None,
        shared=tuple(shared),
        shared_bytes=end,
        grid=kernel.grid,
        when=kernel.when,
    )
