"""Carry a plan out. Plain calls, bound ones and sweeps take this same path."""

from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from kerngen.backends.protocol import Program, Queue
from kerngen.device import TEXTURE_ALIGNMENT
from kerngen.errors import ArgumentError
from kerngen.runtime.call import Call, pack_scalar
from kerngen.runtime.libraries import read_stream
from kerngen.runtime.placement import order_of
from kerngen.runtime.plan import Plan
from kerngen.runtime.staging import Stager
from kerngen.runtime.views import Layout
from kerngen.spec.variant import Variant

Values = dict[str, tuple[Any, ...]]


def checked_values(variant: Variant, plan: Plan, call: Call) -> Values:
    """Every scalar that the kernels take, ready to pack."""
    values = dict(plan.values)
    for name, dtype in variant.interface.scalars.items():
        if name in call.scalars:
            values[name] = pack_scalar(name, call.scalars[name], dtype)
        elif name not in variant.definition.planning_names:
            raise ArgumentError(f"{variant.family} needs the argument '{name}'.")
    return values


class Launch:
    """A call whose arguments are checked. Calling it runs the kernels on what the arrays hold then."""

    def __init__(
        self, variant: Variant, program: Program, plan: Plan, call: Call, values: Values, compiler: str | None
    ) -> None:
        self._arrays, self._program, self._plan, self._site = (
            variant.interface.arrays,
            program,
            plan,
            call.site,
        )
        self._values = values
        self._views = dict(call.views)
        self._stagers: dict[str, Stager] = {}

        results, needs_queue = {}, bool(plan.scratch)
        for name, role in variant.definition.array_roles.items():
            array, placement = self._arrays[name], plan.arrays[name]
            if name not in self._views:
                self._views[name] = call.site.empty(placement.layout.shape, array.dtype.name, order_of(array))
            view = self._views[name]
            if role != "in":
                results[name] = view.owner
            if placement.offset is not None:
                self._stagers[name] = Stager(view, placement.layout, call.site.context, compiler)
            values[name] = (view.address,)
            needs_queue |= placement.offset is not None or array.texture or array.declaration.zero
            needs_queue |= array.constant > 0

        self._result = _result(variant.family, results)
        self._packed = None if needs_queue else self._pack(values)

    def __call__(self, *, stream: Any = None) -> Any:
        streams = self._site.streams() if stream is None else [read_stream(stream)]
        with self._site.context.queue(streams) as queue:
            if self._packed is not None:
                for launch in self._packed:
                    queue.launch(*launch)
                return self._result

            workspace = queue.allocate(self._plan.workspace_bytes) if self._plan.workspace_bytes else 0
            if self._plan.cleared_bytes:
                queue.clear(workspace, self._plan.cleared_bytes)
            scratch = {name: workspace + placed.offset for name, placed in self._plan.scratch.items()}
            self.enqueue(queue, scratch, workspace)
        return self._result

    def enqueue(self, queue: Queue, scratch: Mapping[str, int], workspace: int = 0) -> None:
        """The launches, on scratch that is ready at these addresses. Only temporaries need the workspace."""
        values = self._prepare(queue, workspace) | {name: (address,) for name, address in scratch.items()}
        for launch in self._pack(values):
            queue.launch(*launch)
        for name, stager in self._stagers.items():
            if self._arrays[name].declaration.role != "in":
                stager.copy_out(queue, workspace + (self._plan.arrays[name].offset or 0))

    def _prepare(self, queue: Queue, workspace: int) -> Values:
        """Fills temporaries, clears arrays, and makes textures and constants."""
        values = dict(self._values)
        for name, placement in self._plan.arrays.items():
            array, view = self._arrays[name], self._views[name]
            address = view.address if placement.offset is None else workspace + placement.offset
            if array.declaration.zero:
                if placement.layout.size:
                    queue.clear(address, placement.layout.reach[1])
            elif placement.offset is not None and not view.fresh:
                # Outputs too, so that what a kernel leaves unwritten stays as it was.
                self._stagers[name].copy_in(queue, address)
            values[name] = (address,)
            if array.texture:
                values[name] = _texture(queue, address, placement.layout)[: 1 if array.starts_texture else 2]
            elif array.constant and placement.layout.size:
                queue.fill(self._program.constants[array.symbol], address, placement.layout.reach[1])
        return values

    def _pack(self, values: Values) -> list[tuple[Any, ...]]:
        launches = []
        for entry, grid, shared in self._plan.launches:
            arguments = entry.packer.pack(*[part for each in entry.parameters for part in values[each.name]])
            function = self._program.functions[entry.symbol]
            launches.append((function, grid, entry.block, shared, arguments))
        return launches


def _texture(queue: Queue, address: int, layout: Layout) -> tuple[int, int]:
    """A texture from the aligned address below the array's lowest, and the array's offset in it."""
    if not layout.size:
        return 0, 0
    low, high = layout.reach
    base = (address + low) // TEXTURE_ALIGNMENT * TEXTURE_ALIGNMENT
    elements = (address + high - base) // layout.item_size
    return queue.texture(base, elements, np.dtype(layout.dtype)), (address - base) // layout.item_size


def _result(family: str, outputs: Mapping[str, Any]) -> Any:
    if len(outputs) > 1:
        return _result_type(family, tuple(outputs))(**outputs)
    return next(iter(outputs.values()), None)


@cache
def _result_type(family: str, names: tuple[str, ...]) -> Any:
    return namedtuple(f"{family}_result", names)
