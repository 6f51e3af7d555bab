"""The product by residues, beside cuBLAS and beside the algorithms that it falls back on."""

import statistics
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import kerngen
from benchmarks import Row
from benchmarks.gemm import against, compare, operands
from benchmarks.operands import REAL, noise
from benchmarks.timing import device_ms

FALLBACKS = {torch.complex128: "warp_mma", torch.float64: "warp_mma", torch.complex64: "split"}

BARS = {
    (torch.complex128, 4096): 1.9,
    (torch.complex128, 8192): 2.1,
    (torch.float64, 8192): 1.1,
    (torch.complex64, 8192): 4.6,
}


def residues() -> Iterator[Row]:
    for (dtype, size), bar in BARS.items():
        for ops in ("NN", "CN", "NC", "TT") if size == 4096 else ("NN", "TT"):
            yield against(bar, compare(*operands((size,) * 3, ops, dtype), ops))
    for dtype in FALLBACKS:
        for shape in (2048,) * 3, (4095, 4097, 4093), (8192, 8192, 1024), (2048, 2048, 65536):
            yield compare(*operands(shape, dtype=dtype))


def over_fallback(a: Tensor, b: Tensor) -> float:
    """The default's speed, as a multiple of the fallback's. The two take turns, since the clock drifts."""
    c = torch.empty(len(a), b.shape[1], dtype=a.dtype, device="cuda")
    default, pinned = (
        partial(kerngen.gemm, a, b, c, variant=pins) for pins in (None, {"algorithm": FALLBACKS[a.dtype]})
    )
    return statistics.median(device_ms(pinned, 1) / device_ms(default, 1) for _ in range(3))


def residues_on_real_data() -> Iterator[Row]:
    """A real operand is made complex by random phases, and a complex one real by dropping a part."""

    def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
        if dtype.is_complex and not x.is_complex():
            x = x * noise(len(x), torch.complex64).sgn()
        return (x if dtype.is_complex else x.real).to(dtype)

    for name, make in REAL.items():
        torch.manual_seed(0)
        pair = make(4096)
        gains = {str(dtype): over_fallback(*(converted(x, dtype) for x in pair)) for dtype in FALLBACKS}
        yield {"data": name, **gains, "bar": 1 / 1.1, "met": min(gains.values()) >= 1 / 1.1}


SECTIONS = {section.__name__: section for section in (residues, residues_on_real_data)}
