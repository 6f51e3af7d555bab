"""The time and memory of `kerngen sweep`, run as a user would run it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import Row

MATRIX = """
families:
  shift:
    template: shift.cu.j2
    axes: {{by: {values}}}
    tunables: {{threads: [64, 128]}}
    args: {{n: int64, x: {{in: float32, shape: [n]}}, y: {{out: float32, shape: [n]}}}}
    kernels: {{run: {{block: threads, grid: "ceil_div(n, threads)"}}}}
    check: {{reference: "reference.py:shift"}}
"""
TEMPLATE = """
{% call kernel("run") %}
    const int i = blockIdx.x * {{ threads }} + threadIdx.x;
    if (i < n) y[i] = x[i] + {{ by }};
{% endcall %}
"""


def measure(cache: str, *arguments: str) -> Row:
    """Peaks of resident memory, sampled ten times a second. Compilers come and go, and are left out."""
    command = [sys.executable, "-m", "kerngen", "sweep", *arguments]
    start, peaks = time.perf_counter(), [0, 0, 0]
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(command, env={**os.environ, "KERNGEN_CACHE_DIR": cache}, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                own, workers = (
                    process.memory_info().rss,
                    [each.memory_info().rss for each in process.children()],
                )
                peaks = list(map(max, peaks, [own, max(workers, default=0), own + sum(workers)]))
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        output.seek(0)
        summary = output.read()
    if process.returncode:
        raise subprocess.SubprocessError(f"The sweep failed:\n{summary}")
    memory = dict(zip(["parent_mb", "worker_mb", "total_mb"], [peak >> 20 for peak in peaks], strict=True))
    return {"seconds": seconds, **memory, "outcome": summary.splitlines()[-1]}


def speed() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        for state in "empty", "warm":
            yield {"cache": state, **measure(cache, "gemm", "-w", "dtype=complex64", "-w", "algorithm=tiled")}


def memory() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        Path(folder, "shift.cu.j2").write_text(TEMPLATE)
        Path(folder, "reference.py").write_text("def shift(x, by): return x + by")
        for count in 200, 2000:
            Path(folder, "variants.yaml").write_text(MATRIX.format(values=list(range(count // 2))))
            yield {"variants": count, **measure(cache, "-f", folder)}
