"""Sparse products on the GPU: with a vector beside cuSPARSE, and with a block beside PyTorch's CSR."""

import time
from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np
import torch
from scipy import sparse

import kerngen
from benchmarks import Row, cusparse
from benchmarks.gemm import Pins, against
from benchmarks.timing import device_ms

Way = tuple[str, Pins]  # a format and its pins

CLASSIC: list[Way] = [
    *(("csr", {"algorithm": algorithm}) for algorithm in ("thread", "warp", "balanced")),
    *((format, None) for format in ("ell", "coo", "jds", "jds_t")),
]


def stencil(side: int, axes: int, join: object) -> sparse.csr_array:
    line = sparse.diags_array([1, 1, 1], offsets=[-1, 0, 1], shape=(side, side), dtype="float32")
    return sparse.csr_array(reduce(partial(join, format="csr"), [line] * axes))


def scattered(lengths: np.ndarray) -> sparse.csr_array:
    """Square, with random columns."""
    starts = np.append(0, lengths.cumsum()).astype("int32")
    columns = np.random.default_rng(1).integers(len(lengths), size=starts[-1], dtype="int32")
    matrix = sparse.csr_array((np.ones(starts[-1], "float32"), columns, starts), shape=[len(lengths)] * 2)
    matrix.sum_duplicates()
    return matrix


def power_law(rows: int) -> sparse.csr_array:
    return scattered(np.random.default_rng(0).zipf(2, rows).clip(max=100_000))


def holed(matrix: sparse.csr_array) -> sparse.csr_array:
    """Without a tenth of its points, which takes its entries off their diagonals."""
    kept = np.random.default_rng(0).random(matrix.shape[0]) < 0.9
    return matrix[kept][:, kept]


# With their bars.
MATRICES = {
    "stencil-5": (1.25, lambda: stencil(3000, 2, sparse.kronsum)),
    "stencil-27": (1.25, lambda: stencil(128, 3, sparse.kron)),
    "uniform-16": (0.95, lambda: scattered(np.full(2_000_000, 16))),
    "power-law": (0.95, lambda: power_law(4_000_000)),
}
OTHERS = {
    "stencil-7": lambda: stencil(150, 3, sparse.kronsum),
    "stencil-27, holed": lambda: holed(stencil(100, 3, sparse.kron)),
    "uniform-8": lambda: scattered(np.full(700_000, 8)),
    "uniform-500": lambda: scattered(np.full(30_000, 500)),
    "power-law, small": lambda: power_law(200_000),
    "stencil-5, small": lambda: stencil(100, 2, sparse.kronsum),
}


def with_values(pattern: sparse.csr_array, dtype: str, rng: np.random.Generator) -> sparse.csr_array:
    matrix = pattern.astype(dtype)
    matrix.data[:] = rng.standard_normal(matrix.nnz, "float32")
    return matrix


def compare(
    name: str, pattern: sparse.csr_array, ways: Sequence[Way], dtype: str = "float32"
) -> Iterator[Row]:
    matrix = with_values(pattern, dtype, rng := np.random.default_rng(0))
    x = torch.as_tensor(rng.standard_normal(matrix.shape[1]).astype(dtype)).cuda()
    y, exact = torch.empty_like(x), matrix.astype(np.result_type(dtype, float)) @ x.cpu().numpy()

    def error() -> float:
        return float(np.linalg.norm(y.cpu().numpy() - exact) / np.linalg.norm(exact))

    peer_ms = min(device_ms(cusparse.bind_spmv(matrix, x, y, each)) for each in cusparse.ALGORITHMS)
    peer = {"cusparse_us": peer_ms * 1e3, "cusparse_error": error()}
    for format, pins in ways:
        start = time.perf_counter()
        try:
            ours = kerngen.SparseMatrix(matrix, format)
        except kerngen.ArgumentError:  # too much padding
            continue
        row = {"matrix": name, "dtype": dtype, "entries": matrix.nnz, "asked": format, "format": ours.format}
        row |= {**(pins or {}), "convert_s": time.perf_counter() - start, "mb": ours.nbytes / 1e6}
        ms = device_ms(partial(kerngen.spmv, ours, x, y.fill_(np.nan), variant=pins))
        yield row | {"us": ms * 1e3, "ratio": peer_ms / ms, "error": error(), **peer}


