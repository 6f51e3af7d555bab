"""sweep: check variants against their reference."""

import re
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from kerngen.cli.options import (
    Backend,
    Compiler,
    Device,
    File,
    Json,
    Pattern,
    Seed,
    Set,
    Size,
    Where,
    open_matrix,
    read_sizes,
    read_where,
)
from kerngen.cli.output import json_list, note, print_json, progress
from kerngen.errors import ArgumentError
from kerngen.sweep.options import DEFAULT_TIMEOUT, Options

_INTERRUPTED = 130  # what a shell reports for Ctrl-C

# Earlier results, or nothing.
_JSON_OPENING = re.compile(rb'\s*(\Z|\[\s*(\]\s*\Z|\{\s*"format"))')
_JUNIT_OPENING = re.compile(rb"\s*(\Z|(<\?xml.*?\?>)?\s*<testsuite)")


def sweep(
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    cover: Annotated[
        str, typer.Option(help="all, or pairs: few variants with every pair of flag values.")
    ] = "all",
    size: Size = None,
    seed: Seed = 0,
    timeout: Annotated[float, typer.Option(help="Seconds for one run of one problem.")] = DEFAULT_TIMEOUT,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", help="Busy workers. Default: one a core.")
    ] = None,
    sanitize: Annotated[
        bool | None,
        typer.Option(
            help="Check memory, races and barriers. Default: on for the emulator, off for a GPU.",
            show_default=False,
        ),
    ] = None,
    resume: Annotated[bool, typer.Option(help="Go on from where the same sweep was interrupted.")] = True,
    backend: Backend = None,
    device: Device = None,
    compiler: Compiler = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the JSON list to a file.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to a file.")] = None,
    as_json: Json = False,
) -> None:
    """Check variants against their reference. The exit status is 1 if any is bad, or if none passed."""
    from kerngen.runtime.kernel import Target
    from kerngen.sweep.cover import covering
    from kerngen.sweep.sweeper import Sweeper, in_order

    matrix = open_matrix(file, settings)
    options = Options(timeout, seed, jobs, sanitize, read_sizes(size), matrix.overrides)
    variants = covering(matrix.require(pattern, read_where(where)), cover)
    _check_destinations(output, junit)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as from a CI job's time limit
    results, interrupted = [], False
    with Sweeper(matrix.file, Target.of(backend, device, compiler), options) as sweeper:
        try:
            with closing(sweeper.results(variants, resume)) as coming:
                for result in progress(coming, len(variants), "Sweeping"):
                    results.append(result)
                    if result.is_bad and sys.stderr.isatty():  # so that one can stop a hopeless sweep
                        note(f"{result.name}: {result.status}")
        except KeyboardInterrupt:
            interrupted = True

    report = in_order(results, variants)
    if output:
        output.write_text(json_list(report.records()), encoding="utf-8")
    if junit:
        junit.write_bytes(report.junit())
    if as_json:
        print_json(report.records())
    (note if as_json else print)(str(report))
    if interrupted:
        note(f"Interrupted with {len(variants) - len(report):,} to go. The same command resumes.")
    raise typer.Exit(_INTERRUPTED if interrupted else int(not report.ok))


def _check_destinations(output: Path | None, junit: Path | None) -> None:
    """Before the sweep, so that a slip costs neither its results nor a file that is something else."""
    if output and junit and output.resolve() == junit.resolve():
        raise ArgumentError("--output and --junit name the same file. Give two.")
    for path, opening in (output, _JSON_OPENING), (junit, _JUNIT_OPENING):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                with path.open("rb") as existing:
                    if not opening.match(existing.read(200)):
                        raise ArgumentError(f"{path} holds something other than results. Name another file.")
            path.open("ab").close()
