"""The numbers that kernels are given, ready to pack."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from kerngen.errors import ArgumentError
from kerngen.runtime.planning.outline import Passed
from kerngen.runtime.scalars import pack_scalar
from kerngen.spec.dtypes import DType
from kerngen.spec.expression import Expression, Scope
from kerngen.spec.interface import Entry
from kerngen.symbolic import INTEGERS, deferred, opaque

Values = dict[str, tuple[Any, ...]]

_packed = opaque(pack_scalar)


def packed_values(passed: Iterable[Passed], let: Mapping[str, Expression], scope: Scope) -> Values:
    """The sizes, strides and `let` values that go as they are."""
    values: Values = {}
    for name, dtypes, low, high in passed:
        value: Any = scope.get(name)
        if type(value) in INTEGERS and low <= value <= high:  # most are
            values[name] = (value,)
        elif name in scope:
            value = _whole(name, let[name], value, scope) if name in let else value
            for dtype in dtypes:
                values[name] = pack_scalar(name, value, dtype)
    return values


def computed_values(entry: Entry, scope: Scope) -> Values:
    """The expressions among a kernel's `args`, and the numbers that it takes as another type."""
    values: Values = {}
    for each in entry.computed:
        assert each.value
        value = each.value.number(scope)
        value = _whole(each.name, each.value, value, scope) if each.dtype.is_integer else value
        values[each.key] = _packed(each.name, value, each.dtype)
    return values


def fill_element(name: str, dtype: DType, fill: Expression, scope: Scope) -> bytes:
    try:
        return _bytes_of(f"the fill of {name}", fill.number(scope), dtype)
    except ArgumentError as error:
        raise fill.place.error(str(error)) from None


@deferred
def _bytes_of(name: str, value: Any, dtype: DType) -> bytes:
    return struct.pack(f"={dtype.code}", *pack_scalar(name, value, dtype))


def _whole(name: str, expression: Expression, value: Any, scope: Scope) -> int:
    if isinstance(value, float):
        raise expression.place.error(
            f"'{expression.text}' must be a whole number, not {value!r}. Divide with // or ceil_div, "
            f"or list it in the kernel's 'args' with a type, as '{name}: float32'. "
            "For an epilogue, declare it under 'args' instead, with its value under 'defaults'."
        )
    return expression.whole(value, scope)
