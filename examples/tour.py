"""The main path, end to end: expand the matrix, write sources, look variants up, run and check them."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

import kerngen

OUTPUT = Path("build/generated")
rng = np.random.default_rng(0)


def random(rows: int, columns: int) -> np.ndarray:
    values = rng.standard_normal((rows, 2 * columns), np.float32).view(np.complex64)
    return np.asfortranarray(values)


def check(label: str, result: np.ndarray, expected: np.ndarray) -> None:
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    print(f"  {label:44} relative error {error:.1e}")
    if not error < 1e-6:
        sys.exit(f"{label} disagrees with NumPy")


def generate() -> None:
    print("1. Expand the matrix")
    matrix = kerngen.load()
    classic = matrix.variants("gemm", dtype="complex64", tile=32)
    print(f"  {len(matrix.variants())} variants, of which {len(classic)} are cgemm at tile 32")

    print("2. Write some sources to look at")
    OUTPUT.mkdir(parents=True, exist_ok=True)
    for name in "cgemm_nn_tile32_hw", "cgemm_cn_tile32_tex_fulltile_sw", "cgemm_nn_split":
        file = OUTPUT / f"{name}.cu"
        file.write_text(matrix[name].source, encoding="utf-8")
        print(f"  {file}")


def look_up_and_run(registry: kerngen.Registry) -> None:
    print(f"3. Look variants up, run them on the {registry.device.name}, and check against NumPy")
    a, b, c = random(96, 64), random(96, 128), random(64, 128)
    expected = 2j * a.astype(np.complex128).conj().T @ b + 0.5 * c
    axes = {"trans_a": True, "conj_a": True, "trans_b": False, "conj_b": False}
    arguments = {"alpha": 2j, "a": a, "b": b, "beta": 0.5}
    kernels = [
        ("by name", registry["cgemm_cn_tile32_tex_fulltile_sw"]),
        ("selected", registry.select("gemm", c=c, **arguments, **axes)),
        ("by flags", registry.get("gemm", dtype="complex64", tile=64, **axes)),
    ]
    if registry.device.capability == 90:
        kernels.append(("by flags", registry.get("gemm", dtype="complex64", algorithm="split", **axes)))
    for how, kernel in kernels:
        check(f"{how:9} {kernel.variant.name}", kernel(c=c.copy(), **arguments), expected)
    check("kerngen.gemm", kerngen.gemm(a, b, c.copy(), alpha=2j, beta=0.5, op_a="C"), expected)

    print("4. Do the same with a family of your own")
    axpy = kerngen.Registry(Path(__file__).parent / "axpy")
    x, y = rng.standard_normal((2, 1000))
    kernel = axpy.select("axpy", alpha=2.0, x=x, y=y)
    check(kernel.variant.name, kernel(alpha=2.0, x=x, y=y.copy()), 2 * x + y)


def time_on_gpu(registry: kerngen.Registry, n: int = 4096) -> None:
    import pycuda.autoprimaryctx
    from pycuda import gpuarray

    print(f"5. Time a {n} x {n} x {n} cgemm on device arrays (make bench measures it beside cuBLAS)")
    a, b, c = (gpuarray.to_gpu(random(n, n)) for _ in range(3))
    axes = dict.fromkeys(["trans_a", "trans_b", "conj_a", "conj_b"], False)
    for pins in {}, {"algorithm": "tiled"}:
        kernel = registry.select("gemm", alpha=1, a=a, b=b, beta=0, c=c, **axes, **pins)
        launch, seconds = kernel.bind(alpha=1, a=a, b=b, beta=0, c=c), []
        for _ in range(7):
            start = time.perf_counter()
            launch()
            pycuda.autoprimaryctx.context.synchronize()
            seconds.append(time.perf_counter() - start)
        print(f"  {kernel.variant.name:44} {8 * n**3 / statistics.median(seconds) / 1e12:.0f} TFLOP/s")


if __name__ == "__main__":
    generate()
    builtins = kerngen.Registry()
    look_up_and_run(builtins)
    if builtins.backend == "cuda":
        time_on_gpu(builtins)
