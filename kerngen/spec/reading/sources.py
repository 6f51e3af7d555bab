"""Read an existing file's `source` and `defines`."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from kerngen.spec.declared import AutoMacro
from kerngen.spec.document import Node
from kerngen.spec.expression import Expression, Names, parse_expression

_HEADER = re.compile(r'<[^<>"]+>|[^<>"]+')


def split_source(source: Node) -> tuple[tuple[Node, ...], Node]:
    """The headers, and the file that follows them."""
    *headers, file = source.elements()
    for header in headers:
        if not (header.value.isprintable() and _HEADER.fullmatch(header.value)):
            raise header.place.error(
                f"{header.value!r} is not a header. Write one as common.h or as <cuda_fp16.h>."
            )
    if file.value.startswith("<"):
        raise file.place.error("the last item of 'source' is the file with the kernels. Put headers first.")
    return tuple(headers), file


def define_entries(defines: Node) -> dict[str, Node]:
    """In a list, a bare NAME is short for `NAME: NAME`."""
    entries: dict[str, Node] = {}
    for item in defines.elements():
        for macro, node in (item.entries() if isinstance(item.value, dict) else {item.value: item}).items():
            if macro in entries:
                raise item.place.error(f"'{macro}' is given twice. Remove one.")
            entries[macro] = node
    return entries


def parse_defines(entries: Mapping[str, Node], names: Names) -> dict[str, Expression]:
    """Those that are named one by one."""
    by_capitals = {name.upper(): name for name in names.attributes}
    defines = {}
    for macro, node in entries.items():
        if node.value == macro and macro not in names.attributes:
            node = replace(node, value=by_capitals.get(macro.upper(), macro))
        if node.value is not None and macro != "auto":
            defines[macro] = parse_expression(node, names)
    return defines


def auto_macros(
    entries: Mapping[str, Node],
    tunables: Collection[str],
    kernels: Node,
    others: Iterable[Node],
    names: Names,
) -> tuple[AutoMacro, ...]:
    """The tunables that `auto` stands for. `others` has the other keys that can give a tunable an effect."""
    if (auto := entries.get("auto")) is None or auto.value is None:
        return ()
    if auto.value != "auto":
        raise auto.place.error("'auto' takes no value. Write 'defines: [auto, MACRO: expression]'.")
    taken = _words(kernel.get("entry") for kernel in kernels.entries().values())
    taken = taken.union(entries, *(each.names for each in parse_defines(entries, names).values()))
    used = _words([kernels, *others])
    return tuple(
        AutoMacro(parse_expression(replace(auto, value=name), names), is_needed=name not in used)
        for name in tunables
        if taken.isdisjoint([name, name.upper()])
    )


def _words(nodes: Iterable[Node]) -> set[str]:
    return set(re.findall(r"\w+", json.dumps([node.plain() for node in nodes])))
