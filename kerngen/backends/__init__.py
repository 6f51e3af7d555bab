"""Where kernels run: on a GPU through PyCUDA, or on the CPU through the emulator."""

import logging
from functools import cache

from kerngen.backends.protocol import Backend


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
