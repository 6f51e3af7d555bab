"""conv2d and im2col on the GPU, beside PyTorch with autotuned cuDNN and no TF32."""

import math
import random
import statistics
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch.nn import functional

import kerngen
from benchmarks import Row
from benchmarks.gemm import against
from benchmarks.timing import device_ms, host_us
from kerngen.operations import default_registry


class Layer(NamedTuple):
    batch: int
    channels: int
    side: int
    maps: int
    taps: int
    stride: int = 1
    padding: int = 0
    groups: int = 1
    dilation: int = 1


# Each with the ratio to cuDNN that it must reach.
LISTED = {
    "lenet-1": (Layer(10000, 1, 86, 4, 7), 6),
    "lenet-2": (Layer(10000, 4, 40, 16, 7), 2.5),
    "stem": (Layer(64, 3, 224, 64, 7, 2, 3), 1.4),
    "res-56": (Layer(64, 64, 56, 64, 3, 1, 1), 1.0),
    "res-14": (Layer(64, 256, 14, 256, 3, 1, 1), 1.0),
    "point": (Layer(64, 256, 56, 64, 1), 1.0),
}
OTHERS = {
    "5x5": Layer(64, 32, 56, 64, 5, 1, 2),
    "5x5, narrow": Layer(256, 6, 28, 16, 5),
    "5x5, 128 channels": Layer(64, 128, 28, 128, 5, 1, 2),
    "5x5, wide": Layer(32, 96, 27, 256, 5, 1, 2),
    "5x5, wide, larger batch": Layer(128, 96, 27, 256, 5, 1, 2),
    "5x5, small images": Layer(64, 64, 28, 64, 5, 1, 2),
    "5x5, 256 channels": Layer(64, 256, 28, 256, 5, 1, 2),
    "strided": Layer(64, 64, 56, 128, 3, 2, 1),
    "strided 1x1": Layer(64, 256, 56, 512, 1, 2),
    "128 channels": Layer(64, 128, 28, 128, 3, 1, 1),
    "depthwise": Layer(64, 128, 56, 128, 3, 1, 1, 128),
    "depthwise, strided": Layer(64, 96, 112, 96, 3, 2, 1, 96),
    "depthwise 7x7": Layer(64, 384, 14, 384, 7, 1, 3, 384),
    "one image": Layer(1, 1, 4096, 1, 7, 1, 3),
    "one image, 31x31": Layer(1, 1, 2048, 1, 31, 1, 15),
    "grouped": Layer(64, 128, 56, 128, 3, 1, 1, 32),
    "dilated": Layer(8, 256, 33, 256, 3, 1, 6, 1, 6),
    "patches": Layer(64, 3, 224, 768, 16, 16),
    "batch of one": Layer(1, 64, 56, 64, 3, 1, 1),
}
# The batch, the channels, the image's side, the filter's, and the stride.
DEPTHWISE = [
    (32, 8, 112, 3, 1),
    (32, 16, 112, 3, 1),
    (32, 32, 112, 3, 1),
    (32, 96, 112, 3, 2),
    (32, 144, 56, 3, 1),
    (32, 240, 28, 5, 1),
    (64, 384, 14, 7, 1),
    (16, 96, 56, 7, 1),
    (64, 672, 14, 5, 2),
    (64, 960, 7, 3, 1),
    (1, 144, 56, 3, 1),
    (1, 960, 7, 3, 1),
]


