"""Tables, source and progress: styled on a terminal, and plain text in a pipe."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from kerngen.errors import ArgumentError

Item = TypeVar("Item")

INTERRUPTED = 130  # what a shell reports for Ctrl-C

# Earlier results, or nothing.
RESULTS_OPENING = re.compile(rb'\s*(\Z|\[\s*(\]\s*\Z|\{\s*"format"))')

# Rich takes about a millisecond a row.
_MAX_STYLED_ROWS = 300


def json_list(records: Iterable[Any]) -> str:
    """With a record on each line."""
    return "[" + ",\n ".join(map(json.dumps, records)) + "]\n"


def reserve(destinations: Mapping[str, tuple[Path | None, re.Pattern[bytes] | None]]) -> None:
    """Before long work, so that a slip costs neither its results nor a file that is something else.

    Each option has its file, and how that may begin. One without an opening is only kept apart.
    """
    taken: dict[Path, str] = {}
    for option, (path, _) in destinations.items():
        if path and (other := taken.setdefault(path.resolve(), option)) != option:
            raise ArgumentError(f"{other} and {option} name the same file. Give two.")
    for path, opening in destinations.values():
        if path and opening:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                with path.open("rb") as existing:
                    if not opening.match(existing.read(200)):
                        raise ArgumentError(f"{path} holds something other than results. Name another file.")
            path.open("ab").close()


def print_json(records: Iterable[Any]) -> None:
    sys.stdout.write(json_list(records))


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= _MAX_STYLED_ROWS:
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table

        table = Table(
            *(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, pad_edge=False
        )
        table.columns[0].style, table.columns[0].no_wrap = "cyan", True
        for row in cells:
            table.add_row(*row)
        Console(markup=False, emoji=False).print(table)
    else:
        widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in [columns, *cells]))


def print_code(text: str, language: str) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.syntax import Syntax

        Console().print(Syntax(text, language, theme="ansi_dark").highlight(text), soft_wrap=True, end="")
    else:
        sys.stdout.write(text)


def note(message: str) -> None:
    print(message, file=sys.stderr)


def progress(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total=total, console=Console(stderr=True), transient=True)
