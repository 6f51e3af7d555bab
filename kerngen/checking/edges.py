"""The sizes at which kernels tend to break."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from kerngen.checking.layouts import lay_out, shapes_of
from kerngen.device import Device
from kerngen.errors import KerngenError, MatrixError
from kerngen.spec.variant import Variant

Scalars = dict[str, Any]

_MAX_DOUBLINGS = 16
_WARP = 32


def edge_problems(
    variant: Variant, device: Device, small: Mapping[str, int], listed: list[Scalars]
) -> Iterator[list[Scalars]]:
    """For each edge, problems that have it, cheapest first. Other scalars are those of the first listed."""
    steps = _steps(variant)
    edges = {0, 1, *(edge for step in steps for edge in (step - 1, step, step + 1, 2 * step, 2 * step + 1))}
    others = [{**listed[0], **small}, *(listed[0] | dict.fromkeys(small, step) for step in steps), *listed]

    for name in small:
        for shift in sorted(_shifts(variant, others[0], name)):
            for size in sorted(edge + shift for edge in edges if edge + shift >= 0):
                yield [scalars | {name: size} for scalars in others]
        for scalars in others:
            with suppress(KerngenError):  # the variant refuses these other sizes
                if full := _saturation(variant, device, scalars, name, max(steps)):
                    yield [scalars | {name: full + 1}, scalars | {name: 2 * full}]
                break
    yield from ([listed[0] | dict.fromkeys(small, edge)] for edge in sorted(edges) if edge <= max(steps) + 1)


def _steps(variant: Variant) -> list[int]:
    """The tunables' values, and the constants that launches divide sizes by. Or else the block's."""
    algorithm, scope, entries = variant.algorithm, variant.scope, variant.interface.entries.values()
    values = [scope[name] for name in algorithm.tunables]
    blocks = [entry.declaration.block for entry in entries if not entry.block]
    expressions = [*algorithm.let.values(), *algorithm.accepts.values(), *(each.grid for each in entries)]
    constants = [divisor for expression in (*expressions, *blocks) for divisor in expression.divisors()]
    if blocks:  # which change with a size up to a cap, and may end in part of a warp
        values.append(_WARP)
        constants += [cap for expression in (*algorithm.let.values(), *blocks) for cap in expression.caps()]
    for constant in constants:
        if constant.names <= scope.keys():
            with suppress(MatrixError):  # in a branch that this variant never takes
                values.append(constant(scope))
    steps = {value for value in values if isinstance(value, int) and value > 1}
    return sorted(steps or {2, *(entry.threads for entry in entries)})


def limits_of(variant: Variant) -> list[int]:
    """Its steps, and every other whole number that its conditions hold, such as a bound."""
    values: list[Any] = [*_steps(variant)]
    for test in variant.algorithm.accepts.values():
        values += [variant.scope.get(name) for name in test.names]
        values += [node.value for node in ast.walk(test.tree) if isinstance(node, ast.Constant)]
    return sorted({value for value in values if isinstance(value, int) and value > 1})


def _shifts(variant: Variant, scalars: Scalars, name: str) -> set[int]:
    """What to add to an edge to put an extent on it: 2 for an array of n - 2 elements."""
    size, shifts = 1000, {0}
    with suppress(MatrixError):
        shapes, grown = (shapes_of(variant, scalars | {name: size + more}) for more in (0, 1))
        for array, shape in shapes.items():
            shifts |= {size - old for old, new in zip(shape, grown[array], strict=False) if new == old + 1}
    return shifts


def _saturation(variant: Variant, device: Device, scalars: Scalars, name: str, size: int) -> int | None:
    """A size at which a grid that grew has stopped, so that its blocks must step from there on."""
    history: list[dict[str, Any]] = []
    for doublings in range(_MAX_DOUBLINGS):
        plan = next(lay_out(variant, device, scalars | {name: size << doublings}, ("dense",))).plan
        history = [*history[-2:], {step.entry.name: step.grid for step in plan.launches}]
        if len(history) == 3 and any(
            history[0].get(kernel) != history[1].get(kernel) == grid for kernel, grid in history[2].items()
        ):
            return size << doublings - 1
    return None
