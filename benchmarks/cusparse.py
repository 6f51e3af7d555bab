"""The peer for sparse products: cuSPARSE's CSR with 32-bit indices, preprocessed, on PyTorch tensors."""

import ctypes
from collections.abc import Callable
from functools import cache

import torch
from cuda.pathfinder import load_nvidia_dynamic_lib
from scipy import sparse

ALGORITHMS = 2, 3  # CUSPARSE_SPMV_CSR_ALG1 and ALG2

_TYPES = {torch.float32: 0, torch.float64: 1, torch.complex64: 4, torch.complex128: 5}
_INDEX_32, _BASE_ZERO, _NOT_TRANSPOSED = 2, 0, 0


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(load_nvidia_dynamic_lib("cusparse").abs_path)


def call(routine: str, *arguments: object) -> None:
    plain = (ctypes.c_void_p(each.data_ptr()) if torch.is_tensor(each) else each for each in arguments)
    if status := getattr(library(), f"cusparse{routine}")(*plain):
        raise RuntimeError(f"cusparse{routine} returned {status}")


def create(what: str, *arguments: object) -> ctypes.c_void_p:
    call(f"Create{what}", ctypes.byref(made := ctypes.c_void_p()), *arguments)
    return made


def bind_spmv(
    matrix: sparse.csr_array, x: torch.Tensor, y: torch.Tensor, algorithm: int
) -> Callable[[], object]:
    """A function that sets y = A x."""
    kind, real = _TYPES[x.dtype], ctypes.c_float if x.dtype.to_real() == torch.float32 else ctypes.c_double
    parts = matrix.indptr.astype("int32"), matrix.indices.astype("int32"), matrix.data
    arrays, sizes = (
        [torch.as_tensor(each).cuda() for each in parts],
        map(ctypes.c_int64, (*matrix.shape, matrix.nnz)),
    )
    a = create("Csr", *sizes, *arrays, _INDEX_32, _INDEX_32, _BASE_ZERO, kind)
    source, target = (create("DnVec", ctypes.c_int64(len(each)), each, kind) for each in (x, y))
    problem = (
        create(""),
        _NOT_TRANSPOSED,
        (real * 2)(1, 0),
        a,
        source,
        (real * 2)(0, 0),
        target,
        kind,
        algorithm,
    )

    call("SpMV_bufferSize", *problem, ctypes.byref(size := ctypes.c_size_t()))
    workspace = torch.empty(size.value + 1, dtype=torch.uint8, device="cuda")
    call("SpMV_preprocess", *problem, workspace)
    return lambda: (call("SpMV", *problem, workspace), arrays)  # which must live as long
