"""Where kernels run: on a GPU through PyCUDA, or on the CPU through the emulator."""

import logging
from functools import cache

from kerngen.backends.protocol import Backend
from kerngen.compiler.unit import Binary, Exports, Unit
from kerngen.device import Device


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

        return CudaBackend()
    from kerngen.backends.emulator.backend import Emulator

    return Emulator()


def compile_unit(
    unit: Unit, exports: Exports, device: Device, compiler: str | None, checked: bool = False
) -> Binary:
    """What a context on this device can load, by way of the cache. Touches no GPU."""
    if device.emulated:
        from kerngen.backends.emulator.program import build_library

        return build_library(unit, exports, checked)
    from kerngen.compiler.cache import build
    from kerngen.compiler.cuda import cuda_toolchain

    return build(unit, cuda_toolchain(device.arch, compiler))


def compiler_release(device: Device, compiler: str | None) -> str:
    """Of the compiler that `compile_unit` would use."""
    from kerngen.compiler.cuda import cuda_toolchain

    return "emulator" if device.emulated else cuda_toolchain(device.arch, compiler).release
