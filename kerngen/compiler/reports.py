"""What a compiled kernel uses, how many of its blocks fit on a multiprocessor, and its machine code."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kerngen.compiler.unit import Binary
from kerngen.device import Multiprocessor
from kerngen.errors import BackendError

# A multiprocessor has four partitions, and each grants registers to a warp 256 at a time.
_PARTITIONS = 4
_REGISTERS_PER_PARTITION = 16384
_REGISTER_GRAIN = 256
_SHARED_GRAIN = 128


@dataclass(frozen=True)
class Resources:
    registers: int
    spill_bytes: int
    static_shared_bytes: int


def resources(binary: Binary) -> dict[str, Resources]:
    """By symbol, from the assembler's log."""

    def number(pattern: str, text: str) -> int:
        return int(match[1]) if (match := re.search(pattern, text)) else 0

    sections = re.split(r"Compiling entry function '(\w+)'", binary.log)[1:]
    patterns = r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes smem"
    return {
        symbol: Resources(*(number(pattern, text) for pattern in patterns))
        for symbol, text in zip(sections[::2], sections[1::2], strict=True)
    }


def occupancy(limits: Multiprocessor, threads: int, registers: int, shared_bytes: int) -> float:
    """The share of a multiprocessor's warps that blocks of this kernel can fill."""
    warps = -(-threads // 32)
    per_warp = _grains(32 * max(registers, 1), _REGISTER_GRAIN)
    by_registers = _REGISTERS_PER_PARTITION // per_warp * _PARTITIONS // warps
    by_shared = limits.shared // _grains(max(shared_bytes + limits.reserved_per_block, 1), _SHARED_GRAIN)
    return min(limits.blocks, limits.warps // warps, by_registers, by_shared) * warps / limits.warps


def disassemble(binary: Binary) -> str:
    from cuda.pathfinder import find_nvidia_binary_utility

    tool = find_nvidia_binary_utility("nvdisasm") or shutil.which("nvdisasm")
    if tool is None:
        raise BackendError("SASS needs nvdisasm: pip install nvidia-cuda-nvdisasm.")
    with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(binary.code)
        run = subprocess.run([tool, "--print-code", cubin], capture_output=True, text=True, check=False)
    if run.returncode:
        raise BackendError(f"nvdisasm failed: {run.stderr.strip()}")
    return run.stdout


def _grains(amount: int, grain: int) -> int:
    return -(-amount // grain) * grain
