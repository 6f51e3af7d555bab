"""run: check and time variants in this process."""

from typing import Annotated

import typer

from kerngen.cli.options import (
    Backend,
    Compiler,
    Cover,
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
from kerngen.cli.output import note, print_json, print_table, progress
from kerngen.spec.variant import describe
from kerngen.sweep.cover import covering
from kerngen.workers.options import Options


def run(
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    cover: Cover = "all",
    size: Size = None,
    repeats: Annotated[int, typer.Option(min=0, help="Timed calls.")] = 9,
    check: Annotated[
        bool, typer.Option(help="Check as a sweep does. Without it, --repeats 0 makes just one call.")
    ] = True,
    seed: Seed = 0,
    backend: Backend = None,
    device: Device = None,
    compiler: Compiler = None,
    as_json: Json = False,
) -> None:
    """Check variants as a sweep does and time them, in this process, so that a debugger can wrap it."""
    from kerngen.checking.problem import require_sizes
    from kerngen.checking.verdict import SOUND
    from kerngen.runtime.target import Target
    from kerngen.timing.measurement import timing_records
    from kerngen.timing.single import Measurer

    options, target = Options(seed=seed, sizes=read_sizes(size)), Target.of(backend, device, compiler)
    matrix = open_matrix(file, settings)
    variants = covering(matrix.subset(pattern, read_where(where), options.sizes), cover)
    require_sizes(variants, options.sizes)
    measurer = Measurer(matrix, target, seed, options.sizes, check)
    results = [
        (each, measurer.measure(each, repeats)) for each in progress(variants, len(variants), "Running")
    ]

    where_run = target.backend.context(target.ordinal).device.name
    if as_json:
        print_json(timing_records(results, where_run))
    else:
        rows = [
            [
                *(variant.name, describe(found.sizes or {}), found.status, _figure(found.seconds, 1e-6)),
                *(
                    _figure(found.bytes_per_second, 1e9),
                    _figure(found.flops_per_second, 1e9),
                    found.registers or "-",
                ),
            ]
            for variant, found in results
        ]
        print_table(["name", "problem", "status", "time (µs)", "GB/s", "GFLOP/s", "registers"], rows)
    for variant, found in results:
        if found.detail:
            note(f"{variant.name}: {found.detail}")
    note(f"On {where_run}.")
    statuses = {found.status for _, found in results} - {"skipped"}
    raise typer.Exit(0 if statuses and statuses <= {*SOUND, "unchecked"} else 1)


def _figure(value: float | None, unit: float) -> str:
    return "-" if value is None else f"{value / unit:,.{1 if value >= 10 * unit else 3}f}"
