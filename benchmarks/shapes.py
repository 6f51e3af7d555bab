"""gemm on every shape, beside cuBLAS: random sizes, thin products, double precision and batches."""

import random
import statistics
from collections.abc import Iterator
from functools import partial

import torch

import kerngen
from benchmarks import Row
from benchmarks.gemm import against, compare, operands
from benchmarks.timing import device_ms

Shape = tuple[int, int, int]

# For the geometric mean over the random shapes, and for the worst of them.
MEAN_BARS = {torch.complex64: 1.5, torch.float32: 1.35, torch.float64: 1.0, torch.complex128: 1.0}
WORST_BAR = 0.75

THIN_BARS = {
    (8192, 1, 8192): 0.95,
    (1, 8192, 8192): 0.95,
    (2**22, 4, 4): 4.0,
    (8, 8, 2**22): 4.0,
    (16, 2**21, 16): 2.0,
    (2**19, 64, 64): 1.5,
}

# By the number of matrices and their side.
BATCH_BARS = {
    (2_000_000, 3): 40.0,
    (500_000, 8): 7.0,
    (100_000, 16): 2.5,
    (30_000, 32): 1.1,
    (2000, 128): 1.5,
    (32, 1024): 3.5,
}


def drawn_shapes(seed: int) -> list[Shape]:
    """Each size is log-uniform from 8 to 8192."""
    source = random.Random(seed)
    sizes = [int(2 ** source.uniform(3, 13)) for _ in range(120)]
    return list(zip(sizes[::3], sizes[1::3], sizes[2::3], strict=True))


def random_shapes() -> Iterator[Row]:
    """The second seed is for checking only, and goes through the other ops."""
    for seed, all_ops in (0, ["NN"]), (1, ["NN", "CN", "NC", "TT"]):
        for dtype, bar in MEAN_BARS.items():
            ratios = []
            for at, shape in enumerate(drawn_shapes(seed)):
                ops = all_ops[at % len(all_ops)]
                ops = ops if dtype.is_complex else ops.replace("C", "T")
                yield (row := {"seed": seed} | compare(*operands(shape, ops, dtype), ops))
                ratios.append(row["ratio"])
            summary = {"seed": seed, "dtype": str(dtype)}
            yield against(bar, summary | {"of": "geometric mean", "ratio": statistics.geometric_mean(ratios)})
            yield against(WORST_BAR, summary | {"of": "worst", "ratio": min(ratios)})


def thin() -> Iterator[Row]:
    for dtype in MEAN_BARS:
        for shape, bar in THIN_BARS.items():
            row = compare(*operands(shape, dtype=dtype))
            yield against(bar, row) if dtype == torch.complex64 else row


def double() -> Iterator[Row]:
    for dtype in torch.float64, torch.complex128:
        yield against(0.85, compare(*operands((2048, 2048, 2048), dtype=dtype)))


def batches() -> Iterator[Row]:
    """Of row-major cubes, beside cuBLAS through PyTorch."""
    for dtype in MEAN_BARS:
        for (count, side), bar in BATCH_BARS.items():
            a, b, c, expected = (torch.randn(count, side, side, dtype=dtype, device="cuda") for _ in range(4))
            ms, peer_ms = map(
                device_ms, (partial(kerngen.gemm, a, b, c), partial(torch.bmm, a, b, out=expected))
            )
            row = {
                "dtype": str(dtype),
                "batch": f"{count} of {side}",
                "ms": ms,
                "gb_per_s": 3 * c.nbytes / ms / 1e6,
                "ratio": peer_ms / ms,
                "difference": ((c - expected).norm() / expected.norm()).item(),
            }
            yield against(bar, row) if dtype == torch.complex64 else row


SECTIONS = {section.__name__: section for section in (random_shapes, thin, double, batches)}
