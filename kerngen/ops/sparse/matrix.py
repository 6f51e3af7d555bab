"""A sparse matrix that stays on the device, and its products with vectors and blocks of them."""

from functools import cached_property
from typing import Any

import numpy as np

from kerngen import ArgumentError, Registry, Resident
from kerngen.errors import suggest
from kerngen.ops.common import Pinned
from kerngen.ops.sparse.choice import choose_format
from kerngen.ops.sparse.formats import FORMATS, Csr, pack, unpack
from kerngen.ops.sparse.products import times_columns, times_vector
from kerngen.ops.sparse.reading import read_matrix


class SparseMatrix:
    """A copy of a SciPy sparse matrix, a NumPy array or a Matrix Market file, in a format for the GPU.

    It is uploaded at its first product. `registry` serves `@`, and so SciPy's solvers.
    """

    __array_ufunc__ = None  # so that NumPy leaves `x @ A` to this class
    # There is no __torch_function__, because torch.compile would give it `A @ x` and `x @ A` alike.

    def __init__(
        self, matrix: Any, format: str = "auto", dtype: Any = None, *, registry: Registry | None = None
    ) -> None:
        if not isinstance(format, str) or format not in (*FORMATS, "auto"):
            raise ArgumentError(f"There is no format {format!r}. {suggest(format, [*FORMATS, 'auto'])}")
        plain = read_matrix(matrix.to_scipy() if isinstance(matrix, SparseMatrix) else matrix, dtype)
        self.format, self.reason = choose_format(plain) if format == "auto" else (format, "it was asked for")
        self.shape, self.dtype, self.nnz, self.registry = plain.shape, plain.dtype, plain.nnz, registry

        self._widened: dict[np.dtype[Any], SparseMatrix] = {}

        stored = pack(plain, self.format)
        self._sizes = {name: value for name, value in stored.items() if not isinstance(value, np.ndarray)}
        self._arrays = {name: Resident(stored.pop(name)) for name in sorted(stored.keys() - self._sizes)}

    def __repr__(self) -> str:
        size = f"{self.shape[0]}x{self.shape[1]} {self.dtype} with {self.nnz:,} entries"
        return f"<SparseMatrix {size}, as {self.format} because {self.reason}>"

    @property
    def nbytes(self) -> int:
        """On the device."""
        return sum(each.array.nbytes for each in self._arrays.values())

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that describe it to the families spmv and spmm, as for `registry.tune`."""
        return {"format": self.format, **self._sizes, **self._arrays}

    def to_scipy(self) -> Csr:
        """A new `csr_array`."""
        return unpack(
            {**self._sizes, **{name: each.array for name, each in self._arrays.items()}}, self.format
        )

    @cached_property
    def T(self) -> "SparseMatrix":
        """A second matrix, which is made at its first use in a format of its own."""
        return SparseMatrix(self.to_scipy().T, registry=self.registry)

    @cached_property
    def H(self) -> "SparseMatrix":
        """As `T`, and conjugated."""
        return (
            SparseMatrix(self.to_scipy().T.conj(), registry=self.registry)
            if self.dtype.kind == "c"
            else self.T
        )

    def __matmul__(self, x: Any) -> Any:
        """With a vector, or with a block of them as columns."""
        return times_columns(x, False, registry=self.registry, **self.arguments)

    def __rmatmul__(self, x: Any) -> Any:
        return times_columns(x, True, registry=self.registry, **self.T.arguments)

    def matvec(self, x: Any) -> Any:
        """For scipy.sparse.linalg, which brings vectors of any dtype. The narrower side is widened."""
        if not isinstance(x, np.ndarray) or np.ma.isMaskedArray(x) or x.dtype.kind not in "biufc":
            return self.__matmul__(x)  # torch.compile cannot follow `@`
        dtype = np.result_type(self.dtype, x)
        if dtype != self.dtype and dtype not in self._widened:
            self._widened[dtype] = SparseMatrix(self, dtype=dtype, registry=self.registry)
        return self._widened.get(dtype, self) @ np.asarray(x, dtype)

    def rmatvec(self, x: Any) -> Any:
        return self.H.matvec(x)

    matmat = dot = matvec
    rmatmat = rmatvec


def spmv(
    A: SparseMatrix,
    x: Any,
    y: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    stream: Any = None,
    registry: Registry | None = None,
    variant: Pinned = None,
) -> Any:
    """Returns alpha A x + beta y, in `y` if that is given. Zero scalars and `variant` are as for `gemm`.

    x and y are vectors, or blocks of them as columns. `variant` is of spmv for the first, and else of spmm.
    """
    if not isinstance(A, SparseMatrix):
        raise ArgumentError(
            f"A must be a kerngen.SparseMatrix, not {type(A).__name__}. Convert it once first."
        )
    registry = registry or A.registry
    return times_vector(x, y, alpha, beta, variant, stream=stream, registry=registry, **A.arguments)
