"""The host's C++ compiler, which builds shared libraries for the emulator."""

import hashlib
import os
import platform
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kerngen.compiler.headers import cuda_headers, digest
from kerngen.compiler.unit import Binary, Diagnostics, Unit
from kerngen.errors import BackendError

STAND_INS = "kerngen_stand_ins"  # the folder of CUDA's headers

_OPTIONS = (
    *("-std=c++17", "-O2", "-w", "-fPIC", "-fvisibility=hidden"),
    "-fno-strict-aliasing",  # CUDA code reinterprets memory freely
    "-fsigned-char",
    "-ffp-contract=off",  # the same bits on every host
    # Without hardware FMA, fmaf is six times slower. Fibers switch stacks, which shadow stacks forbid.
    *(("-march=native", "-fcf-protection=none") if platform.machine() == "x86_64" else ()),
)
_LINK_OPTIONS = (
    "-shared",
    *(("-Wl,--no-undefined",) if platform.system() == "Linux" else ()),  # or it would show only on loading
)


@dataclass(frozen=True)
class HostCompiler:
    """Makes an object file or, given one to link it with, a shared library."""

    command: str
    link_with: bytes | None = field(default=None, repr=False)
    translate: Callable[[str], str] = str  # the preprocessed text. Its repr must tell what it does

    @property
    def identity(self) -> str:
        linking = self.link_with and (_LINK_OPTIONS, hashlib.sha256(self.link_with).hexdigest())
        macros = hashlib.sha256(_predefined_macros(self.command).encode()).hexdigest()
        return f"{self} {_OPTIONS} {linking} {macros} {digest(cuda_headers())}"

    def number(self, macro: str) -> int:
        """The value of a predefined macro such as `__GNUC__`, or 0."""
        match = re.search(rf"^#define {macro} (\d+)$", _predefined_macros(self.command), re.M)
        return int(match[1]) if match else 0

    def compile(self, unit: Unit) -> Binary:
        with tempfile.TemporaryDirectory(prefix="kerngen-") as name:
            folder, logs = Path(name), []

            def step(*arguments: str) -> Path:
                run = _run(self.command, [*arguments[:-1], "-o", arguments[-1]], name)
                logs.append(run.stderr)
                if run.returncode:
                    raise Diagnostics("".join(logs).strip())
                return folder / arguments[-1]

            (folder / STAND_INS).mkdir()
            for header, text in cuda_headers().items():
                (folder / STAND_INS / header).write_text(text, encoding="utf-8")
            (folder / "main.cpp").write_text(unit.source, encoding="utf-8")
            includes = [f"-I{path}" for path in (STAND_INS, *unit.include_dirs)]

            expanded = step(*includes, *unit.options, "-E", "main.cpp", "main.ii")
            expanded.write_text(
                self.translate(expanded.read_text("latin-1")), "latin-1"
            )  # any bytes, unchanged
            output = step(*unit.options, "-c", "main.ii", "main.o")
            if self.link_with:  # apart, or -fsanitize among the options would bring its own runtime
                (folder / "other.o").write_bytes(self.link_with)
                output = step(*_LINK_OPTIONS, "main.o", "other.o", "kernel.so")
            return Binary(output.read_bytes(), "".join(logs))


@cache
def _predefined_macros(command: str) -> str:
    """They spell out the compiler's version and the processor features that it will use."""
    run = _run(command, ["-x", "c++", "-E", "-dM", os.devnull])
    if run.returncode:
        raise BackendError(f"The C++ compiler '{command}' does not work. Set CXX to another.\n{run.stderr}")
    return "\n".join(sorted(run.stdout.splitlines()))


def _run(command: str, arguments: list[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        words = [*shlex.split(command), *_OPTIONS, *arguments]
        return subprocess.run(
            words, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
    except (OSError, ValueError) as error:
        advice = "Install g++ or clang++, or name one in CXX."
        raise BackendError(f"The emulator needs a C++ compiler: '{command}': {error}. {advice}") from None
