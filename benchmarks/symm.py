"""symm on the GPU, beside cuBLAS."""

from collections.abc import Iterator
from functools import partial

import torch

import kerngen
from benchmarks import Row, cublas
from benchmarks.gemm import against, operands, side_by_side


def compare(size: int, dtype: torch.dtype, side: str = "L", uplo: str = "U") -> Row:
    a, b, c = operands((size, size, size), dtype=dtype)
    triangle = a.triu() if uplo == "U" else a.tril()
    whole = triangle + triangle.T - triangle.diag().diag()
    ours, peer = partial(kerngen.symm, a, b, c, side=side, uplo=uplo), cublas.bind_symm(a, b, c, side, uplo)
    row = side_by_side(ours, peer, *((whole, b) if side == "L" else (b, whole)), c)
    return {"work": f"{cublas.PREFIXES[dtype].lower()}symm {side}{uplo}"} | row


def symm() -> Iterator[Row]:
    for size in 1024, 4096:
        for side, uplo in "LU", "LL", "RU", "RL":
            yield against(3.5, compare(size, torch.float32, side, uplo))
    for dtype in torch.complex64, torch.float64, torch.complex128:
        yield compare(4096, dtype)
