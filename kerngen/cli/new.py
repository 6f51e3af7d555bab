"""new and schema: start a family."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from kerngen.cli.output import note
from kerngen.errors import ArgumentError
from kerngen.files import require_writable, write_whole
from kerngen.spec.diagnostics.marks import MARK

_STARTER = Path(__file__).with_name("starter")
_SCHEMA = "variants.schema.json"


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The folder, and so the family.")],
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="FILE.cu",
            help="Draft it from this file. Give it earlier for a header that must come first.",
        ),
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(help="Which of the file's kernels, if it has several.")
    ] = None,
    include_dirs: Annotated[
        list[Path] | None, typer.Option("--include-dir", "-I", help="A folder with the file's headers.")
    ] = None,
) -> None:
    """Write a small family that is ready to sweep, or draft one from a file. No file is overwritten."""
    from kerngen.spec.reading.schema import schema_text

    name = re.sub(r"[- ]", "_", Path(os.path.realpath(folder)).name)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ArgumentError(
            f"'{name}' cannot name a family. Use ASCII letters, digits and _, a letter first."
        )

    if not sources and (kernel or include_dirs):
        raise ArgumentError("--kernel and -I go with --from FILE.cu.")

    starters = {"variants.yaml": "variants.yaml", "reference.py": "reference.py.txt"}
    starters |= {} if sources else {f"{name}.cu.j2": "kernel.cu.j2"}
    for file in *starters, _SCHEMA:
        if os.path.lexists(folder / file):
            raise ArgumentError(f"{folder / file} exists, so nothing was written. Choose another name.")

    if sources:
        texts = _drafted(name, folder, sources, kernel, include_dirs or [])
    else:
        texts = {
            file: (_STARTER / each).read_text("utf-8").replace("$name", name)
            for file, each in starters.items()
        }
    texts[_SCHEMA] = schema_text()
    contents = {folder / file: text.encode() for file, text in texts.items()}
    require_writable(*contents)
    write_whole(contents)
    first = f"replace each {MARK} in variants.yaml, finish reference.py, and run " if sources else ""
    note(f"Wrote {', '.join(texts)}.\nNext: {first}kerngen sweep -f {shlex.quote(str(folder))}")


def _drafted(
    name: str, folder: Path, sources: list[str], kernel: str | None, folders: list[Path]
) -> dict[str, str]:
    from kerngen.drafting.draft import draft
    from kerngen.drafting.kernel import Source

    *headers, file = (each if each.startswith("<") else os.path.realpath(each) for each in sources)
    for each in *(header for header in headers if not header.startswith("<")), file:
        if not Path(each).is_file():
            raise ArgumentError(f"There is no file {each}.")
        if not each.isprintable() or set(each) & set('"\\'):
            raise ArgumentError(f"C++ cannot name the file {each!r}. Rename it or its folder.")
    if absent := next((each for each in folders if not each.is_dir()), None):
        raise ArgumentError(f"There is no folder {absent}.")
    return draft(name, folder, Source(Path(file), headers, [each.resolve() for each in folders]), kernel)


def schema() -> None:
    """Print the JSON Schema of a matrix file, for editors."""
    from kerngen.spec.reading.schema import schema_text

    sys.stdout.write(schema_text())
