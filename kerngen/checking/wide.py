"""Arrays whose elements lie so far apart that 32-bit offsets overflow. Only the emulator has the room."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.arrays.views import Allocation, Layout
from kerngen.backends.emulator.memory import lazy_zeros
from kerngen.backends.protocol import Bounds, Queue
from kerngen.checking.buffers import Buffer
from kerngen.checking.layouts import LaidOutProblem
from kerngen.device import TEXTURE_ALIGNMENT
from kerngen.errors import ArgumentError, DeviceMemoryError, MatrixError
from kerngen.runtime.planning.plan import make_plan
from kerngen.spec.arithmetic import round_up
from kerngen.spec.variant import Variant

_WIDE = 2**31
_MAX_SPAN = 2**39  # bytes of address space, for one array
_MARGIN = 4096


def wide_axes(variant: Variant) -> dict[str, list[int]]:
    """For each array that kernels reach by a pointer and named strides, the axes of those."""
    return {
        name: [axis for axis, stride in enumerate(array.declaration.strides) if stride]
        for name, array in variant.interface.arrays.items()
        if array.declaration.strides and array.declaration.stride_names
        if not (array.texture or array.constant or array.declaration.fill)
    }


def widest_layout(variant: Variant, dense: LaidOutProblem) -> LaidOutProblem | None:
    """The widest that the variant accepts and that its strides' types can hold, if any."""
    layouts = dict(dense.problem.layouts)
    named = {
        name: [at for at in axes if layouts[name].shape[at] > 1]
        for name, axes in wide_axes(variant).items()
        if name in layouts
    }
    named = {name: axes for name, axes in named.items() if axes and layouts[name].size}
    outer = {name: [max(axes, key=layouts[name].strides.__getitem__)] for name, axes in named.items()}
    tried = {dense.problem.layouts}
    for rung in range(5):
        for chosen in named, outer, *({name: axes} for name, axes in outer.items()):
            wide = layouts | {name: _spread(layouts[name], axes, rung) for name, axes in chosen.items()}
            problem = dense.problem._replace(layouts=tuple(wide.items()))
            if problem.layouts in tried or any(each.reach[1] > _MAX_SPAN for each in wide.values()):
                continue
            tried.add(problem.layouts)
            with suppress(ArgumentError, MatrixError):
                plan = make_plan(variant, problem)
                if not plan.copies and plan.workspace_bytes <= 2 * dense.plan.workspace_bytes:
                    return LaidOutProblem("wide", problem, plan, {})
    return None


def _spread(layout: Layout, axes: list[int], rung: int) -> Layout:
    """From a stride that is itself past 2^31 elements, down to a last offset past 2^31 bytes."""
    item, strides = layout.item_size, list(layout.strides)
    unit = round_up(layout.reach[1], TEXTURE_ALIGNMENT)  # whole multiples of it keep the elements apart
    for axis in axes:
        steps = layout.shape[axis] - 1
        reach = (steps * _WIDE * item, 2 * _WIDE * item, _WIDE * item, 2 * _WIDE, _WIDE)[rung]
        strides[axis] += round_up((reach + reach // 8) // steps, unit)
    return layout._replace(strides=tuple(strides))


def buffer_for(name: str, layout: Layout, number: int, writable: bool, guarded: bool) -> Buffer:
    is_wide = layout.reach[1] > _WIDE
    return (WideBuffer if is_wide else Buffer)(name, layout, number, writable, guarded)


class WideBuffer(Buffer):
    """Only the pages of its elements take memory. It is judged by a dense copy of them."""

    def __init__(self, name: str, layout: Layout, number: int, writable: bool, guarded: bool) -> None:
        super().__init__(
            name, Allocation(layout.shape, layout.dtype, "C").layout(False), number, writable, False
        )
        self._wide, self._memory = layout, _mapped(layout)

    @property
    def pointer(self) -> int:
        return int(self._memory.ctypes.data) + _MARGIN

    def upload(self, queue: Queue) -> None:
        self._bytes(self._memory)[...] = self._dense_bytes(self._before)

    def download(self, queue: Queue) -> None:
        self._after = self._before.copy()
        self._dense_bytes(self._after)[...] = self._bytes(self._memory)

    def bounds(self, is_set: bool, counts: NDArray[np.bool_] | bool) -> Bounds:
        inside = self._map(True)
        judged = None if not np.any(counts) else inside if np.all(counts) else self._map(counts)
        place = self._memory.ctypes.data, inside, self.pointer, self._wide.item_size
        return Bounds(self.name, *place, self._writable, is_set, judged)

    def _map(self, of_elements: NDArray[np.bool_] | bool) -> NDArray[np.bool_]:
        marks = _mapped(self._wide)
        self._bytes(marks)[...] = np.asarray(of_elements)[..., None]
        return marks.view(bool)

    def _bytes(self, memory: NDArray[np.uint8]) -> NDArray[Any]:
        return _bytes_in(memory, _MARGIN, self._wide)

    def _dense_bytes(self, memory: NDArray[np.uint8]) -> NDArray[Any]:
        return _bytes_in(memory, self._origin, self.layout)


def _bytes_in(memory: NDArray[np.uint8], origin: int, layout: Layout) -> NDArray[Any]:
    return np.ndarray((*layout.shape, layout.item_size), np.uint8, memory, origin, (*layout.strides, 1))


def _mapped(layout: Layout) -> NDArray[np.uint8]:
    try:
        return lazy_zeros(size := round_up(layout.reach[1], _MARGIN) + 2 * _MARGIN)
    except OSError:  # the system may limit address space
        raise DeviceMemoryError(f"The emulator cannot map {size:,} bytes.") from None
