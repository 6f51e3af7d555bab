"""Seeded convolution layers, and what they should give."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import whole


def windows(x, window, stride=1, padding=0, dilation=1):
    """As (batch, channels, rows, columns, filter's height, filter's width)."""
    stride, dilation = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    span = dilation * (np.array(window) - 1) + 1
    if isinstance(padding, str):
        margins = [((side - 1) // 2, side // 2) if padding == "same" else (0, 0) for side in span]
    else:
        margins = [(pad, pad) for pad in np.broadcast_to(padding, 2)]
    every = sliding_window_view(np.pad(x, [(0, 0), (0, 0), *margins]), tuple(span), (2, 3))
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolved(x, w, bias=None, groups=1, **options):
    seen = np.split(windows(x.astype(float), w.shape[2:], **options), groups, 1)
    with np.errstate(invalid="ignore"):
        parts = [
            np.einsum("nlrcij,mlij->nmrc", own, filters)
            for own, filters in zip(seen, np.split(w.astype(float), groups), strict=True)
        ]
        return np.concatenate(parts, 1) + (0 if bias is None else bias[:, None, None])


def random_layer(seed, dtype="float32", least_channels=1, scale=1):
    """x, w, bias and the options. The values are small whole numbers, so every order of summing is exact."""
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high, 2, endpoint=True).tolist())

    window, dilation = pair(1, 5), pair(1, rng.choice([1, 3]))
    options = {"stride": pair(1, rng.choice([1, 3])), "padding": pair(0, 3), "dilation": dilation}
    if rng.random() < 0.3:
        options |= {"stride": 1, "padding": str(rng.choice(["same", "valid"]))}
    groups = int(rng.choice([1, 1, 2, 3]))
    channels, maps = rng.integers(least_channels, least_channels + 5 * scale), rng.integers(1, 8 * scale)
    image = [
        step * (taps - 1) + more
        for step, taps, more in zip(dilation, window, pair(1, 7 * scale), strict=True)
    ]
    x = whole(rng.integers(1, 4), groups * channels, *image, dtype=dtype, seed=seed)
    w = whole(groups * maps, channels, *window, dtype=dtype, seed=seed)
    return x, w, whole(len(w), dtype=dtype) if rng.random() < 0.6 else None, options | {"groups": groups}


def unless_refused(registry, pins, dtype="float32"):
    """Why a test of these pins cannot run, if it cannot."""
    if pins and pins.get("algorithm") == "implicit":
        if registry.device.capability != 90:
            return "needs a Hopper GPU"
        if dtype != "float32":
            return "the implicit product is for float32"
    return None
