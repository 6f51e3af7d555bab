"""The peer: cuBLAS, called directly on column-major PyTorch tensors, in its default (not TF32) mode."""

import ctypes
from collections.abc import Callable
from functools import cache, partial

import torch
from cuda.pathfinder import load_nvidia_dynamic_lib

PREFIXES = {torch.float32: "S", torch.float64: "D", torch.complex64: "C", torch.complex128: "Z"}


def call(routine: str, *arguments: object) -> None:
    if status := getattr(library(), routine)(*arguments):
        raise RuntimeError(f"{routine} returned {status}")


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


@cache
def handle(scalars_on_device: bool = False) -> ctypes.c_void_p:
    made = ctypes.c_void_p()
    call("cublasCreate_v2", ctypes.byref(made))
    call("cublasSetPointerMode_v2", made, int(scalars_on_device))
    return made


def version() -> int:
    number = ctypes.c_int()
    call("cublasGetVersion_v2", handle(), ctypes.byref(number))
    return number.value


def bind_gemm(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, ops: str = "NN") -> Callable[[], None]:
    """A function that sets c = op(a) op(b)."""
    sizes = *c.shape, a.shape[ops[0] == "N"]
    return _product("gemm", (*map("NTC".index, ops), *sizes), a, b, c)


def bind_symm(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, side: str, uplo: str) -> Callable[[], None]:
    return _product("symm", ("LR".index(side), "LU".index(uplo), *c.shape), a, b, c)


def bind_dotu(x: torch.Tensor, y: torch.Tensor, result: torch.Tensor) -> Callable[[], None]:
    """The result stays on the device, so the host does not wait."""
    routine = f"cublas{PREFIXES[x.dtype]}dot{'u' if x.is_complex() else ''}_v2"
    return partial(call, routine, handle(True), len(x), _address(x), 1, _address(y), 1, _address(result))


def _product(name: str, leading: tuple[int, ...], *matrices: torch.Tensor) -> Callable[[], None]:
    dtype = matrices[0].dtype
    real = ctypes.c_float if dtype.to_real() == torch.float32 else ctypes.c_double
    one, zero = (real * 2)(1, 0), (real * 2)(0, 0)
    a, b, c = ((_address(x), x.shape[0]) for x in matrices)
    return partial(call, f"cublas{PREFIXES[dtype]}{name}_v2", handle(), *leading, one, *a, *b, zero, *c)


def _address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())
