"""gemm on the GPU, beside cuBLAS."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import kerngen
from benchmarks import Row, cublas
from benchmarks.timing import device_ms
from examples.dense.layer import dense
from kerngen.operations import default_registry

Pins = dict[str, str] | None

TILED = {"algorithm": "tiled"}
CUBE = 4096, 4096, 4096

# Each with the ratio to cuBLAS that complex64 must reach.
OTHER_SHAPES = {
    (256, 256, 256): 0.9,
    (512, 512, 512): 0.9,
    (1024, 1024, 1024): 1.5,
    (2048, 2048, 2048): 2.7,
    (4095, 4097, 4093): 3.0,
    (8192, 8192, 128): 0.9,
    (16384, 64, 4096): 0.9,
    (128, 128, 65536): 0.9,
}


def operands(
    shape: tuple[int, int, int], ops: str = "NN", dtype: torch.dtype = torch.complex64
) -> list[Tensor]:
    """Column-major a, b and c of normal data."""
    m, n, k = shape
    shapes = (m, k) if ops[0] == "N" else (k, m), (k, n) if ops[1] == "N" else (n, k), (m, n)
    return [torch.randn(columns, rows, dtype=dtype, device="cuda").T for rows, columns in shapes]


def selected(a: Tensor, b: Tensor, c: Tensor, ops: str = "NN", variant: Pins = None) -> kerngen.Kernel:
    axes = {
        "trans_a": ops[0] != "N",
        "trans_b": ops[1] != "N",
        "conj_a": ops[0] == "C",
        "conj_b": ops[1] == "C",
    }
    return default_registry().select("gemm", alpha=1, a=a, b=b, beta=0, c=c, **axes, **variant or {})


def compare(a: Tensor, b: Tensor, c: Tensor, ops: str = "NN", variant: Pins = None) -> Row:
    left, right = ({"N": x, "T": x.T, "C": x.mH}[op] for x, op in zip((a, b), ops, strict=True))
    ours = partial(kerngen.gemm, a, b, c, op_a=ops[0], op_b=ops[1], variant=variant)
    row = side_by_side(ours, cublas.bind_gemm(a, b, c, ops), left, right, c)
    return {"variant": selected(a, b, c, ops, variant).variant.name} | row


def _judge(left: Tensor, right: Tensor) -> Callable[[Tensor], float]:
    """Gives a result's relative error. Double precision is judged on a corner, in the host's long double."""
    wide = torch.complex128 if left.is_complex() else torch.float64
    if left.dtype != wide:
        exact = left.to(wide) @ right.to(wide)
        return lambda c: ((c - exact).norm() / exact.norm()).item()

    def on_host(x: Tensor) -> NDArray[np.clongdouble]:
        return x.resolve_conj().cpu().numpy().astype(np.clongdouble)

    side = 16 if len(right) <= 2**16 else 2
    corner = on_host(left[:side]) @ on_host(right[:, :side])
    return lambda c: float(np.linalg.norm(on_host(c[:side, :side]) - corner) / np.linalg.norm(corner))


def side_by_side(
    ours: Callable[[], object], peer: Callable[[], object], left: Tensor, right: Tensor, c: Tensor
) -> Row:
    """Of two functions that set c = left right."""
    error_of = _judge(left, right)

    def measure(call: Callable[[], object]) -> tuple[float, float]:
        c.fill_(torch.nan)
        return device_ms(call), error_of(c)

    (ms, error), (peer_ms, peer_error) = measure(ours), measure(peer)
    operations = (8 if c.is_complex() else 2) * c.numel() * len(right)
    return {
        "shape": "x".join(map(str, (*c.shape, len(right)))),
        "ms": ms,
        "tflops": operations / ms / 1e9,
        "cublas_tflops": operations / peer_ms / 1e9,
        "ratio": peer_ms / ms,
        "error": error,
        "cublas_error": peer_error,
    }


def against(bar: float, row: Row) -> Row:
    return row | {"bar": bar, "met": row["ratio"] >= bar}


def headline() -> Iterator[Row]:
    for shape, variant, bar in (CUBE, None, 3.5), ((8192,) * 3, None, 3.5), (CUBE, TILED, 0.85):
        for ops in "NN", "CN", "NC", "TT":
            yield against(bar, compare(*operands(shape, ops), ops, variant))


def shapes() -> Iterator[Row]:
    for shape, bar in OTHER_SHAPES.items():
        yield against(bar, compare(*operands(shape)))
    for shape in (1088, 1024, 65536), (64, 16384, 4096), (16, 16, 65536), (4096, 32, 4096):
        yield compare(*operands(shape))
    for shape in (1024, 1024, 1024), (16384, 64, 4096), (128, 128, 65536):
        yield compare(*operands(shape, dtype=torch.float32))


def dtypes() -> Iterator[Row]:
    yield against(3.0, compare(*operands(CUBE, dtype=torch.float32)))
    yield compare(*operands(CUBE, dtype=torch.float32), variant=TILED)
    for dtype in torch.float64, torch.complex128:
        yield compare(*operands(CUBE, dtype=dtype))


def cubes() -> Iterator[Row]:
    """From 64 to 8192, eight to each doubling, which are in turn multiples of 16 and odd."""
    for dtype in torch.complex64, torch.float32:
        for step in range(57):
            size = 64 * 2 ** (step / 8)
            size = int(size) | 1 if step % 2 else round(size / 16) * 16
            a, b, c = operands((size, size, size), dtype=dtype)
            repeats = 15 if size < 2048 else 3
            ms, peer_ms = (
                device_ms(call, repeats)
                for call in (partial(kerngen.gemm, a, b, c), cublas.bind_gemm(a, b, c))
            )
            yield {"size": size, "variant": selected(a, b, c).variant.name, "ms": ms, "ratio": peer_ms / ms}


def epilogue() -> Iterator[Row]:
    """The dense example's bias and ReLU, beside the same product without them."""

    def unfused(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, x, w.T).relu_()

    for size in 1024, 2048, 4096:
        x, w, bias = (torch.randn(shape, device="cuda") for shape in [(size, size), (size, size), size])
        calls = (
            partial(dense, x, w, bias),
            partial(kerngen.gemm, x, w.T),
            partial(unfused, x, w, bias),
        )
        ms, plain_ms, peer_ms = (device_ms(call, 31) for call in calls)
        row = {"size": size, "ms": ms, "cost": ms / plain_ms - 1, "ratio": peer_ms / ms}
        yield row | {"bar": 0.05, "met": row["cost"] < 0.05} if size == 2048 else row


