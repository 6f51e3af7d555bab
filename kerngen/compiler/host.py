"""The host's C++ compiler, which builds shared libraries for the emulator."""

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
    *("-std=c++17", "-O2", "-w", "-shared", "-fPIC", "-fvisibility=hidden"),
    "-fno-strict-aliasing",  # CUDA code reinterprets memory freely
    "-fsigned-char",
    "-ffp-contract=off",  # the same bits on every host
    # Without hardware FMA, fmaf is six times slower. Fibers switch stacks, which shadow stacks forbid.
    *(("-march=native", "-fcf-protection=none") if platform.machine() == "x86_64" else ()),
    *(("-Wl,--no-undefined",) if platform.system() == "Linux" else ()),  # or it would show only on loading
)


@dataclass(frozen=True)
class HostCompiler:
    command: str

    @property
    def identity(self) -> str:
        return f"{self} {_OPTIONS} {_predefined_macros(self.command)}"

    def compile(self, unit: Unit) -> Binary:
        with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
            library = Path(folder, "kernel.so")
            Path(folder, "main.cpp").write_text(unit.source, encoding="utf-8")
            includes = [f"-I{path}" for path in unit.include_dirs]
            run = _run(self.command, [*includes, *unit.options, "main.cpp", "-o", library.name], folder)
            if run.returncode:
                raise Diagnostics(run.stderr.strip())
            return Binary(library.read_bytes(), run.stderr)


@cache
def _predefined_macros(command: str) -> str:
    """They spell out the compiler's version and the processor features that it will use."""
    run = _run(command, ["-x", "c++", "-E", "-dM", os.devnull])
    if run.returncode:
        raise BackendError(f"The C++ compiler '{command}' does not work. Set CXX to another.\n{run.stderr}")
    return hashlib.sha256("".join(sorted(run.stdout.splitlines())).encode()).hexdigest()


def _run(command: str, arguments: list[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        words = [*shlex.split(command), *_OPTIONS, *arguments]
        return subprocess.run(
            words, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
    except (OSError, ValueError) as error:
        advice = "Install g++ or clang++, or name one in CXX."
        raise BackendError(f"The emulator needs a C++ compiler: '{command}': {error}. {advice}") from None
