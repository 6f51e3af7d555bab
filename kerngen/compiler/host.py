"""The host's C++ compiler, which builds the emulator's interpreter."""

import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kerngen.compiler.unit import Binary, Diagnostics, Unit
from kerngen.errors import BackendError

_OPTIONS = (
    *("-std=c++17", "-O3", "-w", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"),
    "-ffp-contract=off",  # the same bits on every host
    # Without these, a loop over lanes would not become vector instructions.
    *("-fno-math-errno", "-fno-trapping-math"),
    *(("-march=native", "-mprefer-vector-width=512") if platform.machine() == "x86_64" else ()),
)


@dataclass(frozen=True)
class HostCompiler:
    """Makes a shared library."""

    command: str

    @property
    def identity(self) -> str:
        return f"{self} {_OPTIONS} {hashlib.sha256(_predefined_macros(self.command).encode()).hexdigest()}"

    def compile(self, unit: Unit) -> Binary:
        with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
            Path(folder, "main.cpp").write_text(unit.source, encoding="utf-8")
            includes = [f"-I{path}" for path in unit.include_dirs]
            run = _run(
                self.command, [*includes, *unit.options, "-shared", "main.cpp", "-o", "main.so"], folder
            )
            if run.returncode:
                raise Diagnostics(run.stderr.strip())
            return Binary(Path(folder, "main.so").read_bytes(), run.stderr)


@cache
def _predefined_macros(command: str) -> str:
    """They spell out the compiler's version and the processor features that it will use."""
    run = _run(command, ["-x", "c++", "-E", "-dM", os.devnull])
    if run.returncode:
        raise BackendError(f"The C++ compiler '{command}' does not work. Set CXX to another.\n{run.stderr}")
    return "\n".join(sorted(run.stdout.splitlines()))


def _run(command: str, arguments: list[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        program, *options = shlex.split(command)
        words = [program, *_OPTIONS, *options, *arguments]
        return subprocess.run(
            words, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
    except (OSError, ValueError) as error:
        advice = "Install g++ or clang++, or name one in CXX."
        raise BackendError(f"The emulator needs a C++ compiler: '{command}': {error}. {advice}") from None
