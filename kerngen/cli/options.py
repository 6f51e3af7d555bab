"""The arguments that commands share, and the variants that they pick."""

from pathlib import Path
from typing import Annotated

import typer

from kerngen.errors import VariantError
from kerngen.spec.matrix import load
from kerngen.spec.variant import Variant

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
Json = Annotated[bool, typer.Option("--json", help="Print one JSON list.")]
Arch = Annotated[str, typer.Option(help="The GPU architecture to compile for.")]


def read_where(conditions: list[str] | None) -> dict[str, str]:
    where: dict[str, str] = {}
    for condition in conditions or ():
        key, equals, value = (part.strip() for part in condition.partition("="))
        if not equals:
            raise VariantError(f"--where takes KEY=VALUE, as in tile=32, not '{condition}'.")
        if where.setdefault(key, value) != value:
            raise VariantError(f"--where gives {key} two values, and no variant has both. Give one.")
    return where


def pick(file: Path | None, pattern: str | None, conditions: list[str] | None) -> list[Variant]:
    return load(file).require(pattern, read_where(conditions))
