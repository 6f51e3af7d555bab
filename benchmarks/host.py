"""What needs no GPU: the cost of the matrix, and the emulator."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import kerngen
from benchmarks import Row

MATRIX = """
families:
  wide:
    template: wide.cu.j2
    tunables: {{first: {first}, second: {second}}}
    derived: {{threads: 32 * (1 + first % 8)}}
    constraints: {{a block is whole warps: threads % 32 == 0}}
    args: {{n: int64}}
    kernels: {{run: {{block: threads, grid: n}}}}
"""


def median_seconds(call: Callable[[], object], repeats: int) -> float:
    call()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def matrix() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "variants.yaml")
        for count in 10_000, 100_000:
            file.write_text(MATRIX.format(first=list(range(100)), second=list(range(count // 100))))
            command = [sys.executable, "-m", "kerngen", "list", "-f", file]
            listing = median_seconds(partial(subprocess.run, command, capture_output=True, check=True), 3)
            lookup = median_seconds(partial(kerngen.load(file).__getitem__, "wide_first99_second99"), 20)
            yield {"variants": count, "list_command_s": listing, "lookup_ms": lookup * 1e3}


def emulator() -> Iterator[Row]:
    registry, rng = kerngen.Registry(backend="emulator"), np.random.default_rng(0)
    for n in 8, 256:
        a, b = rng.standard_normal((2, n, 2 * n), np.float32).view(np.complex64)
        yield {"cgemm": n, "ms": 1e3 * median_seconds(partial(kerngen.gemm, a, b, registry=registry), 9)}
    for name in "cgemm_nn_tile32_hw", "cgemm_nn_tile128_hw", "cgemm_nn_split":
        sweep = partial(registry.sweep, name, sizes=dict.fromkeys("mnk", 256), jobs=1)
        yield {"checked_at_256": name, "ms": 1e3 * statistics.median(sweep()[0].seconds for _ in range(3))}
