"""Device memory that lasts as long as a Python object."""

import os
import weakref
from typing import TYPE_CHECKING

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from kerngen.backends.cuda.driver import checked
from kerngen.backends.protocol import Stream
from kerngen.errors import DeviceMemoryError

if TYPE_CHECKING:
    from kerngen.backends.cuda.context import CudaContext

_IDENTITY = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_BUFFER_ID


class KeptMemory:
    def __init__(self, context: "CudaContext", data: NDArray[np.uint8]) -> None:
        self.address = 0
        if not data.size:
            return
        with context.queue([Stream()]) as queue:
            try:
                self.address = int(checked(driver.cuMemAlloc(data.size)))
            except DeviceMemoryError:
                raise DeviceMemoryError(f"The GPU has no room to keep {data.size:,} bytes.") from None
            identity = checked(driver.cuPointerGetAttribute(_IDENTITY, self.address))
            weakref.finalize(self, _free, context, self.address, identity, os.getpid()).atexit = False
            queue.upload(self.address, data)


def _free(context: "CudaContext", address: int, identity: int, process: int) -> None:
    """Waits for kernels that may still read it. If its context has gone, the address may be another's."""
    if os.getpid() == process and driver.cuPointerGetAttribute(_IDENTITY, address) == (0, identity):
        entered = context.enter()
        driver.cuMemFree(address)
        context.leave(entered)