def spmv() -> Iterator[Row]:
    for name, (bar, make) in MATRICES.items():
        rows = compare(name, pattern := make(), [("auto", None), *CLASSIC])
        yield against(bar, next(rows))
        yield from rows
        yield from compare(name, pattern, [("auto", None)], "float64")
    for name, make in OTHERS.items():
        yield from compare(name, make(), [("auto", None)])


Block = tuple[int, str]  # its columns and its order

BLOCK_BAR, BAR_BLOCKS = 1.5, [(32, "C"), (5, "C")]
BLOCKS = [(2, "C"), (2, "F"), (5, "C"), (5, "F"), (32, "C"), (32, "F"), (33, "C"), (256, "C")]


def stencil_of_the_bar() -> sparse.csr_array:
    return stencil(1000, 2, sparse.kronsum)


def block_for(matrix: kerngen.SparseMatrix, k: int, order: str) -> torch.Tensor:
    n, dtype = matrix.shape[1], getattr(torch, matrix.dtype.name)
    x = torch.randn((n, k) if order == "C" else (k, n), dtype=dtype, device="cuda")
    return x if order == "C" else x.T


def selected(matrix: kerngen.SparseMatrix, x: torch.Tensor, registry: kerngen.Registry) -> kerngen.Kernel:
    return registry.select("spmm", alpha=1, x=x, beta=0, y=matrix @ x, **matrix.arguments)


def compare_blocks(
    name: str,
    pattern: sparse.csr_array,
    blocks: Sequence[Block],
    format: str = "auto",
    dtype: str = "float32",
) -> Iterator[Row]:
    """Both sides allocate their results. `columns_us` is k products with a contiguous vector."""
    matrix, registry = with_values(pattern, dtype, np.random.default_rng(0)), kerngen.Registry()
    ours = kerngen.SparseMatrix(matrix, format, registry=registry)
    arrays = matrix.indptr.astype("int32"), matrix.indices.astype("int32"), matrix.data
    peer = torch.sparse_csr_tensor(*map(torch.as_tensor, arrays), matrix.shape, check_invariants=True).cuda()
    column_ms = device_ms(partial(ours.__matmul__, block_for(ours, 1, "C")))
    for k, order in blocks:
        x = block_for(ours, k, order)
        ms, peer_ms = (device_ms(partial(each.__matmul__, x)) for each in (ours, peer))
        exact = matrix.astype(np.result_type(dtype, float)) @ x[:, -2:].cpu().numpy()
        error, peer_error = (
            float(np.linalg.norm((each @ x)[:, -2:].cpu().numpy() - exact) / np.linalg.norm(exact))
            for each in (ours, peer)
        )
        yield {
            **{"matrix": name, "k": k, "order": order, "variant": selected(ours, x, registry).variant.name},
            **{"us": ms * 1e3, "torch_us": peer_ms * 1e3, "ratio": peer_ms / ms},
            **{"columns_us": k * column_ms * 1e3, "error": error, "torch_error": peer_error},
            "gb_s": (ours.nbytes + sum(ours.shape) * k * ours.dtype.itemsize) / ms / 1e6,
        }


def spmm() -> Iterator[Row]:
    name, pattern = "stencil-5, 10^6 rows", stencil_of_the_bar()
    yield from (against(BLOCK_BAR, row) for row in compare_blocks(name, pattern, BAR_BLOCKS))
    yield from compare_blocks(name, pattern, [each for each in BLOCKS if each not in BAR_BLOCKS])
    for format in "csr", "ell", "coo", "jds", "jds_t":
        yield from compare_blocks(name, pattern, BAR_BLOCKS, format)
    for dtype in "float64", "complex64", "complex128":
        yield from compare_blocks(name, pattern, BAR_BLOCKS, dtype=dtype)
    for name in "stencil-27, holed", "uniform-8", "uniform-500", "power-law, small", "stencil-5, small":
        yield from compare_blocks(name, OTHERS[name](), BLOCKS)
    yield from compare_blocks("power-law", MATRICES["power-law"][1](), BLOCKS)


SECTIONS = {"spmv": spmv, "spmm": spmm}
