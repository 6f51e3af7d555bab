"""The CUDA compilers, nvcc (as a rule through PyCUDA) and NVRTC, behind one interface."""

import re
import shutil
import subprocess
import tempfile
import threading
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from kerngen import settings
from kerngen.compiler.headers import NVRTC_OPENING, NVRTC_OPTIONS, digest, nvrtc_headers
from kerngen.compiler.outline import without_host_code
from kerngen.compiler.unit import SOURCE_NAME, Binary, Diagnostics, Unit
from kerngen.errors import BackendError

Output = Literal["cubin", "ptx"]

INSTALL_PYCUDA = "Install kerngen's gpu extra: pip install '.[gpu]' in its checkout, or pip install pycuda."

_OPTIONS = ("-std=c++17", "--ptxas-options=-v")
_SUCCESS_PREFIX = "The CUDA compiler succeeded, but said the following:\n"
_HOST_CODE = "NVRTC has few headers, and takes little host code. Put nvcc on the PATH, and name no compiler."
_warnings_lock = threading.Lock()


def cuda_toolchain(arch: str, compiler: str | None = None, output: Output = "cubin") -> "PyCuda | Nvrtc":
    """The named compiler, or else PyCUDA's wherever it can run."""
    compiler = settings.compiler(compiler) or ("nvrtc" if pycuda_obstacle() else "pycuda")
    if compiler == "nvrtc":
        return Nvrtc(arch, output)
    if obstacle := pycuda_obstacle():
        raise BackendError(f"PyCUDA's compiler cannot run: {obstacle} Or choose the compiler 'nvrtc'.")
    return PyCuda(arch, output)


def offline_toolchain(
    arch: str, compiler: str | None, output: Output, prefers_nvcc: bool
) -> "PyCuda | Nvrtc":
    """The same, but it may be nvcc even where PyCUDA cannot be had, for lack of a driver."""
    if prefers_nvcc and not settings.compiler(compiler) and shutil.which("nvcc") and pycuda_obstacle():
        return Nvcc(arch, output)
    return cuda_toolchain(arch, compiler, output)


def pycuda_obstacle() -> str | None:
    try:
        import pycuda.driver  # noqa: F401
    except ImportError as error:
        return f"{error}. {INSTALL_PYCUDA}"
    return None if shutil.which("nvcc") else "nvcc is not on the PATH."


@cache
def nvcc_version(nvcc: str | None) -> str:
    return subprocess.run([str(nvcc), "--version"], capture_output=True, text=True, check=False).stdout


@cache
def nvrtc_version() -> str:
    _, major, minor = _nvrtc().nvrtcVersion()
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # NVRTC reports no patch level, so the library's size stands in for it.
    library = load_nvidia_dynamic_lib("nvrtc").abs_path
    return f"{major}.{minor} ({Path(library).stat().st_size if library else 'unknown'} bytes)"


@dataclass(frozen=True)
class PyCuda:
    arch: str
    output: Output

    @property
    def identity(self) -> str:
        return f"{self} {_OPTIONS} {nvcc_version(shutil.which('nvcc'))}"

    @property
    def release(self) -> str:
        return " ".join(["nvcc", *re.findall(r"release (\d+\.\d+)", nvcc_version(shutil.which("nvcc")))])

    def compile(self, unit: Unit) -> Binary:
        from pycuda.compiler import compile as run_nvcc
        from pycuda.driver import CompileError

        # PyCUDA hands the log over as a warning, and catching warnings is not safe across threads.
        with _warnings_lock, warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", re.escape(_SUCCESS_PREFIX))
            try:
                code = run_nvcc(
                    unit.source,
                    options=[*_OPTIONS, *unit.options],
                    no_extern_c=True,
                    arch=self.arch,
                    cache_dir=False,
                    include_dirs=[str(folder) for folder in unit.include_dirs],
                    target=self.output,
                )
            except CompileError as error:
                _remove_leftovers(error.msg)
                raise Diagnostics(f"{error.stdout or ''}{error.stderr or ''}".strip()) from None

        log = ""
        for warning in caught:
            if str(warning.message).startswith(_SUCCESS_PREFIX):
                log = str(warning.message).removeprefix(_SUCCESS_PREFIX)
            else:
                warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
        return Binary(code, log)


class Nvcc(PyCuda):
    def compile(self, unit: Unit) -> Binary:
        with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
            Path(folder, SOURCE_NAME).write_text(unit.source, encoding="utf-8")
            options = [*_OPTIONS, *unit.options, *(f"-I{path}" for path in unit.include_dirs)]
            command = [
                "nvcc",
                f"--{self.output}",
                f"-arch={self.arch}",
                *options,
                SOURCE_NAME,
                "-o",
                "output",
            ]
            run = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
            )
            if run.returncode:
                raise Diagnostics(f"{run.stdout}{run.stderr}".strip())
            return Binary(Path(folder, "output").read_bytes(), run.stdout + run.stderr)


def _remove_leftovers(message: str) -> None:
    """PyCUDA keeps the temporary folder of a failed build, and names it only in its message."""
    if match := re.fullmatch(r"nvcc compilation of (.*) failed", message):
        folder = Path(match[1]).parent
        if folder.parent == Path(tempfile.gettempdir()):
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Nvrtc:
    arch: str
    output: Output

    @property
    def identity(self) -> str:
        return f"{self} {_OPTIONS} {nvrtc_version()} {digest(nvrtc_headers())}"

    @property
    def release(self) -> str:
        return f"nvrtc {nvrtc_version().split()[0]}"

    def compile(self, unit: Unit) -> Binary:
        nvrtc = _nvrtc()
        includes = [f"-I{folder}" for folder in unit.include_dirs]

        # Without the first, NVRTC would look for headers in the working directory, unseen by the cache.
        # Without the second, the driver's own cache would answer with an empty log.
        own = ["--no-source-include", "--no-cache", f"--gpu-architecture={self.arch}"]
        source = unit.source
        if unit.has_host_code:
            source, own = NVRTC_OPENING + without_host_code(source), [*own, *NVRTC_OPTIONS]
        options = [option.encode() for option in (*own, *_OPTIONS, *includes, *unit.options)]
        headers = {
            name.encode(): text.encode()
            for name, text in nvrtc_headers().items()
            if not any((folder / name).is_file() for folder in unit.include_dirs)
        }
        _, program = nvrtc.nvrtcCreateProgram(
            source.encode(), SOURCE_NAME.encode(), len(headers), list(headers.values()), list(headers)
        )
        try:
            (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
            log = _fetch(nvrtc, "ProgramLog", program).rstrip(b"\0").decode(errors="replace")
            if status:
                error = Diagnostics(log.strip() or status.name)
                error.advice = _HOST_CODE if re.search("host function|not open source|cuda[A-Z]", log) else ""
                raise error
            return Binary(_fetch(nvrtc, self.output.upper(), program), log)
        finally:
            nvrtc.nvrtcDestroyProgram(program)


def _fetch(nvrtc: Any, what: str, program: Any) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    buffer = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return bytes(buffer)


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        advice = "On Linux: pip install cuda-bindings nvidia-cuda-nvrtc."
        raise BackendError(f"NVRTC cannot be loaded ({str(error).splitlines()[0]}). {advice}") from None
    return nvrtc
