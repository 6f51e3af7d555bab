"""A variant's types, C signatures, block sizes and shared memory.

The emitted source and the host's argument packing both come from here, so they cannot disagree.
"""

import math
import struct
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from kerngen.device import MAX_BLOCK, MAX_STATIC_SHARED, MAX_THREADS
from kerngen.spec.arithmetic import round_up
from kerngen.spec.declared import ArrayDeclaration, KernelDeclaration, flattened
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.expression import Expression, Scope
from kerngen.spec.family import Algorithm
from kerngen.spec.parameters import Parameter, Resolver, Struct, packer_of, parameters_in
from kerngen.spec.sampling import Sampling, resolve_sampling

MAX_ARRAY_ALIGNMENT = 256
MAX_CONSTANT_BYTES = 64 * 1024


@dataclass(frozen=True)
class Array:
    declaration: ArrayDeclaration
    dtype: DType
    texture: bool
    starts_texture: bool  # a kernel takes the texture alone, with no offset into it
    sampling: Sampling | None  # if the texture has two dimensions
    constant: int  # the elements of __constant__ memory that stand for it, or 0
    symbol: str  # of that memory
    align: int
    sizes: tuple[str | None, ...]  # for each dimension, the scalar that it alone determines
    is_optional: bool  # it is declared so, or this variant's flags leave it no elements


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
    declaration: KernelDeclaration
    offered: tuple[Parameter | Struct, ...]
    emitted_names: Callable[[str], Collection[str]]  # of the parameters that a symbol has in the source
    constants: tuple[str, ...]  # the arrays that reach it in __constant__ memory instead
    variables: Mapping[str, Parameter | Struct]  # of __constant__ memory, by symbol, to set before a launch
    fixed: Mapping[Parameter, int]  # the specialised sizes, which a template's kernel has as constants
    block: tuple[int, ...] | None  # None if it depends on the problem
    min_blocks: int | None
    cluster: int  # blocks, along x
    is_cooperative: bool
    is_dependent: bool  # it may be launched while the kernel before it still runs, and first waits for that
    shared: tuple[SharedArray, ...]
    shared_bytes: int
    grid: Expression
    when: Expression
    extern_shared: Expression | None  # bytes, which may depend on the problem

    def taking(self, used: Collection[str]) -> tuple[Parameter | Struct, ...]:
        """The arguments, for a body that uses these names."""
        inferred = self.declaration.inferred
        return tuple(
            each
            for each in self.offered
            if isinstance(each, Struct) or each.name not in inferred or each.variable in used
        )

    @cached_property
    def arguments(self) -> tuple[Parameter | Struct, ...]:
        """Inferred ones are read from the source, so the first use of this may render it."""
        return self.taking(self.emitted_names(self.symbol)) if self.declaration.inferred else self.offered

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """With each struct's members in its place."""
        return tuple(parameters_in(self.arguments))

    @cached_property
    def given(self) -> tuple[Parameter, ...]:
        """Its parameters, and what its variables are set to."""
        return (*self.parameters, *parameters_in(self.variables.values()))

    @cached_property
    def computed(self) -> tuple[Parameter, ...]:
        return tuple(each for each in self.given if each.value)

    @cached_property
    def tables(self) -> tuple[Parameter, ...]:
        return tuple(dict.fromkeys(each for each in self.given if each.is_table))

    @property
    def threads(self) -> int:
        """The most that a block has."""
        return math.prod(self.block) if self.block else MAX_THREADS

    @cached_property
    def dynamic_shared_bytes(self) -> int:
        """Tensor cores address swizzled tiles from the start of one pool, which the emulator needs to see."""
        is_swizzled = any(array.align == 1024 for array in self.shared)
        return self.shared_bytes if is_swizzled or self.shared_bytes > MAX_STATIC_SHARED else 0

    @property
    def signature(self) -> str:
        return f"void {self.symbol}({', '.join(each.declared for each in self.arguments)})"

    @cached_property
    def packer(self) -> struct.Struct:
        return packer_of(self.arguments)


@dataclass(frozen=True)
class Interface:
    scalars: Mapping[str, DType]
    arrays: Mapping[str, Array]
    parameters: Mapping[str, Parameter]  # everything that a kernel could be given
    entries: Mapping[str, Entry]  # without the kernels that this variant never launches
    omitted: frozenset[str]


