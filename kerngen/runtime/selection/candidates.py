"""The variants that may take a problem, in the order that the matrix file prefers."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

from kerngen.device import TEXTURE_ALIGNMENT, Device
from kerngen.errors import ArgumentError, NotAcceptedError, VariantError
from kerngen.runtime.call import Problem
from kerngen.runtime.planning.placement import device_problem, infer_scalars, measure, new_layout, see
from kerngen.runtime.planning.plan import Plan, make_plan
from kerngen.spec.estimate import Rows
from kerngen.spec.family import Algorithm, Family, Preference
from kerngen.spec.flags import Value
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.spec.walk import Walk, allowed
from kerngen.symbolic import opaque, pinned

Preferred = Mapping[str, list[Value]]
Rules = tuple[Preference, ...]
Pairs = tuple[tuple[str, Value], ...]
Wanted = tuple[Pairs, Pairs]  # the pins, and the sizes that variants may be specialised on

# The names in the condition that failed, and the message. The error would keep its callers' arrays alive.
Refusal = tuple[frozenset[str] | None, str]

_KEPT_PINS = 256


@dataclass(slots=True)
class Query:
    """A problem for a family."""

    matrix: Matrix
    family: Family
    pins: Mapping[str, Value]  # every axis, and the tunables that the caller fixed
    axes: Mapping[str, Value]
    problem: Problem
    scalars: Mapping[str, Any]  # with the sizes inferred
    sample: Variant  # with these axes and sizes
    passed_over: int = 0  # of the cheapest rules, which cannot be followed

    @property
    def rules(self) -> Rules:
        """Those that hold for it. Of those with a cost, only the cheapest that is left."""
        if not (family := self.family).prefers:
            return ()
        scope = {**self.sample.scope, **self.scalars, "device": self.problem.device}
        for name, layout in measure(self.sample, self.problem, scope).items():
            see(scope, name, family.arrays[name], layout, name in family.conditions.names)
        rules = tuple(compress(family.prefers, family.conditions.holds(scope)))
        if not (estimate := family.estimate):
            return rules
        inputs = tuple([scope[name] for name in estimate.inputs])
        return _with_cheapest(self.matrix, family, self.wanted, rules, inputs, self.passed_over)

    @property
    def preferred(self) -> Preferred:
        return preferred_by(self.rules)

    @property
    def wanted(self) -> Wanted:
        return tuple(self.pins.items()), tuple(self.family.fixed_sizes(self.scalars).items())

    def walk(self, matrix: Matrix, preferred: Preferred | None = None) -> Walk:
        return matrix.walk(self.family, self.pins, preferred or self.preferred, self.scalars)

    def agrees_with(self, variant: Variant) -> bool:
        """For one that has its axes."""
        return len(self.pins) == len(self.axes) or self.pins.items() <= variant.params.items()

    def plan(self, variant: Variant) -> Plan:
        """Raises `NotAcceptedError` also where the variant could run, but must not be selected."""
        reserved, plan = variant.algorithm.pinned_only, make_plan(variant, self.problem)
        if plan.is_reserved and not self._names(variant.algorithm):
            where = " on such a problem" if reserved.names else ""
            error = NotAcceptedError(f"{variant.name} runs{where} only when its algorithm is named.")
            error.names = reserved.names
            raise error
        return plan

    def _names(self, algorithm: Algorithm) -> bool:
        """One that is reserved on some problems only is also named by pins of its own tunables."""
        if "algorithm" in self.pins or algorithm.is_reserved:
            return "algorithm" in self.pins
        tunables = self.pins.keys() - self.family.axes.keys()
        fitting = [
            each
            for each in self.family.algorithms
            if tunables <= {*each.tunables, *each.specialisation.sizes}
        ]
        return bool(tunables) and fitting == [algorithm]


def preferred_by(rules: Iterable[Preference]) -> Preferred:
    """Each tunable's preferred values, best first."""
    preferred: dict[str, list[Value]] = {}
    for rule in rules:
        for name, values in rule.use.items():
            preferred.setdefault(name, []).extend(values)
    return preferred


def follows_cheapest(variant: Variant, rules: Iterable[Preference]) -> bool:
    """Whether it is what the rule with a cost asks for, or the same algorithm as earlier rules adjust it."""
    adjusted: set[str] = set()
    for rule in rules:
        if rule.constants is not None:
            names = rule.use.keys() - (adjusted - {"algorithm"})
            return all(variant.params.get(name) in rule.use[name] for name in names)
        adjusted.update(rule.use)
    return True


@opaque
@lru_cache(4)  # one call may try several traces, each of which asks
def _with_cheapest(
    matrix: Matrix, family: Family, wanted: Wanted, rules: Rules, inputs: tuple[Any, ...], passed_over: int
) -> Rules:
    assert family.estimate
    rivals, rows = _rivals(matrix, family, wanted, rules)
    cheapest = rivals[family.estimate.order(rows, inputs)[passed_over]] if passed_over < len(rivals) else None
    return tuple([rule for rule in rules if rule.constants is None or rule is cheapest])


