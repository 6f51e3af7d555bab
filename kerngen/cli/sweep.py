"""sweep: check variants against their reference."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from kerngen.cli.options import (
    Backend,
    Compiler,
    Cover,
    Device,
    File,
    Jobs,
    Json,
    Output,
    Pattern,
    Scheduler,
    Seed,
    Send,
    Set,
    Size,
    Timeout,
    Where,
    open_matrix,
    read_sizes,
    read_where,
)
from kerngen.cli.output import INTERRUPTED, interrupt_on_sigterm, json_list, note, print_json, progress
from kerngen.cli.results import JUNIT, SWEEP_RESULTS, require_distinct, reserve
from kerngen.sweep.cover import covering
from kerngen.workers.options import DEFAULT_TIMEOUT, Options


def sweep(
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    cover: Cover = "all",
    size: Size = None,
    seed: Seed = 0,
    timeout: Timeout = DEFAULT_TIMEOUT,
    jobs: Jobs = None,
    sanitize: Annotated[
        bool | None,
        typer.Option(
            help="Check memory, races and barriers. Default: on for the emulator, off for a GPU.",
            show_default=False,
        ),
    ] = None,
    resume: Annotated[bool, typer.Option(help="Go on from where the same sweep was interrupted.")] = True,
    scheduler: Scheduler = None,
    send: Send = None,
    backend: Backend = None,
    device: Device = None,
    compiler: Compiler = None,
    output: Output = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to a file.")] = None,
    as_json: Json = False,
) -> None:
    """Check variants against their reference, or else one another. Exits with 1 if any is bad or none ran."""
    from kerngen.runtime.target import Target
    from kerngen.sweep.sweeper import Sweeper, in_order

    matrix = open_matrix(file, settings)
    options = Options(
        timeout, seed, jobs, sanitize, read_sizes(size), matrix.overrides, scheduler, send or ()
    )
    variants = covering(matrix.subset(pattern, read_where(where), options.sizes), cover)
    require_distinct({"--output": output, "--junit": junit})
    json_file, junit_file = reserve(output, SWEEP_RESULTS), reserve(junit, JUNIT)

    interrupt_on_sigterm()
    results, interrupted = [], False
    with Sweeper(matrix, Target.of(backend, device, compiler), options) as sweeper:
        total = len(variants) * len(sweeper.groups)
        try:
            with closing(sweeper.results(variants, resume)) as coming:
                for result in progress(coming, total, "Sweeping"):
                    results.append(result)
                    if result.is_bad and sys.stderr.isatty():  # so that one can stop a hopeless sweep
                        note(f"{result.name}: {result.status}")
        except KeyboardInterrupt:
            interrupted = True

    report = in_order(results, variants)
    try:
        if json_file:
            json_file.write(json_list(report.records()).encode())
        if junit_file:
            junit_file.write(report.junit())
    finally:  # a full disk should not cost the verdicts too
        if as_json:
            print_json(report.records())
        (note if as_json else print)(str(report))
    if interrupted:
        note(f"Interrupted with {total - len(report):,} to go. The same command resumes.")
    raise typer.Exit(INTERRUPTED if interrupted else int(not report.ok))
