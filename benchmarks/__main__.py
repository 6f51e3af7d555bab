"""Print every measurement that this machine allows, and write them as JSON."""

import argparse
import json
import platform
from importlib.util import find_spec
from pathlib import Path

import kerngen
from benchmarks import existing, host, spaces, sweep


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench.json"))
    parser.add_argument("sections", nargs="*", help="default: all")
    options = parser.parse_args()

    registry = kerngen.Registry()
    sections = {
        "matrix": host.matrix,
        "emulator": host.emulator,
        "sweep_memory": sweep.memory,
        "spaces": spaces.spaces,
        "edit": existing.edit_to_result,
    }
    if find_spec("torch"):
        from benchmarks.dispatch import dispatch

        sections["dispatch"] = dispatch
    machine = {"device": registry.device.name, "python": platform.python_version()}
    if registry.backend == "cuda":
        from benchmarks import (
            calls,
            conv,
            copies,
            costs,
            cublas,
            dot,
            gemm,
            histogram,
            interfaces,
            layouts,
            pytorch,
            real,
            residues,
            scan,
            selection,
            shapes,
            spmv,
            symm,
        )

        sections |= {
            **gemm.SECTIONS,
            **real.SECTIONS,
            **shapes.SECTIONS,
            **residues.SECTIONS,
            "copies": copies.copies,
            "costs": costs.costs,
            "symm": symm.symm,
            "dot": dot.dot,
            "scan": scan.scan,
            "histogram": histogram.histogram,
            **spmv.SECTIONS,
            **conv.SECTIONS,
            **calls.SECTIONS,
            "interfaces": interfaces.interfaces,
            "layouts": layouts.layouts,
            **pytorch.SECTIONS,
            **selection.SECTIONS,
            "sweep": sweep.speed,
            "source_module": existing.source_module,
        }
        machine["cublas"] = cublas.version()
    else:
        print("No GPU, so only the host is measured.")
    if unknown := set(options.sections) - sections.keys():
        parser.error(f"no section {unknown.pop()} here. Choose from: {', '.join(sections)}")

    print(machine)
    results = {}
    for name in options.sections or sections:
        print(f"\n{name}")
        results[name] = []
        for row in sections[name]():
            results[name].append(row)
            cells = (
                f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
                for key, value in row.items()
            )
            print("  " + "  ".join(cells), flush=True)

    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps({"machine": machine, "results": results}, indent=1) + "\n")
    print(f"\nWrote {options.output}")


main()
