"""Change a family or an algorithm without copying it: `extends`, and a caller's own flag values."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kerngen.spec.document import MAX_VALUES, Node, builtin_folder
from kerngen.spec.reading.epilogues import without_claim, without_reference
from kerngen.spec.reading.flags import listed_values, size_groups
from kerngen.spec.reading.holders import holders_of, with_each_algorithm, with_entries
from kerngen.spec.reading.launches import GEOMETRY
from kerngen.spec.reading.sources import define_entries

Overrides = Mapping[str, Sequence[Any]]

_APPENDED = ("options", "include_dirs", "problems")
_MERGED = (
    *("derived", "constraints", "args", "defaults", "let", "scratch", "estimate"),
    *("accepts", "requires", "allow", "exclude"),
)


def with_overrides(families: Mapping[str, Node], overrides: Overrides) -> dict[str, Node]:
    """For values that `read_overrides` has read."""
    families = dict(families)
    for flag, values in overrides.items():
        for name in [name for name, node in families.items() if flag in _flags(node)]:
            place = _flags(families[name])[flag].place
            families[name] = _with_flag(families[name], flag, Node([Node(v, place) for v in values], place))
    return families


def extended_algorithm(base: Node, child: Node) -> Node:
    """Its name and its problems are its own, and a tunable takes the place of a derived value."""
    dropped = {"label", *(["check"] if "check" in child.value else [])}
    derived = base.get("derived").entries()
    for name in child.get("tunables").entries():
        derived.pop(name, None)
    kept = with_entries(base, {"derived": Node(derived, base.place)}, dropped)
    return _merge(kept, with_entries(child, {}, ["extends"]))


def extended_family(base: Node, child: Node, base_runs: bool) -> Node:
    """A base that has no algorithms and runs by itself becomes one of the child's, under its old names."""
    own = child.entries()
    del own["extends"]
    if "epilogue" in own:
        base = without_reference(base)

    # A flag is changed wherever the base has it, which may be in its algorithms.
    for section in "axes", "tunables":
        flags = child.get(section).entries()
        for name in flags.keys() & _flags(base).keys():
            base = _with_flag(base, name, flags.pop(name))
        own[section] = Node(flags, child.place)
    groups = size_groups(child.get("specialise"))
    for name, algorithm in base.get("algorithms").entries().items():
        sizes = algorithm.get("specialise")
        if met := [group for group in groups if any(group.keys() & old for old in size_groups(sizes))]:
            changed = {name: with_entries(algorithm, {"specialise": _with_sizes(sizes, met)})}
            base = with_entries(base, {"algorithms": with_entries(base.get("algorithms"), changed)})
            rest = [Node(group, child.place) for group in size_groups(own["specialise"]) if group not in met]
            own["specialise"] = Node(rest, child.place)

    if "algorithms" in own and base_runs and not base.get("algorithms").value:
        unlabelled = Node({"label": Node("", base.place)}, base.place)
        base = with_entries(base, {"algorithms": Node({"base": unlabelled}, base.place)})
    merged = _merge(base, Node(own, child.place))
    rules = (rule for rule in base.get("prefers").elements() if not _is_for_other_variants(rule, merged))
    inherited = [_without_lost_values(rule, merged) for rule in rules]
    return with_entries(
        merged, {"prefers": Node([*child.get("prefers").elements(), *inherited], child.place)}
    )


def _merge(base: Node, child: Node) -> Node:
    entries = without_claim(base, child).entries()
    if "template" in child.value or "source" in child.value:
        replaced = [
            "template",
            "source",
            *(["kernels", "plan", "fallback"] if "kernels" in child.value else []),
        ]
        entries = {key: node for key, node in entries.items() if key not in replaced}
    for key, node in child.entries().items():
        old = Node(entries[key].value if key in entries else None, node.place)
        if key in _APPENDED:
            node = replace(node, value=[*old.elements(), *node.elements()])
        elif key in _MERGED:
            node = replace(node, value=old.entries() | node.entries())
        elif key == "kernels":
            kernels = {name: _kernel(old.get(name), kernel) for name, kernel in node.entries().items()}
            node = replace(node, value=old.entries() | kernels)
        elif key == "defines":
            node = replace(node, value=define_entries(old) | define_entries(node))
        elif key in ("axes", "tunables"):
            flags = {name: _flag(old.get(name), flag) for name, flag in node.entries().items()}
            node = replace(node, value=old.entries() | flags)
        elif key == "specialise":
            node = _with_sizes(old, size_groups(node))
        elif key == "algorithms":
            algorithms = {name: _merge(old.get(name), each) for name, each in node.entries().items()}
            node = replace(node, value=old.entries() | algorithms)
        elif key == "check":
            node = _merge(old, node)
        entries[key] = node
    return replace(child, value=entries)


def _kernel(old: Node, new: Node) -> Node:
    """One that could not stand alone changes only the keys that it has."""
    return new if new.entries().keys() >= {*GEOMETRY} else replace(new, value=old.entries() | new.entries())


