"""Train a small complex-valued network twice: with kerngen's matmul, and with PyTorch's.

    python -m examples.complex_network [WIDTH SAMPLES STEPS]

It learns to undo a channel that mixes and distorts complex symbols.
Without a GPU it runs on the emulator, on CPU tensors, where the times mean nothing.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

import kerngen

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

LAYERS = 3


def train(matmul: Product, width: int, samples: int, steps: int, device: str) -> tuple[list[float], float]:
    """Returns the loss at each step, and the median seconds of a step."""
    generator = torch.Generator(device).manual_seed(0)

    def noise(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=torch.complex64, device=device, generator=generator)

    sent = noise(samples, width).sgn()
    received = saturate(sent + 0.5 * sent @ noise(width, width) / width**0.5)
    weights = [torch.nn.Parameter(0.1 * noise(width, width) / width**0.5) for _ in range(LAYERS)]
    optimiser = torch.optim.SGD(weights, lr=0.05)

    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        signal = received
        for weight in weights:
            signal = signal + tanh(matmul(signal, weight))
        loss = torch.view_as_real(signal - sent).square().sum() / samples
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item() / width)  # which waits for the GPU
        seconds.append(time.perf_counter() - start)
    return losses, statistics.median(seconds)


def saturate(signal: torch.Tensor) -> torch.Tensor:
    return signal / (1 + 0.2 * signal.abs())


def tanh(signal: torch.Tensor) -> torch.Tensor:
    """Of the real and the imaginary part, each by itself."""
    return torch.view_as_complex(torch.view_as_real(signal).tanh())


def main() -> None:
    has_gpu = not kerngen.Registry().device.emulated
    sizes = map(int, sys.argv[1:]) if sys.argv[1:] else (4096, 8192, 30) if has_gpu else (16, 64, 30)
    arguments = *sizes, "cuda" if has_gpu else "cpu"
    (ours, our_seconds), (theirs, their_seconds) = (
        train(matmul, *arguments) for matmul in (kerngen.torch.matmul, torch.matmul)
    )

    print("step   kerngen   PyTorch")
    for step in range(0, len(ours), max(len(ours) // 10, 1)):
        print(f"{step:4} {ours[step]:9.6f} {theirs[step]:9.6f}")
    difference = max(abs(one / other - 1) for one, other in zip(ours, theirs, strict=True))
    print(
        f"The loss fell from {ours[0]:.4f} to {ours[-1]:.4f}. The curves differ by {difference:.1e} at most."
    )
    if has_gpu:
        print(f"A step takes {1e3 * our_seconds:.1f} ms, and with PyTorch's {1e3 * their_seconds:.1f} ms.")


if __name__ == "__main__":
    main()
