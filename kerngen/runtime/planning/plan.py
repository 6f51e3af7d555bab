"""Everything that a variant will do for a problem, as data, or the reason why it cannot."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.views import Allocation, Layout, Shape
from kerngen.device import MAX_GRID, TEXTURE_ALIGNMENT
from kerngen.errors import ArgumentError, LaunchLimitError, NotAcceptedError
from kerngen.runtime.call import Problem
from kerngen.runtime.planning.fallback import Fallback
from kerngen.runtime.planning.images import image_obstacle, image_of
from kerngen.runtime.planning.limits import BLOCK_LIMIT, names_in, require_device, resident_blocks
from kerngen.runtime.planning.outline import outline_of, passed_scalars
from kerngen.runtime.planning.placement import infer_scalars, measure, see, temporary_for
from kerngen.runtime.planning.steps import Delegation, planned_steps
from kerngen.runtime.planning.values import computed_values, fill_element, packed_values
from kerngen.spec.arithmetic import round_up
from kerngen.spec.dtypes import DTYPES, DType
from kerngen.spec.expression import Expression, Scope
from kerngen.spec.interface import Array, Entry, block_fits, three_dimensions
from kerngen.spec.variant import Variant, describe
from kerngen.symbolic import example


class Placement(NamedTuple):
    """An array argument as kernels see it."""

    layout: Layout
    offset: int | None  # of its temporary in the workspace, if it has one


class Scratch(NamedTuple):
    dtype: DType
    shape: Shape
    size: int  # in bytes
    offset: int  # in the workspace

    @property
    def layout(self) -> Layout:
        return Allocation(self.shape, self.dtype.name, "C").layout(on_host=False)


class Step(NamedTuple):
    """One launch."""

    entry: Entry
    grid: Shape
    shared: int  # dynamic, in bytes
    values: Mapping[str, tuple[Any, ...]]  # that differ from the plan's
    parts: Mapping[str, ArrayPart]  # that stand in for arrays
    block: Shape


@dataclass(slots=True)
class Plan:
    """Temporaries and scratch lie in one workspace, so that a call gets all of its memory or none."""

    values: Mapping[str, tuple[Any, ...]]  # sizes, strides and `let` values, ready to pack
    arrays: Mapping[str, Placement]
    scratch: Mapping[str, Scratch]  # with the tables of pointers
    fills: Mapping[str, bytes]  # one element of each array that starts at another value than 0
    scratch_bytes: int
    workspace_bytes: int
    callees_offset: int  # where the workspace of the variants that it calls begins
    steps: Sequence[Step | Delegation]
    fallback: Fallback | None
    is_reserved: bool  # whether `pinned_only` holds

    @property
    def copies(self) -> set[str]:
        """The arrays that go through a temporary."""
        return {name for name, (_, offset) in self.arrays.items() if offset is not None}

    @property
    def needs_scratch(self) -> bool:
        """Or may, for the families that it calls."""
        return bool(self.scratch_bytes or self.has_callees)

    @property
    def has_callees(self) -> bool:
        return bool(self.fallback or self.delegations)

    @property
    def launches(self) -> list[Step]:
        return [step for step in self.steps if isinstance(step, Step)]

    @property
    def delegations(self) -> list[Delegation]:
        return [step for step in self.steps if isinstance(step, Delegation)]

    def as_seen(self, problem: Problem, names: Iterable[str]) -> Problem:
        """With these arrays as its kernels see them: within their reach, and no two in the same memory."""
        layouts = tuple([(name, self.arrays[name].layout._replace(on_host=False)) for name in names])
        return problem._replace(layouts=layouts, aliased=())


def make_plan(variant: Variant, problem: Problem) -> Plan:
    """Raises `NotAcceptedError` if another variant might do, and `ArgumentError` if none would."""
    planner, algorithm = _Planner(variant, problem), variant.algorithm
    layouts, staged = planner.lay_out()
    planner.work_out_values()

    arrays, start, scope = {}, 0, planner.scope
    for name, layout in layouts.items():
        arrays[name] = Placement(layout, start if name in staged else None)
        start += round_up(layout.reach[1], TEXTURE_ALIGNMENT) if name in staged else 0
    scratch, end = planner.place_scratch(start)
    steps = planner.steps(layouts, scratch)
    for name, count in planner.tables.items():
        scratch[name] = Scratch(DTYPES["uint64"], (count,), 8 * count, end)
        end += round_up(8 * count, TEXTURE_ALIGNMENT)

    # A fallback runs last, so it reuses all the scratch that it is not handed.
    callees_offset, fallback = end, planner.outline.fallback
    if fallback and not algorithm.plan:
        handed = (round_up(scratch[name].size, TEXTURE_ALIGNMENT) for name in fallback.handed)
        callees_offset = start + sum(handed)
    return Plan(
        steps=steps,
        fallback=fallback,
        values=packed_values(planner.outline.passed, algorithm.let, scope),
        arrays=arrays,
        scratch=scratch,
        fills={name: fill_element(name, dtype, fill, scope) for name, dtype, fill in planner.outline.fills},
        scratch_bytes=end - start,
        workspace_bytes=end,
        callees_offset=callees_offset,
        is_reserved=algorithm.pinned_only.holds(scope),
    )


class _Planner:
    """Each stage adds to `scope` what the next one needs, or refuses the problem."""

    def __init__(self, variant: Variant, problem: Problem) -> None:
        self._variant, self._problem, self._device = variant, problem, problem.device
        self.outline = outline_of(variant, problem.device)
        self._scalars = infer_scalars(variant, problem, self.outline.specialised)
        self.scope = self.outline.scope | self._scalars
        self.tables: dict[str, int] = {}  # the most pointers that each holds at any step

    def lay_out(self) -> tuple[dict[str, Layout], set[str]]:
        """The arguments as kernels will see them, and the names of those that are temporaries."""
        variant, problem = self._variant, self._problem
        for name, size in self.outline.specialised.items():
            if self._scalars[name] != size:
                other = {key: n for key, n in self.outline.specialised.items() if self._scalars[key] != n}
                raise self._refusal(f"it is specialised on {describe(other)}")
        for name in variant.definition.optional:
            if not variant.interface.arrays[name].is_optional and name not in dict(problem.layouts):
                raise self._refusal(f"it needs the array '{name}'", self._names_of(name))
        layouts, staged = measure(variant, problem, self.scope), set()
        seen = variant.algorithm.planning_names
        if not self.outline.can_run:
            require_device(variant, self._device)
        for name, layout in layouts.items():
            array = variant.interface.arrays[name]
            if temporary := temporary_for(array, layout, problem, name in problem.aliased):
                layouts[name] = layout = temporary
                staged.add(name)
            see(self.scope, name, array.declaration, layout, name in seen)
            if (array.constant or array.texture) and (reason := self._misfit(name, array, layout)):
                raise self._refusal(reason, self._names_of(name))
        return layouts, staged

    def _misfit(self, name: str, array: Array, layout: Layout) -> str | None:
        """Why an array does not fit its texture or its constant memory."""
        if array.sampling:
            obstacle = image_obstacle(image_of(array, array.sampling, layout))
            return obstacle and f"{name} cannot be a texture, since {obstacle}"
        if array.constant and array.constant < layout.size:
            return f"{name} has more than the {array.constant:,} elements of its __constant__ array"
        if array.texture and layout.facts.span + TEXTURE_ALIGNMENT > (most := self._device.texture_elements):
            return f"{name} spans more than the {most:,} elements of a texture"
        return None

    def _names_of(self, name: str) -> frozenset[str]:
        declared = self._variant.algorithm.arrays[name]
        return names_in(declared.shape, declared.texture, declared.constant) | {name}

    def work_out_values(self) -> None:
        for values, tests in self.outline.formulas.stages:
            values.add_to(self.scope)
            for reason, test in tests.items():
                if not test.holds(self.scope):
                    raise self._refusal(reason, test.names)

    def place_scratch(self, end: int) -> tuple[dict[str, Scratch], int]:
        """From this offset on, with the one at which it ends. What a fallback is handed comes first."""
        placed: dict[str, Scratch] = {}
        if not self.outline.scratch:
            return placed, end
        shapes = self.outline.formulas.scratch_shapes.integers(self.scope)
        declared = [*zip(self.outline.scratch, shapes, strict=True)]
        if fallback := self.outline.fallback:
            declared.sort(key=lambda item: item[0][0] not in fallback.handed)
        for (name, array), shape in declared:
            if any(extent < 0 for extent in shape):
                raise ArgumentError(
                    f"The scratch array {name} would have the shape {shape}. Check the sizes."
                )
            size = 0 if array.declaration.optional else math.prod(shape) * array.dtype.size
            placed[name] = Scratch(array.dtype, shape, size, end)
            end += round_up(size, TEXTURE_ALIGNMENT)
        return placed, end

    def steps(self, layouts: Mapping[str, Layout], scratch: Mapping[str, Scratch]) -> list[Step | Delegation]:
        steps: list[Step | Delegation] = []
        variant = self._variant
        if not variant.algorithm.plan:
            launched = self.outline.formulas.launched.holds(self.scope)
            for entry in compress(self.outline.entries, launched):
                if entry and (launch := self._launch(entry, self.scope, {})):
                    steps.append(launch)
                    self._reserve_tables(launch, layouts, scratch)
            return steps
        wholes = {**layouts, **{name: placed.layout for name, placed in scratch.items()}}
        parts = {
            name: ArrayPart(
                name, layout._replace(on_host=False), 0, variant.algorithm.arrays[name].role != "in"
            )
            for name, layout in wholes.items()
        }
        for step in planned_steps(variant, self._problem, self.scope, parts):
            if isinstance(step, Delegation):
                steps.append(step)
            elif step.entry.when.holds(step.scope) and (
                own := self._launch(step.entry, step.scope, step.parts)
            ):
                values = packed_values(passed_scalars([step.entry]), variant.algorithm.let, step.scope)
                steps.append(own._replace(values={**values, **own.values}))
                self._reserve_tables(own, layouts, scratch)
        return steps

    def _launch(self, entry: Entry, scope: Scope, parts: Mapping[str, ArrayPart]) -> Step | None:
        """None if the grid or the block is empty."""
        x, y, z = grid = three_dimensions(entry.grid, scope)
        if x <= 0 or y <= 0 or z <= 0:
            return None
        if (block := entry.block) is None:
            block = three_dimensions(entry.declaration.block, scope)
            if any(extent <= 0 for extent in block):
                return None
            if not block_fits(block):
                raise self._launch_refusal(
                    entry, f"a block of {block} is past {BLOCK_LIMIT}", LaunchLimitError
                )
        if any(map(operator.gt, grid, MAX_GRID)):
            reason = f"a grid of {grid} is past the limit of {MAX_GRID}"
            raise self._launch_refusal(entry, reason, LaunchLimitError)
        if grid[0] % entry.cluster:
            reason = f"a grid of {grid} is not whole clusters of {entry.cluster}"
            raise self._launch_refusal(entry, reason, causes=[entry.declaration.cluster])
        shared = entry.extern_shared.integer(scope) if entry.extern_shared else entry.dynamic_shared_bytes
        if entry.extern_shared and not 0 <= shared <= (limit := self._device.shared_per_block):
            reason = f"{shared:,} bytes of shared memory are past the limit of {limit:,}"
            raise self._launch_refusal(entry, reason, causes=[entry.extern_shared])
        if entry.is_cooperative:
            self._require_resident(entry, x * y * z, math.prod(block), max(shared, entry.shared_bytes))
        return Step(
            entry, grid, shared, computed_values(entry, scope) if entry.computed else {}, parts, block
        )

    def _require_resident(self, entry: Entry, blocks: int, threads: int, shared: int) -> None:
        if (most := resident_blocks(self._device, threads, shared)) is not None and blocks > most:
            reason = (
                f"all {example(blocks):,} blocks of a cooperative grid must run at once, but "
                f"{self._device.name} has room for {example(most):,} at most. "
                "Size the grid by device.multiprocessors"
            )
            kernel = entry.declaration
            causes = [kernel.block, kernel.cooperative, kernel.dynamic_shared, *kernel.shared_expressions]
            raise self._launch_refusal(entry, reason, causes=causes)

    def _reserve_tables(
        self, step: Step, layouts: Mapping[str, Layout], scratch: Mapping[str, Scratch]
    ) -> None:
        for table in step.entry.tables:
            name = table.name
            shape = (step.parts[name] if name in step.parts else layouts.get(name) or scratch[name]).shape
            if not shape:
                raise step.entry.declaration.place.error(f"{name} has no axis along which to take pointers.")
            self.tables[table.key] = max(self.tables.get(table.key, 0), shape[0])

    def _launch_refusal(
        self,
        entry: Entry,
        reason: str,
        kind: type[NotAcceptedError] = NotAcceptedError,
        causes: Sequence[Expression | None] = (),
    ) -> NotAcceptedError:
        block = None if entry.block else entry.declaration.block  # an empty one would have been skipped
        return self._refusal(reason, names_in(entry.grid, entry.when, block, *causes), kind)

    def _refusal(
        self,
        reason: str,
        names: frozenset[str] | None = None,
        kind: type[NotAcceptedError] = NotAcceptedError,
    ) -> NotAcceptedError:
        sizes = " ".join(f"{name}={example(value)}" for name, value in sorted(self._scalars.items()))
        error = kind(f"{self._variant.name} does not accept {sizes or 'this problem'}: {reason}.")
        error.names = names
        return error
