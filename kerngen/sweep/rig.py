"""A workload's arrays on the device, inside guard zones, for one variant after another."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from kerngen.backends.protocol import Program, Queue
from kerngen.runtime.call import Call, Problem, Site
from kerngen.runtime.launch import Launch, Routine, checked_values
from kerngen.runtime.loader import Loader
from kerngen.runtime.plan import Plan
from kerngen.spec.family import Family
from kerngen.spec.variant import Variant
from kerngen.sweep.buffers import Buffer
from kerngen.sweep.stopwatch import Copy

_NAN_BYTE = 0xFF


class Rig:
    """Making one touches only the host. After `mount`, it lasts as long as that queue."""

    def __init__(self, family: Family, problem: Problem, arguments: Mapping[str, Any], site: Site) -> None:
        self._roles, self._problem, self._arguments, self._site = family.array_roles, problem, arguments, site
        self.buffers: dict[str, Buffer] = {}
        for number, (name, layout) in enumerate(problem.layouts):
            buffer = self.buffers[name] = Buffer(
                name, layout, number, self._roles[name] != "in", guarded=True
            )
            if name in arguments:
                buffer.initial[...] = arguments[name]
        self._resets: dict[str, Copy] = {}

    def mount(self, queue: Queue, workspace_bytes: int) -> None:
        self._queue, self._workspace_bytes = queue, workspace_bytes
        self._workspace = queue.allocate(workspace_bytes) if workspace_bytes else 0
        for name, buffer in self.buffers.items():
            buffer.upload(queue)
            address, size = buffer.extent
            if self._roles[name] != "in":
                queue.copy(spare := queue.allocate(size), address, size)
                self._resets[name] = address, spare, size

    @property
    def resets(self) -> list[Copy]:
        """Of what a call both reads and changes."""
        return [reset for name, reset in self._resets.items() if self._roles[name] == "inout"]

    def work(self, variant: Variant, program: Program, plan: Plan, loader: Loader) -> Callable[[], None]:
        """Queues all that a call of the variant would."""
        views = {name: buffer.view for name, buffer in self.buffers.items()}
        call = Call(views, dict(self._arguments), self._site, self._problem)
        routine = Routine(variant, program, plan, self._site.context)
        launch = Launch(routine, call, checked_values(variant, plan, call.scalars), loader)
        return partial(routine.enqueue_in, self._queue, launch.values, launch.stagers, self._workspace)

    def run_afresh(self, work: Callable[[], None]) -> None:
        """With nothing left of an earlier run. The buffers then hold the outcome."""
        for reset in self._resets.values():
            self._queue.copy(*reset)
        if self._workspace:
            self._queue.clear(self._workspace, self._workspace_bytes, _NAN_BYTE)
        work()
        for buffer in self.buffers.values():
            buffer.download(self._queue)

    def restore_inputs(self) -> None:
        for buffer in self.buffers.values():
            buffer.upload(self._queue)
