"""Arrays, kernels and macros as the YAML declares them, with expressions compiled but not evaluated."""

import ast
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kerngen.spec.document import Node, Place
from kerngen.spec.expression import Expression

Role = Literal["in", "out", "inout", "scratch"]

FILTERS = "point", "linear"
ADDRESS_MODES = "clamp", "wrap", "mirror", "border"

_ELEMENTS = {"char": "int8", "short": "int16", "int": "int32", "long": "int64", "longlong": "int64"}
_ELEMENTS |= {f"u{name}": f"u{dtype}" for name, dtype in _ELEMENTS.items()}
_ELEMENTS |= {"float": "float32", "double": "float64"}

# The type and the number of the members of each of CUDA's vectors.
VECTORS = {f"{name}{count}": (dtype, count) for name, dtype in _ELEMENTS.items() for count in (1, 2, 3, 4)}
VECTORS |= {"dim3": ("uint32", 3), "half2": ("float16", 2), "nv_bfloat162": ("bfloat16", 2)}
VECTORS |= {f"__{name}": VECTORS[name] for name in ("half2", "nv_bfloat162")}


class AutoMacro(NamedTuple):
    """A tunable that `defines: auto` gives to an existing file."""

    value: Expression
    is_needed: bool  # it has no other effect, so the file must read it


def macros_read(macros: Iterable[AutoMacro], names: Container[str]) -> dict[str, Expression]:
    """Each as it is spelt by a file that reads these names."""
    found = {}
    for value, is_needed in macros:
        name = value.text.upper() if value.text.upper() in names else value.text
        if is_needed or name in names:
            found[name] = value
    return found


class Epilogue(NamedTuple):
    """A family's lines of C, for an algorithm that has a place for them."""

    text: Node
    names: tuple[str, ...]  # the arguments, strides, `let` values and scratch that they see
    hidden: frozenset[str]  # those of them that the template was not written for, and does not see


def as_given(name: str) -> str:
    """The variable through which an epilogue gets this. No declared name starts with an underscore."""
    return f"_given_{name}"


class SamplingDeclaration(NamedTuple):
    """Of a 2-D texture."""

    filter: Expression
    address: Expression
    normalized: Expression
    as_float: Expression


@dataclass(frozen=True)
class ArrayDeclaration:
    role: Role
    dtype: Expression
    shape: Expression
    order: str = "C"
    strides: tuple[str | None, ...] | None = None  # None within: a unit stride
    texture: Expression | None = None  # where it holds
    sampling: SamplingDeclaration | None = None
    constant: Expression | None = None  # the elements of __constant__ memory, or 0
    align: Expression | None = None
    fill: Expression | None = None  # what every element is at the start of a call
    in_place: str | None = None  # an input that this output may be
    optional: bool = False

    @property
    def stride_names(self) -> list[str]:
        return [name for name in self.strides or () if name]

    @property
    def zero(self) -> bool:
        return self.fill is not None and self.fill.text == "0"

    @property
    def may_be_unused(self) -> bool:
        """An input pointer whose shape, in some branch, has a plain 0."""
        return self.role == "in" and not (self.texture or self.constant) and _has_zero(self.shape.tree)


def _has_zero(shape: ast.expr) -> bool:
    if isinstance(shape, ast.IfExp):
        return _has_zero(shape.body) or _has_zero(shape.orelse)
    if isinstance(shape, ast.List | ast.Tuple):
        return any(map(_has_zero, shape.elts))
    return isinstance(shape, ast.Constant) and shape.value == 0


@dataclass(frozen=True)
class SharedDeclaration:
    dtype: Expression
    shape: Expression
    align: Expression


class Argument(NamedTuple):
    """One pointer or number that a kernel is given."""

    name: str  # or the text of its expression
    place: Place
    form: Literal["name", "expression", "pointers", "null"] = "name"
    value: Expression | None = None  # of an expression, or 0 for a null pointer
    dtype: Expression | None = None  # if it is not the usual one


class Group(NamedTuple):
    """A struct or one of CUDA's vectors, by value."""

    members: tuple["Argument | Group", ...]
    vector: str | None = None


def flattened(items: Iterable[Argument | Group]) -> Iterator[Argument]:
    for item in items:
        yield from flattened(item.members) if isinstance(item, Group) else [item]


@dataclass(frozen=True)
class KernelDeclaration:
    place: Place
    args: tuple[Argument | Group, ...]
    inferred: frozenset[str]  # those of them that it takes only if its body uses them
    constants: Mapping[str, Argument | Group]  # the __constant__ variables that are set before a launch
    entry: Node  # in an existing file, the function's name
    block: Expression
    grid: Expression
    when: Expression
    min_blocks: Expression | None
    cluster: Expression | None
    cooperative: Expression | None
    dependent_launch: Expression | None
    shared: Mapping[str, SharedDeclaration]
    dynamic_shared: Expression | None  # bytes, for `extern __shared__`

    @property
    def shared_expressions(self) -> list[Expression]:
        return [part for each in self.shared.values() for part in (each.dtype, each.shape, each.align)]

    @property
    def planning_names(self) -> frozenset[str]:
        """The names in what is worked out for each launch."""
        given = list(flattened([*self.args, *self.constants.values()]))
        expressions = self.block, self.grid, self.when, self.dynamic_shared, *(each.value for each in given)
        retyped = frozenset(each.name for each in given if each.dtype and not each.value)
        return retyped.union(*(each.names for each in expressions if each))
