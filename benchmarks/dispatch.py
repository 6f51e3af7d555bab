"""What PyTorch's dispatch of an operator costs the host. It needs no GPU."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

import torch

import kerngen
from benchmarks import AXPY, Row
from kerngen.torch import product

Call = Callable[[], object]


def beside_custom_ops(registry: kerngen.Registry, device: str) -> Iterator[tuple[str, Call, Call]]:
    """Each of our operators, and the same work inside `torch.library.custom_op`."""

    @torch.library.custom_op("benchmarks::axpy", mutates_args=["y"])
    def axpy(x: torch.Tensor, y: torch.Tensor, alpha: float) -> None:
        registry.call("axpy", alpha=alpha, x=x, y=y)

    @torch.library.custom_op("benchmarks::matmul", mutates_args=[])
    def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return product.gemm(a, b)

    matmul.register_autograd(
        lambda ctx, gradient: (matmul(gradient, ctx.saved_tensors[0].mH), None),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[1]),
    )
    x, y, a, b = torch.randn(4, 32, 32, device=device)
    arguments = {"x": x.flatten(), "y": y.flatten(), "alpha": 2.0}
    yield "axpy", partial(kerngen.torch.op(registry, "axpy"), **arguments), partial(axpy, **arguments)
    for work, left in ("matmul", a), ("matmul with grad", a.clone().requires_grad_()):
        yield work, partial(kerngen.torch.matmul, left, b), partial(matmul, left, b)


def dispatch() -> Iterator[Row]:
    """With kerngen's own call taken out, since on the emulator it would hide all else."""
    registry = kerngen.Registry(AXPY)
    with (
        patch.object(registry, "call", lambda family, **keywords: None),
        patch.object(product, "gemm", lambda a, b: torch.empty(1)),
    ):
        for work, *calls in beside_custom_ops(registry, "cpu"):
            pairs = [[1e3 * timeit.timeit(call, number=1000) for call in calls] for _ in range(15)]
            us, peer_us = map(min, zip(*pairs, strict=True))
            yield {"work": work, "us": us, "peer_us": peer_us, "ratio": peer_us / us}
