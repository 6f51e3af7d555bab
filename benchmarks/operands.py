"""Pairs of square matrices such as programs multiply, and pairs that are made to be hard."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Maker = Callable[[int], tuple[Tensor, Tensor]]


def noise(n: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(n, n, dtype=dtype, device="cuda")


def _steps(n: int) -> Tensor:
    return torch.arange(n, device="cuda", dtype=torch.float64)


def _gaps(n: int) -> Tensor:
    return (_steps(n)[:, None] - _steps(n)).abs()


def _distances(n: int) -> Tensor:
    points = torch.rand(n, 2, device="cuda")
    return torch.cdist(points, points)


def _dft(n: int) -> Tensor:
    return torch.exp(-2j * math.pi * torch.outer(_steps(n), _steps(n)) / n).to(torch.complex64)


def _gaussian(n: int) -> Tensor:
    return torch.exp(-(_distances(n) ** 2) / 0.01)


def _sparse(n: int) -> Tensor:
    return noise(n) * (torch.rand(n, n, device="cuda") < 0.01)


def _holed(n: int, value: float) -> Tensor:
    matrix = noise(n)
    matrix[:: n // 64, 5] = value
    return matrix


def _causal(n: int) -> Tensor:
    return (4 * noise(n)).masked_fill(_steps(n)[:, None] < _steps(n), -math.inf).softmax(1)


def _cholesky(n: int) -> Tensor:
    return torch.linalg.cholesky(torch.exp(-_distances(n) / 0.1) + torch.eye(n, device="cuda")).contiguous()


def _green(n: int) -> Tensor:
    distances = _distances(n) + 1e-3
    return torch.exp(200j * distances) / distances


def _squared(matrix: Tensor) -> tuple[Tensor, Tensor]:
    return matrix, matrix


def _by_adjoint(matrix: Tensor) -> tuple[Tensor, Tensor]:
    return matrix, matrix.mH


def _powers(spread: int, *shape: int) -> Tensor:
    return torch.exp2(torch.randint(-spread, spread + 1, shape, device="cuda").float())


def along_k(n: int, spread: int, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    """Every term counts alike, though the entries of a line differ by up to 2 ** (2 spread)."""
    scales = _powers(spread, n)
    return noise(n, dtype) * scales, noise(n, dtype) / scales[:, None]


def _scattered(n: int, each: int) -> tuple[Tensor, Tensor]:
    """So many results in each 128 x 128 have lost a part that counts, and no two share a line of the tile."""
    a, b, lines = noise(n), noise(n), _steps(n).long()
    a[:, :128], b[:128] = 0, 1
    chosen = lines[lines % 128 < each]
    a[chosen, chosen % 128], b[chosen % 128, chosen] = 2.0**30, 0
    return a, b


REAL: dict[str, Maker] = {
    "DFT x noise": lambda n: (_dft(n), noise(n, torch.complex64)),
    "DFT x its inverse": lambda n: _by_adjoint(_dft(n)),
    "Q^H Q": lambda n: _by_adjoint(torch.linalg.qr(noise(n, torch.complex64))[0].mH),
    "ReLU x weights": lambda n: (noise(n).relu(), noise(n) / 64),
    "softmax x values": lambda n: ((4 * noise(n)).softmax(1), noise(n)),
    "Gaussian kernel x noise": lambda n: (_gaussian(n), noise(n)),
    "Gaussian kernel squared": lambda n: _squared(_gaussian(n)),
    "NaN in 64 rows": lambda n: (_holed(n, math.nan), noise(n)),
    "1% dense": lambda n: (_sparse(n), _sparse(n)),
    "Inf in 64 rows": lambda n: (_holed(n, math.inf), noise(n)),
    "sharp softmax x values": lambda n: ((16 * noise(n)).softmax(1), noise(n)),
    "causal softmax x values": lambda n: (_causal(n), noise(n)),
    "Markov matrix squared": lambda n: _squared((4 * noise(n)).softmax(1)),
    "triangular": lambda n: (noise(n).triu(), noise(n).triu()),
    "Cholesky factor x its transpose": lambda n: _by_adjoint(_cholesky(n)),
    "Hilbert matrix x noise": lambda n: ((1 / (_steps(n)[:, None] + _steps(n) + 1)).float(), noise(n)),
    "decaying Toeplitz x noise": lambda n: (torch.exp(-_gaps(n) / 20).float(), noise(n)),
    "decaying Toeplitz squared": lambda n: _squared(torch.exp(-_gaps(n) / 20).float()),
    "log-normal": lambda n: ((3 * noise(n)).exp(), (3 * noise(n)).exp()),
    "Vandermonde x noise": lambda n: (((_steps(n)[:, None] / n) ** _steps(n)).float(), noise(n)),
    "Green's function squared": lambda n: _squared(_green(n)),
    "Gabor frame x its adjoint": lambda n: _by_adjoint(_dft(n) * torch.exp(-((_gaps(n) / 100) ** 2)).float()),
}

# On each, the guard flags every result. The first lie within 2^60 of their lines' peaks.
ALL_FLAGGED: dict[str, Maker] = {
    "all flagged, float32": lambda n: along_k(n, 30),
    "all flagged, complex64": lambda n: along_k(n, 30, torch.complex64),
}

HARDEST: dict[str, Maker] = {
    "beyond bfloat16, float32": lambda n: along_k(n, 110),
    "beyond bfloat16, complex64": lambda n: along_k(n, 110, torch.complex64),
    "each entry within 2^50": lambda n: (noise(n) * _powers(50, n, n), noise(n) * _powers(50, n, n)),
    "20 flags in each tile": lambda n: _scattered(n, 20),
    "40 flags in each tile": lambda n: _scattered(n, 40),
    "a quarter of the rows beyond bfloat16": lambda n: (
        torch.where(_steps(n)[:, None] % 4 == 0, (pair := along_k(n, 110))[0], 0),
        pair[1],
    ),
}
