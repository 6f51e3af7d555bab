"""A family as its YAML declares it: checked, with expressions compiled but not evaluated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from kerngen.errors import VariantError, suggest
from kerngen.spec.batch import Batch
from kerngen.spec.declared import ArrayDeclaration, AutoMacro, Epilogue, KernelDeclaration, Role
from kerngen.spec.document import Node, Place
from kerngen.spec.estimate import Estimate
from kerngen.spec.expression import Expression, Scope
from kerngen.spec.flags import Flag, Value, distinct, read_size, spell
from kerngen.spec.specialise import Specialisation
from kerngen.symbolic import pinned


class ArrayFacts(NamedTuple):
    """What an expression sees of an array argument."""

    size: int
    span: int
    alignment: int


@dataclass(frozen=True)
class ListedProblem:
    place: Place
    scalars: Mapping[str, Expression]
    when: Expression
    inputs: Node | None


@dataclass(frozen=True)
class Check:
    """`reference`, `inputs` and `compare` name Python functions, which only a sweep imports."""

    reference: Node | None
    base_reference: Node | None  # gives `reference` the result that an epilogue starts from
    inputs: Node | None
    compare: Node | None
    problems: tuple[ListedProblem, ...]
    terms: Expression | None
    tolerance: Expression | None
    edges: tuple[str, ...] | None  # the sizes that a sweep varies, if not all
    allowed: frozenset[str]  # kinds of finding
    excluded: frozenset[str]  # kinds of data

    @property
    def functions(self) -> list[Node | None]:
        makers = [self.inputs, *(problem.inputs for problem in self.problems)]
        return [self.reference, self.base_reference, self.compare, *makers]


@dataclass(frozen=True, eq=False)
class Algorithm:
    """One implementation. A family without `algorithms` has one, whose name is None."""

    name: str | None
    label: str
    summary: str
    pinned_only: Expression  # where it holds
    template: Node  # or the existing file
    defines: Mapping[str, Expression] | None  # None for a template
    auto_macros: tuple[AutoMacro, ...]
    headers: tuple[Node, ...]  # that an existing file needs before it
    options: tuple[Node, ...]
    include_dirs: tuple[Node, ...]
    tunables: Mapping[str, Flag]
    specialisation: Specialisation
    derived: Mapping[str, Expression]
    constraints: Mapping[str, Expression]
    scalars: Mapping[str, Expression]
    arrays: Mapping[str, ArrayDeclaration]  # the arguments, then the scratch
    let: Mapping[str, Expression]
    accepts: Mapping[str, Expression]
    requires: Mapping[str, Expression]
    kernels: Mapping[str, KernelDeclaration]
    plan: Node | None  # names the Python function that gives the steps
    fallback: Expression | None  # names the algorithm that runs after this one
    epilogue: Epilogue | None
    check: Check
    flops: Expression | None

    @property
    def is_reserved(self) -> bool:
        """Whether it runs only when it is named, whatever the problem."""
        return not self.pinned_only.names and self.pinned_only.holds({})

    @cached_property
    def optional_scratch(self) -> frozenset[str]:
        """What it is handed when it runs as a fallback."""
        return frozenset(
            name for name, each in self.arrays.items() if each.role == "scratch" and each.optional
        )

    @cached_property
    def planning_names(self) -> frozenset[str]:
        """The names on which its plans can depend."""
        expressions = [self.pinned_only, *self.let.values(), *self.accepts.values()]
        expressions += [part for array in self.arrays.values() for part in (array.shape, array.fill) if part]
        names = [each.names for each in expressions] + [each.planning_names for each in self.kernels.values()]
        return frozenset(self.scalars if self.plan else ()).union(*names)

    def names_behind(self, names: Iterable[str]) -> set[str]:
        """These names, and all that their values depend on."""
        declared = [array for array in self.arrays.values() if array.role != "scratch"]
        shapes = {name for array in declared for name in array.shape.names}
        layouts = {
            name for array in declared for part in (array.dtype, array.align) if part for name in part.names
        }
        of_arrays = {*self.arrays, *(stride for array in declared for stride in array.stride_names)}

        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if value := self.derived.get(name) or self.let.get(name):
                    pending += value.names
                elif name in self.scalars:  # it may be inferred from a shape
                    pending += shapes
                elif name in of_arrays:
                    pending += shapes | layouts
        return found


@dataclass(frozen=True, eq=False)
class Preference:
    when: Expression
    use: Mapping[str, tuple[Value, ...]]
    constants: tuple[float, ...] | None = None  # for the estimate, if the rule has a cost


@dataclass(frozen=True)
class Classes:
    """What makes two problems alike in speed, for stored winners."""

    by: Batch | None = None  # by default, the sizes
    across: tuple[str, ...] = ()  # axes that matter little


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    place: Place
    summary: str
    stem: Expression | None
    axes: Mapping[str, Flag]
    args: tuple[str, ...]
    defaults: Mapping[str, Expression]
    algorithms: tuple[Algorithm, ...]
    prefers: tuple[Preference, ...] = ()
    estimate: Estimate | None = None
    classes: Classes = Classes()
    tunables: tuple[str, ...] = ()  # its own, which every algorithm has with the same values

    @cached_property
    def flags(self) -> dict[str, Flag]:
        """Every axis and tunable, `algorithm` included, with its values over all algorithms."""
        values: dict[str, list[Value]] = {}
        for algorithm in self.algorithms:
            if algorithm.name:
                values.setdefault("algorithm", []).append(algorithm.name)
            for name, flag in algorithm.tunables.items():
                values.setdefault(name, []).extend(flag.values)
        tunables = {name: Flag(name, distinct(found)) for name, found in values.items()}
        return {**self.axes, **tunables}

    @cached_property
    def specialised(self) -> tuple[str, ...]:
        """The arguments that any of its algorithms fixes."""
        names = (name for each in self.algorithms for name in each.specialisation.arguments)
        return tuple(dict.fromkeys(names))

    @cached_property
    def fitted(self) -> dict[str, Expression]:
        """The other sizes that they fix, each with its value for a problem."""
        sizes = (size for each in self.algorithms for size in each.specialisation.sizes.values())
        return {size.name: size.fit for size in sizes if size.fit}

    def fixed_sizes(self, scalars: Mapping[str, Any]) -> dict[str, int]:
        """The specialised and the fitted sizes, as far as these scalars give them."""
        sizes = {name: scalars[name] for name in (*self.specialised, *self.fitted) if name in scalars}
        for name, fit in self.fitted.items():
            if name not in sizes and fit.names <= scalars.keys():
                sizes[name] = pinned(fit.integer(scalars))
        return sizes

    @property
    def has_epilogue(self) -> bool:
        return any(algorithm.epilogue for algorithm in self.algorithms)

    @property
    def scalars(self) -> Mapping[str, Expression]:
        """Their types. All algorithms share the arguments."""
        return self.algorithms[0].scalars

    @cached_property
    def arrays(self) -> dict[str, ArrayDeclaration]:
        """The arguments, without any algorithm's scratch."""
        return {name: array for name, array in self.algorithms[0].arrays.items() if name in self.args}

    @cached_property
    def array_roles(self) -> dict[str, Role]:
        return {name: array.role for name, array in self.arrays.items()}

    @cached_property
    def optional(self) -> frozenset[str]:
        """The inputs that may be left out, for some variants at least."""
        return frozenset(name for name, array in self.arrays.items() if array.optional or array.may_be_unused)

    @cached_property
    def conditions(self) -> Batch:
        """Of the rules under `prefers`."""
        return Batch(rule.when for rule in self.prefers)

    @cached_property
    def in_place(self) -> dict[str, str]:
        """For each output that declares one, the input that it may be."""
        return {name: array.in_place for name, array in self.arrays.items() if array.in_place}

    @cached_property
    def planning_names(self) -> frozenset[str]:
        """The names on which a selection or a launch's geometry can depend."""
        expressions = [*(rule.when for rule in self.prefers), *self.defaults.values(), *self.fitted.values()]
        names = {*self.specialised, *self.defaults, *(self.classes.by.names if self.classes.by else ())}
        names.update(self.estimate.inputs if self.estimate else ())
        names.update(*(algorithm.planning_names for algorithm in self.algorithms))
        return frozenset(names).union(*(expression.names for expression in expressions))

    def deciding(self, scalars: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
        """Those of a call's scalars that its plan may depend on."""
        return tuple([item for item in scalars.items() if item[0] in self.planning_names])

    def completed(self, scalars: Mapping[str, Any], flags: Scope) -> dict[str, Any]:
        """With the defaults of those that are left out, as far as they can be worked out."""
        scalars = dict(scalars)
        for name, default in self.defaults.items():
            if name not in scalars and default.names <= {*self.axes, *scalars}:
                scope, kind = {**flags, **scalars}, self.scalars[name].dtype(flags)
                scalars[name] = default.integer(scope) if kind.is_integer else default.number(scope)
        return scalars

    def axes_of(self, pins: Mapping[str, Value]) -> dict[str, Value]:
        """A value for every axis: the pinned one, the default, or the only one."""
        axes = {}
        for name, axis in self.axes.items():
            if name not in pins and axis.default is None and len(axis.values) > 1:
                choices = suggest("", map(spell, axis.values))
                raise VariantError(f"{self.name} needs a value for its axis '{name}'. {choices}")
            axes[name] = pins.get(name, axis.values[0] if axis.default is None else axis.default)
        return axes

    def read_flags(self, given: Mapping[str, Any]) -> dict[str, Value]:
        """A caller's flags and specialised sizes, as the values that they mean."""
        for name in given:
            if name not in self.flags and name not in self.specialised and name not in self.fitted:
                known = [*self.flags, *self.specialised, *self.fitted]
                raise VariantError(f"{self.name} has no flag '{name}'. {suggest(name, known)}")
        return {
            name: self.flags[name].require(value) if name in self.flags else read_size(name, value)
            for name, value in given.items()
        }
