"""inspect: what each kernel takes from a multiprocessor."""

from dataclasses import asdict
from typing import Any

from kerngen.cli.options import Arch, File, Json, Pattern, Set, Where, pick
from kerngen.cli.output import note, print_json, print_table, progress
from kerngen.cli.parallel import for_each
from kerngen.device import MULTIPROCESSORS, nominal_device
from kerngen.errors import CompileError
from kerngen.spec.variant import Variant


def inspect(
    pattern: Pattern = None,
    where: Where = None,
    file: File = None,
    settings: Set = None,
    arch: Arch = "sm_90",
    as_json: Json = False,
) -> None:
    """Compile variants, and report registers, spills, shared memory and occupancy. Needs no GPU."""
    nominal_device(arch)
    variants = pick(file, settings, pattern, where)
    reports = for_each(_report, [(variant, arch) for variant in variants], file, settings)
    records = list(progress(reports, len(variants), "Compiling"))
    if as_json:
        print_json(records)
        return

    fields = "name", "threads", "registers", "spill_bytes", "shared_bytes"
    rows = [
        [record["name"], *(_or_varies(kernel[field]) for field in fields), _percent(kernel["occupancy"])]
        for record in records
        for kernel in record["kernels"]
    ]
    print_table(["name", "kernel", "threads", "registers", "spills (B)", "shared (B)", "occupancy"], rows)
    for record in records:
        if record["skipped"]:
            note(f"Skipped {record['name']}: {record['skipped']}.")


def _or_varies(value: object) -> object:
    return "varies" if value is None else value


def _percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.0%}"


def _report(variant: Variant, arch: str) -> dict[str, Any]:
    from kerngen.compiler.reports import occupancy, resources
    from kerngen.compiler.symbols import binary_symbols
    from kerngen.runtime.binaries.compilation import compile_for, exports_of
    from kerngen.runtime.planning.limits import device_obstacle

    device, kernels = nominal_device(arch), []
    limits = MULTIPROCESSORS.get(device.capability)
    if not (obstacle := device_obstacle(variant, device)):
        binary = compile_for(variant, device.arch)
        by_symbol, symbols = resources(binary), binary_symbols(binary, exports_of(variant))
        for entry in variant.interface.entries.values():
            if (used := by_symbol.get(symbols[entry.symbol])) is None:
                raise CompileError(
                    f"The compiler made no machine code for {entry.symbol}. Check its options."
                )
            shared = used.static_shared_bytes + entry.dynamic_shared_bytes
            share = None
            if limits and entry.block:
                share = occupancy(limits, entry.threads, used.registers, shared, used.barriers)
            kernels.append(
                {
                    "name": entry.name,
                    "threads": entry.threads if entry.block else None,
                    **asdict(used),
                    "shared_bytes": shared,
                    "occupancy": share,
                }
            )
    identity = {"name": variant.name, "family": variant.family, "params": variant.params}
    return {**identity, "arch": device.arch, "skipped": obstacle, "kernels": kernels}
