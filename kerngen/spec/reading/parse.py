"""Turn a validated document into families, checking every name that it uses."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import replace

from kerngen.device import Device
from kerngen.errors import suggest
from kerngen.spec.batch import Batch
from kerngen.spec.document import Node, is_builtin
from kerngen.spec.dtypes import DTYPES, NARROW_FLOATS
from kerngen.spec.expression import (
    CONSTANTS,
    FUNCTIONS,
    Expression,
    Names,
    parse_expression,
    parse_named,
    parse_optional,
)
from kerngen.spec.family import (
    Algorithm,
    ArrayFacts,
    Check,
    Classes,
    Family,
    ListedProblem,
)
from kerngen.spec.flags import Flag
from kerngen.spec.reading.arrays import check_in_place, parse_array, parse_scratch
from kerngen.spec.reading.epilogues import BASE_REFERENCE, NO_PLACE, TAKES, parse_epilogue
from kerngen.spec.reading.flags import (
    advised_values,
    is_fitted,
    parse_flags,
    parse_specialisation,
    size_groups,
)
from kerngen.spec.reading.holders import holders_of
from kerngen.spec.reading.kernel_args import Surroundings
from kerngen.spec.reading.launches import parse_kernel, require_geometry
from kerngen.spec.reading.limits import limit_combinations
from kerngen.spec.reading.migration import current_function
from kerngen.spec.reading.preferences import parse_preferences
from kerngen.spec.reading.sources import auto_macros, define_entries, parse_defines, split_source

_FUNCTION = re.compile(r".+:[A-Za-z_][A-Za-z0-9_]*")
_KEYS_WITH_EFFECT = "derived", "args", "let", "scratch", "options", "include_dirs"
RESERVED = {"algorithm", "device", "stream", "kernel", "load", "type_of", "variant", *FUNCTIONS, *CONSTANTS}
RESERVED -= {"ceil_log2", *NARROW_FLOATS}  # a family may take these for itself


def parse_family(name: str, node: Node) -> Family:
    axes = parse_flags(node.get("axes").entries())
    own = node.get("algorithms").entries()
    args = _arguments(node)
    for key, kernel in node.get("kernels").entries().items() if own else ():
        require_geometry(key, kernel, " To change an algorithm's kernel, put it under that algorithm.")
    algorithms = [_algorithm(key, _Keys(node, child, args), axes) for key, child in own.items()]
    algorithms = algorithms or [_algorithm(None, _Keys(node, Node({}, node.place), args), axes)]

    stem = parse_optional(
        node.get("stem"), Names({}, algorithms[0].tunables, advised_values(axes)).plus(axes)
    )
    summary = node.get("summary", "").value
    defaults = _defaults(node.get("defaults"), axes, algorithms[0])
    family = Family(name, node.place, summary, stem, axes, tuple(args), defaults, tuple(algorithms))
    if node.get("epilogue").value and not family.has_epilogue:
        advice = f"Extend a family that has, or emit epilogue() in a template and declare '{TAKES}: true'."
        raise node.get("epilogue").place.error(
            f"no algorithm of {name} has a place for an epilogue. {advice}"
        )
    limit_combinations(family)
    prefers, estimate = parse_preferences(node, family)
    classes = _classes(node.get("classes"), family)
    tunables = node.get("tunables").entries().keys() - {
        key for child in own.values() for key in child.get("tunables").entries()
    }
    return replace(
        family, prefers=prefers, estimate=estimate, classes=classes, tunables=tuple(sorted(tunables))
    )


class _Keys:
    """An algorithm's keys on top of its family's."""

    def __init__(self, family: Node, own: Node, args: dict[str, Node]) -> None:
        self.family, self.own, self.args = family, own, args

    def entries(self, key: str) -> dict[str, Node]:
        if key == "args":
            return self.args
        return self.family.get(key).entries() | self.own.get(key).entries()

    def elements(self, key: str) -> tuple[Node, ...]:
        return (*self.family.get(key).elements(), *self.own.get(key).elements())

    @property
    def size_groups(self) -> list[dict[str, Node]]:
        return [group for each in (self.family, self.own) for group in size_groups(each.get("specialise"))]

    def code(self) -> tuple[str, Node]:
        """Its `template` or its `source`, and which of them it is."""
        for holder in self.own, self.family:
            given = [key for key in ("template", "source") if key in holder.value]
            if len(given) > 1:
                raise holder.get("source").place.error("give either 'template' or 'source', not both.")
            if given:
                return given[0], holder.get(given[0])
        raise self.own.place.error("this needs the key 'template', or 'source' for an existing file.")

    def optional(self, key: str) -> Node | None:
        return next(
            (node for node in (self.own.get(key), self.family.get(key)) if node.value is not None), None
        )

    def required(self, key: str) -> Node:
        if node := self.optional(key):
            return node
        raise self.own.place.error(f"this needs the key '{key}'.")


def _arguments(family: Node) -> dict[str, Node]:
    """With the specialised sizes, which need not be listed."""
    args = family.get("args").entries()
    groups = [group for holder in holders_of(family) for group in size_groups(holder.get("specialise"))]
    fits: dict[str, object] = {}
    for name, node in (item for group in groups for item in group.items()):
        if fits.setdefault(name, node.get("fit").value) != node.get("fit").value:
            raise node.place.error(f"'{name}' has another 'fit' elsewhere in this family. Rename one.")
        if is_fitted(node):
            continue
        kind = args.setdefault(name, Node("int64", node.place)).value
        if not (isinstance(kind, str) and kind in DTYPES and DTYPES[kind].is_integer):
            raise node.place.error(f"only a size can be specialised, so '{name}' needs an integer type.")
    return args


def _defaults(section: Node, axes: Mapping[str, Flag], first: Algorithm) -> dict[str, Expression]:
    for name, node in (entries := section.entries()).items():
        if name not in first.scalars:
            raise node.place.error(f"'{name}' is not a size or scalar. {suggest(name, first.scalars)}")
    others = [name for name in first.scalars if name not in entries]
    defaults = _in_order(entries, Names({}, flags=advised_values(axes)).plus([*axes, *others]))[0]
    for default in defaults.values():
        if not default.names:
            default.number({})
    return defaults


def _algorithm(name: str | None, keys: _Keys, axes: Mapping[str, Flag]) -> Algorithm:
    declared = _declared_names(keys)
    args, (kind, code) = keys.entries("args"), keys.code()
    epilogue = parse_epilogue(keys.family, keys.own, args, kind == "source")
    constraints = keys.entries("constraints")
    if (text := keys.family.get("epilogue")).value and not epilogue:
        constraints = {NO_PLACE: Node(False, text.place)} | constraints
    tunables = parse_flags(keys.entries("tunables"))
    scalar_names = [key for key, arg in args.items() if isinstance(arg.value, str)]
    specialisation = parse_specialisation(keys.size_groups, Names({}, declared).plus(scalar_names))

    # Known when compiling.
    fixed = Names({}, [*declared, "device"], advised_values({**axes, **tunables}))
    fixed = fixed.plus([*axes, *tunables, *(["algorithm"] if name else []), *specialisation.sizes])
    derived, fixed = _in_order(keys.entries("derived"), fixed)
    scalars = {key: parse_expression(args[key], fixed) for key in scalar_names}
    sized = fixed.plus(scalars)
    arrays = {key: parse_array(arg, fixed, sized) for key, arg in args.items() if key not in scalars}
    check_in_place(args, arrays)

    # Known at the call.
    strides = [stride for array in arrays.values() for stride in array.stride_names]
    called = sized.plus(strides).plus(arrays, ArrayFacts._fields).plus(["device"], Device._fields)
    let, called = _in_order(keys.entries("let"), called)
    arrays |= {key: parse_scratch(node, fixed, called) for key, node in keys.entries("scratch").items()}

    headers, code = split_source(code) if kind == "source" else ((), code)
    defines = define_entries(keys.family.get("defines")) | define_entries(keys.own.get("defines"))
    has_defines = any(node.value is not None for node in defines.values())
    if has_defines and kind == "template" and "source" not in keys.family.value:
        raise code.place.error(
            "'defines' is for an existing file, under 'source'. A template reads flags itself."
        )
    listed = keys.family.get("args").entries() if kind == "source" else args
    usual = [*listed, *(key for key in keys.entries("scratch") if not arrays[key].optional)]
    around = Surroundings(
        usual, list(scalars), arrays, strides, list(let), fixed, called, kind == "source", epilogue
    )
    kernels = {
        key: parse_kernel(key, node, around) for key, node in keys.required("kernels").entries().items()
    }
    with_device = fixed.plus(["device"], Device._fields)
    effects = [holder.get(key) for holder in (keys.family, keys.own) for key in _KEYS_WITH_EFFECT]
    return Algorithm(
        name=name,
        label=keys.own.get("label", name or "").value,
        summary=keys.own.get("summary", "").value,
        pinned_only=parse_expression(keys.own.get("pinned_only", False), called),
        template=code,
        defines=parse_defines(defines, fixed) if kind == "source" else None,
        auto_macros=auto_macros(defines, tunables, keys.required("kernels"), effects, fixed)
        if kind == "source"
        else (),
        headers=headers,
        options=keys.elements("options"),
        include_dirs=keys.elements("include_dirs"),
        tunables=tunables,
        specialisation=specialisation,
        derived=derived,
        constraints=_expressions(constraints, fixed),
        scalars=scalars,
        arrays=arrays,
        let=let,
        accepts=_expressions(keys.entries("accepts"), called),
        requires=_expressions(keys.entries("requires"), with_device),
        kernels=kernels,
        plan=keys.optional("plan"),
        fallback=_fallback(keys, fixed),
        epilogue=epilogue,
        check=_check(keys, list(scalars), with_device),
        flops=parse_optional(keys.family.get("flops"), sized),
    )


def _fallback(keys: _Keys, names: Names) -> Expression | None:
    """An algorithm's name needs no quotes where it stands alone."""
    node, algorithms = keys.own.get("fallback"), keys.family.get("algorithms").entries()
    names = replace(names, flags={**names.flags, "algorithm": tuple(algorithms)})
    return parse_optional(replace(node, value=repr(node.value)) if node.value in algorithms else node, names)


