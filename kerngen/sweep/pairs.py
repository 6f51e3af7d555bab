"""Build a cover of pairs one variant at a time, where the variants are too many to pick from."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any

from kerngen.errors import VariantError
from kerngen.spec.reading.limits import MAX_LISTED
from kerngen.spec.spaces.solver import Point, Solver, State, any_point, narrowed

MAX_PAIRS = 1_000_000


def built_cover(family: str, solver: Solver) -> list[Point]:
    """Solutions that hold every pair of values that any solution holds."""
    if not (start := solver.start()):
        return []
    counts = [len(domain) for domain in start.domains]
    pairs = [first * second for first, second in combinations(counts, 2)] or [0]
    if max(pairs) > MAX_LISTED or sum(pairs) > MAX_PAIRS:
        raise VariantError(
            f"{family} has {sum(pairs):,} pairs of values, {max(pairs):,} of them from two flags, over the "
            f"limit of {MAX_PAIRS:,} or {MAX_LISTED:,} for a cover. Give fewer with --where or --set."
        )
    return list(_Builder(solver, start).points() if len(counts) > 1 else solver.solutions())


class _Builder:
    """A *setting* is a variable at one value. Each has a number, which is its bit in a set."""

    def __init__(self, solver: Solver, start: State) -> None:
        self._solver, self._settings = solver, list[tuple[int, Any]]()
        self._states: list[State] = []  # with each setting alone
        self._numbers: list[dict[Any, int]] = [{} for _ in solver.choices]
        for at, values in enumerate(solver.choices):
            for value in values:
                if state := solver.choose(start, at, value):
                    self._numbers[at][value] = len(self._settings)
                    self._settings.append((at, value))
                    self._states.append(state)

        self._wanted = list(map(self._partners, self._settings, self._states))  # that each has yet to meet
        self._counts = list(map(int.bit_count, self._wanted))

    def points(self) -> Iterator[Point]:
        wanted, counts = self._wanted, self._counts
        while most := max(counts):
            first = counts.index(most)
            numbers = [first, max(_members(wanted[first]), key=counts.__getitem__)]
            if state := self._solver.choose(self._states[first], *self._settings[numbers[1]]):
                # To make sure of a solution after each choice takes longer, and is seldom needed.
                point = self._filled(state, numbers, narrowed) or self._filled(
                    state, numbers, self._solver.choose
                )
                yield point
                numbers = [own[value] for own, value in zip(self._numbers, point, strict=True)]
            held = _bits(numbers)
            for number in numbers:
                wanted[number] &= ~held
                counts[number] = wanted[number].bit_count()

    def _partners(self, setting: tuple[int, Any], state: State) -> int:
        others = enumerate(self._settings)
        return _bits(
            number for number, (at, value) in others if at != setting[0] and value in state.domains[at]
        )

    def _filled(
        self, state: State, first: list[int], choose: Callable[[State, int, Any], State | None]
    ) -> Point:
        """Each variable in turn takes the value that makes most new pairs, or else has most left to make."""
        held, wanted, counts = _bits(first), self._wanted, self._counts
        needs = [max(map(counts.__getitem__, own.values())) for own in self._numbers]
        for at in sorted(range(len(needs)), key=needs.__getitem__, reverse=True):
            numbers = map(self._numbers[at].__getitem__, self._numbers[at].keys() & state.domains[at])
            for *_, number in sorted([(-(wanted[n] & held).bit_count(), -counts[n], n) for n in numbers]):
                if chosen := choose(state, *self._settings[number]):
                    state, held = chosen, held | 1 << number
                    break
            else:
                return ()
        return any_point(state.domains)


def _bits(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)


def _members(bits: int) -> list[int]:
    return [number for number, digit in enumerate(bin(bits)[::-1]) if digit == "1"]
