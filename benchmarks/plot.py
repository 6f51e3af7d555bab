"""Draw the section `cubes` of the benchmarks' results, for the manual: python -m benchmarks.plot."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

SERIES = {"cgemm": "#0b62a4", "sgemm": "#c4561d"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plot", description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=Path("build/bench.json"))
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/cubes.png"))
    options = parser.parse_args()
    measured = json.loads(options.results.read_text())

    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    for routine, colour in SERIES.items():
        rows = [row for row in measured["results"]["cubes"] if row["variant"].startswith(routine)]
        sizes, ratios = ([row[key] for row in rows] for key in ("size", "ratio"))
        axes.plot(sizes, ratios, color=colour, linewidth=1.2, label=routine)
        fills = ["white" if size % 2 else colour for size in sizes]
        axes.scatter(sizes, ratios, 16, fills, edgecolors=colour, zorder=3)
    axes.axhline(1, color="0.3", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set(xlabel="m = n = k (hollow: odd)", ylabel="cuBLAS's time over kerngen's", ylim=0)
    axes.set_title(f"Default gemm on an {measured['machine']['device']}")
    axes.grid(color="0.9")
    axes.legend(frameon=False)
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
