"""What a user's own file costs: on the device beside PyCUDA's SourceModule, and from edit to result."""

import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import kerngen
from benchmarks import Row

EXAMPLES = Path(__file__).parent.parent / "examples"


def edit_to_result() -> Iterator[Row]:
    """The whole command, on a source that the cache has never seen."""
    for command in "run", "sweep":
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(EXAMPLES / "macros", folder, dirs_exist_ok=True)
            seconds = []
            for _ in range(5):
                with Path(folder, "scale_body.h").open("a") as header:
                    header.write(f"// {time.time_ns()}\n")
                words = [sys.executable, "-m", "kerngen", command, "-f", folder, "scale_float32_threads128"]
                start = time.perf_counter()
                subprocess.run(words, capture_output=True, check=True)
                seconds.append(time.perf_counter() - start)
            yield {"command": command, "seconds": float(np.median(seconds))}


def source_module() -> Iterator[Row]:
    """The classic example, built and launched by hand, and by kerngen."""
    import pycuda.autoprimaryctx  # noqa: F401
    import torch
    from pycuda.compiler import SourceModule

    from benchmarks.timing import device_ms

    folder = EXAMPLES / "classic"
    kernel = kerngen.Registry(folder)["classic_n_n_tile32_fulltile_hw_i24"]
    options = ["-DTILE_DIM=32", "-DFULL_TILES_ONLY=1", "-DFAST_IMUL=1"]
    module = SourceModule(
        (folder / "gemm.cu").read_text(),
        options=options,
        include_dirs=[str(folder)],
        no_extern_c=True,
        cache_dir=False,
    )
    theirs = module.get_function("_Z5cgemm10GemmParams").prepare("80s")
    for n in 256, 2048:
        a, b, c = (torch.randn(n, n, dtype=torch.complex64, device="cuda").T for _ in range(3))
        launch = kernel.bind(alpha=1, a=a, b=b, beta=0, c=c)
        values = (n, n, n, 1, 0, a.data_ptr(), n, b.data_ptr(), n, 0, 0, c.data_ptr(), n)
        packed = struct.pack("=3i4x2fQi4xQi4x2fQi4x", *values)
        peer = partial(theirs.prepared_call, (n // 32, n // 32), (32, 8, 1), packed)
        ours_ms, peer_ms = device_ms(launch), device_ms(peer)
        registers = f"{kernel.functions['cgemm'].num_regs}/{theirs.num_regs}"
        yield {
            "cgemm": n,
            "ms": ours_ms,
            "peer_ms": peer_ms,
            "ratio": peer_ms / ours_ms,
            "registers": registers,
        }
