"""list, show and diff."""

import difflib
from typing import Annotated

import typer

from kerngen.cli.options import Arch, Cover, File, Json, Pattern, Set, Where, open_matrix, read_where
from kerngen.cli.output import note, print_code, print_json, print_table
from kerngen.device import nominal_device
from kerngen.errors import ArgumentError
from kerngen.spec.variant import describe
from kerngen.sweep.cover import covering

Name = Annotated[str, typer.Argument(metavar="NAME", help="A variant's name, as kerngen list prints it.")]
Resolve = Annotated[
    bool,
    typer.Option("--resolve", help="Put an existing file's headers in place, and drop its dead branches."),
]


def list_variants(
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    cover: Cover = "all",
    pruned: Annotated[bool, typer.Option("--pruned", help="List what constraints remove, and why.")] = False,
    as_json: Json = False,
) -> None:
    """List the variants."""
    if pruned and cover != "all":
        raise ArgumentError("Give either --pruned or --cover, not both.")
    subset = open_matrix(file, settings).subset(pattern, read_where(where))
    variants = subset.pruned() if pruned else covering(subset, cover)
    if as_json:
        records = [{"name": each.name, "family": each.family, "params": each.params} for each in variants]
        if pruned:
            records = [
                record | {"reason": str(each.pruned_by)}
                for record, each in zip(records, variants, strict=True)
            ]
        print_json(records)
        return
    if pruned:
        print_table(["name", "reason"], [[each.name, each.pruned_by] for each in variants])
    else:
        print_table(
            ["name", "family", "params"],
            [[each.name, each.family, describe(each.params)] for each in variants],
        )
    note(f"{len(variants):,} {'pruned combination(s)' if pruned else 'variant(s)'}")


def show(
    name: Name,
    file: File = None,
    settings: Set = None,
    resolve: Resolve = False,
    ptx: Annotated[bool, typer.Option("--ptx", help="Show the PTX.")] = False,
    sass: Annotated[bool, typer.Option("--sass", help="Show the machine code.")] = False,
    arch: Arch = "sm_90",
) -> None:
    """Show one variant's CUDA source."""
    variant = open_matrix(file, settings)[name]
    if not (ptx or sass):
        print_code(variant.resolved_source if resolve else variant.source, "cuda")
        return
    if ptx and sass:
        raise ArgumentError("Give either --ptx or --sass, not both.")

    from kerngen.compiler.reports import disassemble
    from kerngen.runtime.binaries.compilation import compile_for
    from kerngen.runtime.planning.limits import require_device

    device = nominal_device(arch)
    require_device(variant, device)
    binary = compile_for(variant, device.arch, output="ptx" if ptx else "cubin")
    print_code(binary.code.rstrip(b"\0").decode() if ptx else disassemble(binary), "ptx")


def diff(
    first: Name, second: Name, file: File = None, settings: Set = None, resolve: Resolve = False
) -> None:
    """Show what differs between two variants' sources."""
    matrix = open_matrix(file, settings)
    variants = matrix[first], matrix[second]
    sources = [
        (each.resolved_source if resolve else each.source).splitlines(keepends=True) for each in variants
    ]
    print_code("".join(difflib.unified_diff(sources[0], sources[1], first, second)), "diff")
