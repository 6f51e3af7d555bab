"""Operators inside PyTorch: what a call costs the host, and a step of training."""

from collections.abc import Iterator

import torch

import kerngen
from benchmarks import AXPY, Row
from benchmarks.calls import compared
from benchmarks.dispatch import beside_custom_ops
from examples.complex_network import train


def operators() -> Iterator[Row]:
    """The peer is the same call inside `torch.library.custom_op`."""
    for pair in beside_custom_ops(kerngen.Registry(AXPY), "cuda"):
        yield compared(*pair)


def training() -> Iterator[Row]:
    for width, samples in (256, 1024), (1024, 4096), (4096, 8192):
        (ours, seconds), (theirs, peer_seconds) = (
            train(matmul, width, samples, 30, "cuda") for matmul in (kerngen.torch.matmul, torch.matmul)
        )
        yield {
            "width": width,
            "samples": samples,
            "ms": 1e3 * seconds,
            "peer_ms": 1e3 * peer_seconds,
            "ratio": peer_seconds / seconds,
            "loss_difference": max(abs(one / other - 1) for one, other in zip(ours, theirs, strict=True)),
        }


SECTIONS = {section.__name__: section for section in (operators, training)}
