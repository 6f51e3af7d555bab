"""Choose the CUDA compiler that suits a source, a card and a driver."""

import os
import re
import shutil
from collections.abc import Sequence

from kerngen import settings
from kerngen.c_text import includes
from kerngen.compiler.compatibility import (
    Version,
    require_driver_for,
    require_recent,
    require_target,
    version_of,
)
from kerngen.compiler.fingerprint import headers_of
from kerngen.compiler.nvcc import Nvcc, PyCuda
from kerngen.compiler.nvrtc import Nvrtc, nvrtc_version
from kerngen.compiler.toolkit import C_HEADERS, header_folders, nvcc_programs
from kerngen.compiler.unit import Output, Unit
from kerngen.device import capability_of
from kerngen.errors import BackendError

INSTALL_PYCUDA = "Install kerngen's gpu extra: pip install '.[gpu]' in its checkout, or pip install pycuda."

_FOR_THE_HOST_TOO = re.compile(r"cub/cub\.cuh|cub/device/|thrust/")


def cuda_toolchain(
    arch: str,
    compiler: str | None = None,
    output: Output = "cubin",
    driver: Version | None = None,
    prefers_nvcc: bool = False,
) -> Nvcc | Nvrtc:
    """The named compiler, or else PyCUDA's, or else NVRTC. It must suit the card, and the driver if given.

    With `prefers_nvcc`, any nvcc comes before NVRTC, even where PyCUDA cannot be had.
    """
    return first_suitable(_installed(arch, compiler, output, prefers_nvcc), arch, driver)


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
        return first_suitable(toolchains, arch, driver).release
    except BackendError:  # a stored winner may be for a card that this machine cannot serve
        return toolchains[0].release


def require_suitable(toolchain: Nvcc | Nvrtc, driver: Version | None) -> None:
    """Whatever the card."""
    require_recent(toolchain.release, toolchain.product)
    if driver:
        require_driver_for(toolchain.release, driver, toolchain.product.to_cuda_12)


def _installed(arch: str, compiler: str | None, output: Output, prefers_nvcc: bool) -> list[Nvcc | Nvrtc]:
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


def first_suitable(toolchains: Sequence[Nvcc | Nvrtc], arch: str, driver: Version | None) -> Nvcc | Nvrtc:
    """Raises, with a line for each one's reason, if none suits the card and the driver."""
    reasons = []
    for each in toolchains:
        try:
            require_suitable(each, driver)
            require_target(each.release, each.capabilities, capability_of(arch), each.product)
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