def _declared_names(keys: _Keys) -> list[str]:
    """Flags, values, arguments and strides share one name space."""
    sections = ("axes", "tunables", "derived", "args", "let", "scratch")
    named = [entry for section in sections for entry in keys.entries(section).items()]
    named += [entry for group in keys.size_groups for entry in group.items() if is_fitted(entry[1])]
    for arg in keys.entries("args").values():
        named += [(stride.value, stride) for stride in arg.get("strides").elements() if stride.value != 1]

    first: dict[str, Node] = {}
    for name, node in named:
        if name in RESERVED or keyword.iskeyword(name):
            raise node.place.error(f"'{name}' is a reserved word. Choose another name.")
        if name in first and first[name].place.file != node.place.file:
            # The user's own declaration is the one to blame.
            ours, theirs = sorted([first[name].place, node.place], key=lambda at: is_builtin(at.matrix_file))
            raise ours.error(f"'{name}' is also declared at {theirs}. Choose another name.")
        if name in first:
            raise node.place.error(f"'{name}' is also declared on line {first[name].place.line}. Rename one.")
        first[name] = node
    return list(first)


def _expressions(entries: Mapping[str, Node], names: Names) -> dict[str, Expression]:
    return {key: parse_expression(node, names) for key, node in entries.items()}


