"""doctor: whether kerngen can work on this machine."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import typer

from kerngen import settings
from kerngen.cache_folder import CacheFolder
from kerngen.cli.options import File, Json
from kerngen.cli.output import print_json, print_table
from kerngen.device import nominal_device
from kerngen.errors import BackendError, KerngenError
from kerngen.spec.matrix import load


def doctor(file: File = None, as_json: Json = False) -> None:
    """Check the set-up by running a small product. Fails if kerngen cannot work here."""
    from kerngen.backends.cuda.driver import gpu_count

    gpus = 0
    with suppress(BackendError):  # which the driver's check reports
        gpus = gpu_count()
    checks: list[tuple[str, bool, Callable[[], str]]] = [
        ("matrix", True, lambda: _matrix(file)),
        ("cache", False, _cache),
        ("driver", False, _driver),
        ("PyCUDA compiler", False, partial(_cuda_compiler, "pycuda")),
        ("nvcc", False, partial(_cuda_compiler, "nvcc")),
        ("NVRTC", False, partial(_cuda_compiler, "nvrtc")),
        *((f"GPU {ordinal}", False, partial(_gpu, ordinal)) for ordinal in range(gpus)),
        ("C++ compiler", False, _host_compiler),
        ("back end", True, _sample_product),
    ]
    records = []
    for name, essential, check in checks:
        try:
            status, detail = "ok", check()
        except (KerngenError, OSError) as error:
            status, detail = "failed" if essential else "unavailable", str(error).replace("\n", " ")
        records.append({"check": name, "status": status, "detail": detail})

    if as_json:
        print_json(records)
    else:
        print_table(list(records[0]), [list(record.values()) for record in records])
    if any(record["status"] == "failed" for record in records):
        raise typer.Exit(1)


def _matrix(file: File) -> str:
    matrix = load(file)
    variants, extent = matrix.subset(None, {}).survey()
    for variant in {variant.algorithm: variant for variant in variants}.values():
        _ = variant.source
    return f"{extent} in {matrix.file}"


def _cache() -> str:
    folder = settings.cache_dir()
    CacheFolder(folder).create()
    if not os.access(folder, os.W_OK):
        raise BackendError(f"{folder} is not writable. Set KERNGEN_CACHE_DIR to another folder.")
    return str(folder)


def _driver() -> str:
    from kerngen.backends.cuda.driver import gpu_count
    from kerngen.backends.cuda.versions import driver_version, require_recent_driver

    if not (version := driver_version()):
        raise BackendError("There is no NVIDIA driver.")
    require_recent_driver()
    return f"supports CUDA {version}" if gpu_count() else f"supports CUDA {version}, but finds no GPU"


def _cuda_compiler(name: str) -> str:
    from kerngen.backends.cuda.versions import driver_version
    from kerngen.compiler.compatibility import version_of
    from kerngen.compiler.cuda import pycuda_obstacle, require_suitable
    from kerngen.compiler.nvcc import Nvcc, PyCuda
    from kerngen.compiler.nvrtc import Nvrtc
    from kerngen.compiler.toolkit import header_folders
    from kerngen.compiler.unit import Unit

    if name == "pycuda" and (obstacle := pycuda_obstacle()):
        raise BackendError(obstacle)
    toolchain = (
        Nvrtc("sm_80", "cubin")
        if name == "nvrtc"
        else (PyCuda if name == "pycuda" else Nvcc)("sm_80", "cubin")
    )
    if name == "nvcc":  # it needs a host compiler, of a release that it knows
        toolchain.compile(Unit(""))
    require_suitable(toolchain, driver_version())
    facts = f"{toolchain.release}, for sm_{min(toolchain.capabilities)} to sm_{max(toolchain.capabilities)}"
    if isinstance(toolchain, Nvcc):
        return f"{facts}, at {toolchain.program}"
    folders = header_folders(version_of(toolchain.release).major)
    return f"{facts}, with the headers in {folders[0]}" if folders else f"{facts}, without CUDA's headers"


def _gpu(ordinal: int) -> str:
    from kerngen.backends import toolchain_for
    from kerngen.backends.cuda.driver import name_and_capability
    from kerngen.backends.cuda.versions import driver_version
    from kerngen.compiler.cuda import cuda_release

    name, capability = name_and_capability(ordinal)
    device = nominal_device(f"sm_{capability}")._replace(name=name)
    release = toolchain_for(device, None).release
    for_files = cuda_release(device.arch, None, driver_version(), prefers_nvcc=True)
    return f"{name} (sm_{capability}), with {release}" + f", and {for_files} for existing files" * (
        for_files != release
    )


def _host_compiler() -> str:
    from kerngen.compiler.host import HostCompiler

    compiler = HostCompiler(settings.host_compiler())
    _ = compiler.identity
    return compiler.command


def _sample_product() -> str:
    import numpy as np

    from kerngen.api import Registry
    from kerngen.ops.gemm import gemm

    registry, a = Registry(), np.array([[1, 2j], [3, 4]], np.complex64)
    if not np.array_equal(gemm(a, a, registry=registry), a @ a):
        raise BackendError(f"A 2 x 2 product came out wrong on {registry.device.name}.")
    return f"{registry.backend} ({registry.device.name}): a trial product is right"
