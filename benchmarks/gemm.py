"""gemm on the GPU, beside cuBLAS."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import kerngen
from benchmarks import Row, cublas
from benchmarks.timing import device_ms
from kerngen.ops.builtin import default_registry

Pins = dict[str, str] | None

TILED = {"algorithm": "tiled"}
CUBE = 4096, 4096, 4096
OTHER_SHAPES = [
    *((n, n, n) for n in (256, 512, 1024, 2048, 8192)),
    (4095, 4097, 4093),
    (8192, 8192, 128),
    (16384, 64, 4096),
    (128, 128, 65536),
]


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
    wide = torch.complex128 if c.is_complex() else torch.float64
    left, right = ({"N": x, "T": x.T, "C": x.mH}[op].to(wide) for x, op in zip((a, b), ops, strict=True))
    exact = left @ right

    def measure(call: Callable[[], object]) -> tuple[float, float]:
        c.fill_(torch.nan)
        return device_ms(call), ((c - exact).norm() / exact.norm()).item()

    ours, error = measure(partial(kerngen.gemm, a, b, c, op_a=ops[0], op_b=ops[1], variant=variant))
    peer, peer_error = measure(cublas.bind_gemm(a, b, c, ops))
    operations = (8 if c.is_complex() else 2) * c.numel() * left.shape[1]
    return {
        "shape": "x".join(map(str, (*c.shape, left.shape[1]))),
        "variant": selected(a, b, c, ops, variant).variant.name,
        "ms": ours,
        "tflops": operations / ours / 1e9,
        "cublas_tflops": operations / peer / 1e9,
        "ratio": peer / ours,
        "error": error,
        "cublas_error": peer_error,
    }


def headline() -> Iterator[Row]:
    for variant, bar in (None, 1.8), (TILED, 0.7):
        for ops in "NN", "CN", "NC", "TT":
            row = compare(*operands(CUBE, ops), ops, variant)
            yield row | {"bar": bar, "met": row["ratio"] >= bar}


def shapes() -> Iterator[Row]:
    for shape in OTHER_SHAPES:
        yield compare(*operands(shape))


def dtypes() -> Iterator[Row]:
    for dtype in torch.float32, torch.float64, torch.complex128:
        yield compare(*operands(CUBE, dtype=dtype))


def guard() -> Iterator[Row]:
    """Data that the float16 split cannot hold, so that the guard hands results back."""
    a, b, c = operands(CUBE)
    a, b = (x.T.triu().T for x in (a, b))
    yield {"data": "triangular"} | compare(a, b, c)
    a, b, c = operands(CUBE)
    along_k = torch.exp2(torch.randint(-30, 31, (CUBE[2],), device="cuda").float())
    yield {"data": "all flagged"} | compare(a.mul_(along_k), b.div_(along_k[:, None]), c)


def memory() -> Iterator[Row]:
    from cuda.bindings import driver

    pool = default_registry().target.backend.context(None).pool
    attributes = driver.CUmemPool_attribute

    def pool_bytes(name: str) -> int:
        torch.cuda.synchronize()
        return int(driver.cuMemPoolGetAttribute(pool, getattr(attributes, f"CU_MEMPOOL_ATTR_{name}"))[1])

    for shape in CUBE, (4095, 4097, 4093), (16384, 65, 4096):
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


SECTIONS = {section.__name__: section for section in (headline, shapes, dtypes, guard, memory)}
