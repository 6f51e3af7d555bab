"""scan on the GPU, beside CUB and, along other axes, PyTorch."""

from collections.abc import Iterator
from functools import partial

import torch

import kerngen
from benchmarks import Row, cub
from benchmarks.gemm import Pins, against
from benchmarks.timing import device_ms

SHAPES = [
    *(((2**26 // n, n), 1) for n in (4, 32, 100, 1000, 5000, 2**20)),
    *(((2**26 // inner, inner), 0) for inner in (3, 8, 20, 64, 300, 700, 1024, 8192, 2**20)),
]


def compare(n: int, dtype: torch.dtype = torch.float32, variant: Pins = None, **options: object) -> Row:
    """The peer always takes a plain sum."""
    x = (8 * torch.randn(n, device="cuda")).to(dtype)
    y, theirs = torch.empty_like(x), torch.empty_like(x)
    ours = partial(kerngen.scan, x, out=y, variant=variant, **options)
    ms, peer_ms = device_ms(ours, 25), device_ms(cub.bind("scan", x, theirs), 25)
    row = {"dtype": str(dtype), "n": n, **(variant or {}), **options, "us": ms * 1e3, "cub_us": peer_ms * 1e3}
    row |= {
        "gb_per_s": 2 * x.nbytes / ms / 1e6,
        "ratio": peer_ms / ms,
        "repeatable": torch.equal(y.clone(), ours()),
    }
    if options:
        return row
    exact = x.cumsum(0, dtype=torch.float64)
    errors = [((each - exact).norm() / exact.norm()).item() for each in (y, theirs)]
    return row | {"error": errors[0], "cub_error": errors[1]}


def along(shape: tuple[int, ...], axis: int, variant: Pins = None) -> Row:
    x, y = torch.randn(shape, device="cuda"), torch.empty(shape, device="cuda")
    ms = device_ms(partial(kerngen.scan, x, axis=axis, out=y, variant=variant), 5)
    row = {
        "shape": "x".join(map(str, shape)),
        "axis": axis,
        "us": ms * 1e3,
        "gb_per_s": 2 * x.nbytes / ms / 1e6,
    }
    if shape[axis] > 2**16:  # PyTorch would take seconds
        return row
    peer_ms = device_ms(partial(torch.cumsum, x, axis, out=y), 3)
    return row | {"torch_us": peer_ms * 1e3, "ratio": peer_ms / ms}


def scan() -> Iterator[Row]:
    yield against(1.0, compare(2**28))
    yield against(0.9, compare(2**20))
    yield from map(compare, (2**12, 2**16, 10**6 + 1, 2**22, 2**24, 10**8 + 1))
    yield from (compare(2**28, dtype) for dtype in (torch.int32, torch.float64))
    yield compare(2**28, op="max", exclusive=True, reverse=True)
    for algorithm in "kogge_stone", "brent_kung":
        yield from (compare(n, variant={"algorithm": algorithm}) for n in (2**28, 2**20))
    yield from (along(*each) for each in SHAPES)
