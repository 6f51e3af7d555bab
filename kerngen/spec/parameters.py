"""A kernel's parameters: their C types, and the bytes in which the host packs them."""

import struct
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from kerngen.spec.declared import Argument, Group, as_given
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.expression import Expression, Scope, name_alone

_MAX_VECTOR_ALIGNMENT = 16
_USUAL_TYPES = {bool: "bool", float: "float32", complex: "complex64"}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["scalar", "input", "output", "texture", "object", "null"]
    dtype: DType
    may_alias: bool = False
    is_table: bool = False  # it points to the addresses of an array's items along its first axis
    value: Expression | None = field(default=None, compare=False)  # if it is worked out for each launch
    is_hidden: bool = False  # from the template's own code, since only an epilogue uses it

    @property
    def variable(self) -> str:
        """Its name in C."""
        return as_given(self.name) if self.is_hidden else self.name

    @cached_property
    def key(self) -> str:
        """Under which a record has its value."""
        if self.is_table:
            return f"the pointers to {self.name}"
        return f"{self.name}: {self.dtype.name}" if self.value else self.name

    @property
    def c_type(self) -> str:
        pointer = "* const*" if self.is_table else "*" if self.may_alias else "* __restrict__"
        return {
            "scalar": f"{self.dtype}",
            "input": f"const {self.dtype}{pointer}",
            "output": f"{self.dtype}{pointer}",
            "texture": f"texture_{self.dtype.name}",
            "object": "cudaTextureObject_t",
            "null": "void*",
        }[self.kind]

    @property
    def declared(self) -> str:
        return f"{self.c_type} {self.variable if self.name.isidentifier() else f'/* {self.name} */'}"

    @property
    def code(self) -> str:
        """For the struct module. A complex number and a texture take two values each."""
        return {"scalar": self.dtype.code, "texture": "Qq"}.get(self.kind, "Q")

    @property
    def align(self) -> int:
        return self.dtype.size if self.kind == "scalar" else 8


@dataclass(frozen=True)
class Struct:
    members: tuple["Parameter | Struct", ...]
    vector: str | None = None  # its name, if it is one of CUDA's

    @property
    def name(self) -> str:
        return self.vector or "a struct"

    @property
    def declared(self) -> str:
        return self.vector or f"struct {{ {''.join(f'{member.declared}; ' for member in self.members)}}}"

    @property
    def code(self) -> str:
        code = packer_of(self.members).format[1:]
        return code + "x" * (-struct.calcsize(f"={code}") % self.align)

    @property
    def align(self) -> int:
        align = max((member.align for member in self.members), default=1)
        if self.vector and len(self.members) != 3:
            return min(align * len(self.members), _MAX_VECTOR_ALIGNMENT)
        return align

    @property
    def size(self) -> int:
        return struct.calcsize(f"={self.code}")


def packer_of(items: Iterable[Parameter | Struct]) -> struct.Struct:
    """Lays them out as C does."""
    code = "="
    for item in items:
        code += "x" * (-struct.calcsize(code) % item.align) + item.code
    return struct.Struct(code)


def parameters_in(items: Iterable[Parameter | Struct]) -> Iterator[Parameter]:
    """With each struct's members in its place."""
    for item in items:
        if isinstance(item, Struct):
            yield from parameters_in(item.members)
        else:
            yield item


@dataclass(frozen=True)
class Resolver:
    """Turns the items of a kernel's `args` into parameters."""

    named: Mapping[str, Parameter]  # everything that a kernel could be given
    own_types: Container[str]  # the names of the family's scalars, whose values come packed as declared
    dropped: frozenset[str]  # the names that reach a kernel in another way
    scope: Scope

    def items(self, items: Iterable[Argument | Group]) -> tuple[Parameter | Struct, ...]:
        return tuple([self.item(each) for each in items if not self.is_dropped(each)])

    def is_dropped(self, item: Argument | Group) -> bool:
        return isinstance(item, Argument) and item.form == "name" and item.name in self.dropped

    def item(self, item: Argument | Group) -> Parameter | Struct:
        if isinstance(item, Group):
            return Struct(self.items(item.members), item.vector)
        dtype = item.dtype.dtype(self.scope) if item.dtype else None
        if item.form == "null":
            return Parameter(item.name, "null", DTYPES["uint64"], value=item.value)
        if item.value:
            return Parameter(item.name, "scalar", dtype or self._usual_type(item.value), value=item.value)

        usual = self.named[item.name]
        if item.form == "pointers":
            if usual.kind not in ("input", "output") or item.name in self.dropped:
                reason = "is in a texture or in constant memory, so there are no pointers to it"
                raise item.place.error(f"{item.name} {reason}.")
            return replace(usual, is_table=True)
        if dtype is None or dtype == usual.dtype:
            return usual
        if dtype.is_integer and item.name not in self.own_types:
            return replace(usual, dtype=dtype)
        return replace(usual, dtype=dtype, value=name_alone(item.name, item.place))

    def _usual_type(self, value: Expression) -> DType:
        kind = type(value.number(self.scope)) if value.names <= self.scope.keys() else int
        return DTYPES[_USUAL_TYPES.get(kind, "int32")]
