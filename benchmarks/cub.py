"""The peer for scans and histograms: the toolkit's CUB, called directly on PyTorch tensors."""

import ctypes
import hashlib
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

SOURCE = Path(__file__).with_name("cub.cu")


@cache
def library() -> ctypes.CDLL:
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    built = Path("build", f"cub-{arch}-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:8]}.so").absolute()
    if not built.exists():
        built.parent.mkdir(exist_ok=True)
        command = ["nvcc", f"-arch={arch}", "-shared", "-Xcompiler=-fPIC", SOURCE, "-o", built]
        subprocess.run(command, check=True)
    return ctypes.CDLL(str(built))


def bind(routine: str, x: torch.Tensor, result: torch.Tensor, *sizes: int) -> Callable[[], None]:
    """A scan of x, or a histogram with the sizes (bins, top) of the values from 0 up to top."""
    function, size = getattr(library(), f"{routine}_{str(x.dtype).removeprefix('torch.')}"), ctypes.c_size_t()
    arguments = (
        ctypes.byref(size),
        *(ctypes.c_void_p(each.data_ptr()) for each in (x, result)),
        x.numel(),
        *sizes,
    )

    def call(workspace: torch.Tensor | None) -> None:
        if status := function(
            None if workspace is None else ctypes.c_void_p(workspace.data_ptr()), *arguments
        ):
            raise RuntimeError(f"CUB's {routine} returned {status}")

    call(None)
    workspace = torch.empty(size.value + 1, dtype=torch.uint8, device="cuda")
    return lambda: call(workspace)
