"""Commands of gcc or clang that see the macros and the headers that a CUDA compiler would."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kerngen import settings
from kerngen.compiler.compatibility import Version
from kerngen.compiler.toolkit import C_HEADERS, header_folders
from kerngen.compiler.unit import FILE_NAME, Diagnostics, Unit

_AS_GCC = {
    "-D|--define-macro=": "-D",
    "-U|--undefine-macro=": "-U",
    "-I|--include-path=": "-I",
    "-include=|--pre-include=": "-include",
    "--?std=": "-std=",
}


class Preprocessor(NamedTuple):
    command: Sequence[str]  # without the file
    system_folders: Sequence[Path] = ()
    headers: Mapping[str, str] = {}  # texts by name, which the compiler has without a file


def from_dry_run(steps: str) -> Preprocessor:
    """The first of the steps that nvcc lists."""
    if not (step := re.search(rf'^#\$ (.* -E .*) "{FILE_NAME}" -o .*', steps, re.M)):
        raise Diagnostics(f"error: these options leave nvcc nothing to compile.\n{steps}")
    return Preprocessor(shlex.split(step[1]))


def like_nvrtc(unit: Unit, arch: str, version: Version) -> Preprocessor:
    """NVRTC cannot stop after its own preprocessor, so the host's takes its place."""
    capability = re.sub(r"\D", "", arch)
    macros = [
        *("__CUDACC__", "__CUDACC_RTC__", "__NVCC__", "__LP64__"),
        "__CUDA_RUNTIME_H__",  # that header is built in
        *(f"__CUDA_ARCH__={capability}0", f"__CUDA_ARCH_LIST__={capability}0"),
        *(f"__CUDACC_VER_MAJOR__={version.major}", f"__CUDACC_VER_MINOR__={version.minor}"),
        f"CUDART_VERSION={1000 * version.major + 10 * version.minor}",
    ]
    if arch.endswith("a"):
        macros.append(f"__CUDA_ARCH_FEAT_SM{capability}_ALL")
    if version >= (12, 9):
        macros += [f"__CUDA_ARCH_SPECIFIC__={capability}0"] * arch.endswith("a")
        macros += [f"__CUDA_ARCH_FAMILY_SPECIFIC__={capability}0"] * arch.endswith(("a", "f"))
    if "-G" in unit.options:
        macros.append("__CUDACC_DEBUG__")

    folders = header_folders(version.major)
    command = [*shlex.split(settings.host_compiler()), "-E", "-x", "c++", "-std=c++17", "-undef", "-nostdinc"]
    command += [
        *(f"-D{macro}" for macro in macros),
        *(f"-I{each}" for each in (*unit.include_dirs, *folders)),
    ]
    for option in unit.options:
        for spellings, flag in _AS_GCC.items():
            command += [flag + option[found.end() :]] if (found := re.match(spellings, option)) else []
    return Preprocessor(command, folders, C_HEADERS)
