"""Each operation on views, dtypes and shapes that are off the usual paths, beside PyTorch's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import complex64, complex128, float32, float64, int32, int64
from torch.nn import functional

import kerngen
from benchmarks import Row
from benchmarks.timing import device_ms

N, LONG = 2048, 2**25


class Case(NamedTuple):
    work: str
    dtype: torch.dtype
    ours: Callable[..., torch.Tensor]
    peer: Callable[..., torch.Tensor]
    arguments: Callable[[Callable[..., torch.Tensor]], tuple[torch.Tensor, ...]]  # from a maker of noise


def gemm_cases() -> Iterator[Case]:
    operands = {
        "every second column": lambda new: (new(N, 2 * N)[:, ::2], new(N, N)),
        "a corner at an odd offset": lambda new: (new(N, N)[1:, 1:], new(N, N)[1:, 1:]),
        "conjugate transposes": lambda new: (new(N, N).mH, new(N, N).mH),
        "attention heads": lambda new: (
            new(8, 512, 16, 64).transpose(1, 2),
            new(8, 512, 16, 64).permute(0, 2, 3, 1),
        ),
        "a batch times one matrix": lambda new: (new(64, 500, 300), new(300, 700)),
        "one matrix times a batch": lambda new: (new(300, 500), new(64, 500, 700)),
        "a batch of matrices times vectors": lambda new: (new(1000, 200, 200), new(1000, 200, 1)),
        "a batch with the batch axis fastest": lambda new: (
            new(8, 8, 100_000).permute(2, 0, 1),
            new(8, 8, 100_000).permute(2, 0, 1),
        ),
        "an outer product": lambda new: (new(6000, 1), new(1, 6000)),
    }
    for dtype in float32, complex64, float64, complex128:
        for name, arguments in operands.items():
            yield Case(f"gemm, {name}", dtype, kerngen.gemm, torch.matmul, arguments)


def symm_cases() -> Iterator[Case]:
    for dtype in float32, complex64, float64, complex128:
        for columns in N, 8:

            def arguments(new: Callable[..., torch.Tensor], columns: int = columns) -> tuple:
                return (a := new(N, N)) + a.T, new(N, columns)

            yield Case(f"symm, {columns} columns", dtype, kerngen.symm, torch.matmul, arguments)


def dot_cases() -> Iterator[Case]:
    vectors = {
        "an odd offset": lambda new: (new(LONG)[1:], new(LONG)[:-1]),
        "every second element": lambda new: (new(LONG)[::2], new(LONG // 2)),
        "two columns": lambda new: (new(2**18, 100)[:, 3], new(2**18, 100)[:, 7]),
    }
    for dtype in float32, complex128:
        for name, arguments in vectors.items():
            yield Case(f"dot, {name}", dtype, kerngen.dotc, torch.vdot, arguments)


def scan_cases() -> Iterator[Case]:
    arrays = {
        "an odd offset": (0, lambda new: (new(LONG)[1:],)),
        "every second element": (0, lambda new: (new(LONG)[::2],)),
        "a middle axis": (1, lambda new: (new(16, 4096, 500),)),
        "channels last, along the rows": (2, lambda new: (new(32, 512, 512, 3).permute(0, 3, 1, 2),)),
        "channels last, along the columns": (3, lambda new: (new(32, 512, 512, 3).permute(0, 3, 1, 2),)),
        "a crop of four axes": (1, lambda new: (new(16, 64, 200, 200)[..., 10:-10, 10:-10],)),
        "down 3 columns": (0, lambda new: (new(2**17, 3),)),
        "down 50 columns": (0, lambda new: (new(2**17, 50),)),
    }
    for dtype in float32, int64:
        for name, (axis, arguments) in arrays.items():
            ours, peer = partial(kerngen.scan, axis=axis), partial(torch.cumsum, dim=axis)
            yield Case(f"scan, {name}", dtype, ours, peer, arguments)


def histogram_cases() -> Iterator[Case]:
    def counts(x: torch.Tensor, bins: int) -> torch.Tensor:
        return kerngen.histogram(x, bins, (-4, 4))[0]

    values = {
        "dense": lambda new: (new(LONG),),
        "every second element": lambda new: (new(LONG)[::2],),
        "a crop": lambda new: (new(6000, 6000)[100:-100, 100:-100],),
    }
    for dtype in float32, float64:
        for name, arguments in values.items():
            for bins in 64, 2**17:
                ours, peer = partial(counts, bins=bins), partial(torch.histc, bins=bins, min=-4, max=4)
                yield Case(f"histogram in {bins} bins, {name}", dtype, ours, peer, arguments)
    for dtype in int32, int64:
        for bins in 10, 1000, 10**6:

            def arguments(new: Callable[..., torch.Tensor], bins: int = bins) -> tuple:
                return (new(LONG).abs() * 7919 % bins,)

            yield Case(f"bincount in {bins} bins", dtype, kerngen.bincount, torch.bincount, arguments)


def conv_cases() -> Iterator[Case]:
    layers = {
        "3x3, 64 to 64": ((32, 64, 56, 56), (64, 64, 3, 3), {"padding": 1}),
        "7x7, 3 to 64, stride 2": ((32, 3, 224, 224), (64, 3, 7, 7), {"padding": 3, "stride": 2}),
        "1x1, 256 to 64": ((32, 256, 56, 56), (64, 256, 1, 1), {}),
        "3x3 depthwise": ((32, 144, 56, 56), (144, 1, 3, 3), {"padding": 1, "groups": 144}),
        "3x3, one small image": ((1, 512, 7, 7), (512, 512, 3, 3), {"padding": 1}),
    }
    formats = {"": torch.contiguous_format, ", channels last": torch.channels_last}
    for name, (images, filters, options) in layers.items():
        ours, peer = partial(kerngen.conv2d, **options), partial(functional.conv2d, **options)
        for dtype, layout in (float32, ""), (float32, ", channels last"), (float64, ""):

            def arguments(
                new: Callable[..., torch.Tensor], shapes: tuple = (images, filters), layout: str = layout
            ) -> tuple:
                return tuple(new(*shape).contiguous(memory_format=formats[layout]) for shape in shapes)

            yield Case(f"conv2d, {name}{layout}", dtype, ours, peer, arguments)
    ours, peer = (partial(each, kernel_size=3, padding=1) for each in (kerngen.im2col, functional.unfold))
    yield Case("im2col", float32, ours, peer, lambda new: (new(32, 64, 56, 56),))


CASES = [*gemm_cases(), *symm_cases(), *dot_cases(), *scan_cases(), *histogram_cases(), *conv_cases()]


def noise(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, device="cuda")
    return torch.randint(-(10**5), 10**5, shape, dtype=dtype, device="cuda")


def compare(case: Case) -> Row:
    arguments = case.arguments(partial(noise, case.dtype))
    ours, peer = (partial(each, *arguments) for each in (case.ours, case.peer))
    ms, peer_ms = device_ms(ours, 7), device_ms(peer, 7)
    result, theirs = ours().to(complex128), peer().to(complex128)
    return {
        **{"work": case.work, "dtype": str(case.dtype).removeprefix("torch.")},
        **{"us": ms * 1e3, "torch_us": peer_ms * 1e3, "ratio": peer_ms / ms},
        "difference": ((result - theirs).norm() / theirs.norm()).item(),
    }


def layouts() -> Iterator[Row]:
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        yield from map(compare, CASES)
