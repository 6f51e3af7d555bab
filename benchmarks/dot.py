"""dot on the GPU, beside cuBLAS."""

from collections.abc import Iterator
from functools import partial

import torch

import kerngen
from benchmarks import Row, cublas
from benchmarks.gemm import Pins, against
from benchmarks.timing import device_ms


def compare(n: int, dtype: torch.dtype = torch.complex64, variant: Pins = None) -> Row:
    x, y, result = (torch.randn(size, dtype=dtype, device="cuda") for size in (n, n, 1))
    ours, peer = partial(kerngen.dotu, x, y, variant=variant), cublas.bind_dotu(x, y, result)
    ms, peer_ms = device_ms(ours, 45), device_ms(peer, 45)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    exact = (x.to(wide) * y.to(wide)).sum()
    return {
        "dtype": str(dtype),
        "n": n,
        "algorithm": (variant or {}).get("algorithm", "default"),
        "us": ms * 1e3,
        "cublas_us": peer_ms * 1e3,
        "gb_per_s": 2 * x.nbytes / ms / 1e6,
        "ratio": peer_ms / ms,
        "error": abs(ours() / exact - 1).item(),
        "cublas_error": abs(result / exact - 1).item(),
    }


def dot() -> Iterator[Row]:
    yield against(0.97, compare(2**26))
    yield against(1.0, compare(2**20))
    yield from map(compare, (2**12, 2**16, 10**6 + 1, 2**23))
    yield from (compare(2**26, dtype) for dtype in (torch.float32, torch.float64, torch.complex128))
    yield from (compare(n, variant={"algorithm": "tree"}) for n in (2**26, 2**20))
