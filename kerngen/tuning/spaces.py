"""What to tune: a call, or a choice of variants at some sizes."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import and_

from kerngen.checking.problem import require_sizes, size_names
from kerngen.device import Device
from kerngen.errors import ArgumentError
from kerngen.runtime.call import Call
from kerngen.runtime.selection.candidates import Query
from kerngen.spec.family import Algorithm, Family
from kerngen.spec.flags import Value
from kerngen.spec.matrix import Matrix
from kerngen.spec.spaces.space import FEW, Pattern, Space
from kerngen.spec.subset import Subset
from kerngen.spec.variant import Variant
from kerngen.spec.walk import allowed
from kerngen.timing.timed_problem import TimedProblem
from kerngen.tuning.problems import Reader, copied_problem, seeded_problem, usual_scalars

MAX_PROBLEMS = 10_000


@dataclass(frozen=True)
class SearchSpace:
    """The variants to search among, and the problem to time them on."""

    family: Family
    pins: Mapping[str, Value]  # every axis, and the tunables that all candidates share
    problem: TimedProblem
    # The candidates' algorithms and flag values, if not all with those pins.
    members: Container[tuple[Algorithm, tuple[Value, ...]]] | None = None
    pattern: Pattern | None = None  # in their place, where they lie among too many to go through


def call_spaces(matrix: Matrix, query: Query, call: Call, read: Reader, _: Device) -> list[SearchSpace]:
    sample = next(allowed(query.walk(matrix)))
    pins = {name: value for name, value in query.pins.items() if name not in query.family.fitted}
    return [SearchSpace(query.family, pins, copied_problem(sample, query, call, read))]


def subset_spaces(
    subset: Subset, problem_sizes: Sequence[Mapping[str, int]], seed: int
) -> Callable[[Device], list[SearchSpace]]:
    """As `sized_spaces`, for variants that may be too many to list. Raises at once if there are none."""
    walks = {walk.family: walk for walk in subset.walks}
    large: set[Family] = set()

    def samples(space: Space) -> Iterable[Variant]:
        if space.size > FEW:
            large.add(space.family)
        return space.promising() if space.has_at_most(FEW) else _one_for_each_problem(space)

    def widened(space: SearchSpace) -> SearchSpace:
        family, walk = space.family, walks[space.family]
        pins = {name: value for name, value in walk.pins.items() if name not in family.specialised}
        pattern = walk.pattern and Pattern(walk.pattern.glob, walk.wanted)
        return SearchSpace(family, pins | family.axes_of(space.pins), space.problem, None, pattern)

    variants = subset.require(samples)
    return lambda device: [
        widened(space) if space.family in large else space
        for space in sized_spaces(variants, problem_sizes, seed, device)
    ]


def _one_for_each_problem(space: Space) -> list[Variant]:
    """With each combination of axes and listed sizes."""
    leading = len(space.algorithm.specialisation.groups) + len(space.family.axes)
    points = list(islice(space.solver.solutions(leading), MAX_PROBLEMS + 1))
    if len(points) > MAX_PROBLEMS:
        raise ArgumentError(
            f"Each combination of axes and listed sizes is tuned by itself, and those of {space.family.name} "
            f"are over the limit of {MAX_PROBLEMS:,}. Choose some with --where."
        )
    return list(map(space.variant, points))


def sized_spaces(
    variants: Sequence[Variant], problem_sizes: Iterable[Mapping[str, int]], seed: int, device: Device
) -> list[SearchSpace]:
    """One for each problem, at each combination of axes among the variants."""
    groups: dict[object, list[Variant]] = {}
    for variant in variants:
        groups.setdefault((variant.family, *variant.axes.values()), []).append(variant)

    spaces: dict[str, SearchSpace] = {}
    problem_sizes = list(problem_sizes)
    for group in groups.values():
        sample, usual = group[0], usual_scalars(group, device, seed)
        family, members = sample.definition, {(variant.algorithm, variant.values) for variant in group}
        pins = dict(reduce(and_, (set((variant.axes | variant.tunables).items()) for variant in group)))
        for given in problem_sizes or [{}]:
            require_sizes([sample], given)
            for sizes in _with_listed(group, given):
                needed = [name for name in size_names(sample) if name not in family.defaults]
                if missing := [name for name in needed if name not in sizes]:
                    example = ",".join(f"{name}=1024" for name in needed)
                    raise ArgumentError(
                        f"Give {missing[0]} too: each problem needs every size, as in --size {example}."
                    )
                problem = seeded_problem(sample, {**usual, **sizes}, device, seed)
                spaces[problem.key] = SearchSpace(family, pins, problem, members)
    return list(spaces.values())


def _with_listed(variants: Sequence[Variant], given: Mapping[str, int]) -> list[dict[str, int]]:
    """A size that all of them specialise may be left out, and then takes each of their values."""
    shared = reduce(and_, (variant.specialised.keys() for variant in variants), {*variants[0].specialised})
    names = sorted(name for name in shared - given.keys() if name not in variants[0].definition.defaults)
    rows = dict.fromkeys(tuple(variant.specialised[name] for name in names) for variant in variants)
    return [{**given, **dict(zip(names, row, strict=True))} for row in rows]