@lru_cache(_KEPT_PINS)
def _rivals(matrix: Matrix, family: Family, wanted: Wanted, rules: Rules) -> tuple[list[Preference], Rows]:
    """The rules with a cost whose first values make a variant with these pins, and their constants."""
    (pins, sizes), rivals, rows = wanted, [], []
    for rule in rules:
        if rule.constants is None or not all(rule.use.values()):
            continue
        used = {name: values[0] for name, values in rule.use.items()}
        if all(used.get(name, value) == value for name, value in pins):
            with suppress(VariantError):
                next(allowed(matrix.walk(family, used | dict(pins), sizes=dict(sizes))))
                rivals.append(rule)
                rows.append(rule.constants)
    return rivals, tuple(rows)


def read_query(matrix: Matrix, family: Family, pins: Mapping[str, Value], problem: Problem) -> Query:
    dtypes = [(name, layout.dtype) for name, layout in problem.layouts]
    pins, axes, sample = _completed(matrix, family, tuple(pins.items()), tuple(dtypes))
    scalars = infer_scalars(sample, problem, {})
    if family.specialised or sample.sizes:
        scalars |= {name: pinned(scalars[name]) for name in family.specialised if name in scalars}
        sample = matrix.keep(next(allowed(matrix.walk(family, pins, sizes=scalars))))
    return Query(matrix, family, pins, axes, problem, scalars, sample)


@lru_cache(_KEPT_PINS)
def _completed(
    matrix: Matrix, family: Family, pins: Pairs, dtypes: tuple[tuple[str, str], ...]
) -> tuple[Mapping[str, Value], Mapping[str, Value], Variant]:
    """The pins with every axis, the axes alone, and a variant to infer the sizes with."""
    walk = matrix.walk(family, {**_inferred_dtypes(family, dict(dtypes)), **dict(pins)})
    try:
        sample = next(allowed(walk))
    except VariantError:  # the problem's own sizes may be allowed where no listed ones are
        if not ((family.specialised or family.fitted) and (pruned := next(iter(walk), None))):
            raise
        sample = pruned
    return walk.pins, family.axes_of(walk.pins), matrix.keep(sample)


def dense_problem(sample: Variant, scalars: Mapping[str, Any], device: Device) -> Problem:
    """On new device arrays, in the order that each declares."""
    layouts, family = [], sample.definition
    sample = sample.at(scalars := family.completed(scalars, sample.scope))
    for name in family.array_roles:
        array = sample.interface.arrays[name]
        layout = new_layout(name, array, array.declaration.shape.integers({**sample.scope, **scalars}), False)
        layouts.append((name, layout._replace(alignment=TEXTURE_ALIGNMENT)))
    return device_problem(family, layouts, scalars, device)


def accepting(
    matrix: Matrix,
    query: Query,
    preferred: Preferred | None = None,
    refused: Mapping[Variant, Refusal] = {},
    walk: Walk | None = None,
) -> Iterator[tuple[Variant, Plan]]:
    """Best first. Raises, with their reasons, rather than give none. The `refused` are not planned again.

    A `walk` takes the place of the query's own.
    """
    refusals: dict[frozenset[str] | None, str] = {}  # one example for each condition
    found = False
    walk, call = walk or query.walk(matrix, preferred), {**query.scalars, "device": query.problem.device}
    for variant in map(matrix.keep, allowed(walk)):
        refusal = refused.get(variant)
        try:
            plan = None if refusal else query.plan(variant)
        except NotAcceptedError as error:
            plan, refusal = None, (error.names, str(error))
        if refusal:
            refusals.setdefault(*refusal)
            walk.rule_out(variant, variant.params if refusal[0] is None else refusal[0], call)
        elif plan:
            found = True
            yield variant, plan
    if not found:
        opening = f"No {query.family.name} variant with these flags accepts the problem."
        raise NotAcceptedError("\n".join([opening, *refusals.values()]))


def _inferred_dtypes(family: Family, dtypes: Mapping[str, str]) -> dict[str, Value]:
    """An axis that is the declared type of an array takes the dtype of the first such array."""
    inferred = {}
    for name, declared in family.arrays.items():
        axis = family.axes.get(declared.dtype.text)
        if axis and name in dtypes and axis.name not in inferred:
            if (value := axis.find(dtypes[name])) is None:
                known = ", ".join(map(str, axis.values))
                raise ArgumentError(
                    f"{name} is {dtypes[name]}, but {family.name} takes {known}. Convert it first."
                )
            inferred[axis.name] = value
    return inferred
