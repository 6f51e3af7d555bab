"""Time and memory on large spaces, with the tunables and constraints of a register-blocked product."""

import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import kerngen
from benchmarks import Row
from kerngen.device import nominal_device
from kerngen.runtime.selection.candidates import accepting, dense_problem, read_query
from kerngen.sweep.cover import covering
from kerngen.tuning.search import Search

_TILING = {
    **{name: [128, 64, 32, 16] for name in ("TILE_M", "TILE_N")},
    "TILE_K": [64, 32, 16],
    **{name: [8, 16, 32] for name in ("THREADS_M", "THREADS_N", "LOADERS_A", "LOADERS_B")},
    **{name: [8, 4, 2, 1] for name in ("VECTOR_M", "VECTOR_N")},
    "UNROLL_K": [8, 2, 1],
    **{name: [1, 0] for name in ("STAGE_A", "STAGE_B", "STRIDED_M", "STRIDED_N")},
}
_RULES = {
    "whole steps": "TILE_K % UNROLL_K == 0",
    "whole rows": "TILE_M % (THREADS_M * VECTOR_M) == 0 and TILE_M % (LOADERS_A * VECTOR_M) == 0",
    "whole columns": "TILE_N % (THREADS_N * VECTOR_N) == 0 and TILE_N % (LOADERS_B * VECTOR_N) == 0",
    "whole loads of a": "threads >= LOADERS_A and TILE_K % (threads // LOADERS_A) == 0",
    "whole loads of b": "threads >= LOADERS_B and TILE_K % (threads // LOADERS_B) == 0",
    "shared memory": "staged * 4 <= 48 * 1024",
}
_PIPELINE = {
    "STAGES": [4, 3, 2, 1],
    **{name: [0, 1, 2, 4] for name in ("PADDING_A", "PADDING_B")},
    **{name: [32, 16, 64, 128] for name in ("WARP_TILE_M", "WARP_TILE_N")},
}
_PIPELINE_RULES = {
    "a warp for each warp tile": "TILE_M // WARP_TILE_M * (TILE_N // WARP_TILE_N) * 32 == threads",
    "padding keeps vectors aligned": "PADDING_A % VECTOR_M == 0 and PADDING_B % VECTOR_N == 0",
    "only staged tiles are padded": "(STAGE_A or PADDING_A == 0) and (STAGE_B or PADDING_B == 0)",
    "only staged tiles have stages": "STAGES == 1 or STAGE_A and STAGE_B",
    "registers": "16 <= TILE_M * TILE_N // threads <= 128",
    "shared memory": "STAGES * (staged + TILE_K * (PADDING_A + PADDING_B)) * 4 <= 48 * 1024",
}
_TIGHT_RULES = {
    "loaders are threads": "LOADERS_A == THREADS_M and LOADERS_B == THREADS_N",
    "a square block": "THREADS_M == THREADS_N and STRIDED_M == STRIDED_N",
}
_HINTS = {f"CACHE_HINT_{name}": [0, 1, 2] for name in "ABCDEFGHIJK"}

SPACES: dict[str, tuple[dict[str, list[int]], dict[str, str]]] = {
    "3 million": (_TILING, _RULES),
    "3 billion": (_TILING | _PIPELINE, _RULES | _PIPELINE_RULES),
    "3 billion, tight": (_TILING | _PIPELINE, _RULES | _PIPELINE_RULES | _TIGHT_RULES),
    "30 tunables": (_TILING | _PIPELINE | _HINTS, _RULES | _PIPELINE_RULES | _TIGHT_RULES),
}


def write(folder: Path, space: str) -> Path:
    """A family `probe` whose kernel adds x to y, whatever its tunables are."""
    tunables, constraints = SPACES[space]
    vector = {"shape": ["n"]}
    family = {
        "template": "probe.cu.j2",
        "tunables": tunables,
        "derived": {
            "threads": "THREADS_M * THREADS_N",
            "staged": "TILE_K * (STAGE_A * TILE_M + STAGE_B * TILE_N)",
        },
        "constraints": constraints,
        "args": {"n": "int64", "x": {"in": "float32", **vector}, "y": {"inout": "float32", **vector}},
        "accepts": {"whole tiles": "n % TILE_M == 0", "whole vectors": "n // 32 % VECTOR_N == 0"},
        "kernels": {"run": {"block": "threads", "grid": "ceil_div(n, threads)"}},
        "check": {"reference": "reference.py:probe", "problems": [{"n": 1024}], "edges": []},
    }
    body = "long long i = blockIdx.x * {{ threads }} + threadIdx.x;\nif (i < n) y[i] += x[i];"
    (folder / "variants.yaml").write_text(json.dumps({"families": {"probe": family}}))
    (folder / "probe.cu.j2").write_text('{% call kernel("run") %}\n' + body + "\n{% endcall %}\n")
    (folder / "reference.py").write_text("def probe(x, y):\n    return x + y\n")
    return folder


def _measure(folder: Path) -> list[Row]:
    """Seconds of processor time, each on a newly loaded matrix."""
    name = kerngen.load(folder).get("probe", TILE_M=64, VECTOR_N=2).name

    def candidates(matrix: kerngen.Matrix) -> Callable[[Any], Any]:
        problem = dense_problem(matrix[name], {"n": 96}, nominal_device("sm_90"))
        query = read_query(matrix, matrix.family("probe"), {}, problem)
        return lambda preferred: (variant for variant, _ in accepting(matrix, query, preferred))

    def refusal(matrix: kerngen.Matrix) -> Any:
        with suppress(kerngen.VariantError):
            return len(matrix.variants())

    def search(matrix: kerngen.Matrix) -> int:
        searching, times = Search(candidates(matrix), 0), dict[kerngen.Variant, float | None]()
        while proposed := searching.propose(times):
            times |= dict.fromkeys(proposed, 1.0)
        return len(times)

    jobs: dict[str, Callable[[kerngen.Matrix], Any]] = {
        "by name": lambda matrix: matrix[name] and None,
        "by flags": lambda matrix: matrix.get("probe", TILE_M=64, VECTOR_N=2) and None,
        "selection": lambda matrix: next(candidates(matrix)(None)) and None,
        "count": lambda matrix: next(matrix.subset(None, {}).spaces()).count(10**30),
        "listing": refusal,
        "cover": lambda matrix: len(covering(matrix.subset(None, {}), "pairs")),
        "search": search,
    }
    rows = []
    for job, run in jobs.items():
        start = time.process_time()
        result = run(kerngen.load(folder))
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        rows.append({"job": job, "seconds": seconds, "peak_mib": peak // 1024, "variants": result})
    return rows


def spaces() -> Iterator[Row]:
    """Each in a process of its own, for its own peak of memory."""
    for space in SPACES:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows = pool.submit(_measure, write(Path(folder), space)).result()
        yield from ({"space": space, **row} for row in rows)
