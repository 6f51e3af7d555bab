"""Turn plans into a record. This is the one place where a kernel's arguments are laid out."""

import struct
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerngen.arrays.ordering import picker
from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.views import Layout
from kerngen.backends.protocol import Context, Launcher, Program
from kerngen.errors import ArgumentError, VariantError
from kerngen.runtime.call import Call, Memory, Problem, read_call, split_pins
from kerngen.runtime.planning.images import image_of
from kerngen.runtime.planning.plan import Plan, Step
from kerngen.runtime.planning.steps import Delegation, step_error
from kerngen.runtime.records.defaults import default_bytes
from kerngen.runtime.records.record import (
    CALLEES,
    Area,
    BindImage,
    BindTexture,
    Clear,
    Command,
    Fill,
    FillConstant,
    Launch,
    Record,
    Row,
    SetVariable,
    WritePointers,
)
from kerngen.runtime.records.transfer import transfer
from kerngen.runtime.scalars import pack_scalar
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.dtypes import DType
from kerngen.spec.family import Family
from kerngen.spec.interface import Array
from kerngen.spec.parameters import Parameter, packer_of, parameters_in
from kerngen.spec.variant import Variant
from kerngen.symbolic import deferred

MAX_DEPTH = 16

Slots = dict[str, Sequence[int]]  # by name. A complex number and a texture take two each


class _Caller(NamedTuple):
    """What a variant's launches get from the operation, or from the variant that calls it."""

    selector: Selector  # of the variant's own matrix
    slots: Slots
    workspace: int | None = None  # its slot, for a callee
    depth: int = 0
    unwritten: Container[str] = ()
    falls_back: bool = (
        False  # then the outputs are already filled, and the slots have the scratch that is handed on
    )


def record_problem(
    selector: Selector,
    context: Context,
    variant: Variant,
    program: Program,
    plan: Plan,
    problem: Problem,
    scalars: Mapping[str, Any],
) -> Record:
    """For a sweep's own arrays. The row starts with their addresses, in the problem's order."""
    builder, parts = RecordBuilder(selector, context), {}
    for name, layout in problem.layouts:
        builder.add_array(name)
        parts[name] = ArrayPart(name, layout)
    builder.add_call(variant, program, plan, Call(parts, scalars, problem, context))
    return builder.record()


