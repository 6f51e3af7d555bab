"""What an expression sees as `device`, and the limits that all CUDA devices share."""

from typing import NamedTuple

from kerngen.errors import BackendError, suggest

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED = 48 * 1024
TEXTURE_ALIGNMENT = 512


class Device(NamedTuple):
    name: str
    capability: int
    multiprocessors: int
    shared_per_block: int
    texture_elements: int
    emulated: bool = False

    @property
    def arch(self) -> str:
        """The compiler's target. Hopper's tensor-core instructions exist only in `sm_90a`."""
        return "sm_90a" if self.capability == 90 else f"sm_{self.capability}"


class Multiprocessor(NamedTuple):
    """What the blocks resident on one multiprocessor share."""

    shared: int
    warps: int
    blocks: int
    reserved_per_block: int = 1024


# By compute capability, from the technical specifications in NVIDIA's CUDA programming guide.
MULTIPROCESSORS = {
    75: Multiprocessor(64 * 1024, 32, 16, reserved_per_block=0),
    80: Multiprocessor(164 * 1024, 64, 32),
    86: Multiprocessor(100 * 1024, 48, 16),
    87: Multiprocessor(164 * 1024, 48, 16),
    89: Multiprocessor(100 * 1024, 48, 24),
    90: Multiprocessor(228 * 1024, 64, 32),
    100: Multiprocessor(228 * 1024, 64, 32),
    120: Multiprocessor(100 * 1024, 48, 24),
}


def nominal_device(arch: str) -> Device:
    """A small device of this architecture, for work that has no real one."""
    known = {f"sm_{capability}": capability for capability in MULTIPROCESSORS}
    capability = known.get(arch.removesuffix("a"))
    if capability is None:
        raise BackendError(f"Unknown architecture {arch!r}. {suggest('', known)}")
    limits = MULTIPROCESSORS[capability]
    return Device(arch, capability, 4, limits.shared - limits.reserved_per_block, 2**27)
