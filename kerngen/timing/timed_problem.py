"""One problem on which variants are timed: the same layouts and data for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from kerngen.arrays.views import Layout
from kerngen.device import Device
from kerngen.runtime.call import Problem
from kerngen.runtime.planning.placement import device_problem
from kerngen.spec.family import Family


@dataclass(frozen=True)
class TimedProblem:
    key: str  # a hash of the family, its axes, the scalars and the layouts
    scalars: Mapping[str, Any]
    sizes: Mapping[str, int]  # those among them that shapes depend on
    layouts: tuple[tuple[str, Layout], ...]
    inputs: Mapping[str, NDArray[Any]] | None = field(repr=False)  # None: seeded, as in a sweep
    inputs_hash: str

    @property
    def key_with_data(self) -> str:
        """A fault is stored under this, so that only a pass on the same data clears it."""
        return self.key + self.inputs_hash

    def runtime_problem(self, family: Family, device: Device) -> Problem:
        return device_problem(family, self.layouts, self.scalars, device)
