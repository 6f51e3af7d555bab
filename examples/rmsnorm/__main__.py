"""Sweep the fused RMSNorm, tune it, and call it from PyTorch beside PyTorch's own.

    python -m examples.rmsnorm [ROWS WIDTH]

Without a GPU it runs on the emulator, on CPU tensors, and nothing is tuned or timed.
"""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import kerngen

EPS = 1e-6


def gpu_seconds(work: Callable[[], Any]) -> float:
    """The median of 50 runs, each after L2 has been flushed. The flush also hides the host's time."""
    flush, events = torch.zeros(2**27, device="cuda"), []
    for _ in range(50):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        flush.sum()
        start.record()
        work()
        end.record()
        events.append((start, end))
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in events)) / 1e3


def main() -> None:
    registry = kerngen.Registry(Path(__file__).parent)
    has_gpu = not registry.device.emulated
    rows, width = map(int, sys.argv[1:]) if sys.argv[1:] else (8192 if has_gpu else 4, 4096)
    device = "cuda" if has_gpu else "cpu"
    torch.manual_seed(0)
    x, residual = (torch.randn(rows, width, dtype=torch.bfloat16, device=device) for _ in range(2))
    weight = torch.randn(width, dtype=torch.bfloat16, device=device)
    arguments = {"x": x, "residual": residual, "weight": weight, "eps": EPS}

    # The emulator is slow, so it checks only the variant that will run.
    report = registry.sweep(None if has_gpu else registry.select("rmsnorm", **arguments).variant.name)
    print(report)
    if not report.ok:
        sys.exit(1)
    if has_gpu:
        print(registry.tune("rmsnorm", arguments, timeout=120))

    def fused() -> Any:
        return registry.call("rmsnorm", **arguments)

    def separate() -> Any:
        h = x + residual
        return torch.nn.functional.rms_norm(h, [width], weight, EPS), h

    (y, h), (torch_y, torch_h) = fused(), separate()
    assert torch.equal(h, torch_h)
    torch.testing.assert_close(y, torch_y)
    name = registry.select("rmsnorm", **arguments).variant.name
    print(
        f"{name} agrees with PyTorch on {rows} x {width}: {(y == torch_y).float().mean():.3%} of y is equal."
    )

    if has_gpu:
        ours, theirs = gpu_seconds(fused), gpu_seconds(separate)
        print(f"fused           {1e6 * ours:8.1f} µs, {4 * x.nbytes / ours / 1e9:,.0f} GB/s")
        print(f"add + rms_norm  {1e6 * theirs:8.1f} µs, {theirs / ours:.2f} times as long")


if __name__ == "__main__":
    main()
