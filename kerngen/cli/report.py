"""report: one HTML page from stored results."""

from pathlib import Path
from typing import Annotated

import typer

from kerngen.cli.output import note


def report(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="RESULTS.json...", help="Files from sweep -o, tune -o or run --json."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("report.html"),
) -> None:
    """Draw results as one self-contained HTML page."""
    from kerngen.report.page import write_report

    write_report(files, output)
    note(f"Wrote {output}.")