def flags_of(family: Node) -> Iterator[tuple[str, Node]]:
    """Its axes, tunables and specialised sizes. A name comes once for each algorithm that declares it."""
    for holder in holders_of(family):
        axes, tunables = holder.get("axes").entries(), holder.get("tunables").entries()
        for section in axes, tunables, *size_groups(holder.get("specialise")):
            yield from section.items()


def _flags(family: Node) -> dict[str, Node]:
    return dict(flags_of(family))


def _with_flag(family: Node, name: str, new: Node) -> Node:
    def changed(holder: Node) -> Node:
        for section in "axes", "tunables":
            if name in (flags := holder.get(section).entries()):
                updated = with_entries(holder.get(section), {name: _flag(flags[name], new)})
                holder = with_entries(holder, {section: updated})
        sizes = holder.get("specialise")
        if any(name in group for group in size_groups(sizes)):
            holder = with_entries(holder, {"specialise": _with_sizes(sizes, [{name: new}])})
        return holder

    family = changed(with_each_algorithm(family, changed))
    rules = [_without_lost_values(rule, family) for rule in family.get("prefers").elements()]
    return with_entries(family, {"prefers": Node(rules, family.place)})


def _with_sizes(section: Node, new: list[dict[str, Node]]) -> Node:
    """Sizes that it has get the new values, in their old places and with their labels and defaults."""
    groups = size_groups(section)
    for group in new:
        met = [each for each in groups if each.keys() & group.keys()]
        at = groups.index(met[0]) if met else len(groups)
        groups = [*groups[:at], _crossed(met, group), *(each for each in groups[at:] if each not in met)]
    return Node([Node(group, section.place) for group in groups], section.place)


def _crossed(old: list[dict[str, Node]], new: dict[str, Node]) -> dict[str, Node]:
    """One group, in which each row of the new values meets each of those that stay."""
    if len({len(listed_values(node)) for node in new.values()}) > 1:
        return new  # a mistake, which parsing will report
    parts = [*({name: node for name, node in group.items() if name not in new} for group in old), new]
    tables = []
    for part in filter(None, parts):
        columns = [[(name, item.value) for item in listed_values(node)] for name, node in part.items()]
        tables.append(dict.fromkeys(zip(*columns, strict=False)))
    if math.prod(map(len, tables)) * sum(map(len, parts)) > MAX_VALUES:
        raise next(iter(new.values())).place.error(
            f"crossed with the sizes that go with them, the values of {', '.join(new)} "
            f"are over the limit of {MAX_VALUES:,}. Give fewer."
        )
    rows = [dict(itertools.chain(*row)) for row in itertools.product(*tables)]

    crossed: dict[str, Node] = {}
    for name, node in (item for group in (*old, new) for item in group.items()):
        kept = crossed[name].entries() if name in crossed else {}
        values = Node([Node(row[name], node.place) for row in rows], node.place)
        own = node.entries() if isinstance(node.value, dict) else {}
        crossed[name] = replace(node, value=kept | own | {"values": values})
    return crossed


def _flag(old: Node, new: Node) -> Node:
    """The label stays, and so does a default that is still a value, so that no variant is renamed."""
    entries = new.entries() if isinstance(new.value, dict) else {"values": new}
    kept = old.entries() if isinstance(old.value, dict) else {}
    if "default" in kept and kept["default"].value not in [
        item.value for item in entries["values"].elements()
    ]:
        del kept["default"]
    return replace(new, value=kept | entries)


def _is_for_other_variants(rule: Node, family: Node) -> bool:
    """Whether an inherited rule names an algorithm or a tunable that the family lacks, and may do so.

    Several families can share a table of costs. And a copy of the built-in file may lack algorithms.
    """
    is_built_in = rule.place.file.is_relative_to(builtin_folder() / "templates")
    is_shared = is_built_in or "with" in rule.value
    if not is_shared or family.entries().keys().isdisjoint(["algorithms", "template", "source"]):
        return False
    use, algorithms = rule.get("use").entries(), family.get("algorithms").entries()
    if any(each.value not in algorithms for each in rule.get("use").get("algorithm").elements()):
        return True
    return is_built_in and bool(use.keys() - {"algorithm", *_flags(family)})


def _without_lost_values(rule: Node, family: Node) -> Node:
    """A preference may name a value that the flag no longer has."""
    holders = holders_of(family)
    use = rule.get("use").entries()
    for name, wanted in use.items():
        flags = [flag for holder in holders if (flag := holder.get("tunables").get(name)).value is not None]
        if flags:
            lists = [flag.get("values") if isinstance(flag.value, dict) else flag for flag in flags]
            values = {item.value for each in lists for item in each.elements()}
            use[name] = replace(wanted, value=[item for item in wanted.elements() if item.value in values])
    return with_entries(rule, {"use": replace(rule.get("use"), value=use)})
