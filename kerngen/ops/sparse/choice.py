"""The format that `auto` stands for. It follows from the matrix alone, and so do the product's bits."""

import numpy as np

from kerngen.ops.sparse.formats import (
    PANEL_BYTES,
    SPAN_BYTES,
    Csr,
    csr_bytes,
    diagonals_of,
    longest_row,
    needs_64_bits,
)
from kerngen.spec.arithmetic import ceil_div

_MANY_ROWS = 2**15  # which fill a GPU at a thread each
_SECTOR = 32  # bytes, the least that a cache fetches
_WINDOWS, _WINDOW = 64, 1024


def choose_format(matrix: Csr) -> tuple[str, str]:
    """With the reason."""
    if needs_64_bits(matrix):
        return "csr64", "its rows, columns or entries need 64-bit indices"
    (m, _), entries, width = matrix.shape, matrix.nnz, longest_row(matrix)
    if not entries:
        return "csr", "it has no entries"

    # Sampled rows rule most matrices out before all their entries are looked at.
    most = min(int(0.9 * csr_bytes(matrix)) // (m * matrix.dtype.itemsize), m if m >= _MANY_ROWS else 32)
    if width <= most and all(diagonals_of(part)[0].size <= most for part in (matrix[:_WINDOW], matrix)):
        return "dia", "its entries lie on few diagonals, which need no column indices"
    if _suits_panels(matrix) and (share := _scatter(matrix)) > 0.6:
        return (
            "panels",
            f"its columns are scattered, so that {share:.0%} of the reads of x would miss the cache",
        )
    padding = width * m / entries - 1
    if padding <= 0.2 and (m >= _MANY_ROWS or width <= 8):
        return "ell", f"its rows are much alike, so that padding adds only {padding:.0%}"
    if padding <= 0.2:
        return "csr", "it has too few rows to give each only one thread"
    return "csr", f"its rows are uneven, with {entries / m:.3g} entries on average and up to {width:,}"


def _suits_panels(matrix: Csr) -> bool:
    """Whether it repays a second pass, and its groups are nearly full."""
    (m, n), size = matrix.shape, matrix.dtype.itemsize
    runs = ceil_div(n * size, PANEL_BYTES) * ceil_div((m + matrix.nnz) * size, SPAN_BYTES)
    return bool(size == 4 and n * size >= 2**19 and matrix.nnz >= max(2**23, 32 * runs))


def _scatter(matrix: Csr) -> float:
    """The share of entries whose sector of x no near neighbour has read."""
    firsts = np.linspace(0, matrix.nnz - _WINDOW, _WINDOWS).astype(int)
    sectors = np.sort(
        matrix.indices[firsts[:, None] + np.arange(_WINDOW)] // (_SECTOR // matrix.dtype.itemsize)
    )
    return float(np.mean(np.diff(sectors) > 0))
