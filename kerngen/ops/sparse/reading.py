"""Turn whatever a caller has into a checked CSR matrix of our own."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kerngen import ArgumentError, host_values
from kerngen.ops.sparse.formats import Csr, host_memory, needs_64_bits
from kerngen.ops.sparse.market import read_market

DTYPES = "float32", "float64", "complex64", "complex128"


def read_matrix(source: Any, dtype: Any) -> Csr:
    """Duplicates are summed, and explicit zeros kept. The source is left as it was."""
    if isinstance(source, str | os.PathLike):
        source = read_market(Path(source))
    source = host_values("matrix", source)
    if not (sparse.issparse(source) or isinstance(source, np.ndarray)) or np.ma.isMaskedArray(source):
        kinds = "a SciPy sparse matrix, a NumPy array or the path of a Matrix Market file"
        raise ArgumentError(f"A SparseMatrix is made from {kinds}, not {type(source).__name__}.")
    if len(source.shape) != 2:
        raise ArgumentError(f"A SparseMatrix has two axes, but this has shape {source.shape}.")
    dtype = _dtype_for(source.dtype, dtype)
    if 8 * source.shape[0] > host_memory() // 2:
        raise ArgumentError(
            f"The starts of {source.shape[0]:,} rows would take over half of this machine's memory."
        )
    try:
        matrix = _as_csr(source, dtype)
    except (ValueError, OverflowError) as error:
        problem = f"has an index out of range, or arrays that disagree: {error}"
        raise ArgumentError(f"The matrix of shape {source.shape} {problem}") from None
    matrix.sum_duplicates()
    index = np.int64 if needs_64_bits(matrix) else np.int32
    matrix.indices, matrix.indptr = (
        each.astype(index, copy=False) for each in (matrix.indices, matrix.indptr)
    )
    return matrix


def _dtype_for(own: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    try:
        name = np.dtype(wanted).name if wanted is not None else "float64" if own.kind in "biu" else own.name
    except (TypeError, ValueError, SyntaxError):
        name = repr(wanted)
    if name not in DTYPES or own.kind not in "biufc":
        given = own if name in DTYPES else name
        raise ArgumentError(f"A SparseMatrix cannot be {given}. Pass dtype= one of {', '.join(DTYPES)}.")
    if own.kind == "c" and not name.startswith("complex"):
        raise ArgumentError(f"The matrix is {own}, and {name} would lose its imaginary parts.")
    return np.dtype(name)


def _as_csr(source: Any, dtype: np.dtype[Any]) -> Csr:
    """SciPy's conversions trust their indices, and sum duplicates in the old dtype. So both come first."""
    if isinstance(source, np.ndarray):
        return sparse.csr_array(np.asarray(source, dtype))
    if source.format == "dia":
        source = sparse.dia_array((source.data, source.offsets), source.shape)
    if source.format == "lil":
        counts = list(map(len, source.rows))
        if len(counts) != source.shape[0] or counts != list(map(len, source.data)):
            raise ValueError("rows and data must have the same lengths")
    if source.format not in ("csr", "csc", "bsr"):
        loose = source.tocoo()
        return sparse.coo_array((loose.data.astype(dtype), (loose.row, loose.col)), source.shape).tocsr()
    arrays = source.data.astype(dtype), source.indices.copy(), source.indptr.copy()
    if (np.diff(source.indptr) < 0).any():
        raise ValueError("indptr must not fall")
    matrix = getattr(sparse, f"{source.format}_array")(arrays, source.shape)
    matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)
