"""Read one YAML file and check its structure. A text that has passed before comes from the cache folder."""

from pathlib import Path
from typing import Any, Literal

from kerngen.cache_folder import parsed_once
from kerngen.spec import document
from kerngen.spec.document import DOTS, THOUSANDS, Node, Place, read_text

Kind = Literal["matrix", "family", "algorithm"]  # what a file holds

_MAKERS = [
    Path(document.__file__),
    *map(Path(__file__).with_name, ["checked.py", "yaml_nodes.py", "schema.py", "schema.json"]),
]


def read_checked(file: Path, kind: Kind, outer: tuple[Path, ...] = ()) -> Node:
    """`outer` has the files that include it."""
    root = _parsed(text := read_text(file), file, kind, outer)
    if not DOTS.search(text):
        return root
    from kerngen.spec.reading.series import FileSeries

    return FileSeries().in_matrix(root) if kind == "matrix" else FileSeries().in_holder(root)


def _parsed(text: str, file: Path, kind: Kind, outer: tuple[Path, ...]) -> Node:
    def parse() -> Node:
        # Importing PyYAML and jsonschema takes longer than all else that a first call reads.
        from kerngen.spec.reading.schema import validate
        from kerngen.spec.reading.yaml_nodes import parse_yaml

        validate(root := parse_yaml(text, file, outer), kind)
        return root

    def unpacked(value: Any, line: int, *facts: Any) -> Node:
        if isinstance(value, dict):
            value = {key: unpacked(*child) for key, child in value.items()}
        elif isinstance(value, list):
            value = [unpacked(*child) for child in value]
        return Node(value, Place(file, line, outer), *facts)

    if THOUSANDS.search(text):  # parsing may warn of it, and must do so every time
        return parse()
    return unpacked(*parsed_once([kind, text], _MAKERS, lambda: _packed(parse())))


def _packed(node: Node) -> tuple[Any, ...]:
    value = node.value
    if isinstance(value, dict):
        value = {key: _packed(child) for key, child in value.items()}
    elif isinstance(value, list):
        value = list(map(_packed, value))
    return value, node.place.line, node.size, node.height, node.is_quoted, node.text_line
