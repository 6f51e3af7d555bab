"""The peer: cuBLAS, called directly on column-major PyTorch tensors, in its default (not TF32) mode."""

import ctypes
from collections.abc import Callable
from functools import cache

import torch
from cuda.pathfinder import load_nvidia_dynamic_lib

ROUTINES = {
    torch.float32: ("cublasSgemm_v2", ctypes.c_float),
    torch.float64: ("cublasDgemm_v2", ctypes.c_double),
    torch.complex64: ("cublasCgemm_v2", ctypes.c_float),
    torch.complex128: ("cublasZgemm_v2", ctypes.c_double),
}


def call(routine: str, *arguments: object) -> None:
    if status := getattr(library(), routine)(*arguments):
        raise RuntimeError(f"{routine} returned {status}")


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


@cache
def handle() -> ctypes.c_void_p:
    made = ctypes.c_void_p()
    call("cublasCreate_v2", ctypes.byref(made))
    return made


def version() -> int:
    number = ctypes.c_int()
    call("cublasGetVersion_v2", handle(), ctypes.byref(number))
    return number.value


def bind_gemm(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, ops: str = "NN") -> Callable[[], None]:
    """A function that sets c = op(a) op(b)."""
    routine, real = ROUTINES[c.dtype]
    one, zero = (real * 2)(1, 0), (real * 2)(0, 0)
    a_in, b_in, c_in = ((ctypes.c_void_p(x.data_ptr()), x.shape[0]) for x in (a, b, c))
    k = a.shape[ops[0] == "N"]
    arguments = handle(), *map("NTC".index, ops), *c.shape, k, one, *a_in, *b_in, zero, *c_in
    return lambda: call(routine, *arguments)
