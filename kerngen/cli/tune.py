"""tune: find and store the fastest right variants."""

from typing import Annotated

import typer

from kerngen.cli.options import (
    Backend,
    Compiler,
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
    Timeout,
    Where,
    Winners,
    open_matrix,
    read_sizes,
    read_where,
)
from kerngen.cli.output import INTERRUPTED, interrupt_on_sigterm, json_list, note, print_json
from kerngen.cli.results import TIMINGS, require_distinct, reserve
from kerngen.workers.options import DEFAULT_TIMEOUT, Options


def tune(
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    size: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N,...", help="One problem's sizes. Repeatable.")
    ] = None,
    budget: Annotated[float | None, typer.Option(help="Seconds after which to stop. Default: none.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Measure again what was measured before.")] = False,
    winners: Winners = None,
    seed: Seed = 0,
    timeout: Timeout = DEFAULT_TIMEOUT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    send: Send = None,
    backend: Backend = None,
    device: Device = None,
    compiler: Compiler = None,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Time the right variants on a GPU, and store the winners. Fails if a problem gets no winner."""
    from kerngen.runtime.selection.winners import default_file
    from kerngen.runtime.target import Target
    from kerngen.tuning import tuner
    from kerngen.tuning.spaces import subset_spaces

    matrix = open_matrix(file, settings)
    options = Options(timeout, seed, jobs, overrides=matrix.overrides, scheduler=scheduler, send=send or ())
    tuning_options = tuner.TuningOptions(winners or default_file(matrix), budget, fresh)
    problems = [read_sizes([text]) for text in size or ()]
    spaces = subset_spaces(matrix.subset(pattern, read_where(where)), problems, seed)
    require_distinct({"--output": output, "--winners": tuning_options.winners})
    json_file = reserve(output, TIMINGS)

    interrupt_on_sigterm()
    try:
        tuning = tuner.tune(matrix, spaces, Target.of(backend, device, compiler), options, tuning_options)
    except KeyboardInterrupt:
        note("Interrupted. What was measured is kept, and the same command goes on from there.")
        raise typer.Exit(INTERRUPTED) from None
    try:
        if json_file:
            json_file.write(json_list(tuning.records()).encode())
    finally:  # a full disk should not cost the summary too
        if as_json:
            print_json(tuning.records())
        (note if as_json else print)(str(tuning))
    raise typer.Exit(0 if all(standing.winner for standing in tuning.standings) else 1)
