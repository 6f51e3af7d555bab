"""Device and host time of one call."""

import statistics
import time
from collections.abc import Callable
from functools import cache

import torch


@cache
def _ballast() -> torch.Tensor:
    return torch.ones(1 << 28, device="cuda")


def device_ms(call: Callable[[], object], repeats: int = 15) -> float:
    """The median time between CUDA events around the call, with a cold L2."""
    call()
    call()
    times = []
    for _ in range(repeats):
        before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        # Reading 1 GiB evicts the operands, and keeps the GPU busy while the host queues the call.
        _ballast().sum()
        before.record()
        call()
        after.record()
        after.synchronize()
        times.append(before.elapsed_time(after))
    return statistics.median(times)


def host_us(call: Callable[[], object], repeats: int = 1000) -> float:
    call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    seconds = time.perf_counter() - start
    torch.cuda.synchronize()
    return seconds / repeats * 1e6
