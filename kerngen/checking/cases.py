"""The data that a problem runs on, each with what is expected of it."""

import math
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from kerngen.checking.answers import FaultError
from kerngen.checking.arguments import conversions_of, draw_arguments, free_arrays, in_64_bits
from kerngen.checking.comparison import compared
from kerngen.checking.domain import leeway_of, sorts_unstably, within_domain
from kerngen.checking.expectation import Arguments, Arrays, Close, Expectation, Reference
from kerngen.checking.labels import label_of
from kerngen.checking.problem import CheckProblem
from kerngen.checking.reference import expected_outputs
from kerngen.checking.special import Special, specials
from kerngen.checking.tolerance import relative_tolerance
from kerngen.checking.verdict import Announce, CheckError, ProblemLabel
from kerngen.checking.vote import Vote
from kerngen.device import Device
from kerngen.errors import NotAcceptedError
from kerngen.spec.variant import Variant

_MAX_ALONE = 4  # arrays that are made special one at a time

# A run that takes so much time or memory on wider integers counts up to them, and must not get the widest.
_SLOWDOWN, _SLOW_SECONDS = 4, 0.05
_GREEDY_BYTES, _BYTES_PER_ELEMENT = 2**19, 256


class Data(NamedTuple):
    """A problem's arguments."""

    problem: CheckProblem
    arguments: Arguments
    label: ProblemLabel
    special: Special | None = None
    names: tuple[str, ...] = ()  # of the arrays that are special
    ordinary: Arrays = MappingProxyType({})  # the outputs if they are not


