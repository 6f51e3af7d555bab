"""Which cards can run the machine code of which architectures."""

import re

from kerngen.compiler.unit import Binary
from kerngen.device import EMULATOR, Device

# NVIDIA promises no binary compatibility to, from or among its Tegra chips: Xavier, Orin and Thor.
_TEGRA = (72, 87, 101, 110)
_SPECIFIC_TARGET = re.compile(r"for 'sm_\d+a'")


def arch_of(device: Device) -> str:
    return EMULATOR if device.emulated else f"sm_{device.capability}"


def compatible_archs(device: Device) -> list[str]:
    """Its own, and then the lower minor versions of its major one, nearest first."""
    if device.emulated or device.capability in _TEGRA:
        return [arch_of(device)]
    lower = range(device.capability, device.capability // 10 * 10 - 1, -1)
    return [f"sm_{capability}" for capability in lower if capability not in _TEGRA]


def is_portable(binary: Binary) -> bool:
    """Code for a target such as sm_90a runs on that one alone. The compiler's log names the target."""
    return not _SPECIFIC_TARGET.search(binary.log)
