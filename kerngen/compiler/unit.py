"""What goes into a compiler and what comes out."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from kerngen.errors import CompileError

Output = Literal["cubin", "ptx"]

CUDA_OPTIONS = ("-std=c++17", "--ptxas-options=-v")

# Every compiler sees the source under this name, so that one pattern finds it in their logs.
SOURCE_NAME = "kernel.cu"

# Its name on disk is another, or it would be found in place of a file of the user's that it includes.
FILE_NAME = "kerngen-source.cu"


@dataclass(frozen=True)
class Unit:
    source: str
    options: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    has_host_code: bool = False  # perhaps, being an existing file. Only what its kernels need is compiled
    checks_from: int = 0  # if given, just the kernels that are named from this line of the source on

    @property
    def text(self) -> str:
        """For a compiler to read."""
        return f'#line 1 "{SOURCE_NAME}"\n{self.source}'

    @property
    def include_options(self) -> list[str]:
        return [f"-I{os.path.realpath(folder)}" for folder in self.include_dirs]


@dataclass(frozen=True)
class Exports:
    """What a program takes from a binary."""

    dynamic_shared: Mapping[str, int]  # by each kernel's symbol, the most bytes that it is launched with
    functions: Mapping[str, str] = field(default_factory=dict)  # by symbol, an existing file's C++ name
    constants: tuple[str, ...] = ()  # the symbols of __constant__ arrays
    cooperative: tuple[str, ...] = ()  # the kernels whose whole grid may synchronise
    dependent: tuple[str, ...] = ()  # those that wait by themselves for the kernel before them


@dataclass(frozen=True)
class Binary:
    code: bytes
    log: str
    key: str | None = field(default=None, compare=False)  # a hash of all that shaped it, if that is known


class Toolchain(Protocol):
    """A compiler set up for one target."""

    @property
    def identity(self) -> str:
        """Everything about the compiler and its target that shapes a binary."""

    def compile(self, unit: Unit) -> Binary:
        """Raises `Diagnostics` if the source is refused."""


class Diagnostics(CompileError):
    """A compiler's log of a failed build."""

    advice = ""
    kind = CompileError  # to raise once the log has been traced to a template

    @property
    def line(self) -> int | None:
        """The line of the unit's source with the first error, or that leads to it."""
        mention = re.compile(rf"(?<![\w./-]){re.escape(SOURCE_NAME)}[(:](\d+)")
        before, found, after = str(self).partition("error")
        lines = mention.findall(before)[-1:] or mention.findall(after)
        return int(lines[0]) if found and lines else None
