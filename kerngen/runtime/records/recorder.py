"""What an operation works with: it calls families, allocates results and copies, and all that is recorded."""

from collections import namedtuple
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kerngen.arrays.arguments import Arguments
from kerngen.arrays.libraries import view_of
from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.results import require_possible
from kerngen.arrays.views import Allocation, Layout, describe_dtype
from kerngen.errors import ArgumentError
from kerngen.runtime.call import (
    Call,
    Clearance,
    Memory,
    is_aliased,
    read_call,
    require_part,
    require_writable,
    split_pins,
)
from kerngen.runtime.planning.placement import order_of
from kerngen.runtime.planning.plan import Plan, make_plan
from kerngen.runtime.records.builder import RecordBuilder
from kerngen.runtime.records.record import Record
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.dtypes import DType
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.symbolic import as_index


class NewArray(NamedTuple):
    slot: int
    allocation: Allocation
    layout: Layout
    is_numpy: bool  # whatever the caller's library is


class Recording(NamedTuple):
    """All that an operation asked for. Arrays are given by position: the caller's, and then the new ones."""

    record: Record
    variants: Sequence[Variant]
    names: Sequence[str]
    new: Sequence[NewArray]
    written: Sequence[int]
    returned: Sequence[int]
    result_type: Any  # NoneType, ArrayPart or a kind of tuple
    scalars: Sequence[tuple[str, str, slice, DType]]  # the operation's name, a family's, and its slots
    constants: Sequence[Any]  # whose addresses are in the row
    clearances: Sequence[Clearance]
    is_repeatable: bool

    def summary(self) -> "Recording":
        """Equal for two recordings of one call, whose functions and constants are other objects."""
        addresses = [array.ctypes.data for array in self.constants]
        record = self.record._replace(
            row=[None if value in addresses else value for value in self.record.row],
            commands=[[field for field in each if not callable(field)] for each in self.record.commands],
        )
        return self._replace(record=record, constants=[array.tobytes() for array in self.constants])


