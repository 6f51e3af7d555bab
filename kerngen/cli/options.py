"""The arguments that commands share, and the variants that they pick."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from kerngen.errors import ArgumentError, VariantError
from kerngen.spec.document import THOUSANDS
from kerngen.spec.flags import whole_number
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.variant import Variant
from kerngen.sweep.cover import covering

Pattern = Annotated[
    str | None,
    typer.Argument(metavar="[PATTERN]", help="A family, or a glob on variant names. Default: all."),
]
Where = Annotated[
    list[str] | None,
    typer.Option("--where", "-w", metavar="KEY=VALUE", help="Keep this flag value. Repeatable."),
]
File = Annotated[
    Path | None, typer.Option("--file", "-f", help="A matrix file, in place of the built-in one.")
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FLAG=A,B",
        help="Give a flag these values, such as 8,48 or 8,16,32,...256, in place of its own. Repeatable.",
    ),
]
Cover = Annotated[str, typer.Option(help="all, or pairs: few variants with every pair of flag values.")]
Size = Annotated[list[str] | None, typer.Option(metavar="NAME=N,...", help="The problem's sizes.")]
Seed = Annotated[int, typer.Option(help="The seed of the data.")]
Backend = Annotated[str | None, typer.Option(help="cuda or emulator.")]
Device = Annotated[int | None, typer.Option(help="The GPU's number.")]
Compiler = Annotated[str | None, typer.Option(help="pycuda or nvrtc.")]
Timeout = Annotated[float, typer.Option(help="Seconds for one run of one problem.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", help="Busy workers. Default: one a core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Send = Annotated[
    list[Path] | None, typer.Option(help="A file or folder that the reference reads, for Dask's workers.")
]
Winners = Annotated[Path | None, typer.Option(help="A winners file, in place of the matrix's own.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write the JSON list to a file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON list.")]
Arch = Annotated[str, typer.Option(help="The GPU architecture to compile for.")]


def read_where(conditions: list[str] | None) -> dict[str, str]:
    where: dict[str, str] = {}
    for condition in conditions or ():
        key, equals, value = (part.strip() for part in condition.partition("="))
        if not (key and equals) or re.search(r",\s*\w+\s*=|^=", value):
            raise VariantError(
                f"--where takes KEY=VALUE, as in tile=32, once for each flag, not '{condition}'."
            )
        if where.setdefault(key, value) != value:
            raise VariantError(f"--where gives {key} two values, and no variant has both. Give one.")
    return where


def read_sizes(texts: list[str] | None) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in texts or ():
        for part in text.split(","):
            name, _, value = (word.strip() for word in part.partition("="))
            if not name or (size := whole_number(value)) is None or size < 0:
                raise ArgumentError(f"--size takes whole numbers, as in m=100,n=1_024,k=1e6, not '{text}'.")
            if sizes.setdefault(name, size) != size:
                raise ArgumentError(f"--size gives {name} two values. Give one.")
    return sizes


def existing_winners(file: Path | None) -> Path | None:
    if file and not file.exists():
        raise ArgumentError(f"There is no winners file {file}.")
    return file


def open_matrix(file: Path | None, settings: Sequence[str] | None) -> Matrix:
    if file and file.suffix == ".zip":
        raise ArgumentError(
            f"Only explain and winners take a bundle. Give the matrix file in place of {file}."
        )
    overrides: dict[str, list[str]] = {}
    for setting in settings or ():
        flag, _, text = setting.partition("=")
        values = [value.strip() for value in text.strip().removeprefix("[").removesuffix("]").split(",")]
        if not all(values) or "=" in text:
            raise VariantError(f"--set takes one flag and its values, as in tile=8,48, not '{setting}'.")
        if found := THOUSANDS.search(text):
            raise VariantError(f"--set parts values at commas, so write {found[0]} with no comma.")
        overrides.setdefault(flag.strip(), []).extend(values)
    return load(file, overrides=overrides)


def pick(
    file: Path | None,
    settings: list[str] | None,
    pattern: str | None,
    where: list[str] | None,
    cover: str = "all",
) -> list[Variant]:
    return covering(open_matrix(file, settings).subset(pattern, read_where(where)), cover)