def _checked_values(variant: Variant, plan: Plan, scalars: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    """Every scalar that the kernels take, ready to pack."""
    values = dict(plan.values)
    for name, dtype in variant.interface.scalars.items():
        if (value := scalars.get(name)) is not None:
            values[name] = pack_scalar(name, value, dtype)
        elif name not in variant.definition.planning_names:
            if name not in variant.unused_scalars:
                raise ArgumentError(f"{variant.family} needs the argument '{name}'.")
            values[name] = pack_scalar(name, 0, dtype)
    return values


class RecordBuilder:
    """Calls run in the order in which they are added, and so they share the workspace."""

    def __init__(self, selector: Selector, context: Context) -> None:
        self._selector, self._context = selector, context
        self._row: Row = []
        self._workspace_bytes = self._callees_bytes = 0
        self._areas: list[Area] = []
        self._offsets: list[tuple[int, int, int]] = []
        self._commands: list[Command] = []
        self._admitted: tuple[tuple[int, Layout, bool], ...] = ()
        self._callees: dict[object, tuple[Variant, Plan]] = {}
        self._unwritten: set[str] = set()
        self.arrays: Slots = {}  # of their addresses
        self.changing: list[
            tuple[str, str, slice, DType]
        ] = []  # an operation's scalar, a family's, its slots

    def add_array(self, name: str, address: int = 0, is_new: bool = False) -> int:
        """Returns its slot. What a new one holds is not copied to a temporary."""
        self.arrays[name] = slots = self._slots((address,))
        if is_new:
            self._unwritten.add(name)
        return slots[0]

    def add_call(self, variant: Variant, program: Program | None, plan: Plan, call: Call) -> None:
        """Without a program, it loads one once the scalars are found to be right."""
        unwritten = [name for name, part in call.parts.items() if part.name in self._unwritten]
        self._unwritten.difference_update([part.name for part in call.parts.values()])
        size = self._add(
            variant, program, plan, call, _Caller(self._selector, self.arrays, unwritten=unwritten)
        )
        self._workspace_bytes = max(self._workspace_bytes, size)

    def add_copy(self, source: ArrayPart, target: ArrayPart) -> None:
        if source.size:
            slots = self._address(source, self.arrays), self._address(target, self.arrays)
            self._transfer(*slots, source.layout, target.layout)
        self._unwritten.discard(target.name)

    def record(self) -> Record:
        has_memory = bool(self._workspace_bytes or self._admitted)
        needs_queue = has_memory or any(type(each) is not Launch for each in self._commands)
        memory = self._workspace_bytes, self._callees_bytes, self._areas, self._offsets
        return Record(self._context, self._row, *memory, self._commands, needs_queue, self._admitted)

    def _add(self, variant: Variant, program: Program | None, plan: Plan, call: Call, caller: _Caller) -> int:
        """Returns the bytes of workspace that it needs."""
        selector, outer, workspace, depth, unwritten, falls_back = caller
        slots = self._valued(_checked_values(variant, plan, call.scalars))
        for name, own in call.changing.items():
            where = slice(slots[name][0], slots[name][-1] + 1)
            self.changing.append((own, name, where, variant.interface.scalars[name]))
        launched = [step.entry.symbol for step in plan.launches]
        program = program or self._selector.loader.program(variant, self._context, launched)

        arrays, copies_back = variant.interface.arrays, []
        for name, scratch in plan.scratch.items():
            if name in variant.algorithm.optional_scratch:
                slots[name] = outer[name] if falls_back and name in outer else self._slots((0,))
                continue
            slots[name] = (slot := self._area(name, scratch.offset, workspace),)
            if name in arrays and arrays[name].declaration.fill and scratch.size:
                self._fill(slot, scratch.size, plan.fills.get(name))
        addresses = Slots()
        for name, (layout, offset) in plan.arrays.items():
            array, part = arrays[name], call.parts.get(name)
            fills = array.declaration.fill and not falls_back
            slot = self._address(part, outer) if part else self._slots((0,))[0]
            if part and offset is not None:
                home, slot = slot, self._area(name, offset, workspace)
                # Outputs too, so that what a kernel leaves unwritten stays as it was.
                if not (fills or name in unwritten):
                    self._transfer(home, slot, part.layout, layout)
                if array.declaration.role != "in":
                    copies_back.append((slot, home, layout, part.layout))
            slots[name] = addresses[name] = (slot,)
            if fills and layout.size:
                self._fill(slot, layout.reach[1], plan.fills.get(name))
            if array.texture:
                slots[name] = self._slots((0,) if array.starts_texture else (0, 0))
                if layout.size:
                    self._commands.append(_texture(array, slot, layout, slots[name]))
            elif array.constant and layout.size:
                self._commands.append(FillConstant(program.constants[array.symbol], slot, layout.reach[1]))

        callees, borrowed = self._area(CALLEES, plan.callees_offset, workspace) if plan.has_callees else 0, 0
        for step in plan.steps:
            if isinstance(step, Step):
                self._launch(step, plan, program, slots)
            else:
                borrowed = max(borrowed, self._delegate(step, slots, callees, depth))
        if plan.fallback:
            shared = addresses | {name: slots[name] for name in plan.fallback.handed}
            inner = _Caller(selector, shared, callees, depth, falls_back=True)
            borrowed = max(borrowed, self._fall_back(variant, plan, call, inner))
        for copy in copies_back:
            self._transfer(*copy)
        if not plan.has_callees:
            return plan.workspace_bytes
        self._callees_bytes = max(self._callees_bytes, borrowed)
        return max(plan.workspace_bytes, plan.callees_offset + borrowed)

    def _fill(self, slot: int, size: int, element: bytes | None) -> None:
        self._commands.append(Clear(slot, size) if element is None else Fill(slot, size, element))

    def _launch(self, step: Step, plan: Plan, program: Program, slots: Slots) -> None:
        entry = step.entry
        if step.values or step.parts:
            parts = {name: (self._address(part, slots),) for name, part in step.parts.items()}
            slots = {**slots, **self._valued(step.values), **parts}
        for table in entry.tables:
            slots = {**slots, table.key: self._pointers(table, step, plan, slots)}
        for symbol, variable in entry.variables.items():
            pick = _picker(parameters_in([variable]), slots)
            self._commands.append(SetVariable(program.constants[symbol], packer_of([variable]).pack, pick))

        packer, more = entry.packer, range(0)
        if program.constants and (defaults := default_bytes(entry, program, self._context)):
            packer, more = struct.Struct(f"{packer.format}{len(defaults)}s"), self._slots((defaults,))
        pick = _picker(entry.parameters, slots, *more)
        geometry = program.functions[entry.symbol], step.grid, step.block, step.shared
        self._commands.append(Launch(_launcher(self._context, *geometry), packer.pack, pick, geometry))

    def _pointers(self, table: Parameter, step: Step, plan: Plan, slots: Slots) -> Sequence[int]:
        """The slot of the table, which is null if it has no items."""
        name = table.name
        layout = (
            step.parts[name] if name in step.parts else plan.arrays.get(name) or plan.scratch[name]
        ).layout
        if not layout.shape[0]:
            return self._slots((0,))
        self._commands.append(
            WritePointers(slots[table.key][0], slots[name][0], layout.shape[0], layout.strides[0])
        )
        return slots[table.key]

    def _delegate(self, step: Delegation, slots: Slots, workspace: int, depth: int) -> int:
        if depth == MAX_DEPTH:
            raise step_error(step.origin, f"calls that nest deeper than the limit of {MAX_DEPTH}")
        selector = self._selector.for_step(step)
        family = selector.matrix.family(step.family)
        try:
            pins, arguments = split_pins(family, dict(step.keywords))
            _require_parts(family, arguments, step)
            call = read_call(family, {**arguments, **step.parts}, Memory(self._context))
            if (key := (family, *pins.items(), call.problem)) not in self._callees:
                self._callees[key] = selector.choose(selector.query(family, pins, call.problem))[:2]
            variant, plan = self._callees[key]
            return self._add(variant, None, plan, call, _Caller(selector, slots, workspace, depth + 1))
        except (ArgumentError, VariantError) as error:
            problem = f"a call of {step.family} that cannot be made"
            raise step_error(step.origin, problem, str(error)) from None

    def _fall_back(self, variant: Variant, plan: Plan, call: Call, caller: _Caller) -> int:
        """On the arrays as the variant's own kernels saw them."""
        problem = plan.as_seen(call.problem, call.parts)
        parts = {
            name: ArrayPart(name, layout, 0, call.parts[name].writable) for name, layout in problem.layouts
        }
        choice = caller.selector.fallback(variant, plan, problem)
        assert choice
        return self._add(
            choice.variant, None, choice.plan, call._replace(parts=parts, problem=problem), caller
        )

    def _transfer(self, source: int, target: int, *layouts: Layout) -> None:
        self._commands.append(transfer(source, target, layouts, self._context, self._selector.loader))

    def _slots(self, values: Sequence[Any]) -> range:
        self._row += values
        return range(len(self._row) - len(values), len(self._row))

    def _valued(self, values: Mapping[str, Sequence[Any]]) -> Slots:
        row, slots = self._row, Slots()
        for name, parts in values.items():  # as `_slots`, which would take twice as long
            slots[name] = (at := len(row),) if len(parts) == 1 else (at := len(row), at + 1)
            row += parts
        return slots

    def _address(self, part: ArrayPart, slots: Slots) -> int:
        slot = self._offset(slots[part.name][0], part.offset)
        if self._context.device.emulated:
            self._admitted += ((slot, part.layout, part.writable),)
        return slot

    def _offset(self, base: int, offset: int) -> int:
        if offset:
            self._offsets.append((len(self._row), base, offset))
        return self._slots((0,))[0] if offset else base

    def _area(self, name: str, offset: int, workspace: int | None) -> int:
        if workspace is not None:
            return self._offset(workspace, offset)
        self._areas.append((name, len(self._row), offset))
        self._row.append(0)
        return len(self._row) - 1


def _picker(parameters: Iterable[Parameter], slots: Slots, *more: int) -> Callable[[Row], Sequence[Any]]:
    return picker([*[slot for parameter in parameters for slot in slots[parameter.key]], *more])


def _texture(array: Array, slot: int, layout: Layout, results: Sequence[int]) -> Command:
    # A kernel that takes the bare object fetches float16 as floats. Other narrow types go as their bits.
    is_bits = array.dtype.is_narrow and not (array.starts_texture and array.dtype.name == "float16")
    dtype = np.dtype(f"u{array.dtype.size}" if is_bits else array.dtype.name)
    if array.sampling:
        return BindImage(slot, image_of(array, array.sampling, layout), dtype, results[0])
    return BindTexture(slot, layout, dtype, results)


@deferred
def _launcher(context: Context, *geometry: Any) -> Launcher:
    return context.launcher(*geometry)


def _require_parts(family: Family, others: Mapping[str, Any], step: Delegation) -> None:
    for name, role in family.array_roles.items():
        if name in others or (name not in step.parts and name not in family.optional):
            raise ArgumentError(f"It needs a part of an array as '{name}'.")
        if role != "in" and not step.parts[name].writable:
            raise ArgumentError(f"It writes {name}, which is a part of the input {step.parts[name].name}.")