def compare(layer: Layer, dtype: torch.dtype = torch.float32, algorithm: str | None = None) -> Row:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    batch, channels, side, maps, taps, stride, padding, groups, dilation = layer
    x = torch.randn(batch, channels, side, side, dtype=dtype, device="cuda")
    w = torch.randn(maps, channels // groups, taps, taps, dtype=dtype, device="cuda")
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    pins = {"algorithm": algorithm} if algorithm else {}
    ours, peer = (
        partial(kerngen.conv2d, x, w, **options, variant=pins),
        partial(functional.conv2d, x, w, **options),
    )
    ms, peer_ms = device_ms(ours), device_ms(peer, 7)

    with torch.backends.cudnn.flags(enabled=False):
        exact = functional.conv2d(x[-2:].double(), w.double(), **options)
    error, peer_error = (((call()[-2:] - exact).norm() / exact.norm()).item() for call in (ours, peer))
    sizes = {"stride": stride, "pad": padding, "dilation": dilation}
    per_axis = {f"{name}_{axis}": value for name, value in sizes.items() for axis in "yx"}
    return {
        "variant": default_registry()
        .select("conv2d", x=x, w=w, groups=groups, **per_axis, **pins)
        .variant.name,
        "ms": ms,
        "tflops": 2 * batch * exact[0].numel() * w[0].numel() / ms / 1e9,
        "peer_ms": peer_ms,
        "ratio": peer_ms / ms,
        "error": error,
        "peer_error": peer_error,
    }


def layers() -> Iterator[Row]:
    for name, (layer, bar) in LISTED.items():
        yield {"layer": name} | against(bar, compare(layer))
    for name, layer in OTHERS.items():
        yield {"layer": name} | against(0.9, compare(layer))


def other_ways() -> Iterator[Row]:
    for algorithm in "blocked", "im2col", "tiled", "direct":
        yield {"layer": "res-56"} | compare(LISTED["res-56"][0], algorithm=algorithm)
    for name in "lenet-2", "res-56", "res-14", "point":
        yield {"layer": name} | compare(LISTED[name][0], torch.float64)

    x = torch.randn(64, 64, 56, 56, device="cuda")
    ms, peer_ms = (
        device_ms(partial(unfold, x, 3, padding=1)) for unfold in (kerngen.im2col, functional.unfold)
    )
    yield {"layer": "im2col of res-56", "ms": ms, "peer_ms": peer_ms, "ratio": peer_ms / ms}
    for channels in 1, 64:
        small, w = x[:1, :channels, :8, :8].contiguous(), torch.randn(64, channels, 3, 3, device="cuda")
        us, peer_us = (
            host_us(partial(convolve, small, w)) for convolve in (kerngen.conv2d, functional.conv2d)
        )
        yield {"layer": f"host time, {channels} channel(s)", "us": us, "peer_us": peer_us}


def random_layer(rng: random.Random) -> Layer:
    """Its sizes are log-uniform, and it has 2^20 to 2^34 multiplications."""

    def size(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        taps, stride, groups = (
            rng.choice([1, 1, 3, 3, 3, 5]),
            rng.choice([1, 1, 1, 2]),
            rng.choice([1] * 6 + [2, 8]),
        )
        batch, channels, side, maps = size(1, 128), size(3, 1024), size(4, 224), size(4, 1024)
        work = batch * groups * maps * (side // stride) ** 2 * channels * taps**2
        if 2**20 <= work <= 2**34 and batch * groups * max(channels, maps) * side**2 <= 2**27:
            return Layer(batch, groups * channels, side, groups * maps, taps, stride, taps // 2, groups)


def double(seed: int = 0, count: int = 40) -> Iterator[Row]:
    rng, ratios = random.Random(seed), []
    for layer in [random_layer(rng) for _ in range(count)]:
        yield (row := {"layer": " ".join(map(str, layer))} | compare(layer, torch.float64))
        ratios.append(row["ratio"])
    yield {"geometric_mean": statistics.geometric_mean(ratios), "worst": min(ratios), "best": max(ratios)}


def channels_last() -> Iterator[Row]:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    for batch, channels, side, taps, stride in DEPTHWISE:
        x, w = (
            torch.randn(shape, device="cuda").contiguous(memory_format=torch.channels_last)
            for shape in ((batch, channels, side, side), (channels, 1, taps, taps))
        )
        options = {"stride": stride, "padding": taps // 2, "groups": channels}
        ms, peer_ms = (
            device_ms(partial(each, x, w, **options)) for each in (kerngen.conv2d, functional.conv2d)
        )
        layer = f"{batch} x {channels} x {side}, {taps} taps, stride {stride}"
        yield {"layer": layer, "ms": ms, "peer_ms": peer_ms, "ratio": peer_ms / ms}


SECTIONS = {
    "conv_channels_last": channels_last,
    "conv": layers,
    "conv_double": double,
    "conv_others": other_ways,
}
