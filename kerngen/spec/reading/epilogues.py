"""Read a family's `epilogue` and its algorithms' `takes_epilogue`, and carry both through `extends`.

Where a family is extended, `takes_epilogue: true` becomes the list of the names that the family then has.
The template was written for those alone, so any that is added later is kept apart from its own.
"""

from collections.abc import Collection
from dataclasses import replace

from kerngen.spec.declared import Epilogue
from kerngen.spec.document import Node
from kerngen.spec.reading.flags import size_groups
from kerngen.spec.reading.holders import holders_of, with_each_algorithm, with_entries

TAKES = "takes_epilogue"
NO_PLACE = f"its algorithm has no place for the family's epilogue ({TAKES})"
BASE_REFERENCE = "base_reference"  # under `check`: that of the family before it had an epilogue

_OWN_NAMES = "result", "row", "column"
_CODE = "template", "source"
_SECTIONS = "derived", "args", "let", "scratch"


def as_base(family: Node) -> Node:
    """With the list of its names in place of each `takes_epilogue: true`."""
    sizes = [
        name for each in holders_of(family) for group in size_groups(each.get("specialise")) for name in group
    ]
    names = [Node(name, family.place) for name in (*_declared(family), *sizes)]

    def listed(holder: Node) -> Node:
        if (takes := holder.get(TAKES)).value is not True:
            return holder
        return with_entries(holder, {TAKES: replace(takes, value=names)})

    return with_each_algorithm(listed(family), listed)


def without_claim(base: Node, child: Node) -> Node:
    """A family or algorithm, without `takes_epilogue` wherever the child replaces the code or the plan."""
    replaced = [keys for keys in (_CODE, ("plan",)) if child.entries().keys() & keys]

    def unclaimed(algorithm: Node) -> Node:
        is_untouched = all(algorithm.entries().keys() & keys for keys in replaced)
        return algorithm if is_untouched else with_entries(algorithm, {}, [TAKES])

    return with_each_algorithm(with_entries(base, {}, [TAKES]), unclaimed) if replaced else base


def without_reference(family: Node) -> Node:
    """For a child with another epilogue. A reference that knows of none is set aside, for the child's."""

    def dropped(holder: Node) -> Node:
        if (reference := holder.get("check").get("reference")).value is None:
            return holder
        kept = {} if family.get("epilogue").value else {BASE_REFERENCE: reference}
        return with_entries(holder, {"check": with_entries(holder.get("check"), kept, ["reference"])})

    return with_each_algorithm(dropped(family), dropped)


def parse_epilogue(
    family: Node, algorithm: Node, args: dict[str, Node], is_existing: bool
) -> Epilogue | None:
    """None unless the family has one and the algorithm has a place for it."""
    has_own_way = algorithm.entries().keys() & {TAKES, *_CODE, "plan"}
    takes = (algorithm if has_own_way else family).get(TAKES)
    if takes.value and is_existing:
        raise takes.place.error(f"'{TAKES}' needs a template. An existing file has no place for the lines.")
    if not (takes.value and (text := family.get("epilogue")).value):
        return None

    declared = _declared(family) | args
    known = declared if takes.value is True else {each.value for each in takes.elements()}
    added = {name: node for name, node in declared.items() if name not in known}
    for name, node in added.items():
        if own := _declared(algorithm).get(name):
            raise node.place.error(f"an algorithm has its own '{name}', at {own.place}. Choose another name.")

    names = {name: node for name, node in declared.items() if name not in family.get("derived").entries()}
    names |= _strides(args.values())
    for name in names.keys() & _OWN_NAMES:
        raise names[name].place.error(f"an epilogue has its own '{name}'. Choose another name.")
    hidden = names.keys() & {*added, *_strides(added.values())}
    return Epilogue(text, tuple(names), frozenset(hidden))


def _strides(arrays: Collection[Node]) -> dict[str, Node]:
    return {
        each.value: each for array in arrays for each in array.get("strides").elements() if each.value != 1
    }


def _declared(holder: Node) -> dict[str, Node]:
    return {name: node for key in _SECTIONS for name, node in holder.get(key).entries().items()}
