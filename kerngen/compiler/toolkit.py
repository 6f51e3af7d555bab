"""Where NVIDIA's compiler and headers are: in an installed toolkit, or else in its packages from PyPI."""

import hashlib
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

# Those of float.h, which CCCL 3.0 lacks.
_FLOAT_LIMITS = {
    "MAX": ("0x1.fffffep127f", "0x1.fffffffffffffp1023"),
    "MIN": ("0x1p-126f", "0x1p-1022"),
    "EPSILON": ("0x1p-23f", "0x1p-52"),
    "MANT_DIG": (24, 53),
    "MAX_EXP": (128, 1024),
    "MIN_EXP": ("(-125)", "(-1021)"),
}

# NVRTC has the C library's functions built in, but none of its headers. CCCL has their types and limits.
_C_LIBRARY = {
    **dict.fromkeys(("assert", "stddef", "stdio", "stdlib", "string", "time"), ""),
    **{name: f'extern "C++" {{\n#include <cuda/std/c{name}>\n}}\n' for name in ("float", "limits", "stdint")},
    "math": """#include <math_constants.h>
#ifndef INFINITY
#define INFINITY CUDART_INF_F
#define NAN CUDART_NAN_F
#endif
#ifndef M_PI
#define M_PI CUDART_PI
#endif
""",
}
_C_LIBRARY["float"] += "".join(
    f"#ifndef {prefix}_{name}\n#define {prefix}_{name} {value}\n#endif\n"
    for name, values in _FLOAT_LIMITS.items()
    for prefix, value in zip(("FLT", "DBL"), values, strict=True)
)
C_HEADERS = {spelling: text for name, text in _C_LIBRARY.items() for spelling in (f"{name}.h", f"c{name}")}


def in_packages(pattern: str) -> list[Path]:
    """The files that match, within the folders of NVIDIA's Python packages."""
    return [file for folder in sys.path for file in sorted(Path(folder).absolute().glob(f"nvidia/{pattern}"))]


def nvcc_programs() -> list[Path]:
    """The one on the PATH comes first."""
    on_path = [Path(found).absolute()] if (found := shutil.which("nvcc")) else []
    return list(dict.fromkeys([*on_path, *in_packages("cu[0-9]*/bin/nvcc")]))


@cache
def ask_nvcc(program: Path | None, *options: str) -> str:
    """What it prints, or nothing if it cannot run."""
    try:
        run = subprocess.run([str(program), *options], capture_output=True, text=True, check=False)
    except OSError:
        return ""
    return run.stdout + run.stderr


@cache
def header_folders(major: int) -> tuple[Path, ...]:
    """Of the runtime, the compiler's own headers and CCCL, for an NVRTC of this CUDA. Perhaps none."""
    cccl = [*in_packages("cu[0-9]*/include/cccl"), *in_packages("cuda_cccl/include")]  # 3 serves CUDA 12 too
    packaged = [folder for folder in in_packages("*/include") if _runtime_version(folder) // 1000 == major]
    own = [*packaged[:1], *([] if major > 12 else in_packages("cuda_nvcc/include")[:1])] if packaged else []
    if packaged and cccl:
        return *own, cccl[0]

    # PyTorch brings the runtime's package without the others, so a toolkit may have more.
    for program in nvcc_programs():
        steps = ask_nvcc(program, "--dryrun", "-E", "any.cu")
        for folder in map(Path, re.findall(r'INCLUDES="-I([^"]+)"', steps)):
            if _runtime_version(folder) // 1000 == major:
                return folder, folder / "cccl"
    return tuple(own)


@cache
def header_versions(major: int) -> str:
    """Tells one release of those headers from another."""
    folders = header_folders(major)
    files = [folder / "cuda/std/__cccl/version.h" for folder in folders]
    texts = [repr(C_HEADERS).encode(), *(file.read_bytes() for file in files if file.is_file())]
    return f"{[*map(_runtime_version, folders)]} {hashlib.sha256(b''.join(texts)).hexdigest()}"


def _runtime_version(folder: Path) -> int:
    """Such as 13000, or 0 if the folder does not hold the runtime's headers."""
    try:
        with (folder / "cuda_runtime_api.h").open("rb") as file:
            found = next(filter(None, (re.match(rb"#define CUDART_VERSION\s+(\d+)", line) for line in file)))
    except (OSError, StopIteration):
        return 0
    return int(found[1])
