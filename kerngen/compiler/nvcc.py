"""nvcc, as a rule through PyCUDA."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kerngen.compiler.compatibility import NVCC
from kerngen.compiler.pycuda_log import caught_log
from kerngen.compiler.toolkit import ask_nvcc, nvcc_programs
from kerngen.compiler.unit import CUDA_OPTIONS, FILE_NAME, Binary, Diagnostics, Output, Unit
from kerngen.errors import BackendError

if TYPE_CHECKING:
    from kerngen.compiler.pruning.preprocessors import Preprocessor


def find_nvcc() -> Path | None:
    """The nvcc on the PATH, or else that of NVIDIA's Python package."""
    return next(iter(nvcc_programs()), None)


@dataclass(frozen=True)
class Nvcc:
    arch: str
    output: Output
    program: Path | None = field(default_factory=find_nvcc, repr=False)
    product = NVCC

    @property
    def identity(self) -> str:
        return f"{self} {CUDA_OPTIONS} {ask_nvcc(self.program, '--version')}"

    @cached_property
    def release(self) -> str:
        return " ".join(["nvcc", *re.findall(r"release (\d+\.\d+)", ask_nvcc(self.program, "--version"))])

    @property
    def capabilities(self) -> list[int]:
        listing = ask_nvcc(self.program, "--list-gpu-arch")
        return [int(number) for number in re.findall(r"compute_(\d+)", listing)]

    def compile(self, unit: Unit) -> Binary:
        if self.program is None:
            raise BackendError("There is no nvcc. Run pip install nvidia-cuda-nvcc, or put one on the PATH.")
        if not unit.has_host_code:
            return self._compile_whole(unit)
        from kerngen.compiler.pruning.attempts import compile_needed

        return compile_needed(unit, self.preprocessor(unit), self._compile_whole)

    def preprocessor(self, unit: Unit) -> "Preprocessor":
        """The first step of a compile. With -E, nvcc would leave out the macros of an sm_90a."""
        from kerngen.compiler.pruning.preprocessors import from_dry_run

        with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
            return from_dry_run(self._run(unit, folder, "--dryrun"))

    def _compile_whole(self, unit: Unit) -> Binary:
        with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
            log = self._run(unit, folder)
            return Binary(Path(folder, "output").read_bytes(), log)

    def _run(self, unit: Unit, folder: str, *more: str) -> str:
        Path(folder, FILE_NAME).write_text(unit.text, encoding="utf-8")
        options = [f"--{self.output}", f"-arch={self.arch}", *CUDA_OPTIONS, *unit.options, *more]
        options += unit.include_options
        command = [str(self.program), *options, FILE_NAME, "-o", "output"]
        run = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
        if run.returncode:
            raise Diagnostics(f"{run.stdout}{run.stderr}".strip())
        return run.stdout + run.stderr


class PyCuda(Nvcc):
    @property
    def identity(self) -> str:
        import pycuda.driver

        # PyCUDA adds a folder of its own headers, and -G under python -m pycuda.debug.
        return f"{super().identity} PyCUDA {pycuda.VERSION_TEXT} debugging={pycuda.driver.CUDA_DEBUGGING}"

    def preprocessor(self, unit: Unit) -> "Preprocessor":
        import pycuda

        return super().preprocessor(
            replace(unit, include_dirs=(*unit.include_dirs, Path(pycuda.__file__).with_name("cuda")))
        )

    def _compile_whole(self, unit: Unit) -> Binary:
        from pycuda.compiler import compile as run_nvcc
        from pycuda.driver import CompileError

        with caught_log() as log:
            try:
                code = run_nvcc(
                    unit.source,
                    options=[*CUDA_OPTIONS, *unit.options],
                    no_extern_c=True,
                    arch=self.arch,
                    cache_dir=False,
                    include_dirs=[str(folder) for folder in unit.include_dirs],
                    target=self.output,
                )
            except CompileError as error:
                _remove_leftovers(error.msg)
                raise Diagnostics(f"{error.stdout or ''}{error.stderr or ''}".strip()) from None
        return Binary(code, "".join(log))


def _remove_leftovers(message: str) -> None:
    """PyCUDA keeps the temporary folder of a failed build, and names it only in its message."""
    if match := re.fullmatch(r"nvcc compilation of (.*) failed", message):
        folder = Path(match[1]).parent
        if folder.parent == Path(tempfile.gettempdir()):
            shutil.rmtree(folder, ignore_errors=True)
