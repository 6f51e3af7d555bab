"""Ask an algorithm's `plan` function for its steps, and hold them to the YAML."""

import copy
import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from kerngen.arrays.parts import ArrayPart
from kerngen.errors import MatrixError, suggest
from kerngen.runtime.call import Problem
from kerngen.runtime.functions import Functions, as_guest
from kerngen.runtime.planning.placement import see, temporary_for
from kerngen.spec.document import Node
from kerngen.spec.expression import Scope
from kerngen.spec.family import Algorithm
from kerngen.spec.interface import Entry
from kerngen.spec.variant import Variant
from kerngen.symbolic import active_trace

MAX_STEPS = 100_000


class OwnStep(NamedTuple):
    """A launch of one of the variant's kernels."""

    entry: Entry
    scope: Scope  # as this step has changed it
    parts: Mapping[str, ArrayPart]


class Delegation(NamedTuple):
    """A call of a family."""

    family: str
    keywords: tuple[tuple[str, Any], ...]  # flags and scalars
    parts: Mapping[str, ArrayPart]
    origin: Node


def planned_steps(
    variant: Variant, problem: Problem, scope: Scope, arrays: Mapping[str, ArrayPart]
) -> Iterator[OwnStep | Delegation]:
    node, functions = variant.algorithm.plan, _functions(variant.algorithm)
    assert node
    if trace := active_trace():  # since the function is promised real integers
        trace.abandon()
    with as_guest(node):
        function, given = functions.load(node), functions.taken(node, {**scope, **arrays})
        with functions.blamed(node, "raised"):
            # A generator may change one dict from step to step.
            steps = list(map(copy.copy, islice(function(**given), MAX_STEPS + 1)))
    if len(steps) > MAX_STEPS:
        raise step_error(node, f"more than the limit of {MAX_STEPS:,} steps")

    for step in steps:
        if not isinstance(step, Mapping) or ("kernel" in step) == ("family" in step):
            raise step_error(node, f"{step!r}, but a step is a dict with either 'kernel' or 'family'")
        parts = {name: value for name, value in step.items() if isinstance(value, ArrayPart)}
        for part in parts.values():
            if (array := variant.interface.arrays[part.name]).texture or array.constant:
                raise step_error(node, f"a part of {part.name}, which is in a texture or constant memory")
        others = {name: value for name, value in step.items() if name not in (*parts, "kernel", "family")}
        if "family" in step:
            yield Delegation(str(step["family"]), tuple(others.items()), parts, node)
        elif (name := str(step["kernel"])) in variant.interface.entries:
            changed = _changed_scope(variant, node, scope, others, _part_facts(variant, node, problem, parts))
            own = OwnStep(variant.interface.entries[name], changed, parts)
            _check_room(variant, node, own, arrays)
            yield own
        elif name not in variant.interface.omitted:
            raise step_error(node, f"the unknown kernel '{name}'", suggest(name, variant.interface.entries))


def step_error(node: Node, given: str, advice: str = "") -> MatrixError:
    return node.place.error(f"{node.value} gave {given}. {advice}".rstrip())


@lru_cache(256)
def _functions(_: Algorithm) -> Functions:
    """One for each reading of the matrix, so that a reload runs the file again."""
    return Functions(MatrixError)


def _part_facts(
    variant: Variant, node: Node, problem: Problem, parts: Mapping[str, ArrayPart]
) -> dict[str, Any]:
    """What expressions see of the parts that stand in for a kernel's arrays."""
    facts: dict[str, Any] = {}
    for name, part in parts.items():
        if (array := variant.interface.arrays.get(name)) is None or array.texture or array.constant:
            raise step_error(
                node, f"a part for '{name}', which is not an array that kernels have a pointer to"
            )
        if not part.writable and array.declaration.role != "in":
            raise step_error(node, f"a part of the input {part.name} for {name}, which kernels may write")
        plain = replace(array, declaration=replace(array.declaration, fill=None))
        if part.layout.dtype != array.dtype.name or temporary_for(plain, part.layout, problem, aliased=False):
            raise step_error(node, f"a part of {part.name} for {name}, which declares another type or layout")
        see(facts, name, array.declaration, part.layout)
    return facts


def _check_room(variant: Variant, node: Node, step: OwnStep, arrays: Mapping[str, ArrayPart]) -> None:
    """Each of the kernel's arrays must be as large as its shape is at this step."""
    for name in arrays.keys() & {parameter.name for parameter in step.entry.given}:
        declared, part = variant.algorithm.arrays[name], step.parts.get(name, arrays[name])
        shape = declared.shape.integers(step.scope)
        needed = zip(shape, part.shape, strict=False) if declared.strides else [(math.prod(shape), part.size)]
        if any(wanted > room for wanted, room in needed) and (part.size or not declared.optional):
            raise step_error(node, f"a step at which {name} has the shape {part.shape}, but needs {shape}")


def _changed_scope(
    variant: Variant, node: Node, scope: Scope, given: Mapping[str, Any], facts: Mapping[str, Any]
) -> Scope:
    """The `let` values that the step does not give are worked out again."""
    algorithm = variant.algorithm
    known = [name for name in (*algorithm.scalars, *algorithm.let) if name not in variant.specialised]
    changed = {**scope, **facts}
    for name, value in given.items():
        if name not in known:
            raise step_error(node, f"'{name}', which is not a scalar or a 'let' value", suggest(name, known))
        if not isinstance(value, numbers.Complex):
            raise step_error(node, f"{name}={value!r}, which is not a number")
        changed[name] = int(value) if isinstance(value, numbers.Integral) else value
    for name, expression in algorithm.let.items():
        if name not in given:
            changed[name] = expression(changed)
    return changed
