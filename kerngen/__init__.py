"""Generate, inspect and run the many variants of a CUDA kernel from one YAML matrix.

Names are imported on first use, so `import kerngen` loads no library and touches no device.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kerngen.errors import (
    ArgumentError,
    BackendError,
    CompileError,
    DeviceMemoryError,
    KerngenError,
    KerngenWarning,
    MatrixError,
    NotAcceptedError,
    StoredFileError,
    VariantError,
)

if TYPE_CHECKING:
    from kerngen.api import Registry
    from kerngen.arrays.libraries import host_values
    from kerngen.arrays.parts import ArrayPart
    from kerngen.arrays.resident import Resident
    from kerngen.operations import operation, traceable
    from kerngen.ops.conv.operations import conv2d, im2col
    from kerngen.ops.dot import dotc, dotu
    from kerngen.ops.gemm import gemm
    from kerngen.ops.histogram import bincount, histogram
    from kerngen.ops.scan import scan
    from kerngen.ops.sparse.matrix import SparseMatrix, spmv
    from kerngen.ops.symm import symm
    from kerngen.runtime.kernel import Kernel
    from kerngen.runtime.records.recorder import Recorder
    from kerngen.spec.matrix import Matrix, load
    from kerngen.spec.variant import Variant

__version__ = "0.2.0"

__all__ = [
    "ArgumentError",
    "ArrayPart",
    "BackendError",
    "CompileError",
    "DeviceMemoryError",
    "Kernel",
    "KerngenError",
    "KerngenWarning",
    "Matrix",
    "MatrixError",
    "NotAcceptedError",
    "Recorder",
    "Registry",
    "Resident",
    "SparseMatrix",
    "StoredFileError",
    "Variant",
    "VariantError",
    "bincount",
    "conv2d",
    "dotc",
    "dotu",
    "gemm",
    "histogram",
    "host_values",
    "im2col",
    "load",
    "operation",
    "scan",
    "spmv",
    "symm",
    "traceable",
]

_HOMES = {
    "ArrayPart": "arrays.parts",
    "Kernel": "runtime.kernel",
    "Matrix": "spec.matrix",
    "Recorder": "runtime.records.recorder",
    "Registry": "api",
    "Resident": "arrays.resident",
    "SparseMatrix": "ops.sparse.matrix",
    "Variant": "spec.variant",
    "bincount": "ops.histogram",
    "conv2d": "ops.conv.operations",
    "dotc": "ops.dot",
    "dotu": "ops.dot",
    "gemm": "ops.gemm",
    "histogram": "ops.histogram",
    "host_values": "arrays.libraries",
    "im2col": "ops.conv.operations",
    "load": "spec.matrix",
    "operation": "operations",
    "scan": "ops.scan",
    "spmv": "ops.sparse.matrix",
    "symm": "ops.symm",
    "traceable": "operations",
}


def __getattr__(name: str) -> Any:
    if name == "torch":
        return import_module("kerngen.torch")
    if name not in _HOMES:
        raise AttributeError(f"module 'kerngen' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"kerngen.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
