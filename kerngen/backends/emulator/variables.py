"""A module's variables in global and constant memory."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from kerngen.backends.emulator.image import Storage
from kerngen.backends.emulator.images import Images
from kerngen.backends.emulator.memory import aligned


class Variables(dict[str, NDArray[np.uint8]]):
    """Their bytes, by symbol."""

    def __init__(self, images: Images, shared: Mapping[str, NDArray[np.uint8]]) -> None:
        """Those under `shared` are another module's."""
        used = {name: each for image in images.kernels.values() for name, each in image.variables.items()}
        every = {**used, **images.constants}
        self._own = {name: Storage(*each) for name, each in every.items() if name not in shared}
        super().__init__({name: aligned(each.size, 0) for name, each in self._own.items()}, **shared)
        for name in self._own:
            self._initialise(name)

    def reset(self) -> None:
        """Undoes what kernels have written."""
        for name in (name for name, each in self._own.items() if each.space == "global"):
            self[name][:] = 0
            self._initialise(name)

    def _initialise(self, name: str) -> None:
        _, _, data, pointers = self._own[name]
        self[name][: len(data)] = np.frombuffer(data, np.uint8)
        for at, skipped, size, target, displacement in pointers:
            address = self[target].ctypes.data + displacement if target in self else 0
            self[name][at : at + size] = [*address.to_bytes(16, "little")[skipped : skipped + size]]