class Recorder:
    """Nothing runs until the operation has returned. Its manual is docs/operations.md."""

    def __init__(self, selector: Selector, arguments: Arguments, is_frugal: bool = False) -> None:
        """A frugal one prefers variants that need no scratch."""
        self._selector, self._is_frugal = selector, is_frugal
        self._memory = Memory.of(arguments)
        self._arguments, self._builder = arguments, RecordBuilder(selector, arguments.context)
        self._wholes = dict(arguments.parts)
        for name in arguments.names:
            self._builder.add_array(name)
        self._new: dict[str, NewArray] = {}
        self._constants: list[Any] = []
        self._written: set[str] = set()
        self._clearances: list[Clearance] = []
        self._variants: list[Variant] = []
        self._is_repeatable = True

    @property
    def matrix(self) -> Matrix:
        return self._selector.matrix

    @property
    def on_host(self) -> bool:
        """Whether new arrays are on the host, as they are if all of the caller's are."""
        return self._arguments.on_host

    def call(self, family: str, /, **keywords: Any) -> Any:
        """As `Registry.call`, on parts of arrays. Returns the output, or several as a named tuple."""
        definition, selector = self.matrix.family(family), self._selector
        pins, arguments = split_pins(definition, keywords)
        call = read_call(definition, arguments, self._memory)
        query = selector.query(definition, pins, call.problem)
        choice = selector.choose(query)
        if self._is_frugal:
            choices = selector.choices(query)
            choice = next((each for each in choices if not each.plan.needs_scratch), choice)
        return self._add(choice.variant, choice.plan, call)

    def launch(self, variant: Variant, /, **arguments: Any) -> Any:
        """As `call`, with this very variant."""
        call = read_call(variant.definition, arguments, self._memory)
        return self._add(variant, make_plan(variant, call.problem), call)

    def empty(self, shape: Sequence[int], dtype: Any, order: str = "C", *, numpy: bool = False) -> ArrayPart:
        """A new array for each call, in "C" or "F" order. It is of the caller's library, or NumPy's."""
        if order not in ("C", "F") or not all(
            isinstance(each, int | np.integer) and each >= 0 for each in shape
        ):
            raise ArgumentError(f"There can be no array of shape {tuple(shape)} in the order {order!r}.")
        allocation = Allocation(tuple(map(as_index, shape)), describe_dtype(dtype)[0], order)
        require_possible(allocation)
        name, layout = f"new array {len(self._new) + 1}", allocation.layout(numpy or self.on_host)
        self._new[name] = NewArray(self._builder.add_array(name, is_new=True), allocation, layout, numpy)
        self._wholes[name] = ArrayPart(name, layout)
        return self._wholes[name]

    def constant(self, array: Any) -> ArrayPart:
        """A read-only copy of a NumPy array, which stays with the record."""
        self._constants.append(array := np.array(array))
        view = view_of(name := f"constant {len(self._constants)}", array)
        self._builder.add_array(name, view.address)
        return ArrayPart(name, view.layout, writable=False)

    def copy(self, source: ArrayPart, out: ArrayPart | None = None, *, numpy: bool = False) -> ArrayPart:
        """Into `out`, or else into a new array in C order, as `empty` makes it."""
        require_part("source", source)
        if out is None:
            out = self.empty(source.shape, source.dtype, numpy=numpy)
        elif (require_part("out", out).shape, out.dtype) != (source.shape, source.dtype):
            raise ArgumentError(f"{source} cannot be copied into {out}.")
        require_writable(out)
        self._require_intact([source])
        is_uploaded = source.on_host and not out.on_host
        if source.name == out.name or not (self._is_new(out) or (self._is_new(source) and not is_uploaded)):
            source = self.copy(source)  # which is where the results are, and overlaps nothing
        self._builder.add_copy(source, out)
        self._written.add(out.name)
        return out

    def finish(self, result: Any) -> Recording:
        """With what the operation has returned."""
        names = [*self._arguments.names, *self._new]
        parts = result if isinstance(result, tuple) else () if result is None else (result,)
        for part in parts:
            if type(part) is not ArrayPart or part != self._wholes.get(part.name):
                raise ArgumentError(
                    f"An operation returns whole arrays, as they were given or made, and not {part!r}."
                )
        return Recording(
            record=self._builder.record(),
            variants=self._variants,
            names=names,
            new=[*self._new.values()],
            written=[at for at, name in enumerate(names) if name in self._written],
            returned=[names.index(part.name) for part in parts],
            result_type=type(result),
            scalars=self._builder.changing,
            constants=self._constants,
            clearances=self._clearances,
            is_repeatable=self._is_repeatable,
        )

    def _require_intact(self, parts: Collection[ArrayPart]) -> None:
        """An operation cannot know that an earlier step wrote one argument through another."""
        for written in self._written & self._arguments.positions.keys():
            for name in {part.name for part in parts} & self._arguments.positions.keys() - {written}:
                found: list[Clearance] = []
                pair = {each: self._wholes[each] for each in (written, name)}
                if is_aliased(written, pair, None, self._memory, found):
                    raise ArgumentError(
                        f"{written} overlaps {name}, which is used after it is written. Pass a copy."
                    )
                self._clearances.extend(found)

    def _is_new(self, part: ArrayPart) -> bool:
        return part.name in self._new and part == self._wholes[part.name]

    def _add(self, variant: Variant, plan: Plan, call: Call) -> Any:
        family, parts, outputs = variant.definition, dict(call.parts), {}
        self._require_intact(parts.values())
        for name, role in family.array_roles.items():
            if role != "in":
                if name not in parts:
                    array = variant.interface.arrays[name]
                    parts[name] = self.empty(
                        plan.arrays[name].layout.shape, array.dtype.name, order_of(array)
                    )
                outputs[name] = parts[name]
                self._written.add(parts[name].name)
        self._builder.add_call(variant, None, plan, call._replace(parts=parts))
        self._variants.append(variant)
        self._clearances.extend(call.clearances)
        # Other addresses may not overlap, and another value may need another plan.
        if (call.problem.aliased and call.clearances) or not family.planning_names.isdisjoint(call.changing):
            self._is_repeatable = False
        return result_of(family.name, outputs)


def result_of(family: str, outputs: Mapping[str, Any]) -> Any:
    """None, the one output, or a named tuple."""
    if len(outputs) > 1:
        return _result_type(family, tuple(outputs))(**outputs)
    return next(iter(outputs.values()), None)


@cache
def _result_type(family: str, names: tuple[str, ...]) -> Any:
    return namedtuple(f"{family}_result", names)
