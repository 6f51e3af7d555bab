"""Histograms on the GPU, beside CUB and a plain read of the same bytes."""

from collections.abc import Iterator
from functools import partial

import torch

import kerngen
from benchmarks import Row, cub
from benchmarks.gemm import Pins, against
from benchmarks.timing import device_ms, host_us


def values(kind: str, n: int, bins: int, dtype: torch.dtype) -> torch.Tensor:
    """In skewed ones, each bit is set one time in eight."""
    draw = partial(
        torch.randint, bins, (n,), dtype=torch.uint8 if dtype == torch.uint8 else torch.int32, device="cuda"
    )
    x = {"uniform": draw, "skewed": lambda: draw() & draw() & draw(), "equal": lambda: draw().fill_(7)}[
        kind
    ]()
    return x + torch.rand(n, device="cuda") / 2 if dtype.is_floating_point else x


def compare(
    kind: str, n: int, bins: int = 256, dtype: torch.dtype = torch.uint8, variant: Pins = None
) -> Row:
    """Bytes go through `bincount`, and the rest through `histogram` with a range. Neither waits."""
    x, theirs = values(kind, n, bins, dtype), torch.empty(bins, dtype=torch.int32, device="cuda")
    if dtype == torch.uint8:
        ours = partial(kerngen.bincount, x, bins, variant=variant)
    else:
        ours = lambda: kerngen.histogram(x, bins, (0, bins), variant=variant)[0]  # noqa: E731
    repeats = 3 if variant == {"algorithm": "global"} else 15
    ms, peer_ms = device_ms(ours, repeats), device_ms(cub.bind("histogram", x, theirs, bins, bins), repeats)
    if not torch.equal(ours(), theirs.long()):
        raise ArithmeticError("The counts differ from CUB's.")
    row = {"data": kind, "dtype": str(dtype), "n": n, "bins": bins, **(variant or {})}
    row |= {"us": ms * 1e3, "cub_us": peer_ms * 1e3, "gb_per_s": x.nbytes / ms / 1e6, "ratio": peer_ms / ms}
    return row | {
        "of_plain_read": device_ms(x.view(torch.float32).sum) / ms,
        "host_us": host_us(ours, repeats),
    }


def histogram() -> Iterator[Row]:
    kinds = "uniform", "skewed", "equal"
    yield from (against(1.3, compare(kind, 2**30)) for kind in kinds[:2])
    yield compare("equal", 2**30)
    yield from (compare("uniform", n) for n in (2**16, 2**20, 2**24, 10**8 + 4))
    yield from (compare(kind, 2**30, variant={"algorithm": "private"}) for kind in kinds)
    yield from (compare(kind, 2**26, variant={"algorithm": "global"}) for kind in kinds)
    yield from (compare("uniform", 2**28, bins, torch.float32) for bins in (256, 4096))
    for bins in 256, 2**16, 2**20:
        yield from (compare(kind, 2**26, bins, torch.int32) for kind in kinds)
