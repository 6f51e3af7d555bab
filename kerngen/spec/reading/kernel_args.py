"""Read a kernel's `args`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from kerngen.errors import suggest
from kerngen.spec.declared import VECTORS, Argument, ArrayDeclaration, Epilogue, Group, flattened
from kerngen.spec.document import Node
from kerngen.spec.expression import Names, is_constant, parse_expression

Item = Argument | Group

_NULLS = None, "nullptr", "NULL"
_C_NAME = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*", re.ASCII)


@dataclass(frozen=True)
class Surroundings:
    """What a kernel's algorithm has declared."""

    usual: Sequence[str]  # the arguments, then the scratch
    scalars: Sequence[str]
    arrays: Mapping[str, ArrayDeclaration]
    strides: Sequence[str]
    let: Sequence[str]
    fixed: Names
    called: Names
    is_existing: bool
    epilogue: Epilogue | None

    @property
    def hidden(self) -> frozenset[str]:
        """The names that only an epilogue sees."""
        return self.epilogue.hidden if self.epilogue else frozenset()


class KernelArgs:
    """`parameters` are in order, and `inferred` names those that `auto` or an epilogue has added."""

    def __init__(self, node: Node, around: Surroundings, shared: Collection[str]) -> None:
        self._around = around
        self._passable = [*around.scalars, *around.arrays, *around.strides, *around.let]
        self.constants: dict[str, Item] = {}
        self.inferred: frozenset[str] = frozenset()

        usual = [name for name in around.usual if name not in around.hidden]
        items: list[Item] = [Argument(name, node.place) for name in usual] if node.value is None else []
        auto = None
        for item in node.elements():
            key = _key_of(item)
            if key == "auto" and not (
                auto or around.is_existing
            ):  # to such a file it is a name like any other
                auto = item
            elif key == "constant" and key not in self._passable and isinstance(item.value, dict):
                self._read_constants(item.get(key))
            else:
                items.append(self._item(item))

        self._listed = {each.name for each in flattened([*items, *self.constants.values()])}
        self.parameters = tuple(self._with_strides(items))
        self.constants = {name: next(self._with_strides([each])) for name, each in self.constants.items()}
        if not around.is_existing:
            self._require_names(node)
        if auto:
            self._add_all_others(auto, shared)
        if around.epilogue:
            self._add_for_epilogue(around.epilogue)

    def _item(self, item: Node) -> Item:
        key, around = _key_of(item), self._around
        detail = item.get(key) if isinstance(item.value, dict) else None
        if detail and key == "pointers" and key not in self._passable:
            if (name := str(detail.plain())) not in around.arrays:
                raise item.place.error(f"'pointers' must name an array. {suggest(name, around.arrays)}")
            return Argument(name, item.place, "pointers")
        if detail and key == "constant" and key not in self._passable:
            raise item.place.error("'constant' belongs in 'args' itself, and not within another item.")
        is_group = key in ("struct", *VECTORS) and key not in self._passable
        if detail and (is_group or isinstance(detail.value, list)):
            return self._group(key, detail)
        if not detail and item.value in _NULLS and key not in self._passable:
            return Argument("null", item.place, "null", parse_expression(Node(0, item.place), around.fixed))

        if detail and key in around.arrays:
            raise item.place.error(f"'{key}' has its type already. Only a number takes one here.")
        dtype = parse_expression(detail, around.fixed) if detail else None
        if key in self._passable:
            return Argument(key, item.place, dtype=dtype)
        if key == "auto":
            raise item.place.error("'auto' may be given once, and only for a template's kernel.")
        if key.isidentifier() and key not in around.called.attributes and not is_constant(key):
            raise item.place.error(f"unknown argument '{key}'. {suggest(key, self._passable)}")
        value = parse_expression(Node(key, item.place), around.called)
        return Argument(value.text, item.place, "expression", value, dtype)

    def _group(self, kind: str, listed: Node) -> Group:
        if kind != "struct" and kind not in VECTORS:
            advice = suggest(kind, ["struct", "constant", *VECTORS])
            raise listed.place.error(f"'{kind}' is not a struct or one of CUDA's vectors. {advice}")
        if not self._around.is_existing:
            raise listed.place.error("a struct or vector is an existing file's, so it needs 'source'.")
        nodes = listed.elements()
        if kind == "struct":
            return Group(tuple(map(self._item, nodes)))
        element, count = VECTORS[kind]
        dtype = parse_expression(Node(element, listed.place), self._around.fixed)
        nodes = nodes + [Node(1, listed.place)] * (count - len(nodes) if kind == "dim3" else 0)
        members = [each for each in map(self._item, nodes) if self._is_plain_number(each)]
        if not len(members) == len(nodes) == count:
            raise listed.place.error(f"'{kind}' takes {count} number(s), with no types of their own.")
        return Group(tuple(each._replace(dtype=dtype) for each in members), kind)

    def _is_plain_number(self, item: Item) -> TypeGuard[Argument]:
        if isinstance(item, Group) or item.dtype:
            return False
        return item.form != "null" and item.name not in self._around.arrays

    def _read_constants(self, section: Node) -> None:
        """A mapping of variables to items, or a list of names that are both."""
        listed = [(_key_of(each), each) for each in section.elements()]
        for name, node in section.entries().items() if isinstance(section.value, dict) else listed:
            is_name = _C_NAME.fullmatch(name) and (self._around.is_existing or "::" not in name)
            if not is_name or name in self.constants:
                raise node.place.error(
                    "'constant' names each __constant__ variable once: "
                    "'constant: [dt]' or 'constant: {c_dt: dt}'."
                )
            self.constants[name] = self._item(node)

    def _with_strides(self, items: Iterable[Item]) -> Iterator[Item]:
        """An array brings its strides, unless they are listed themselves. Pointers replace the first."""
        for item in items:
            if isinstance(item, Group):
                yield item._replace(members=tuple(self._with_strides(item.members)))
                continue
            yield item
            if array := self._around.arrays.get(item.name):
                strides = (array.strides or ())[item.form == "pointers" :]
                yield from (
                    Argument(name, item.place) for name in strides if name and name not in self._listed
                )

    def _require_names(self, node: Node) -> None:
        """A template's body knows its parameters by name."""
        names = [each.name for each in flattened(self.parameters)] + [*self.constants]
        for each in flattened(self.parameters):
            if each.value and each.value.names != {each.name}:
                raise node.place.error(f"a template's parameter needs a name, which {each.name} is not.")
        if len(set(names)) < len(names):
            raise node.place.error("'args' lists a name twice. Remove one.")

    def _add_all_others(self, auto: Node, shared: Collection[str]) -> None:
        """They come as declared: arguments, `let` values, scratch. Listed ones fill their places in order."""
        around, listed = self._around, {each.name: each for each in flattened(self.parameters)}
        scratch = [name for name, array in around.arrays.items() if array.role == "scratch"]
        declared = []
        for name in *(name for name in around.usual if name not in scratch), *around.let, *scratch:
            declared += [name, *(around.arrays[name].stride_names if name in around.arrays else [])]
        others = self.inferred = frozenset(declared).difference(listed, shared, self.constants, around.hidden)
        in_turn = iter(listed.values())
        places = [name for name in declared if name in others or name in listed]
        items = [
            *(Argument(name, auto.place) if name in others else next(in_turn) for name in places),
            *in_turn,
        ]
        if isinstance(auto.value, dict):
            usual = parse_expression(auto.get("auto"), around.fixed)
            items = [
                each._replace(dtype=each.dtype or usual) if each.name in around.let else each
                for each in items
            ]
        self.parameters = tuple(items)

    def _add_for_epilogue(self, epilogue: Epilogue) -> None:
        """Whatever the kernel lists, it takes what the lines name, if they are in it."""
        taken = {
            *(each.name for each in flattened(self.parameters)),
            *(self.constants.keys() - epilogue.hidden),
        }
        others = [name for name in epilogue.names if name not in taken]
        self.parameters += tuple(Argument(name, epilogue.text.place) for name in others)
        self.inferred |= {*others}


def _key_of(item: Node) -> str:
    key = next(iter(item.value), "") if isinstance(item.value, dict) else item.value
    return str(key).lower() if isinstance(key, bool) else str(key)
