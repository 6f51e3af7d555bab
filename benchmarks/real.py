"""The guarded products on data that is not random, beside cuBLAS and cuDNN through PyTorch."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import kerngen
from benchmarks import Row, cublas
from benchmarks.gemm import against
from benchmarks.operands import ALL_FLAGGED, HARDEST, REAL, Maker, noise
from benchmarks.timing import device_ms

SIZE = 4096

BARS = {
    **dict.fromkeys(["DFT x its inverse", "softmax x values", "NaN in 64 rows"], 2.0),
    **dict.fromkeys(["Gaussian kernel x noise", "Gaussian kernel squared", *ALL_FLAGGED], 1.2),
    **dict.fromkeys(["DFT x noise", "ReLU x weights", "1% dense"], 3.5),
    "Q^H Q": 2.6,
}


def worst_error(a: Tensor, b: Tensor, c: Tensor) -> float:
    """Of any part of a result with finite inputs, in the eps of the contract's second rule."""
    a, b = (x.to(torch.complex128) for x in (a, b))
    error, (ar, ai, br, bi) = c - a @ b, (part.abs() for x in (a, b) for part in (x.real, x.imag))
    sizes = torch.stack([ar @ br + ai @ bi, ar @ bi + ai @ br])
    excess = (torch.stack([error.real, error.imag]).abs() - 1e-44).clamp(min=0)
    return (excess / (2.0**-23 * sizes).clamp(min=1e-300))[sizes.isfinite()].max().item()


def compare(name: str, make: Maker, size: int = SIZE) -> Row:
    torch.manual_seed(0)
    a, b = make(size)
    c = torch.empty(size, size, dtype=a.dtype, device="cuda")

    def measure(call: Callable[[], object]) -> tuple[float, float]:
        c.fill_(torch.nan)
        return device_ms(call), worst_error(a, b, c)

    ms, error = measure(partial(kerngen.gemm, a, b, c))
    peer_ms, peer_error = measure(partial(torch.mm, a, b, out=c))
    return {"data": name, "ms": ms, "ratio": peer_ms / ms, "eps": error, "cublas_eps": peer_error}


def real_data() -> Iterator[Row]:
    ratios = []
    for name, make in (REAL | ALL_FLAGGED | HARDEST).items():
        yield against(BARS.get(name, 0.5), row := compare(name, make))
        if name in REAL:
            ratios.append(row["ratio"])
    yield against(2.4, {"data": "geometric mean of the real", "ratio": statistics.geometric_mean(ratios)})


def real_data_small() -> Iterator[Row]:
    for name, make in (REAL | ALL_FLAGGED).items():
        yield compare(name, make, 1024)


def second_tier() -> Iterator[Row]:
    """The other users of the repair, with every result flagged."""
    scales = torch.exp2(torch.linspace(-30, 30, SIZE, device="cuda"))
    a, b, c = (x.T for x in (noise(SIZE) * scales * scales[:, None], noise(SIZE) / scales, noise(SIZE)))
    ms, peer_ms = map(device_ms, (partial(kerngen.symm, a, b, c), cublas.bind_symm(a, b, c, "L", "U")))
    yield {"work": "ssymm", "ms": ms, "ratio": peer_ms / ms}

    for channels, side in (64, 56), (256, 14):
        x, w = (
            torch.randn(64, channels, side, side, device="cuda"),
            torch.randn(channels, channels, 3, 3).cuda(),
        )
        scales = torch.exp2(torch.linspace(-20, 20, channels, device="cuda"))[:, None, None]
        holed = x.masked_fill(torch.rand_like(x[:, :1]) < 0.01, torch.nan)
        for data, images, filters in (
            ("all flagged", x * scales, w / scales),
            ("NaN in 1% of pixels", holed, w),
        ):
            with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
                ms, peer_ms = (
                    device_ms(partial(conv2d, images, filters, padding=1), 7)
                    for conv2d in (kerngen.conv2d, functional.conv2d)
                )
            yield {"work": f"conv2d {channels} x {side}", "data": data, "ms": ms, "ratio": peer_ms / ms}


SECTIONS = {section.__name__: section for section in (real_data, real_data_small, second_tier)}
