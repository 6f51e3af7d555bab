"""generate: sources to read, or to build without kerngen."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from kerngen.cli.options import File, Json, Pattern, Set, Where, pick
from kerngen.cli.output import note, print_json, progress
from kerngen.errors import ArgumentError
from kerngen.spec.declarations import GENERATED_MARK
from kerngen.spec.variant import Variant

_INDEX = "index.json"


def generate(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    as_json: Json = False,
) -> None:
    """Write one .cu file per variant, and an index.json with signatures and launch geometry."""
    variants = pick(file, settings, pattern, where)

    # Nothing is written unless everything can be.
    earlier = _earlier_records(output)
    for target in (output / f"{variant.name}.cu" for variant in variants):
        if target.exists() and GENERATED_MARK.encode() not in target.read_bytes():
            raise _in_the_way(target)
    sources = [variant.source for variant in progress(variants, len(variants), "Rendering")]
    records = {variant.name: _record(variant, output) for variant in variants}

    output.mkdir(parents=True, exist_ok=True)
    for variant, source in zip(variants, sources, strict=True):
        (output / f"{variant.name}.cu").write_text(source, encoding="utf-8")
    (output / _INDEX).write_text(
        json.dumps(list((earlier | records).values()), indent=1) + "\n", encoding="utf-8"
    )
    if as_json:
        print_json(list(records.values()))
    note(f"Wrote {len(variants):,} source(s) and {_INDEX} to {output}")


def _earlier_records(folder: Path) -> dict[str, Any]:
    """The index's entries whose sources are still in the folder."""
    if not (index := folder / _INDEX).exists():
        return {}
    try:
        records = json.loads(index.read_bytes())
        return {
            each["name"]: each
            for each in records
            if each["kernels"] is not None and (folder / each["file"]).exists()
        }
    except (ValueError, TypeError, KeyError):
        raise _in_the_way(index) from None


def _in_the_way(file: Path) -> ArgumentError:
    return ArgumentError(f"{file} was not written by kerngen. Move it, or choose another folder.")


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
            "block": entry.block,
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
        "file": f"{variant.name}.cu",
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
    }
