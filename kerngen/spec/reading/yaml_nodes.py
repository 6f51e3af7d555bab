"""Parse YAML into nodes. Builds no objects and runs no code."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from kerngen.errors import MatrixError
from kerngen.spec.diagnostics.typography import odd_character
from kerngen.spec.document import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES, THOUSANDS, Node, Place, read_scalar

_SYNTAX_ADVICE = {
    r"^ *```": "Remove the Markdown fence.",
    r"^ *epilogue: +\S": "Write 'epilogue: |', with the C on the lines below it.",
    r"^[^'\"]*: +!": "To negate a condition, write 'not'.",
    r"^[^'\"?]*: [^'\"?]+\?[^?]*: ": "Write 'a if condition else b' for 'condition ? a : b'.",
    r"^ *\w+(:\w| *=(?!=))": "Write 'key: value', with a space after the colon.",
    r"^ *//|[]}] +// +[A-Za-z]+ [A-Za-z]": "A comment starts with #.",
}


def parse_yaml(text: str, file: Path, outer: tuple[Path, ...] = ()) -> Node:
    try:
        return _Builder(file, outer, yaml.parse(text, Loader=yaml.SafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Place(file, line).error("there is a control character here. Save as UTF-8 text.") from None


def _syntax_error(file: Path, text: str, error: yaml.MarkedYAMLError) -> MatrixError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    lines = [re.sub(r"(^|(?<=\s))#.*", "", each) for each in text.split("\n")]
    for number in range(min(line, len(lines)), max(line - 2, 0), -1):  # it may stumble only on the next line
        code = lines[number - 1][:MAX_CHARACTERS]
        for character, name in ("\t", "a tab"), ("\xa0", "a no-break space"):
            if character in code:
                return Place(file, number).error(f"YAML does not allow {name} here. Use spaces.")
        for pattern, advice in _SYNTAX_ADVICE.items():
            if re.search(pattern, code):
                return Place(file, number).error(f"YAML cannot read this line. {advice}")
    start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    advice = "Check the indentation, and quote an expression that starts with a bracket or holds a colon."
    advice = f"{advice} {odd_character(''.join(lines[line - 1 : line]))}".rstrip()
    return Place(file, line).error(f"{error.problem}{start}. {advice}")


def _is_cut(node: Node) -> bool:
    text = node.value
    return isinstance(text, str) and len(text) <= MAX_CHARACTERS and text.count("(") > text.count(")")


def _is_thousands(first: Any, second: Any) -> bool:
    """Whether two events are the halves of a number such as 1,024."""
    if not (isinstance(first, yaml.ScalarEvent) and isinstance(second, yaml.ScalarEvent)):
        return False
    ends, starts = first.end_mark, second.start_mark
    is_close = ends and starts and starts.index == ends.index + 1 and not (first.style or second.style)
    return bool(is_close and THOUSANDS.fullmatch(f"{first.value},{second.value}"))


def _text_line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    if event.style == "|":
        return line + 1
    return line if event.end_mark.line == event.start_mark.line else 0


class _Builder:
    """Builds nodes from the parser's events, so that limits apply before anything grows."""

    def __init__(self, file: Path, outer: tuple[Path, ...], events: Iterator[Any]) -> None:
        self.file, self.outer = file, outer
        self.events = events
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 0)
                if root is not None and node.value is not None:
                    raise self.place(event).error("a second YAML document starts here. Remove the '---'.")
                root = root or node
        return root or Node(None, Place(self.file, 1))

    def place(self, event: Any) -> Place:
        return Place(self.file, event.start_mark.line + 1, self.outer)

    def node(self, event: Any, depth: int) -> Node:
        place = self.place(event)
        if depth > MAX_DEPTH:
            raise place.error(f"nesting is deeper than the limit of {MAX_DEPTH} levels.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise place.error(f"*{event.anchor} names no complete anchor above it.")
            return self.anchors[event.anchor]
        if event.tag is not None:
            raise place.error("YAML tags ('!...') are not supported. To negate a condition, write 'not'.")

        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else read_scalar(event.value)
            node = Node(value, place, is_quoted=bool(event.style), text_line=_text_line(event))
        elif isinstance(event, yaml.SequenceStartEvent):
            items = self.sequence(bool(event.flow_style), depth)
            node = self.collection(items, items, place)
        else:
            entries = self.mapping(bool(event.flow_style), depth)
            node = self.collection(entries, list(entries.values()), place)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def collection(self, value: Any, children: list[Node], place: Place) -> Node:
        size = 1 + sum(child.size for child in children)
        height = 1 + max((child.height for child in children), default=0)
        if size > MAX_VALUES:
            raise place.error(f"with aliases expanded, this is over the limit of {MAX_VALUES:,} values.")
        if height > MAX_DEPTH:
            raise place.error(f"nesting is deeper than the limit of {MAX_DEPTH} levels.")
        return Node(value, place, size, height)

    def sequence(self, flow: bool, depth: int) -> list[Node]:
        items: list[Node] = []
        previous = None
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            item = self.node(event, depth + 1)
            if _is_thousands(previous, event):
                item.place.warn(
                    f"a comma makes two values of {items[-1].value},{event.value}. Write 1024, with none."
                )
            previous = event
            # YAML cuts [f(a, b), c] at every comma.
            if flow and items and _is_cut(items[-1]) and isinstance(event, yaml.ScalarEvent):
                items[-1] = replace(items[-1], value=f"{items[-1].value}, {event.value}")
            else:
                items.append(item)
        return items

    def mapping(self, flow: bool, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        written: dict[str, int] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            place = self.place(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise place.error("a key must be plain text. Expressions in YAML take no {{ }}.")
            key, child = event.value, self.node(next(self.events), depth + 1)
            if flow and _is_cut(child):
                raise place.error(f"YAML cuts '{child.value}' at the comma. Quote the whole expression.")
            if key in written:
                raise place.error(f"'{key}' is given twice, first on line {written[key]}. Remove one.")
            written[key] = place.line
            if key != "<<":
                entries[key] = replace(child, place=place)
                continue
            for source in child.elements():
                if not isinstance(source.value, dict):
                    raise place.error("'<<' merges mappings only.")
                entries |= {name: node for name, node in source.value.items() if name not in entries}
        return entries
