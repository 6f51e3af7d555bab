"""A problem's arrays on the device, inside guard zones, for one variant after another."""

import struct
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.backends.protocol import Context, Program, Queue
from kerngen.checking.buffers import make_buffers
from kerngen.runtime.call import Problem
from kerngen.runtime.planning.plan import Plan
from kerngen.runtime.records.builder import record_problem
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.family import Family
from kerngen.spec.variant import Variant
from kerngen.timing.stopwatch import Copy

_DIGEST, _THREADS = Path(__file__).with_name("digest.cu"), 256
_NAN_BYTE = 0xFF


class DeviceArrays:
    """Making one touches only the host. After `upload`, it lasts as long as that queue."""

    def __init__(
        self,
        family: Family,
        problem: Problem,
        arguments: Mapping[str, Any],
        context: Context,
        selector: Selector,
    ) -> None:
        self._roles, self._problem, self._arguments = family.array_roles, problem, arguments
        self._context, self._selector, self._loader = context, selector, selector.loader
        self.buffers = make_buffers(dict(problem.layouts), self._roles, arguments, guarded=True)
        self._resets: dict[str, Copy] = {}

    def upload(self, queue: Queue) -> None:
        self._queue, self._workspace, self._workspace_bytes = queue, 0, 0
        self._totals = queue.allocate(8 * len(self.buffers) + 8)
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

    def work(self, variant: Variant, program: Program, plan: Plan) -> Callable[[], None]:
        """Queues what a call would. Raises `DeviceMemoryError` if its scratch cannot be had."""
        given = self._problem, self._arguments
        record = record_problem(self._selector, self._context, variant, program, plan, *given)
        if record.workspace_bytes > self._workspace_bytes:
            self._workspace = self._queue.allocate(record.workspace_bytes)
            self._workspace_bytes = record.workspace_bytes
        row = record.row_for([buffer.pointer for buffer in self.buffers.values()])
        return partial(record.enqueue, self._queue, row, self._workspace)

    def run_afresh(self, work: Callable[[], None]) -> dict[str, int]:
        """With nothing left of an earlier run. Returns a hash of each buffer, guard zones included."""
        queue, context = self._queue, self._context
        for reset in self._resets.values():
            queue.copy(*reset)
        if self._workspace:
            queue.clear(self._workspace, self._workspace_bytes, _NAN_BYTE)
        work()

        totals, digest = np.empty(8 * len(self.buffers), np.uint8), self._loader.helper(_DIGEST, context)
        queue.clear(self._totals, totals.size)
        grid = context.device.multiprocessors, 1, 1
        for number, buffer in enumerate(self.buffers.values()):
            address, size = buffer.extent
            arguments = struct.pack("=QqQ", address, size // 8, self._totals + 8 * number)
            queue.launch(context.launcher(digest, grid, (_THREADS, 1, 1), 0), arguments)
        queue.download(totals, self._totals)
        return dict(zip(self.buffers, totals.view(np.uint64).tolist(), strict=True))

    def download(self, names: Iterable[str]) -> None:
        for name in names:
            self.buffers[name].download(self._queue)

    def restore_inputs(self) -> None:
        for buffer in self.buffers.values():
            buffer.upload(self._queue)