def _in_order(entries: Mapping[str, Node], names: Names) -> tuple[dict[str, Expression], Names]:
    """Named values, each of which may use those above it."""
    values = {}
    for key, node in entries.items():
        values[key] = parse_named(node, names)
        names = names.plus([key])
    return values, names


def _check(keys: _Keys, scalars: list[str], names: Names) -> Check:
    family, own = keys.family.get("check"), keys.own.get("check")
    check = Node(family.entries() | own.entries(), own.place)
    inputs, sized = current_function(check.entries().get("inputs")), names.plus(scalars)
    listed = [*family.get("problems").elements(), *own.get("problems").elements()]
    for size in (edges := check.get("edges").elements()):
        if size.value not in scalars:
            raise size.place.error(f"'{size.value}' is not a size. {suggest(size.value, scalars)}")
    return Check(
        edges=tuple(size.value for size in edges) if "edges" in check.value else None,
        reference=current_function(check.entries().get("reference")),
        base_reference=current_function(check.entries().get(BASE_REFERENCE)),
        inputs=inputs,
        compare=current_function(check.entries().get("compare")),
        problems=tuple(_problem(node, scalars, names, inputs) for node in listed),
        terms=parse_optional(check.get("terms"), sized),
        tolerance=parse_optional(check.get("tolerance"), sized),
        allowed=frozenset(family.get("allow").entries() | own.get("allow").entries()),
        excluded=frozenset(family.get("exclude").entries() | own.get("exclude").entries()),
    )


def _problem(node: Node, scalars: list[str], names: Names, inputs: Node | None) -> ListedProblem:
    """A scalar that is called `when` or `inputs` takes that key for itself."""
    values = {key: child for key, child in node.entries().items() if key in scalars}
    others = {key: child for key, child in node.entries().items() if key not in scalars}
    when, inputs = others.pop("when", Node(True, node.place)), others.pop("inputs", inputs)
    for key, child in others.items():
        choices = suggest(key, [*scalars, "when", "inputs"])
        raise child.place.error(f"'{key}' is not a size or scalar. {choices}")
    if inputs and not _FUNCTION.fullmatch(str(inputs.value)):
        raise inputs.place.error("'inputs' must be a function, as file.py:name or package.module:name.")
    return ListedProblem(
        node.place, _expressions(values, names), parse_expression(when, names), current_function(inputs)
    )


def _classes(node: Node, family: Family) -> Classes:
    for axis in (across := node.get("across").elements()):
        if axis.value not in family.axes:
            raise axis.place.error(f"'{axis.value}' is not an axis. {suggest(axis.value, family.axes)}")
    first = family.algorithms[0]
    later = [*family.flags, *family.array_roles, *first.derived, *first.let, "device"]
    names = Names({}, later, advised_values(family.axes)).plus([*family.axes, *first.scalars])
    by = Batch(parse_expression(item, names) for item in node.get("by").elements())
    return Classes(by if "by" in node.entries() else None, tuple(axis.value for axis in across))
