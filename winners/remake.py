"""Measure the winners that ship with kerngen, on a Hopper GPU. `make winners` runs this."""

import itertools
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import kerngen
from kerngen.device import Device
from kerngen.files import write_whole
from kerngen.runtime.selection.winners import read_winners, store_winners
from kerngen.runtime.target import Target
from kerngen.tuning.spaces import SearchSpace, sized_spaces
from kerngen.tuning.tuner import TuningOptions, tune
from kerngen.workers.options import Options
from winners.pruning import gaining

SHIPPED = Path(__file__).with_name("hopper.jsonl")

# Areas, in squares of 128. Speed moves in steps as blocks fill the multiprocessors, so these lie close.
WIDE_AREAS = 1, 2, 4, 6, 9, 12, 16, 20, 25, 30, 36, 49, 64, 68, 100, 121, 144, 196, 256
THIN_AREAS = 1, 2, 4, 8, 16, 32, 64


def gemm_shapes(dtype: str) -> Iterator[tuple[int, int, int]]:
    """The tiles divide these, so a record ranks the full-tile variants and the others too."""
    has_split = dtype in ("complex64", "float32")  # which brings more variants, and so more steps
    areas, depths = (WIDE_AREAS, (64, 256, 512, 2048)) if has_split else (WIDE_AREAS[::2], (64, 256, 1024))
    for area, k in itertools.product(areas, depths):
        across = max(count for count in range(1, math.isqrt(area) + 1) if area % count == 0)
        yield 128 * area // across, 128 * across, k
    for narrow, k in itertools.product((16, 32, 64), (128, 1024)):
        yield narrow, narrow, k
        yield from ((128 * 128 * area // narrow, narrow, k) for area in THIN_AREAS if area <= narrow)


def gemm_spaces(matrix: kerngen.Matrix, device: Device) -> list[SearchSpace]:
    """Other transposes borrow from these. Textures are left out, for what they cost the host."""
    spaces = []
    for dtype in matrix.family("gemm").axes["dtype"].values:
        variants = [
            variant
            for variant in matrix.variants("?gemm_nn_*", dtype=dtype)
            if not any(map(variant.params.get, ["texture", "for_ampere"]))
            and variant.params.get("index_bits") != 64
        ]
        problems = [dict(zip("mnk", shape, strict=True)) for shape in gemm_shapes(dtype)]
        spaces += sized_spaces(variants, problems, 0, device)
    return spaces


def stream_spaces(matrix: kerngen.Matrix, device: Device) -> list[SearchSpace]:
    """Scans of one line, and counts of bytes. spmv ships none: sizes say little of a matrix."""
    lengths, spaces = [4**power for power in range(4, 13)], []
    for dtype in matrix.family("scan").axes["dtype"].values:
        variants = matrix.variants("scan", dtype=dtype, op="sum", exclusive=False, reverse=False)
        problems = [{"outer": 1, "n": n, "inner": 1} for n in lengths]
        spaces += sized_spaces(
            [each for each in variants if each.params.get("lanes", 32) == 32], problems, 0, device
        )
    variants = matrix.variants("histogram", dtype="uint8", by="value")
    return spaces + sized_spaces(variants, [{"n": n, "bins": 256} for n in lengths], 0, device)


def conv_spaces(matrix: kerngen.Matrix, device: Device) -> list[SearchSpace]:
    """The stages of common image networks: 1 x 1 layers, and full, strided or depthwise 3 x 3 ones."""

    def layer(batch: int, side: int, channels: int, maps: int, taps: int, stride: int = 1) -> dict[str, int]:
        image = {"in_height": side, "in_width": side, "filter_height": taps, "filter_width": taps}
        steps = {"stride_y": stride, "stride_x": stride, "pad_y": taps // 2, "pad_x": taps // 2}
        return {"batch": batch, "channels": channels, "maps": maps, **image, **steps}

    full, depthwise = [], []
    for batch, (side, width) in itertools.product((1, 4, 16), ((56, 64), (28, 128), (14, 256), (7, 512))):
        full += [layer(batch, side, width, width, 3), layer(batch, 2 * side, width // 2, width, 3, 2)]
        full += [layer(batch, side, 4 * width, width, 1), layer(batch, side, width, 4 * width, 1)]
        depthwise += [
            layer(batch, side * stride, width, width, 3, stride) | {"groups": width} for stride in (1, 2)
        ]
    implicit = matrix.variants("conv2d", algorithm="implicit", bundle=32)
    blocked = matrix.variants("conv2d", dtype="float32", algorithm="blocked", own_maps=1)
    return sized_spaces(implicit, full, 0, device) + sized_spaces(blocked, depthwise, 0, device)


def main() -> None:
    matrix, start, devices = kerngen.load(), time.monotonic(), []

    def spaces(device: Device) -> list[SearchSpace]:
        if device.capability != 90:
            sys.exit(f"These winners are for Hopper, and this is {device.name}.")
        devices.append(device)
        return [space for make in (gemm_spaces, stream_spaces, conv_spaces) for space in make(matrix, device)]

    with tempfile.TemporaryDirectory() as folder:
        tuning_options = TuningOptions(Path(folder, SHIPPED.name), fresh=True)
        tuning = tune(matrix, spaces, Target.of("cuda", None, None), Options(), tuning_options)
        if tuning.bad or not all(standing.winner for standing in tuning.standings):
            sys.exit(str(tuning))
        kept = gaining(read_winners(tuning_options.winners), matrix, devices[0])
        store_winners(file := Path(folder, "kept.jsonl"), kept)
        write_whole({SHIPPED: file.read_bytes()})
    seconds = time.monotonic() - start
    print(f"Wrote {len(kept)} of {len(tuning.standings)} records to {SHIPPED} in {seconds:.0f} s.")


if __name__ == "__main__":
    main()
