"""generate: sources to read, or to build without kerngen."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from kerngen.cli.generated import INDEX, check_folder, file_name, write_folder
from kerngen.cli.options import Cover, File, Json, Pattern, Set, Where, pick
from kerngen.cli.output import interrupt_on_sigterm, note, print_json, progress
from kerngen.spec.variant import Variant


def generate(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    cover: Cover = "all",
    as_json: Json = False,
) -> None:
    """Write one .cu file per variant, and an index.json with signatures and launch geometry."""
    variants = pick(file, settings, pattern, where, cover)
    check_folder(output, variants)
    records = {each: _record(each, output) for each in progress(variants, len(variants), "Rendering")}

    interrupt_on_sigterm()
    written, copies = write_folder(output, records)
    if as_json:
        print_json(written)
    if copies:
        note(f"Kept {len(copies):,} earlier file(s) that may have been edited, such as {copies[0]}")
    note(f"Wrote {len(variants):,} source(s) and {INDEX} to {output}")


def _record(variant: Variant, output: Path) -> dict[str, Any]:
    """Geometry that depends on the problem is given as expressions, with the values that they use."""
    algorithm, interface = variant.algorithm, variant.interface
    arrays = {
        name: {
            "role": array.declaration.role,
            "dtype": array.dtype.name,
            "shape": array.declaration.shape.text,
            "layout": [name or 1 for name in array.declaration.strides or ()] or array.declaration.order,
            "align": array.align,
            "zero": array.declaration.zero,
            "fill": array.declaration.fill and array.declaration.fill.text,
            "optional": array.declaration.optional,
            "constant": array.symbol if array.constant else None,
        }
        for name, array in interface.arrays.items()
    }
    kernels = [
        {
            "name": entry.name,
            "symbol": None if variant.functions else entry.symbol,  # an existing file's may be mangled
            "function": variant.functions.get(entry.symbol, entry.symbol),
            "signature": entry.signature.replace(
                entry.symbol, variant.functions.get(entry.symbol, entry.symbol)
            ),
            "block": entry.block or entry.declaration.block.text,
            "cooperative": entry.is_cooperative,
            "dependent_launch": entry.is_dependent,
            "constants": {symbol: each.declared for symbol, each in entry.variables.items()},
            "grid": entry.grid.text,
            "when": entry.when.text,
            "dynamic_shared_bytes": entry.extern_shared.text
            if entry.extern_shared
            else entry.dynamic_shared_bytes,
        }
        for entry in interface.entries.values()
    ]
    return {
        "name": variant.name,
        "family": variant.family,
        "params": variant.params,
        "file": file_name(variant),
        "options": variant.options,
        "include_dirs": [os.path.relpath(folder, output) for folder in variant.include_dirs]
        if "#include" in variant.source
        else [],
        "derived": {
            name: json.loads(json.dumps(variant.scope[name], default=repr)) for name in algorithm.derived
        },
        **{
            key: {name: each.text for name, each in getattr(algorithm, key).items()}
            for key in ("let", "accepts", "requires")
        },
        "arrays": arrays,
        "kernels": kernels,
        "fallback": algorithm.fallback and algorithm.fallback(variant.scope),
    }
