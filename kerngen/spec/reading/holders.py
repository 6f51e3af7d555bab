"""Go through a family's YAML. A *holder* is a family or one of its algorithms, which have many keys alike."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from kerngen.spec.document import Node


def holders_of(family: Node) -> list[Node]:
    """The family, and then each of its algorithms."""
    return [family, *family.get("algorithms").entries().values()]


def with_entries(node: Node, entries: Mapping[str, Node], dropped: Collection[str] = ()) -> Node:
    kept = {key: each for key, each in node.entries().items() if key not in dropped}
    return replace(node, value={**kept, **entries})


def with_each_algorithm(family: Node, change: Callable[[Node], Node]) -> Node:
    if not (section := family.get("algorithms")).value:
        return family
    changed = {name: change(each) for name, each in section.entries().items()}
    return with_entries(family, {"algorithms": replace(section, value=changed)})
