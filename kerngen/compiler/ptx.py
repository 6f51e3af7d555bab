"""PTX for the emulator, with line numbers, from whichever of NVIDIA's compilers is quickest."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kerngen import settings
from kerngen.compiler.cache import build
from kerngen.compiler.cuda import first_suitable, needs_nvcc
from kerngen.compiler.fingerprint import headers_of
from kerngen.compiler.nvcc import Nvcc
from kerngen.compiler.nvrtc import Nvrtc
from kerngen.compiler.toolkit import in_packages, nvcc_programs
from kerngen.compiler.unit import SOURCE_NAME, Binary, Diagnostics, Unit
from kerngen.errors import BackendError

_FILE = re.compile(r'^[ \t]*\.file\s+(\d+)\s+"(.*)".*$', re.M)
_PLACE = re.compile(r"\.loc\s+(\d+) ([1-9]\d*)")
_ASSEMBLERS_ERROR = re.compile(r", line (\d+); (?:error|fatal) *: (?!Unsupported \.version)(.*)")


def compile_ptx(unit: Unit, arch: str, compiler: str | None, optimised: bool = True) -> Binary:
    """By way of the cache. Its log lists its kernels, as the assembler's would."""
    unit = replace(unit, options=(*unit.options, "-lineinfo" if optimised else "-G"))
    toolchains = _toolchains(
        arch, settings.compiler(compiler) == "nvrtc", needs_nvcc(replace(unit, has_host_code=False))
    )
    return build(unit, _PtxCompiler(arch, toolchains))


def _toolchains(arch: str, only_nvrtc: bool, prefers_nvcc: bool) -> tuple[Nvcc | Nvrtc, ...]:
    """NVRTC starts much sooner than nvcc. What it refuses, nvcc may yet take."""
    virtual, reasons = arch.replace("sm_", "compute_"), []

    def suitable(*toolchains: Nvcc | Nvrtc) -> tuple[Nvcc | Nvrtc, ...]:
        try:
            return (first_suitable(toolchains, arch, None),)
        except BackendError as error:
            reasons.extend(str(error).splitlines())
            return ()

    programs = [] if only_nvrtc else nvcc_programs()
    nvcc = suitable(*(Nvcc(virtual, "ptx", each) for each in programs))
    if found := nvcc if nvcc and prefers_nvcc else (*suitable(Nvrtc(virtual, "ptx", bool(nvcc))), *nvcc):
        return found
    raise BackendError("\n".join([f"The emulator has no compiler for {arch}.", *reasons]))


@dataclass(frozen=True)
class _PtxCompiler:
    arch: str
    toolchains: tuple[Nvcc | Nvrtc, ...]

    @property
    def identity(self) -> str:
        return f"emulator {[each.identity for each in self.toolchains]}"

    def compile(self, unit: Unit) -> Binary:
        for toolchain in self.toolchains[:-1]:
            with suppress(Diagnostics):
                return self._compile(unit, toolchain)
        return self._compile(unit, self.toolchains[-1])

    def _compile(self, unit: Unit, toolchain: Nvcc | Nvrtc) -> Binary:
        if isinstance(toolchain, Nvcc):  # whose own run of the assembler would name no line of the source
            unit = replace(unit, options=(*unit.options, "--ptxas-options=--version"))
        text = _with_users_files(toolchain.compile(unit).code.decode(errors="surrogateescape"), unit)
        if "// begin inline asm" in text:
            _require_valid(text, toolchain.arch)
        entries = re.findall(r"^[.\w ]*\.entry\s+([\w$]+)", text, re.M)
        log = "".join(f"Compiling entry function '{name}' for '{self.arch}'\n" for name in entries)
        return Binary(text.rstrip("\0").encode(errors="surrogateescape"), log)


def _with_users_files(text: str, unit: Unit) -> str:
    """CUDA's own headers lose their names, since no fault is blamed on them."""
    own = {os.path.realpath(header.file) for header in headers_of(unit)[0]}
    folders = [os.path.realpath(folder) for folder in unit.include_dirs]

    def renamed(match: re.Match[str]) -> str:
        path = Path(os.path.realpath(match[2]))
        is_own = str(path) in own or (path.is_file() and any(map(path.is_relative_to, folders)))
        name = SOURCE_NAME if path.name == SOURCE_NAME and str(path) not in own else match[2] * is_own
        return f'.file {match[1]} "{name}"'

    return _FILE.sub(renamed, text)


def _require_valid(text: str, arch: str) -> None:
    """The compiler passes inline PTX on unread, so the assembler must have its say."""
    beside = (program.resolve().with_name("ptxas") for program in nvcc_programs())
    assembler = next(filter(Path.is_file, [*in_packages("cu[0-9]*/bin/ptxas"), *beside]), None)
    if assembler is None:
        return
    with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
        Path(folder, "kernel.ptx").write_text(text.rstrip("\0"), "utf-8", "surrogateescape")
        command = [str(assembler), f"-arch={arch}", "kernel.ptx", "-o", "unused"]
        run = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )

    lines, files, errors = text.split("\n"), dict(_FILE.findall(text)), []
    for number, complaint in _ASSEMBLERS_ERROR.findall(run.stderr)[:10]:
        places = _PLACE.findall("\n".join(lines[: int(number)]))
        file, line = next((each for each in reversed(places) if files.get(each[0])), ("", "0"))
        errors.append(f"{files.get(file, SOURCE_NAME)}({line}): error in its PTX: {complaint}")
    if errors:
        raise Diagnostics("\n".join(errors))