@dataclass(frozen=True)
class Cases:
    variant: Variant
    device: Device
    seed: int
    announce: Announce
    vote: Vote | None  # if there is no reference
    _bases: dict[object, tuple[Data, Arrays]] = field(default_factory=dict)
    _seconds: dict[object, float] = field(default_factory=dict)  # that ordinary problems took

    def ordinary(self, problem: CheckProblem) -> Data:
        label = label_of(self.variant, problem, problem.scalars)
        if problem.inputs:
            self.announce("reference", label, None)
        arguments = draw_arguments(self.variant, problem, self.seed)
        return Data(
            problem, arguments, label_of(self.variant, problem, arguments) if problem.inputs else label
        )

    def expectation(self, data: Data) -> Expectation:
        """On ordinary data."""
        reference, source = next(self._references(data))
        return self._expectation(data, reference, source, reference(data.arguments))

    def expect(self, data: Data, reference: Reference, source: str | None = "") -> Expectation | None:
        """None if the data is special and outside this reference's domain."""
        outputs: Arrays | None = reference(data.arguments)
        if data.special and outputs is not None:
            outputs = within_domain(self.variant, outputs, data.ordinary)
        return None if outputs is None else self._expectation(data, reference, source, outputs)

    def special(self, problem: CheckProblem) -> Iterator[tuple[Data, Expectation]]:
        """Those of the problem's kind that are within the domain. Run each before taking the next."""
        assert problem.kind
        if (seconds := self._seconds.get(_key(problem))) is None:  # it refused the sizes that a maker chose
            return
        if problem.kind in ("zeros", "ties") and sorts_unstably(self.variant):
            return
        base, ordinary = self._base(problem)
        base = base._replace(problem=replace(base.problem, kind=problem.kind), ordinary=ordinary)
        free = free_arrays(self.variant, base.problem, self.seed, base.arguments)
        tolerance = relative_tolerance(self.variant, self.device, base.arguments).relative
        scalars = [value for name, value in problem.scalars.items() if name not in problem.sizes]
        arrays, gain = self.variant.interface.arrays, math.inf
        for offered in specials(problem.kind, self.variant, tolerance, scalars):
            choices = [each for each in offered if each.gain <= gain]
            names = [name for name in free if offered[0].takes(arrays[name].dtype)]
            started = time.process_time()
            with _memory_watch(bool(names) and problem.kind == "full_range" and not self.vote) as peak:
                found = self._together_or_alone(base, choices, names)
                is_greedy = peak() > _GREEDY_BYTES + _BYTES_PER_ELEMENT * problem.elements
            yield from found
            gain = max((data.special.gain for data, _ in found if data.special), default=gain)
            if problem.kind == "full_range":  # whose ranges grow, so an index or a count drops out early
                free = [name for data, _ in found for name in data.names]
                if is_greedy or time.process_time() - started > _SLOW_SECONDS + _SLOWDOWN * seconds:
                    return

    def _together_or_alone(
        self, base: Data, choices: list[Special], names: list[str]
    ) -> list[tuple[Data, Expectation]]:
        """One array may be a divisor or an index, and so take all of them out of the domain."""
        if names and (together := self._first(base, choices, tuple(names))):
            return [together]
        alone = names[:_MAX_ALONE] if len(names) > 1 else []
        return [found for name in alone if (found := self._first(base, choices, (name,)))]

    def note_run(self, problem: CheckProblem, seconds: float) -> None:
        self._seconds.setdefault(_key(problem), seconds)

    def _base(self, problem: CheckProblem) -> tuple[Data, Arrays]:
        """The ordinary data that special data is made from: positive, if a logarithm or a root needs that."""
        if _key(problem) not in self._bases:
            for sign in 0, 1:
                data = self.ordinary(replace(problem, kind=None, sign=sign))
                outputs = self.expectation(data).outputs
                if not any(np.isnan(values).any() for values in outputs.values()):
                    break
            self._bases[_key(problem)] = data, outputs
        return self._bases[_key(problem)]

    def _first(
        self, base: Data, choices: list[Special], names: tuple[str, ...]
    ) -> tuple[Data, Expectation] | None:
        problem = base.problem
        for special in choices:
            words = f"{special.words} in {' and '.join(names)}"
            if problem.inputs:
                self.announce("reference", label_of(self.variant, problem, base.arguments, words), None)
            try:
                arguments = draw_arguments(self.variant, problem, self.seed, special, names)
            except CheckError:
                continue
            label = label_of(self.variant, problem, arguments, words)
            data = base._replace(arguments=arguments, label=label, special=special, names=names)
            for reference, source in self._references(data):
                try:
                    if expectation := self.expect(data, reference, source):
                        return data, expectation
                except FaultError as fault:  # large values may be indices that no variant is meant for
                    if not fault.is_sibling and problem.kind not in ("large", "full_range"):
                        raise
                except (CheckError, NotAcceptedError):
                    continue
        return None

    def _references(self, data: Data) -> Iterator[tuple[Reference, str | None]]:
        if self.vote:
            return self.vote.references(data.label)
        return iter([(partial(self._expected, data), None)])

    def _expected(self, data: Data, arguments: Arguments) -> Arrays:
        self.announce("reference", data.label, None)
        return expected_outputs(self.variant, arguments, is_strict=data.special is not None)

    def _expectation(
        self, data: Data, reference: Reference, source: str | None, outputs: Arrays
    ) -> Expectation:
        variant, arguments, special = self.variant, data.arguments, data.special
        node = variant.algorithm.check.compare

        def redraw(number: int) -> Arguments:
            problem = data.problem if special else replace(data.problem, sign=0)
            return draw_arguments(variant, problem, self.seed + number, special, data.names)

        def compare(got: Arrays, expected: Arrays, close: Close) -> str | None:
            assert node
            self.announce("reference", data.label, None)
            return compared(node, variant, arguments, got, expected, close)

        return Expectation(
            reference,
            arguments,
            relative_tolerance(variant, self.device, arguments),
            redraw,
            conversions=[] if self.vote else [*conversions_of(variant), *([in_64_bits] if special else [])],
            compare=compare if node else None,
            leeway=special and leeway_of(outputs, data.ordinary, special.gain),
            outputs=outputs,
            source=source,
        )


@contextmanager
def _memory_watch(is_wanted: bool) -> Iterator[Callable[[], int]]:
    """Gives a function for the most bytes that Python and NumPy have held since."""
    if not is_wanted or tracemalloc.is_tracing():
        yield lambda: 0
        return
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _key(problem: CheckProblem) -> object:
    return *problem.scalars.values(), problem.inputs and problem.inputs.value
