"""What a warm call costs the host, through each library's arrays and streams."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import cupy
import torch
from torch.nn import functional

import kerngen
from benchmarks import AXPY, Row
from benchmarks.timing import host_us

# PyTorch and its context are ready before the clock starts.
FIRST_CALL = """
import time, torch
a = torch.randn(2048, 2048, dtype=torch.complex64, device="cuda")
torch.cuda.synchronize()
start = time.perf_counter()
{}
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""


def compared(work: str, ours: Callable[[], object], peer: Callable[[], object]) -> Row:
    pairs = [(host_us(ours), host_us(peer)) for _ in range(7)]
    us, peer_us = map(statistics.median, zip(*pairs, strict=True))
    return {"work": work, "us": us, "peer_us": peer_us, "ratio": peer_us / us}


def host_time() -> Iterator[Row]:
    tensors = [torch.randn(32, 32, dtype=torch.complex64, device="cuda") for _ in range(3)]
    arrays, torch_side = [cupy.array(each) for each in tensors], torch.cuda.Stream()
    cupy_side = cupy.cuda.Stream(non_blocking=True)
    for name, (a, b, c), peer, side, on_side in (
        ("CuPy", arrays, cupy.matmul, cupy_side, cupy_side),
        ("PyTorch", tensors, torch.mm, torch_side, torch.cuda.stream(torch_side)),
    ):
        ours, theirs = partial(kerngen.gemm, a, b), partial(peer, a, b)
        yield compared(f"gemm on {name}, new c", ours, theirs)
        yield compared(f"gemm on {name}, given c", partial(ours, c), partial(theirs, out=c))
        with on_side:
            row = compared(f"gemm on {name}, new c, on a side stream", ours, theirs)
        yield row
        yield compared(f"gemm on {name}, new c, with stream=", partial(ours, stream=side), theirs)

    x, y = cupy.ones(256, "float32"), cupy.ones(256, "float32")
    kernel = kerngen.Registry(AXPY).select("axpy", alpha=1, x=x, y=y)
    function = kernel.functions["update"].prepare("qfPP")
    prepared = partial(function.prepared_call, (1, 1, 1), (256, 1, 1), 256, 1.0, x.data.ptr, y.data.ptr)
    yield compared("bound launch on CuPy", kernel.bind(alpha=1, x=x, y=y), prepared)
    yield compared(
        "bound launch on PyTorch", kernel.bind(alpha=1, x=torch.as_tensor(x), y=torch.as_tensor(y)), prepared
    )


def other_operations() -> Iterator[Row]:
    """On PyTorch's tensors."""
    x, square = torch.randn(1000, device="cuda"), torch.randn(512, 512, device="cuda")
    images, w = torch.randn(1, 3, 8, 8, device="cuda"), torch.randn(4, 3, 3, 3, device="cuda")
    for work, ours, peer, arguments in (
        ("gemm 512", kerngen.gemm, torch.mm, (square, square)),
        (
            "gemm 512 with scratch",
            partial(kerngen.gemm, variant={"algorithm": "split"}),
            torch.mm,
            (square, square),
        ),
        ("dot", kerngen.dotu, torch.dot, (x, x)),
        ("scan", kerngen.scan, partial(torch.cumsum, dim=0), (x,)),
        ("conv2d", kerngen.conv2d, functional.conv2d, (images, w)),
        ("histogram", partial(kerngen.histogram, range=(0, 1)), partial(torch.histc, min=0, max=1), (x, 10)),
    ):
        yield compared(work, partial(ours, *arguments), partial(peer, *arguments))
    ours = partial(kerngen.Registry(AXPY).call, "axpy", alpha=2.0, x=x, y=(y := x.clone()))
    yield compared("a user's axpy through registry.call", ours, partial(y.add_, x, alpha=2.0))


def new_shapes() -> Iterator[Row]:
    """Each m is met once, after every variant that serves has been loaded. Ours includes the tracing."""
    a, b = (torch.randn(rows, 256, dtype=torch.complex64, device="cuda") for rows in (2600, 256))
    operands = [a[:m] for m in range(2000, 2600)]

    def each_once(product: Callable[..., object]) -> float:
        rest = iter(operands)
        return host_us(lambda: product(next(rest), b), len(operands) - 1)

    each_once(kerngen.gemm)
    # Another spelling of an option makes each call a new kind again.
    spellings = [{name: letter} for name in ("op_a", "op_b") for letter in "Nn"]
    us = statistics.median(each_once(partial(kerngen.gemm, **option)) for option in spellings)
    peer_us = each_once(torch.mm)
    yield {"work": "gemm with a new m", "us": us, "peer_us": peer_us, "ratio": peer_us / us}


def first_call() -> Iterator[Row]:
    def seconds(statement: str, cache: str) -> float:
        command, variables = (
            [sys.executable, "-c", FIRST_CALL.format(statement)],
            {"KERNGEN_CACHE_DIR": cache},
        )
        return float(subprocess.check_output(command, env=os.environ | variables, timeout=120))

    with tempfile.TemporaryDirectory() as cache:
        peer = seconds("torch.mm(a, a)", cache)
        for state in "empty", "warm":
            ours = seconds("import kerngen; kerngen.gemm(a, a)", cache)
            yield {
                "work": f"import and a first cgemm 2048, {state} cache",
                "seconds": ours,
                "peer_seconds": peer,
            }


def other_libraries() -> Iterator[Row]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    from numba import cuda

    a = jax.numpy.ones((32, 32), "complex64")
    yield compared("gemm on JAX, new c", partial(kerngen.gemm, a, a), partial(jax.numpy.matmul, a, a))
    b, c, same = cuda.to_device(jax.device_get(a).copy()), cuda.device_array(a.shape, a.dtype), cupy.array(a)
    peer = partial(cupy.matmul, same, same)
    yield compared("gemm on Numba, new c", partial(kerngen.gemm, b, b), peer)
    yield compared("gemm on Numba, given c", partial(kerngen.gemm, b, b, c), peer)


SECTIONS = {
    section.__name__: section
    for section in (host_time, other_operations, other_libraries, new_shapes, first_call)
}
