"""Everything that a variant will do for a problem, as data, or the reason why it cannot."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kerngen.device import MAX_GRID, MAX_THREADS, TEXTURE_ALIGNMENT, Device
from kerngen.errors import ArgumentError, LaunchLimitError, NotAcceptedError
from kerngen.runtime.call import Problem, pack_scalar
from kerngen.runtime.parts import Part
from kerngen.runtime.placement import infer_scalars, measure, temporary_for
from kerngen.runtime.steps import Delegation, OwnStep, planned_steps
from kerngen.runtime.views import Layout, Shape, axes_in, dense_strides
from kerngen.spec.arithmetic import round_up
from kerngen.spec.expression import Scope
from kerngen.spec.interface import MAX_ARRAY_ALIGNMENT, Entry, three_dimensions
from kerngen.spec.variant import Variant, describe


@dataclass(frozen=True)
class Placement:
    """An array argument as kernels see it."""

    layout: Layout
    offset: int | None  # of its temporary in the workspace, if it has one


@dataclass(frozen=True)
class Scratch:
    layout: Layout
    offset: int  # in the workspace


class Step(NamedTuple):
    """One launch."""

    entry: Entry
    grid: Shape
    shared: int  # dynamic, in bytes
    values: Mapping[str, tuple[Any, ...]]  # that differ from the plan's
    parts: Mapping[str, Part]  # that stand in for arrays


@dataclass(frozen=True)
class Plan:
    """Scratch and temporaries lie in one workspace, so that a call gets all of its memory or none."""

    values: Mapping[str, tuple[Any, ...]]  # sizes, strides and `let` values, ready to pack
    arrays: Mapping[str, Placement]
    scratch: Mapping[str, Scratch]
    cleared_bytes: int  # at its start
    scratch_bytes: int
    workspace_bytes: int
    steps: tuple[Step | Delegation, ...]
    is_reserved: bool  # whether `pinned_only` holds

    @property
    def launches(self) -> list[Step]:
        return [step for step in self.steps if isinstance(step, Step)]

    @property
    def delegations(self) -> list[Delegation]:
        return [step for step in self.steps if isinstance(step, Delegation)]


def device_obstacle(variant: Variant, device: Device) -> str | None:
    """Why the variant cannot run on this device at all."""
    scope = {**variant.scope, "device": device}
    for reason, condition in variant.algorithm.requires.items():
        if not condition.holds(scope):
            return reason
    for entry in variant.interface.entries.values():
        if not entry.block_fits:
            return f"a block of {entry.block} is past the limit of {MAX_THREADS} threads, and 64 along z"
        if entry.cluster > 1 and (device.emulated or device.capability < 90):
            return "a cluster of blocks needs a GPU of compute capability 9.0 or later"
        if entry.shared_bytes > device.shared_per_block:
            limit = device.shared_per_block
            return f"{entry.shared_bytes:,} bytes of shared memory are past the limit of {limit:,}"
    return None


def require_device(variant: Variant, device: Device) -> None:
    if obstacle := device_obstacle(variant, device):
        condition, entries = variant.algorithm.requires.get(obstacle), variant.interface.entries.values()
        kind = (
            NotAcceptedError if condition or all(entry.block_fits for entry in entries) else LaunchLimitError
        )
        error = kind(f"{variant.name} cannot run on {device.name}: {obstacle}.")
        error.names = condition.names if condition else None
        raise error


def make_plan(variant: Variant, problem: Problem) -> Plan:
    """Raises `NotAcceptedError` if another variant might do, and `ArgumentError` if none would."""
    interface, algorithm = variant.interface, variant.algorithm
    scalars = infer_scalars(variant, problem, variant.specialised)
    scope = {**variant.scope, **scalars, "device": problem.device}
    sizes = " ".join(f"{name}={value}" for name, value in sorted(scalars.items()))

    def refusal(
        reason: str, names: frozenset[str] | None = None, kind: type[NotAcceptedError] = NotAcceptedError
    ) -> NotAcceptedError:
        error = kind(f"{variant.name} does not accept {sizes or 'this problem'}: {reason}.")
        error.names = names
        return error

    if other := {name: size for name, size in variant.specialised.items() if scalars[name] != size}:
        raise refusal(f"it is specialised on {describe(other)}")
    layouts, temporaries = measure(variant, problem, scalars), {}
    require_device(variant, problem.device)
    for name, layout in layouts.items():
        array = interface.arrays[name]
        if temporary := temporary_for(array, layout, problem, name in problem.aliased):
            layouts[name] = temporaries[name] = layout = temporary
        scope[name] = layout.facts
        for axis, stride in enumerate(array.declaration.strides or ()):
            if stride:
                scope[stride] = layout.strides[axis] // layout.item_size
        if 0 < array.constant < layout.size:
            raise refusal(f"{name} has more than the {array.constant:,} elements of its __constant__ array")
        if array.texture and layout.facts.span + TEXTURE_ALIGNMENT > problem.device.texture_elements:
            raise refusal(
                f"{name} spans more than the {problem.device.texture_elements:,} elements of a texture"
            )

    # A condition is tested as soon as it can be, so that it guards the values that follow.
    untested = dict(algorithm.accepts)
    for value in (None, *algorithm.let):
        if value:
            scope[value] = algorithm.let[value](scope)
        for reason in [reason for reason, condition in untested.items() if condition.names <= scope.keys()]:
            if not untested.pop(reason).holds(scope):
                raise refusal(reason, algorithm.accepts[reason].names)

    workspace = _Workspace()
    scratch, cleared_bytes = _place_scratch(variant, scope, workspace)
    scratch_bytes = workspace.size
    offsets = {name: workspace.reserve(layout.reach[1]) for name, layout in temporaries.items()}
    arrays = {name: Placement(layout, offsets.get(name)) for name, layout in layouts.items()}

    wanted: Iterable[OwnStep | Delegation] = (
        OwnStep(entry, scope, {}) for entry in interface.entries.values()
    )
    if algorithm.plan:
        whole = layouts | {name: placed.layout for name, placed in scratch.items()}
        parts = {name: Part(name, layout._replace(on_host=False)) for name, layout in whole.items()}
        wanted = planned_steps(variant, problem, scope, parts)
    steps: list[Step | Delegation] = []
    for step in wanted:
        if isinstance(step, Delegation):
            steps.append(step)
        elif geometry := _geometry(step, problem.device, refusal):
            own = _packed_values(variant, [step.entry], step.scope) if algorithm.plan else {}
            steps.append(Step(step.entry, *geometry, own, step.parts))

    values = {} if algorithm.plan else _packed_values(variant, interface.entries.values(), scope)
    sizes_in_bytes = cleared_bytes, scratch_bytes, workspace.size
    return Plan(values, arrays, scratch, *sizes_in_bytes, tuple(steps), algorithm.pinned_only.holds(scope))


def _geometry(
    step: OwnStep, device: Device, refusal: Callable[..., NotAcceptedError]
) -> tuple[Shape, int] | None:
    """The grid and the dynamic shared bytes, or None if the launch is skipped."""
    entry, scope, _ = step
    if not entry.when.holds(scope) or min(grid := three_dimensions(entry.grid, scope)) <= 0:
        return None
    if any(extent > limit for extent, limit in zip(grid, MAX_GRID, strict=True)):
        reason = f"a grid of {grid} is past the limit of {MAX_GRID}"
        raise refusal(reason, entry.grid.names | entry.when.names, LaunchLimitError)
    if grid[0] % entry.cluster:
        raise refusal(f"a grid of {grid} is not whole clusters of {entry.cluster}")
    shared = entry.extern_shared.integer(scope) if entry.extern_shared else entry.dynamic_shared_bytes
    if entry.extern_shared and not 0 <= shared <= device.shared_per_block:
        reason = f"{shared:,} bytes of shared memory are past the limit of {device.shared_per_block:,}"
        raise refusal(reason, entry.extern_shared.names | entry.when.names | entry.grid.names)
    return grid, shared


class _Workspace:
    size = 0

    def reserve(self, size: int) -> int:
        offset, self.size = self.size, self.size + round_up(size, TEXTURE_ALIGNMENT)
        return offset


def _place_scratch(variant: Variant, scope: Scope, workspace: _Workspace) -> tuple[dict[str, Scratch], int]:
    """Arrays to be cleared come first, so that one command clears them."""
    placed, cleared_bytes = {}, 0
    for name, array in sorted(
        variant.interface.arrays.items(), key=lambda item: not item[1].declaration.zero
    ):
        if array.declaration.role == "scratch":
            shape = array.declaration.shape.integers(scope)
            if min(shape, default=0) < 0:
                raise ArgumentError(
                    f"The scratch array {name} would have the shape {shape}. Check the sizes."
                )
            strides = dense_strides(shape, array.dtype.size, axes_in("C", len(shape)))
            layout = Layout(array.dtype.name, array.dtype.size, shape, strides, MAX_ARRAY_ALIGNMENT, False)
            placed[name] = Scratch(layout, workspace.reserve(math.prod(shape) * array.dtype.size))
            cleared_bytes = workspace.size if array.declaration.zero else cleared_bytes
    return placed, cleared_bytes


def _packed_values(variant: Variant, entries: Iterable[Entry], scope: Scope) -> dict[str, tuple[Any, ...]]:
    values = {}
    for entry in entries:
        for parameter in entry.parameters:
            if parameter.kind == "scalar" and (name := parameter.name) in scope:
                expression = variant.algorithm.let.get(name)
                value = expression.whole(scope[name], scope) if expression else scope[name]
                values[name] = pack_scalar(name, value, parameter.dtype)
    return values
