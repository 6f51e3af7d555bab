"""Each operation, small and large, through each library and from a bundle, beside that library's own."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cupy
import numpy as np
import torch
from cupyx.scipy import sparse as cupy_sparse
from scipy import signal, sparse

import kerngen
from benchmarks import Row
from benchmarks.spmv import stencil
from kerngen.runtime.bundles.architectures import arch_of
from kerngen.runtime.bundles.building import Wanted, compile_item, write_bundle
from kerngen.runtime.bundles.bundle import Item

Call = Callable[..., Any]
RANGE = -4, 4


class Library(NamedTuple):
    name: str
    functions: ModuleType  # named as NumPy's
    array: Callable[[np.ndarray], Any]
    sparse: Callable[[sparse.csr_array], Any]
    wait: Callable[[Any], object]
    others: dict[str, Call]  # where it has no function of NumPy's name and meaning


class Work(NamedTuple):
    ours: Call
    shapes: list[tuple[int, ...]]
    matrix: sparse.csr_array | None = None


def works(is_large: bool) -> dict[str, Work]:
    side, length, image = (2048, 2**24, (8, 1, 1024, 1024)) if is_large else (32, 1000, (1, 1, 32, 32))
    matrix = stencil(1000 if is_large else 32, 2, sparse.kronsum)
    product, rows = partial(kerngen.spmv, kerngen.SparseMatrix(matrix)), matrix.shape[0]
    return {
        "gemm": Work(kerngen.gemm, [(side, side)] * 2),
        "symm": Work(kerngen.symm, [(side, side)] * 2),
        "dot": Work(kerngen.dotu, [(length,)] * 2),
        "scan": Work(kerngen.scan, [(length,)]),
        "histogram": Work(partial(kerngen.histogram, bins=64, range=RANGE), [(length,)]),
        "spmv": Work(product, [(rows,)], matrix),
        "spmm": Work(product, [(rows, 16)], matrix),
        "conv2d": Work(kerngen.conv2d, [image, (1, 1, 5, 5)]),
    }


def libraries() -> Iterator[Library]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    from cupyx.scipy import signal as cupy_signal
    from jax.experimental.sparse import BCSR

    def torch_sparse(matrix: sparse.csr_array) -> torch.Tensor:
        arrays = map(torch.as_tensor, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(*arrays, matrix.shape, check_invariants=True).cuda()

    torch.backends.cudnn.allow_tf32 = False
    jax.config.update("jax_default_matmul_precision", "highest")
    conv = {"conv2d": partial(signal.correlate, mode="valid")}
    yield Library("NumPy", np, np.asarray, sparse.csr_array, lambda _: None, conv)
    conv = {"conv2d": partial(cupy_signal.correlate, mode="valid", method="direct")}
    yield Library("CuPy", cupy, cupy.asarray, cupy_sparse.csr_matrix, synchronize, conv)
    others = {
        "scan": partial(torch.cumsum, dim=0),
        "histogram": partial(torch.histc, bins=64, min=RANGE[0], max=RANGE[1]),
        "conv2d": torch.nn.functional.conv2d,
    }
    yield Library(
        "PyTorch", torch, partial(torch.as_tensor, device="cuda"), torch_sparse, synchronize, others
    )
    others = {"conv2d": jax.jit(partial(jax.lax.conv, window_strides=(1, 1), padding="VALID"))}
    others |= {"histogram": jax.jit(partial(jax.numpy.histogram, bins=64, range=RANGE))}
    others |= dict.fromkeys(["spmv", "spmm"], jax.jit(lambda matrix, x: matrix @ x))
    yield Library("JAX", jax.numpy, jax.numpy.asarray, BCSR.from_scipy_sparse, jax.block_until_ready, others)


def synchronize(_: object) -> None:
    torch.cuda.synchronize()


def peer_of(library: Library, name: str) -> Call:
    functions = library.functions
    usual = {
        **dict.fromkeys(["gemm", "symm"], functions.matmul),
        **dict.fromkeys(["spmv", "spmm"], lambda matrix, x: matrix @ x),
        "dot": functions.dot,
        "scan": functions.cumsum,
        "histogram": partial(functions.histogram, bins=64, range=RANGE),
    }
    return (usual | library.others)[name]


def wall_us(call: Call, wait: Callable[[Any], object]) -> float:
    """Of a call among others that follow at once: the median of five means, each over about 10 ms."""

    def mean(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / count

    mean(1)
    once = mean(1)
    return 1e6 * statistics.median(mean(round(0.01 / once) + 1) for _ in range(5 if once < 0.02 else 1))


def bundle_of(registry: kerngen.Registry, file: Path) -> kerngen.Registry:
    """With the variants that the registry has run."""

    def compile_all(jobs: Sequence[Wanted], compiler: str | None) -> Iterator[Item]:
        with ThreadPoolExecutor() as pool:
            return pool.map(lambda job: compile_item(*job, compiler), jobs)

    arch = arch_of(registry.device)
    wanted = [(variant, arch) for variant, _ in registry.dispatcher.selector.loader.programs]
    write_bundle(file, registry.matrix, wanted, registry.winners, None, compile_all)
    return kerngen.Registry(file)


def interfaces() -> Iterator[Row]:
    """In float32. The bundle runs on PyTorch's tensors, and its peer is the same call with no bundle."""
    rng, registry, on_tensors = np.random.default_rng(0), kerngen.Registry(), []
    sized = [(size, *each) for size in ("small", "large") for each in works(size == "large").items()]
    for library in libraries():
        for size, name, work in sized:
            arrays = [library.array(rng.standard_normal(shape, "float32")) for shape in work.shapes]
            matrices = [] if work.matrix is None else [library.sparse(work.matrix)]
            ours = partial(work.ours, *arrays, registry=registry)
            calls = ours, partial(peer_of(library, name), *matrices, *arrays)
            yield compared(name, size, library.name, *(wall_us(call, library.wait) for call in calls))
            if library.name == "PyTorch":
                on_tensors.append((name, size, ours))
    with tempfile.TemporaryDirectory() as folder:
        bundle = bundle_of(registry, Path(folder, "kernels.zip"))
        for name, size, call in on_tensors:
            times = (wall_us(partial(call, registry=each), synchronize) for each in (bundle, registry))
            yield compared(name, size, "a bundle", *times)


def compared(work: str, size: str, through: str, us: float, peer_us: float) -> Row:
    return {
        "work": work,
        "size": size,
        "through": through,
        "us": us,
        "peer_us": peer_us,
        "ratio": peer_us / us,
    }
