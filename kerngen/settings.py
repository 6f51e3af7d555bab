"""The settings that the environment gives."""

import os
import posix
import re
import sys
from pathlib import Path

from kerngen.device import EMULATOR, emulated_device
from kerngen.errors import BackendError, suggest

_INCLUDE_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH")
_COMPILER_VARIABLES = (
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NV_NVVM_VERSION", *_INCLUDE_PATHS),
    # nvcc hands these to the programs that it runs.
    *("INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS", "NVVM_FLAGS", "PTXAS_FLAGS", "OCG_FLAGS"),
)

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
WORKER_VARIABLES = (*_THREAD_VARIABLES, "PYTHONPATH", "TMPDIR")  # those that `worker_environment` sets


def backend(requested: str | None = None) -> str | None:
    """The back end that the caller or else the environment names, if either does."""
    name = requested or os.environ.get("KERNGEN_BACKEND", "").strip().lower()
    if name.startswith(f"{EMULATOR}:"):
        emulated_device(name)
        return name
    return _choice("back end", requested, "KERNGEN_BACKEND", ("cuda", EMULATOR))


def compiler(requested: str | None = None) -> str | None:
    """The CUDA compiler that the caller or else the environment names, if either does."""
    return _choice("compiler", requested, "KERNGEN_COMPILER", ("pycuda", "nvrtc"))


def choices() -> tuple[bytes | None, bytes | None]:
    """What `backend` and `compiler` go by, unread.

    Every call asks, and `os.environ` takes microseconds, so this reads the dict in which that keeps them.
    """
    return posix.environ.get(b"KERNGEN_BACKEND"), posix.environ.get(b"KERNGEN_COMPILER")


def cache_dir() -> Path:
    if configured := os.environ.get("KERNGEN_CACHE_DIR"):
        return Path(os.path.expanduser(configured))  # noqa: PTH111  # pathlib raises on an unknown user
    import platformdirs

    return platformdirs.user_cache_path("kerngen")


def cache_limit() -> int:
    """In bytes."""
    text = os.environ.get("KERNGEN_CACHE_LIMIT", "").strip() or "1 GiB"
    if not (found := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?)b?|b)?", text.lower())):
        raise BackendError(f"KERNGEN_CACHE_LIMIT must be a size such as 500MB or 2GiB, not {text!r}.")
    number, prefix, is_binary = found.groups()
    return int(float(number) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " "))


def builtin_winners() -> Path:
    """Where the user's winners for the built-in families are kept."""
    if configured := os.environ.get("KERNGEN_WINNERS"):
        return Path(os.path.expanduser(configured))  # noqa: PTH111
    import platformdirs

    return platformdirs.user_data_path("kerngen") / "winners.jsonl"


def host_compiler() -> str:
    return os.environ.get("CXX") or "c++"


def compiler_variables() -> list[str]:
    """The variables that compilers read on their own, and that therefore shape a binary."""
    return [f"{name}={os.environ.get(name, '')}" for name in _COMPILER_VARIABLES]


def ambient_include_dirs() -> list[Path]:
    parts = (part for name in _INCLUDE_PATHS for part in os.environ.get(name, "").split(os.pathsep))
    return [Path(part) for part in parts if part]


def worker_environment(temporary: Path, cores: int) -> dict[str, str]:
    """For a process that imports what this one would, and keeps to its cores and one folder."""
    # An editable install adds an entry that is no path, and would differ for each working directory.
    entries = (entry for entry in map(Path, sys.path) if entry.is_absolute() or entry.exists())
    path = os.pathsep.join(str(entry.absolute()) for entry in entries)
    threads = dict.fromkeys(_THREAD_VARIABLES, str(cores))
    return {**os.environ, **threads, "PYTHONPATH": path, "TMPDIR": str(temporary)}


def _choice(what: str, requested: str | None, variable: str, choices: tuple[str, ...]) -> str | None:
    value = requested or os.environ.get(variable, "").strip().lower() or None
    if value is not None and value not in choices:
        origin = "" if requested else f" in {variable}"
        raise BackendError(f"Unknown {what} {value!r}{origin}. {suggest(value, choices)}")
    return value
