"""cache: show or clear the compiled binaries."""

from typing import Annotated

import typer

from kerngen import settings
from kerngen.cache_folder import CacheFolder
from kerngen.cli.options import Json
from kerngen.cli.output import note, print_json, print_table


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove every compiled binary.")] = False,
    as_json: Json = False,
) -> None:
    """Show or clear the cache of compiled binaries."""
    store = CacheFolder(settings.cache_dir())
    if clear:
        count = len(store.binaries())
        store.clear()
        note(f"Removed {count:,} binaries")
    sizes = [file.stat().st_size for file in store.binaries()]
    limit = settings.cache_limit()
    if as_json:
        print_json(
            [{"folder": str(store.folder), "binaries": len(sizes), "bytes": sum(sizes), "limit": limit}]
        )
    else:
        row = [store.folder, len(sizes), f"{sum(sizes) / 2**20:,.1f} MiB", f"{limit / 2**20:,.0f} MiB"]
        print_table(["folder", "binaries", "size", "limit"], [row])
