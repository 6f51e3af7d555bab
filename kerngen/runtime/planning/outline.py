"""What planning needs to know of a variant, worked out once for all problems."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from kerngen.device import Device
from kerngen.runtime.planning.fallback import fallback_of
from kerngen.runtime.planning.limits import device_obstacle
from kerngen.spec.batch import Batch, NamedBatch
from kerngen.spec.dtypes import DType
from kerngen.spec.expression import Expression
from kerngen.spec.family import Algorithm
from kerngen.spec.interface import Entry
from kerngen.spec.variant import Variant

_KEPT = 1024


class Passed(NamedTuple):
    """A scalar that kernels take."""

    name: str
    dtypes: list[DType]
    low: int  # whole numbers from here to `high` fit each of those types as they are
    high: int


class Formulas:
    """An algorithm's expressions that depend on the problem, in the batches in which they are needed."""

    def __init__(self, algorithm: Algorithm) -> None:
        arrays, kernels = algorithm.arrays.values(), algorithm.kernels.values()
        self.shapes = Batch(array.shape for array in arrays if array.role != "scratch")
        self.scratch_shapes = Batch(array.shape for array in arrays if array.role == "scratch")
        self.launched = Batch(kernel.when for kernel in kernels)

        # Each condition is tested as soon as it can be, so that it guards the values that follow.
        self.stages: list[tuple[NamedBatch, dict[str, Expression]]] = []  # values, then tests by reason
        untested, unknown, values = dict(algorithm.accepts), set(algorithm.let), {}
        for name in (None, *algorithm.let):
            if name:
                values[name] = algorithm.let[name]
                unknown.remove(name)
            due = [reason for reason, test in untested.items() if unknown.isdisjoint(test.names)]
            if due or not unknown:
                self.stages.append((NamedBatch(values), {reason: untested.pop(reason) for reason in due}))
                values = {}


formulas_of = lru_cache(_KEPT)(Formulas)


class Outline:
    def __init__(self, variant: Variant, device: Device) -> None:
        algorithm, interface = variant.algorithm, variant.interface
        self.formulas = formulas_of(algorithm)
        self.scope, self.specialised = {**variant.scope, "device": device}, variant.specialised
        self.can_run = device_obstacle(variant, device) is None
        self.fallback = fallback_of(variant)
        self.scratch = [item for item in interface.arrays.items() if item[1].declaration.role == "scratch"]
        self.fills = [
            (name, array.dtype, array.declaration.fill)
            for name, array in interface.arrays.items()
            if array.declaration.fill and not array.declaration.zero
        ]
        self.entries = [interface.entries.get(name) for name in algorithm.kernels]  # None if it is omitted
        self.passed = [] if algorithm.plan else passed_scalars(interface.entries.values())


outline_of = lru_cache(_KEPT)(Outline)


def passed_scalars(entries: Iterable[Entry]) -> list[Passed]:
    types: dict[str, list[DType]] = {}
    for entry in entries:
        for parameter in entry.given:
            is_passed = parameter.kind == "scalar" and not parameter.value
            if is_passed and parameter.dtype not in types.setdefault(parameter.name, []):
                types[parameter.name].append(parameter.dtype)
    return [Passed(name, dtypes, *_common_range(dtypes)) for name, dtypes in types.items()]


def _common_range(dtypes: list[DType]) -> tuple[int, int]:
    if not all(dtype.is_integer for dtype in dtypes):
        return 0, -1
    return max(dtype.range[0] for dtype in dtypes), min(dtype.range[-1] for dtype in dtypes)
