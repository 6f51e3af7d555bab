"""Draw a section of the benchmarks' results, for the manual: python -m benchmarks.plot."""

import argparse
import json
import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import Row

COLOURS = {"cgemm": "#0b62a4", "sgemm": "#c4561d", "zgemm": "#2c7d3f", "dgemm": "#7b4fa3"}


def cubes(axes: Axes, routine: str, rows: list[Row]) -> None:
    sizes, ratios = ([row[key] for row in rows] for key in ("size", "ratio"))
    axes.plot(sizes, ratios, color=COLOURS[routine], linewidth=1.2, label=routine)
    fills = ["white" if size % 2 else COLOURS[routine] for size in sizes]
    axes.scatter(sizes, ratios, 16, fills, edgecolors=COLOURS[routine], zorder=3)
    axes.set_xlabel("m = n = k (hollow: odd)")


def random_shapes(axes: Axes, routine: str, rows: list[Row]) -> None:
    sizes = [math.cbrt(math.prod(map(int, row["shape"].split("x")))) for row in rows]
    axes.scatter(sizes, [row["ratio"] for row in rows], 16, COLOURS[routine], label=routine, zorder=3)
    axes.set_xlabel("The geometric mean of m, n and k")


DRAWINGS = {draw.__name__: draw for draw in (cubes, random_shapes)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plot", description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=Path("build/bench.json"))
    parser.add_argument("--section", choices=DRAWINGS, default="cubes")
    parser.add_argument("-o", "--output", type=Path, help="default: docs/SECTION.png")
    options = parser.parse_args()
    measured = json.loads(options.results.read_text())

    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    for routine in COLOURS:
        rows = [
            row for row in measured["results"][options.section] if row.get("variant", "").startswith(routine)
        ]
        if rows:
            DRAWINGS[options.section](axes, routine, rows)
    axes.axhline(1, color="0.3", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set(ylabel="cuBLAS's time over kerngen's", ylim=0)
    axes.set_title(f"Default gemm on an {measured['machine']['device']}")
    axes.grid(color="0.9")
    axes.legend(ncols=4, loc="lower right")
    figure.savefig(options.output or Path("docs", f"{options.section}.png"), dpi=110)


if __name__ == "__main__":
    main()
