"""The `kerngen` command."""

import atexit
import gc
import sys
import warnings
from typing import Annotated, Any

import typer

from kerngen import __version__
from kerngen.cli import (
    browse,
    build,
    cache,
    doctor,
    generate,
    inspection,
    new,
    report,
    run,
    selection,
    sweep,
    tune,
)
from kerngen.cli.guard import guard_process
from kerngen.errors import KerngenError

app = typer.Typer(
    help="Generate, inspect, run, check and tune the many variants of a CUDA kernel from one YAML matrix.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list")(browse.list_variants)
app.command()(browse.show)
app.command()(browse.diff)
app.command()(generate.generate)
app.command()(inspection.inspect)
app.command()(new.new)
app.command()(new.schema)
app.command()(run.run)
app.command()(sweep.sweep)
app.command()(tune.tune)
app.command()(selection.explain)
app.command("winners")(selection.list_winners)
app.command()(report.report)
app.command()(build.build)
app.command()(cache.cache)
app.command()(doctor.doctor)

# Those that start processes. The others must work without a temporary folder.
_GUARDED = {"show", "inspect", "run", "sweep", "tune", "explain", "winners", "build", "doctor"}

_OBJECTS_PER_COLLECTION = 20_000


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"kerngen {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Collections would go through every module again and again, and take a quarter of a short command's time.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)

    warnings.showwarning = _show_warning
    try:
        if _GUARDED.intersection(sys.argv[1:2]):
            guard_process()
        app(prog_name="kerngen")
    except (KerngenError, OSError) as error:
        sys.exit(f"error: {error}")


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