def resolve_interface(
    name: str, algorithm: Algorithm, scope: Scope, emitted_names: Callable[[str], Collection[str]]
) -> Interface:
    scalars = {key: dtype.dtype(scope) for key, dtype in algorithm.scalars.items()}
    is_existing = algorithm.defines is not None
    arrays = {
        key: _array(declared, key if is_existing else f"{name}_{key}", is_existing, scalars, scope)
        for key, declared in algorithm.arrays.items()
    }

    strides = [stride for declared in algorithm.arrays.values() for stride in declared.stride_names]
    whole = dict.fromkeys([*strides, *algorithm.let], DTYPES["int64"])
    parameters = {key: Parameter(key, "scalar", dtype) for key, dtype in (scalars | whole).items()}
    overwritten = {declared.in_place for declared in algorithm.arrays.values()}
    for key, array in arrays.items():
        may_alias = bool(array.declaration.in_place) or key in overwritten
        parameters[key] = Parameter(
            key, "input" if array.declaration.role == "in" else "output", array.dtype, may_alias
        )
        if array.texture:
            parameters[key] = Parameter(key, "object" if array.starts_texture else "texture", array.dtype)
    for key in algorithm.epilogue.hidden if algorithm.epilogue else ():
        parameters[key] = replace(parameters[key], is_hidden=True)

    fixed = {} if is_existing else {parameters[key]: scope[key] for key in algorithm.specialisation.arguments}
    dropped = {key for key, array in arrays.items() if array.constant} | {size.name for size in fixed}
    resolver = Resolver(parameters, scalars, frozenset(dropped), scope)
    entries = {
        key: _entry(key, f"{name}_{key}", kernel, resolver, arrays, fixed, is_existing, emitted_names)
        for key, kernel in algorithm.kernels.items()
        if not kernel.when.names <= scope.keys() or kernel.when.holds(scope)
    }
    return Interface(scalars, arrays, parameters, entries, frozenset(algorithm.kernels.keys() - entries))


def block_fits(block: tuple[int, ...]) -> bool:
    within = all(extent <= limit for extent, limit in zip(block, MAX_BLOCK, strict=True))
    return within and math.prod(block) <= MAX_THREADS


def three_dimensions(extents: Expression, scope: Scope) -> tuple[int, ...]:
    values = extents.integers(scope)
    if not 1 <= len(values) <= 3:
        raise extents.place.error(f"a block or grid has one to three dimensions, not {len(values)}.")
    return (*values, 1, 1)[:3]


def _array(
    declared: ArrayDeclaration, symbol: str, is_existing: bool, scalars: Mapping[str, DType], scope: Scope
) -> Array:
    dtype = declared.dtype.dtype(scope)
    align = _alignment(declared.align, MAX_ARRAY_ALIGNMENT, scope) if declared.align else 1
    extents = declared.shape.items(scope) or ()
    sizes = tuple(e.text if e.text in scalars and scalars[e.text].is_integer else None for e in extents)
    is_unused = declared.may_be_unused and any(
        branch.text == "0" for extent in extents for branch in extent.items(scope) or ()
    )
    texture = declared.texture is not None and declared.texture.holds(scope)
    sampling = resolve_sampling(declared.sampling, dtype, scope) if texture and declared.sampling else None
    constant = 0
    if declared.constant:
        constant, most = declared.constant.integer(scope), MAX_CONSTANT_BYTES // dtype.size
        if declared.constant(scope) is True or not 0 <= constant <= most or (constant and texture):
            advice = f"a number of elements up to {most:,}, or 0 where the array is a pointer or a texture"
            raise declared.constant.place.error(f"'constant' must be {advice}.")
    return Array(
        declared,
        dtype,
        texture,
        texture and (is_existing or bool(sampling)),
        sampling,
        constant,
        symbol,
        max(align, dtype.size),
        sizes,
        declared.optional or is_unused,
    )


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
    name: str,
    symbol: str,
    kernel: KernelDeclaration,
    resolver: Resolver,
    arrays: Mapping[str, Array],
    fixed: Mapping[Parameter, int],
    is_existing: bool,
    emitted_names: Callable[[str], Collection[str]],
) -> Entry:
    scope, has_one_block = resolver.scope, kernel.block.names <= resolver.scope.keys()
    names = [each.name for each in flattened([*kernel.args, *kernel.constants.values()])]
    constants = tuple(key for key in names if key in arrays and arrays[key].constant)
    variables = {
        key if is_existing else f"{symbol}_{key}": resolver.item(each)
        for key, each in kernel.constants.items()
        if not resolver.is_dropped(each)
    }

    shared, end = [], 0
    for key, declared in kernel.shared.items():
        dtype, shape = declared.dtype.dtype(scope), _positive(declared.shape, declared.shape.integers(scope))
        align = max(_alignment(declared.align, 1024, scope), dtype.size)
        shared.append(SharedArray(key, dtype, shape, align, round_up(end, align)))
        end = shared[-1].offset + dtype.size * math.prod(shape)
    return Entry(
        name=name,
        symbol=symbol,
        declaration=kernel,
        offered=resolver.items(kernel.args),
        emitted_names=emitted_names,
        constants=constants,
        variables=variables,
        fixed=fixed,
        block=_positive(kernel.block, three_dimensions(kernel.block, scope)) if has_one_block else None,
        min_blocks=kernel.min_blocks.integer(scope) if kernel.min_blocks else None,
        cluster=_positive(kernel.cluster, (kernel.cluster.integer(scope),))[0] if kernel.cluster else 1,
        is_cooperative=kernel.cooperative is not None and kernel.cooperative.holds(scope),
        is_dependent=kernel.dependent_launch is not None and kernel.dependent_launch.holds(scope),
        shared=tuple(shared),
        shared_bytes=end,
        grid=kernel.grid,
        when=kernel.when,
        extern_shared=kernel.dynamic_shared,
    )
