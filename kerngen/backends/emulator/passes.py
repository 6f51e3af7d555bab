"""The runs of a checked problem: optimised and unoptimised code, and several orders of blocks and warps.

The optimiser drops unused reads and local overruns, and gives unset variables a value. It makes a thread that
goes round a barrier look like one that returns. Unoptimised code shows those, but is many times slower.

Races show in any order, unless atomics or flags decide what is ordered. So the layouts of a problem take the
orders in turn, and only a kernel that has those gets runs for the sake of an order.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

from kerngen.backends.emulator.core import ALLOWANCES, Kind, Order
from kerngen.backends.emulator.faults import InterpreterFault
from kerngen.backends.emulator.memory import Reach
from kerngen.backends.emulator.program import Checks, Kernel
from kerngen.backends.protocol import Extents
from kerngen.c_text import without_text
from kerngen.compiler.unit import SOURCE_NAME

Attempt = Callable[[], str | None]  # runs a problem afresh, and returns what is wrong with its outputs

# In instructions of a warp.
_SMALL_PROBLEM = 100_000  # of optimised code
_FIRST_PROBLEM = 400_000  # the same, for a variant's smallest
_BUDGET = 3_000_000  # of unoptimised code, for all of a variant's small problems
_ORDER_BUDGET = 1_000_000  # of runs for the sake of an order
_EXPLAINABLE_PROBLEM = 5_000_000  # of optimised code, that has gone wrong

_SUBSCRIPTS = re.compile(r"\]\s*\[")
_POINTER = re.compile(r"[(,=]\s*&|\*\s*[)>]|\)\s*\[")

_NEAR_BYTES = 1 << 25  # so that a wide array is never scanned whole
_MOST_SHARED = 1 << 18  # that addresses have room for. Unoptimised code keeps unused arrays

_ORDER_NOTES = {
    Order.BACKWARD: "That happens when blocks and warps run last to first, and not in order.",
    Order.SHUFFLED: "That happens when blocks and warps take turns at random, and not in order.",
}


class Turn(NamedTuple):
    """One layout of a problem."""

    number: int
    layouts: int  # that the problem has
    outgrows: Callable[[str], bool]  # whether this kernel's grid can be too large to run all at once


@dataclass
class Run:
    """One attempt, and what its launches have shown so far."""

    order: Order = Order.FORWARD
    is_unoptimised: bool = False
    has_fallen_back: bool = False  # to optimised code, for lack of the other
    steps: int = 0
    may_depend_on_order: bool = False
    leaks: list[tuple[InterpreterFault, Reach]] = field(default_factory=list)
    waits: dict[str, InterpreterFault] = field(default_factory=dict)  # by kernel


@dataclass
class Passes:
    """The state of one emulator, which its functions consult."""

    is_checked: bool
    run: Run = field(default_factory=Run)
    budget: int = _BUDGET
    order_budget: int = _ORDER_BUDGET
    source: str = ""
    allowed: int = 0  # a bit for each kind
    seed: int = 0
    may_wait: set[str] = field(default_factory=set)  # the kernels whose blocks all run at once

    def start_variant(self, source: str, allowed: frozenset[str], seed: int = 0) -> None:
        self.seed = seed % 2**64
        self.budget, self.order_budget, self.source, self.may_wait = _BUDGET, _ORDER_BUDGET, source, set()
        self.allowed = sum(1 << kind for name in allowed for kind in ALLOWANCES[name])

    def examine(self, attempt: Attempt, turn: Turn) -> str | None:
        """What is wrong with the outputs, if anything. Raises a fault.

        Only the first layout of a problem gets unoptimised code without cause.
        """
        complaint = self._in_order(attempt, turn, Order(turn.number % len(Order)))
        if complaint or turn.number:
            return complaint
        first = self.run
        for order in list(Order)[turn.layouts :] if first.may_depend_on_order else ():
            if self.order_budget > 0 and not complaint:
                complaint = self._in_order(attempt, turn, order)
                self.order_budget -= self.run.steps
        # A variant's smallest problem may be large.
        affordable = _SMALL_PROBLEM if self.budget < _BUDGET else _FIRST_PROBLEM
        if not complaint and self.budget > 0 and first.steps <= affordable:
            complaint = self._run(attempt, Order.FORWARD, True)
            self.budget -= self.run.steps
        return complaint

    def _in_order(self, attempt: Attempt, turn: Turn, order: Order) -> str | None:
        """Says so if the order is to blame."""
        try:
            complaint = self._explained(attempt, order)
        except InterpreterFault as fault:
            if order == Order.FORWARD:
                raise
            if complaint := self._explained(attempt, Order.FORWARD):
                return complaint
            fault.args = (f"{fault}\n{_ORDER_NOTES[order]}",)
            raise
        if complaint and order != Order.FORWARD:
            return self._explained(attempt, Order.FORWARD) or f"{complaint}\n{_ORDER_NOTES[order]}"
        for symbol, wait in self.run.waits.items():
            if symbol not in self.may_wait and turn.outgrows(symbol):
                raise wait
            self.may_wait.add(symbol)
        return complaint

    def _explained(self, attempt: Attempt, order: Order) -> str | None:
        """Runs optimised code. If that goes wrong, unoptimised code has the better lines, or clears it."""
        while True:
            try:
                complaint = self._run(attempt, order, False)
            except InterpreterFault as fault:
                if fault.steps + self.run.steps > _EXPLAINABLE_PROBLEM:
                    raise
                try:
                    self._run(attempt, order, True)
                except InterpreterFault as other:  # it may be the cause, but hardly of a global race
                    raise (fault if fault.kind == Kind.GLOBAL_RACE != other.kind else other) from None
                if self.run.has_fallen_back or not (fault.excuse and fault.excuse()):
                    raise
            else:
                break
        if complaint and self.run.steps <= _EXPLAINABLE_PROBLEM:
            self._run(attempt, order, True)
        return complaint

    def _run(self, attempt: Attempt, order: Order, is_unoptimised: bool) -> str | None:
        while True:
            self.run = run = Run(order, is_unoptimised)
            try:
                complaint = attempt()
            except InterpreterFault as fault:
                is_innocent = fault.kind == Kind.BAD_SUBSCRIPT and not self._is_subscript(fault)
                if not (is_innocent and fault.excuse and fault.excuse()):
                    raise
            else:
                break
        leaks, run.leaks = run.leaks, []
        # A later kernel may have stored a value over a launch's first, and perhaps not over its others.
        for distance, (leak, reach) in product((0, _NEAR_BYTES), leaks):
            if reach.is_left_unset(leak.address, distance):
                raise leak
        return complaint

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
        kernel, passes, run = self.kernels[0], self.passes, self.passes.run
        kernel.require_limits(grid, block, shared)
        if not passes.is_checked:
            kernel.run(grid, block, shared, arguments, reach, None)
            return
        if run.is_unoptimised:
            if len(self.kernels) > 1 and self.kernels[1].image.dynamic_start + shared <= _MOST_SHARED:
                kernel = self.kernels[1]
            else:
                run.has_fallen_back = True
        checks = Checks(kernel is self.kernels[0], passes.allowed, run.order, passes.seed)
        outcome = kernel.run(grid, block, shared, arguments, reach, checks)
        run.steps += outcome.steps
        run.may_depend_on_order |= outcome.may_depend_on_order
        run.leaks += [(outcome.leak, reach)] if outcome.leak else []
        run.waits |= {kernel.symbol: outcome.wait} if outcome.wait else {}
