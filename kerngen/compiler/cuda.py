"""The CUDA compilers, nvcc (as a rule through PyCUDA) and NVRTC, behind one interface."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kerngen import settings
from kerngen.c_text import includes
from kerngen.compiler.compatibility import (
    NVCC,
    NVRTC,
    Version,
    require_driver_for,
    require_recent,
    require_target,
    version_of,
)
from kerngen.compiler.fingerprint import headers_of
from kerngen.compiler.pycuda_log import caught_log
from kerngen.compiler.toolkit import (
    C_HEADERS,
    ask_nvcc,
    header_folders,
    header_versions,
    in_packages,
    nvcc_programs,
)
from kerngen.compiler.unit import FILE_NAME, SOURCE_NAME, Binary, Diagnostics, Unit
from kerngen.device import capability_of
from kerngen.errors import BackendError

if TYPE_CHECKING:
    from kerngen.compiler.pruning.preprocessors import Preprocessor

Output = Literal["cubin", "ptx"]

INSTALL_PYCUDA = "Install kerngen's gpu extra: pip install '.[gpu]' in its checkout, or pip install pycuda."

_OPTIONS = ("-std=c++17", "--ptxas-options=-v")
_HOST_CODE = (
    "NVRTC has none of the host's headers, and it takes a C++ compiler to pass over host code. "
    "Install g++, and name no compiler, so that nvcc is used. kerngen doctor says whether it can be."
)
_FOR_THE_HOST_TOO = re.compile(r"cub/cub\.cuh|cub/device/|thrust/")

# What nvcc gives every file unasked. Some releases of NVRTC define the macro themselves.
_NVRTC_OPENING = """#ifndef CUDART_VERSION
#define CUDART_VERSION (__CUDACC_VER_MAJOR__*1000+__CUDACC_VER_MINOR__*10)
#endif
#if __has_include(<math_constants.h>)
#include <limits.h>
#include <math.h>
#endif
typedef unsigned uint; typedef unsigned short ushort;
#line 1
"""


def cuda_toolchain(
    arch: str,
    compiler: str | None = None,
    output: Output = "cubin",
    driver: Version | None = None,
    prefers_nvcc: bool = False,
) -> "Nvcc | Nvrtc":
    """The named compiler, or else PyCUDA's, or else NVRTC. It must suit the card, and the driver if given.

    With `prefers_nvcc`, any nvcc comes before NVRTC, even where PyCUDA cannot be had.
    """
    return _first_suitable(_installed(arch, compiler, output, prefers_nvcc), driver)


def offline_toolchain(arch: str, compiler: str | None, output: Output, prefers_nvcc: bool) -> "Nvcc | Nvrtc":
    """The same, whatever this machine's driver."""
    return cuda_toolchain(arch, compiler, output, None, prefers_nvcc)


def find_nvcc() -> Path | None:
    """The nvcc on the PATH, or else that of NVIDIA's Python package."""
    return next(iter(nvcc_programs()), None)


def needs_nvcc(unit: Unit) -> bool:
    """Whether it may have host code, or includes what NVRTC lacks or refuses."""
    if unit.has_host_code:
        return True
    own = headers_of(unit)[0]
    texts = [unit.source, *(header.file.read_text("utf-8", "replace") for header in own)]
    names = {each.name for text in texts for each in includes(text)} - {header.name for header in own}
    return any(_FOR_THE_HOST_TOO.match(name) or not _nvrtc_has(name) for name in names - C_HEADERS.keys())


def _nvrtc_has(header: str) -> bool:
    try:
        folders = header_folders(version_of(nvrtc_version()).major)
    except BackendError:
        return False
    return any((folder / header).is_file() for folder in folders)


def cuda_release(arch: str, compiler: str | None, driver: Version | None, prefers_nvcc: bool = False) -> str:
    """Of the compiler that `cuda_toolchain` gives. If none suits, of the one that it would prefer."""
    toolchains = _installed(arch, compiler, "cubin", prefers_nvcc)
    try:
        return _first_suitable(toolchains, driver).release
    except BackendError:  # a stored winner may be for a card that this machine cannot serve
        return toolchains[0].release


def require_suitable(toolchain: "Nvcc | Nvrtc", driver: Version | None) -> None:
    """Whatever the card."""
    require_recent(toolchain.release, toolchain.product)
    if driver:
        require_driver_for(toolchain.release, driver, toolchain.product.to_cuda_12)


def _installed(arch: str, compiler: str | None, output: Output, prefers_nvcc: bool) -> "list[Nvcc | Nvrtc]":
    """In the order of preference."""
    compiler = settings.compiler(compiler)
    if compiler == "nvrtc":
        return [Nvrtc(arch, output)]
    obstacle = pycuda_obstacle()
    if compiler is None:
        first = [] if obstacle else [PyCuda(arch, output)]
        others = nvcc_programs()[len(first) :] if prefers_nvcc and _has_gcc() else []
        return [*first, *(Nvcc(arch, output, program) for program in others), Nvrtc(arch, output)]
    if obstacle:
        raise BackendError(f"PyCUDA's compiler cannot run: {obstacle} Or choose the compiler 'nvrtc'.")
    return [PyCuda(arch, output)]


