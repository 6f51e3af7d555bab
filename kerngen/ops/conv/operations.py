"""conv2d and im2col, with the meanings of PyTorch's conv2d and unfold."""

import numbers
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kerngen import ArgumentError, ArrayPart, Recorder, VariantError, operation
from kerngen.ops.common import Pinned, read_pins, require_one_dtype
from kerngen.ops.conv.geometry import Shapes, read_pair, window_sizes

PerAxis = int | Sequence[int]

_FEWEST_CHANNELS_LAST = 8  # a warp of `depthwise` has room for 32


@operation(arrays=["x", "w", "bias"])
def conv2d(
    recorder: Recorder,
    x: ArrayPart,
    w: ArrayPart,
    bias: ArrayPart | None = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    variant: Pinned = None,
) -> ArrayPart:
    """Cross-correlates x (batch, channels, height, width) with w (maps, channels / groups, height, width).

    One image may come without the batch's axis. `padding` may also be "same" or "valid".
    """
    images = _batched(x)
    require_one_dtype(recorder, "conv2d", x=x, w=w, bias=bias)
    shapes = Shapes(x.shape, " and w of shape {}", w.shape)
    count = _read_groups(groups, x.shape[-3], w.shape, shapes)
    if bias and bias.shape != w.shape[:1]:
        raise ArgumentError(f"bias has shape {bias.shape}, but needs {w.shape[:1]} for {shapes}.")
    sizes = window_sizes(x.shape[-2:], w.shape[2:], stride, padding, dilation, shapes)
    pins = read_pins(recorder, "conv2d", variant, **sizes, groups=count, group_channels=w.shape[1])

    y = recorder.empty((*x.shape[:-3], w.shape[0], sizes["out_height"], sizes["out_width"]), x.dtype)
    arrays = {"x": images, "w": w, "bias": bias, "y": y if x.ndim == 4 else y[None]}
    if variant is None and _suits_depthwise(recorder, images, count):
        # It may refuse the filter, be missing from a bundle, or be a user's own family of that name.
        with suppress(ArgumentError, VariantError):
            recorder.call("depthwise", **arrays, **sizes)
            return y
    recorder.call("conv2d", **arrays, **pins)
    return y


@operation(arrays=["x"])
def im2col(
    recorder: Recorder,
    x: ArrayPart,
    kernel_size: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    variant: Pinned = None,
) -> ArrayPart:
    """The windows of x (batch, channels, height, width), as (batch, channels times taps, windows)."""
    images = _batched(x)
    require_one_dtype(recorder, "im2col", x=x)
    window = read_pair("kernel_size", kernel_size, 1, Shapes(x.shape))
    shapes = Shapes(x.shape, " and a kernel_size of {}", window)
    sizes = window_sizes(x.shape[-2:], window, stride, padding, dilation, shapes)
    pins = read_pins(recorder, "im2col", variant, **sizes)

    rows, windows = x.shape[-3] * window[0] * window[1], sizes["out_height"] * sizes["out_width"]
    columns = recorder.empty((*x.shape[:-3], rows, windows), x.dtype)
    recorder.call("im2col", x=images, columns=columns if x.ndim == 4 else columns[None], **pins)
    return columns


def _suits_depthwise(recorder: Recorder, images: ArrayPart, groups: int) -> bool:
    """The family conv2d would copy channels-last images, which takes as long as a depthwise layer."""
    is_depthwise = groups == images.shape[1] >= _FEWEST_CHANNELS_LAST
    is_channels_last = is_depthwise and images.is_unit(1) and not images.is_unit(3)
    return is_channels_last and "depthwise" in recorder.matrix.families


def _batched(x: ArrayPart) -> ArrayPart:
    if x.ndim not in (3, 4):
        raise ArgumentError(
            f"x has shape {x.shape}, but must be (batch, channels, height, width), or one image "
            "as (channels, height, width)."
        )
    return x if x.ndim == 4 else x[None]


def _read_groups(groups: Any, channels: int, filter_shape: tuple[int, ...], shapes: Shapes) -> int:
    if len(filter_shape) != 4 or 0 in filter_shape[2:]:
        raise ArgumentError(
            f"w must be (maps, channels / groups, height, width), with a tap or more, for {shapes}."
        )
    if not isinstance(groups, numbers.Integral) or (count := int(groups)) < 1:
        raise ArgumentError(f"groups must be a whole number, 1 or more, not {groups!r}, for {shapes}.")
    for name, total in ("channels", channels), ("maps", filter_shape[0]):
        if total % count:
            raise ArgumentError(f"The {total} {name} do not divide into {count} groups, for {shapes}.")
    if channels != count * filter_shape[1]:
        taken = f"w in {count} group(s) takes {count * filter_shape[1]}"
        raise ArgumentError(f"x has {channels} channels, but {taken}, for {shapes}.")
    return count