def memory() -> Iterator[Row]:
    from cuda.bindings import driver

    pool = default_registry().target.backend.context(None).resources.scratch.pool
    attributes = driver.CUmemPool_attribute

    def pool_bytes(name: str) -> int:
        torch.cuda.synchronize()
        return int(driver.cuMemPoolGetAttribute(pool, getattr(attributes, f"CU_MEMPOOL_ATTR_{name}"))[1])

    for shape in CUBE, (4095, 4097, 4093), (16384, 65, 4096), (128, 128, 65536):
        a, b, c = operands(shape)
        driver.cuMemPoolSetAttribute(pool, attributes.CU_MEMPOOL_ATTR_USED_MEM_HIGH, driver.cuuint64_t(0))
        kerngen.gemm(a, b, c)
        yield {
            "shape": "x".join(map(str, shape)),
            "scratch_over_operands": pool_bytes("USED_MEM_HIGH") / (a.nbytes + b.nbytes),
        }

    a, b, c = operands((1024, 1024, 256))

    def footprint(calls: int) -> tuple[int, int]:
        for _ in range(calls):
            kerngen.gemm(a, b, c)
        return pool_bytes("RESERVED_MEM_CURRENT"), int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    before, after = footprint(1000), footprint(10_000)
    growth = {"device_growth_bytes": after[0] - before[0], "host_growth_bytes": after[1] - before[1]}
    yield {"variant": selected(a, b, c).variant.name, "calls": 10_000} | growth


SECTIONS = {section.__name__: section for section in (headline, shapes, dtypes, cubes, epilogue, memory)}
