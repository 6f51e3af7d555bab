"""What an expression sees as `device`, and the limits that all CUDA devices share."""

import re
from functools import partial
from typing import NamedTuple

from kerngen.errors import BackendError

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED = 48 * 1024
TEXTURE_ALIGNMENT = 512

# The back end's name, which may go on to name a card and its multiprocessors, and the name of its device.
EMULATOR, EMULATOR_DEVICE = "emulator", "CPU emulator"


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
    """What the blocks resident on one multiprocessor share, and the most that one of them may take."""

    shared: int
    warps: int
    blocks: int
    barriers: int | None = None  # which limit the blocks only from Hopper on
    reserved_per_block: int = 1024
    shared_grain: int = 128
    partitions: int = 4
    registers_per_block: int = 65536
    opts_in: bool = True  # to more shared memory than MAX_STATIC_SHARED

    @property
    def shared_per_block(self) -> int:
        return self.shared - self.reserved_per_block if self.opts_in else MAX_STATIC_SHARED


_before_ampere = partial(Multiprocessor, reserved_per_block=0, shared_grain=256)
_before_volta = partial(_before_ampere, opts_in=False)

# By compute capability, from NVIDIA's cuda_occupancy.h, libcu++'s arch_traits.h and the programming guide.
MULTIPROCESSORS = {
    50: _before_volta(64 * 1024, 64, 32),
    52: _before_volta(96 * 1024, 64, 32),
    53: _before_volta(64 * 1024, 64, 32, registers_per_block=32768),
    60: _before_volta(64 * 1024, 64, 32, partitions=2),
    61: _before_volta(96 * 1024, 64, 32),
    62: _before_volta(64 * 1024, 64, 32, registers_per_block=32768),
    70: _before_ampere(96 * 1024, 64, 32),
    72: _before_ampere(96 * 1024, 64, 32),
    75: _before_ampere(64 * 1024, 32, 16),
    80: Multiprocessor(164 * 1024, 64, 32),
    86: Multiprocessor(100 * 1024, 48, 16),
    87: Multiprocessor(164 * 1024, 48, 16),
    88: Multiprocessor(100 * 1024, 48, 16),
    89: Multiprocessor(100 * 1024, 48, 24),
    90: Multiprocessor(228 * 1024, 64, 32, barriers=64),
    100: Multiprocessor(228 * 1024, 64, 32, barriers=64),
    101: Multiprocessor(228 * 1024, 48, 24, barriers=24),  # CUDA 12's name for 110
    103: Multiprocessor(228 * 1024, 64, 32, barriers=32),
    107: Multiprocessor(228 * 1024, 32, 16, barriers=16),
    110: Multiprocessor(228 * 1024, 48, 24, barriers=24),
    120: Multiprocessor(100 * 1024, 48, 24, barriers=24),
    121: Multiprocessor(100 * 1024, 48, 24, barriers=24),
}


def capability_of(arch: str) -> int:
    """Only a compiler can say whether there is such an architecture."""
    if not (found := re.fullmatch(r"sm_([1-9][0-9]{1,2})a?", arch)):
        raise BackendError(f"Unknown architecture {arch!r}. Write it as nvcc does, such as sm_80 or sm_90.")
    return int(found[1])


def nominal_device(arch: str) -> Device:
    """A small device of this architecture, for work that has no real one.

    One whose limits are not known gets the largest, so that nothing is left out which it might run.
    """
    capability = capability_of(arch)
    limits = MULTIPROCESSORS.get(capability) or max(MULTIPROCESSORS.values(), key=lambda each: each.shared)
    return Device(arch, capability, 4, limits.shared_per_block, 2**27)


def emulated_device(backend: str) -> Device:
    """Of a back end such as 'emulator', 'emulator:sm_80' or 'emulator:sm_80x108'."""
    if not (found := re.fullmatch(rf"{EMULATOR}(?::((sm_[0-9]+a?)(?:x([1-9][0-9]{{0,2}}))?))?", backend)):
        raise BackendError(
            f"Unknown back end {backend!r}. To pose as a card, write emulator:sm_80, "
            "or emulator:sm_80x108 for one with 108 multiprocessors."
        )
    card, arch, count = found.groups()
    device = nominal_device(arch or "sm_90")
    name = f"{EMULATOR_DEVICE} as {card}" if card else EMULATOR_DEVICE
    return device._replace(name=name, multiprocessors=int(count or device.multiprocessors), emulated=True)


def backend_of(device: Device) -> str:
    return device.name.replace(EMULATOR_DEVICE, EMULATOR).replace(" as ", ":") if device.emulated else "cuda"
