"""The marks that a drafted family has where only its user can know what to write."""

from collections.abc import Iterator

from kerngen.spec.document import Node

MARK = "FILL_IN"

# By the nearest key above the mark that is one of these.
_WANTED = {
    "shape": "write the extents of {owner}, as a list over the integer arguments, such as [rows, columns]",
    "block": "write the threads in a block, as the launch gives them, such as 256 or [16, 16]",
    "grid": "write the blocks in the grid, as the launch gives them, such as ceil_div(n, 256)",
    "dynamic_shared": "write the bytes of the extern __shared__ array, which are the launch's third value",
    "problems": "write a small value of {key} to check the kernel at, such as 100",
    "tunables": "list the values of {key} to try, such as [16, 32]",
    "derived": "write the C++ for the template parameter {key}, in both quotes, such as \"'Op::Sum'\"",
    "args": "write the type of {key}, such as float32",
    **dict.fromkeys(("in", "out", "inout"), "write the type of the elements of {owner}, such as float32"),
}


def refuse_marks(root: Node) -> None:
    """Raises with all of them at once."""
    if found := list(_marks(root, ())):
        lines = [f"    line {node.place.line}: {_wanted(keys)}." for node, keys in found]
        raise found[0][0].place.error(
            "\n".join([f"this draft still has {MARK} in {len(found)} place(s). Replace each:", *lines])
        )


def _marks(node: Node, keys: tuple[str, ...]) -> Iterator[tuple[Node, tuple[str, ...]]]:
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _marks(child, (*keys, key))
    elif isinstance(node.value, list):
        for child in node.value:
            yield from _marks(child, keys)
    elif node.value == MARK and not node.is_quoted and len(keys) > 1:
        yield node, keys


def _wanted(keys: tuple[str, ...]) -> str:
    """A size or a flag may be called `block` too."""
    section = keys[-2] if keys[-2] in ("problems", "tunables", "derived", "args") else keys[-1]
    return _WANTED.get(section, "write a value for {key}").format(key=keys[-1], owner=keys[-2])
