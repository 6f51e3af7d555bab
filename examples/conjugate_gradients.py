"""Solve A x = b by conjugate gradients, for a positive definite matrix in a Matrix Market file.

    python -m examples.conjugate_gradients [FILE]

With no file, it writes one: Poisson's equation on a square. On a GPU, the vectors stay on the device.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

import kerngen


def solve(a: kerngen.SparseMatrix, b: Any, tolerance: float = 1e-8) -> tuple[Any, int]:
    """Returns x, and the number of products that it took."""

    def dot(p: Any, q: Any) -> float:
        return on_host(kerngen.dotc(p, q)).item().real

    x, residual, direction, product = 0 * b, b.copy(), b.copy(), 0 * b
    size = dot(b, b)
    goal = tolerance**2 * size
    for products in range(10 * len(b) + 1):
        if size <= goal:
            return x, products
        kerngen.spmv(a, direction, product)
        if not (curvature := dot(direction, product)) > 0:
            sys.exit("The matrix is not positive definite.")
        x += size / curvature * direction
        residual -= size / curvature * product
        size, before = dot(residual, residual), size
        direction = residual + size / before * direction
    sys.exit("It did not converge.")


def on_device(array: np.ndarray) -> Any:
    if kerngen.Registry().backend != "cuda":
        return array
    import pycuda.autoprimaryctx  # noqa: F401
    from pycuda import gpuarray

    return gpuarray.to_gpu(array)


def on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def read_matrix() -> kerngen.SparseMatrix:
    if sys.argv[1:]:
        return kerngen.SparseMatrix(sys.argv[1])
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(40, 40))
    with tempfile.TemporaryDirectory() as folder:
        scipy.io.mmwrite(file := Path(folder, "poisson.mtx"), sparse.kronsum(line, line))
        return kerngen.SparseMatrix(file)


def main() -> None:
    print(a := read_matrix())
    plain = a.to_scipy()
    if a.shape[0] != a.shape[1] or (plain != plain.T.conj()).nnz:
        sys.exit("The matrix is not symmetric or Hermitian.")
    b = plain @ np.ones(a.shape[0], a.dtype)
    x, products = solve(a, on_device(b))
    residual = np.linalg.norm(b - plain @ on_host(x)) / np.linalg.norm(b)
    print(f"After {products} products, SciPy finds a relative residual of {residual:.1e}.")


if __name__ == "__main__":
    try:
        main()
    except kerngen.KerngenError as error:
        sys.exit(str(error))