def _first_suitable(toolchains: "Sequence[Nvcc | Nvrtc]", driver: Version | None) -> "Nvcc | Nvrtc":
    reasons = []
    for each in toolchains:
        try:
            require_suitable(each, driver)
            require_target(each.release, each.capabilities, capability_of(each.arch), each.product)
        except BackendError as error:
            reasons.append(str(error))
        else:
            return each
    raise BackendError("\n".join(reasons))


def _has_gcc() -> bool:
    """Which nvcc cannot do without."""
    return bool(os.environ.get("NVCC_CCBIN") or shutil.which("gcc"))


def pycuda_obstacle() -> str | None:
    try:
        import pycuda.driver  # noqa: F401
    except ImportError as error:
        return f"{error}. {INSTALL_PYCUDA}"
    return None if shutil.which("nvcc") else "nvcc is not on the PATH."


@cache
def nvrtc_version() -> str:
    _, major, minor = _nvrtc().nvrtcVersion()
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # NVRTC reports no patch level, so the library's size stands in for it.
    library = load_nvidia_dynamic_lib("nvrtc").abs_path
    return f"{major}.{minor} ({Path(library).stat().st_size if library else 'unknown'} bytes)"


@dataclass(frozen=True)
class Nvcc:
    arch: str
    output: Output
    program: Path | None = field(default_factory=find_nvcc, repr=False)
    product = NVCC

    @property
    def identity(self) -> str:
        return f"{self} {_OPTIONS} {ask_nvcc(self.program, '--version')}"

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
        options = [f"--{self.output}", f"-arch={self.arch}", *_OPTIONS, *unit.options, *more]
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
        return Binary(code, "".join(log))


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
    is_strict: bool = False  # it takes a source only as it stands, and only what nvcc would take too
    product = NVRTC

    @property
    def identity(self) -> str:
        return f"{self} {_OPTIONS} {nvrtc_version()} {header_versions(version_of(self.release).major)}"

    @property
    def release(self) -> str:
        return f"nvrtc {nvrtc_version().split()[0]}"

    @property
    def capabilities(self) -> list[int]:
        return list(_nvrtc().nvrtcGetSupportedArchs()[1])

    def compile(self, unit: Unit) -> Binary:
        """The whole comes first, because NVRTC fails at once on host code."""
        try:
            return self._compile_whole(unit)
        except Diagnostics:
            if self.is_strict or not unit.has_host_code:
                raise
        from kerngen.compiler.pruning.attempts import compile_needed
        from kerngen.compiler.pruning.declarations import without_launchers
        from kerngen.compiler.pruning.preprocessors import like_nvrtc

        if not shutil.which(shlex.split(settings.host_compiler())[0]):
            return self._compile_whole(replace(unit, source=without_launchers(unit.source)))
        preprocessor = like_nvrtc(unit, self.arch, version_of(self.release))
        return compile_needed(unit, preprocessor, self._compile_whole)

    def _compile_whole(self, unit: Unit) -> Binary:
        nvrtc = _nvrtc()
        folders = [*unit.include_dirs, *header_folders(version_of(self.release).major)]
        own = [f"--gpu-architecture={self.arch}"]
        # From 12.9 on, NVRTC uses the driver's cache, whose hits have no log.
        if version_of(self.release) >= (12, 9):
            own.append("--no-cache")
        source = unit.source
        if unit.has_host_code:
            source = _NVRTC_OPENING + source
        is_for_host = unit.has_host_code or any(each.name == "cuda.h" for each in includes(source))
        if is_for_host and not self.is_strict:
            own.append("-default-device")  # or it refuses even the declaration of a host function
        options = [
            option.encode() for option in (*own, *_OPTIONS, *(f"-I{each}" for each in folders), *unit.options)
        ]
        headers = {
            name.encode(): text.encode()
            for name, text in C_HEADERS.items()
            if not any((folder / name).is_file() for folder in unit.include_dirs)
        }
        # NVRTC looks for headers beside the source. In the working directory, the cache would not see them.
        name, source = f"{os.devnull}/{SOURCE_NAME}", f'#line 1 "{SOURCE_NAME}"\n{source}'
        _, program = nvrtc.nvrtcCreateProgram(
            source.encode(), name.encode(), len(headers), list(headers.values()), list(headers)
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


@cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import __version__, nvrtc

        _preload_nvrtc(version_of(__version__).major)
        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        advice = "On Linux: pip install 'cuda-bindings[all]'."
        raise BackendError(f"NVRTC cannot be loaded ({str(error).splitlines()[0]}). {advice}") from None
    return nvrtc


def _preload_nvrtc(major: int) -> None:
    """cuda-bindings takes an NVRTC that is loaded already, and otherwise the newest that is installed.

    After a move to CUDA 12, that would be a leftover of CUDA 13, whose code the driver may not load.
    """
    for library in in_packages(f"*/lib/libnvrtc.so.{major}")[:1]:
        # NVRTC 13.0 does not look beside itself for its built-ins.
        for file in *library.parent.glob(f"libnvrtc-builtins.so.{major}.*"), library:
            ctypes.CDLL(str(file))
