"""Where kernels run: on a GPU through PyCUDA, or on the CPU through the emulator."""

import logging
from functools import cache
from typing import TYPE_CHECKING

from kerngen.backends.cuda.versions import driver_version, require_recent_driver
from kerngen.backends.protocol import Backend
from kerngen.compiler.unit import Binary, Exports, Unit
from kerngen.device import Device
from kerngen.errors import BackendError

if TYPE_CHECKING:
    from kerngen.compiler.nvcc import Nvcc
    from kerngen.compiler.nvrtc import Nvrtc


@cache
def open_backend(name: str | None) -> Backend:
    """The named back end, or else CUDA if there is a GPU."""
    from kerngen.backends.cuda.driver import gpu_count

    if name is None:
        if gpu_count():
            return open_backend("cuda")
        notice = (
            "kerngen: no GPU found, so kernels run on the CPU emulator. KERNGEN_BACKEND=emulator hides this."
        )
        logging.getLogger("kerngen").warning(notice)
        return open_backend("emulator")
    if name == "cuda":
        from kerngen.backends.cuda.backend import CudaBackend

        require_recent_driver()
        return CudaBackend()
    from kerngen.backends.emulator.backend import Emulator

    return Emulator(name)


def compile_unit(
    unit: Unit, exports: Exports, device: Device, compiler: str | None, checked: bool = False
) -> Binary:
    """What a context on this device can load, by way of the cache. Touches no GPU."""
    if device.emulated:
        from kerngen.backends.emulator.images import build_ptx

        return build_ptx(unit, exports, device.arch, compiler, checked)
    from kerngen.compiler.cache import build
    from kerngen.compiler.cuda import needs_nvcc

    return build(unit, toolchain_for(device, compiler, needs_nvcc(unit)))


def toolchain_for(device: Device, compiler: str | None, prefers_nvcc: bool = False) -> "Nvcc | Nvrtc":
    """A compiler whose code this GPU can run, under this machine's driver."""
    from kerngen.compiler.cuda import cuda_toolchain

    try:
        return cuda_toolchain(device.arch, compiler, driver=driver_version(), prefers_nvcc=prefers_nvcc)
    except BackendError as error:
        raise BackendError(f"kerngen cannot compile for {device.name}.\n{error}") from None


def compiler_release(device: Device, compiler: str | None) -> str:
    """Of the compiler that `compile_unit` would use."""
    from kerngen.compiler.cuda import cuda_release

    return "emulator" if device.emulated else cuda_release(device.arch, compiler, driver_version())
