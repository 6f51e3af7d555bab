"""Measure the winners that ship with kerngen, on a Hopper GPU. `make winners` runs this."""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import kerngen
from kerngen.device import Device
from kerngen.runtime.kernel import Target
from kerngen.sweep.options import Options
from kerngen.tuning.contest import Entry
from kerngen.tuning.entries import sized_entries
from kerngen.tuning.tuner import Terms, tune

SHIPPED = Path(__file__).with_name("hopper.jsonl")

# Every tile divides most of these, so a record ranks the full-tile variants and the others too.
SIDES = 16, 32, 64, 128, 192, 256, 384, 512, 640, 768, 1024, 1280, 1536, 2048, 2816
DEPTHS = 32, 128, 512, 2048
NARROW, LONG = (16, 32, 64, 128), (1024, 2048, 4096, 8192, 16384, 65536)


def gemm_entries(matrix: kerngen.Matrix, device: Device) -> list[Entry]:
    """Other transposes borrow from these. Textures are left out, for what they cost the host."""
    squares = [(side, side, k) for side, k in itertools.product(SIDES, DEPTHS)]
    thin = [(m, n, k) for m, n, k in itertools.product(LONG, NARROW, (128, 1024)) if m * k <= 2**24]
    variants = [
        variant
        for variant in matrix.variants("?gemm_nn_*")
        if not variant.params.get("texture") and variant.params.get("index_bits") != 64
    ]
    problems = [dict(zip("mnk", shape, strict=True)) for shape in (*squares, *thin)]
    return sized_entries(variants, problems, 0, device)


def main() -> None:
    matrix, start = kerngen.load(), time.monotonic()

    def entries(device: Device) -> list[Entry]:
        if device.capability != 90:
            sys.exit(f"These winners are for Hopper, and this is {device.name}.")
        return gemm_entries(matrix, device)

    with tempfile.TemporaryDirectory() as folder:
        terms = Terms(Path(folder, SHIPPED.name), fresh=True)
        tuning = tune(matrix, entries, Target.of("cuda", None, None), Options(), terms)
        if tuning.bad or not all(standing.winner for standing in tuning.standings):
            sys.exit(str(tuning))
        SHIPPED.write_bytes(terms.winners.read_bytes())
    print(f"Wrote {len(tuning.standings)} records to {SHIPPED} in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
