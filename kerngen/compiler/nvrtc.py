"""NVRTC, which has the same interface as nvcc."""

import ctypes
import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.compiler.compatibility import NVRTC, version_of
from kerngen.compiler.toolkit import C_HEADERS, header_folders, header_versions, in_packages
from kerngen.compiler.unit import CUDA_OPTIONS, SOURCE_NAME, Binary, Diagnostics, Output, Unit
from kerngen.errors import BackendError

_HOST_CODE = (
    "NVRTC has none of the host's headers, and it takes a C++ compiler to pass over host code. "
    "Install g++, and name no compiler, so that nvcc is used. kerngen doctor says whether it can be."
)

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


@cache
def nvrtc_version() -> str:
    _, major, minor = _nvrtc().nvrtcVersion()
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # NVRTC reports no patch level, so the library's size stands in for it.
    library = load_nvidia_dynamic_lib("nvrtc").abs_path
    return f"{major}.{minor} ({Path(library).stat().st_size if library else 'unknown'} bytes)"


@dataclass(frozen=True)
class Nvrtc:
    arch: str
    output: Output
    is_strict: bool = False  # it takes a source only as it stands, and only what nvcc would take too
    product = NVRTC

    @property
    def identity(self) -> str:
        return f"{self} {CUDA_OPTIONS} {nvrtc_version()} {header_versions(version_of(self.release).major)}"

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
        # Or it refuses even the declaration of a host function, and 13.0 takes a generic lambda for one.
        if not self.is_strict:
            own.append("-default-device")
        options = [
            option.encode()
            for option in (*own, *CUDA_OPTIONS, *(f"-I{each}" for each in folders), *unit.options)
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
