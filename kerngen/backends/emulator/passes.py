"""Which code a checked problem runs: the optimised, and where it is cheap or needed the unoptimised too.

The optimiser drops unused reads and local overruns, and gives unset variables a value. It makes a thread that
goes round a barrier look like one that returns. Unoptimised code shows those, but is many times slower.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerngen.backends.emulator.faults import InterpreterFault
from kerngen.backends.emulator.memory import Reach
from kerngen.backends.emulator.program import Kernel
from kerngen.backends.protocol import Extents

# In instructions of a warp.
_SMALL_PROBLEM = 100_000  # of optimised code
_BUDGET = 3_000_000  # of unoptimised code, for all of a variant's small problems
_EXPLAINABLE_PROBLEM = 5_000_000  # of optimised code, that has gone wrong

_MOST_SHARED = 1 << 18  # that addresses have room for. Unoptimised code keeps unused arrays


@dataclass
class Passes:
    """The state of one emulator, which its functions consult."""

    is_checked: bool
    is_unoptimised: bool = False
    has_fallen_back: bool = False  # to optimised code, for lack of the other
    steps: int = 0
    budget: int = _BUDGET

    def start_variant(self) -> None:
        self.budget = _BUDGET

    def examine(self, attempt: Callable[[], str | None], is_first: bool) -> str | None:
        """`attempt` runs a problem afresh, and returns what is wrong with its outputs or raises a fault.

        Only the first layout of a problem gets unoptimised code without cause.
        """
        while True:
            try:
                complaint = self._run(attempt, False)
            except InterpreterFault as fault:
                if fault.steps + self.steps > _EXPLAINABLE_PROBLEM:
                    raise
                self._run(attempt, True)  # whose fault has the better lines
                if self.has_fallen_back or not fault.excuse:
                    raise
                fault.excuse()
            else:
                break
        if complaint and self.steps <= _EXPLAINABLE_PROBLEM:
            self._run(attempt, True)
        elif is_first and self.budget > 0 and self.steps <= _SMALL_PROBLEM:
            complaint = self._run(attempt, True)
            self.budget -= self.steps
        return complaint

    def _run(self, attempt: Callable[[], str | None], is_unoptimised: bool) -> str | None:
        self.is_unoptimised, self.has_fallen_back, self.steps = is_unoptimised, False, 0
        try:
            return attempt()
        finally:
            self.is_unoptimised = False


@dataclass(frozen=True)
class Function:
    """A kernel's optimised code, and then its unoptimised code if it has any."""

    kernels: Sequence[Kernel]
    passes: Passes

    def __call__(self, grid: Extents, block: Extents, shared: int, arguments: bytes, reach: Reach) -> None:
        kernel, passes = self.kernels[0], self.passes
        kernel.require_limits(grid, block, shared)
        if passes.is_unoptimised:
            if len(self.kernels) > 1 and self.kernels[1].image.dynamic_start + shared <= _MOST_SHARED:
                kernel = self.kernels[1]
            else:
                passes.has_fallen_back = True
        passes.steps += kernel.run(
            grid, block, shared, arguments, reach, passes.is_checked, not passes.is_unoptimised
        )
