"""Which code a checked problem runs: the optimised, and where it is cheap or needed the unoptimised too.

The optimiser drops unused reads and local overruns, and gives unset variables a value. It makes a thread that
goes round a barrier look like one that returns. Unoptimised code shows those, but is many times slower.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kerngen.backends.emulator.core import Kind
from kerngen.backends.emulator.faults import InterpreterFault
from kerngen.backends.emulator.memory import Reach
from kerngen.backends.emulator.program import Kernel
from kerngen.backends.protocol import Extents
from kerngen.c_text import without_text
from kerngen.compiler.unit import SOURCE_NAME

# In instructions of a warp.
_SMALL_PROBLEM = 100_000  # of optimised code
_FIRST_PROBLEM = 400_000  # the same, for a variant's smallest
_BUDGET = 3_000_000  # of unoptimised code, for all of a variant's small problems
_EXPLAINABLE_PROBLEM = 5_000_000  # of optimised code, that has gone wrong

_SUBSCRIPTS = re.compile(r"\]\s*\[")
_POINTER = re.compile(r"[(,=]\s*&|\*\s*[)>]|\)\s*\[")

_MOST_SHARED = 1 << 18  # that addresses have room for. Unoptimised code keeps unused arrays


class Turn(NamedTuple):
    """One layout of a problem."""

    number: int
    layouts: int  # that the problem has
    outgrows: Callable[[str], bool]  # whether this kernel's grid can be too large to run all at once


@dataclass
class Passes:
    """The state of one emulator, which its functions consult."""

    is_checked: bool
    is_unoptimised: bool = False
    has_fallen_back: bool = False  # to optimised code, for lack of the other
    steps: int = 0
    budget: int = _BUDGET
    source: str = ""

    def start_variant(self, source: str, allowed: frozenset[str]) -> None:
        self.budget, self.source = _BUDGET, source

    def examine(self, attempt: Callable[[], str | None], turn: Turn) -> str | None:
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
                if self.has_fallen_back or not (fault.excuse and fault.excuse()):
                    raise
            else:
                break
        if complaint and self.steps <= _EXPLAINABLE_PROBLEM:
            self._run(attempt, True)
        elif not complaint and not turn.number and self._can_afford_more():
            complaint = self._run(attempt, True)
            self.budget -= self.steps
        return complaint

    def _can_afford_more(self) -> bool:
        """A variant's smallest problem may be large."""
        return self.budget > 0 and self.steps <= (_SMALL_PROBLEM if self.budget < _BUDGET else _FIRST_PROBLEM)

    def _run(self, attempt: Callable[[], str | None], is_unoptimised: bool) -> str | None:
        while True:
            self.is_unoptimised, self.has_fallen_back, self.steps = is_unoptimised, False, 0
            try:
                return attempt()
            except InterpreterFault as fault:
                is_innocent = fault.kind == Kind.BAD_SUBSCRIPT and not self._is_subscript(fault)
                if not (is_innocent and fault.excuse and fault.excuse()):
                    raise
            finally:
                self.is_unoptimised = False

    def _is_subscript(self, fault: InterpreterFault) -> bool:
        """Whether its statement has `a[i][j]`, and no address or cast by which to leave a row."""
        lines = [line for chain in fault.sites.values() for line in chain]
        for file, line in lines[:1]:
            with suppress(OSError):
                text = self.source if file == SOURCE_NAME else Path(file).read_text("utf-8", "replace")
                rest = "\n".join(without_text(text).split("\n")[line - 1 :])
                statement = re.split(r";\W*$", rest, maxsplit=1, flags=re.M)[0]
                return bool(_SUBSCRIPTS.search(statement)) and not _POINTER.search(statement)
        return False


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
            grid, block, shared, arguments, reach, passes.is_checked, kernel is self.kernels[0]
        )
