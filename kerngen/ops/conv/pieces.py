"""The plan of conv2d's im2col algorithm."""

from collections.abc import Iterator
from typing import Any

from kerngen import ArrayPart

# gemm's scratch grows with its operands, so larger filters would take a call past 1 GiB.
_MAX_PACKED_WEIGHTS = 2**23


def steps(
    is_unrolled: bool,
    pixels: int,
    piece: int,
    groups: int,
    group_maps: int,
    terms: int,
    x: ArrayPart,
    w: ArrayPart,
    bias: ArrayPart,
    y: ArrayPart,
    columns: ArrayPart,
    product: ArrayPart,
) -> Iterator[dict[str, Any]]:
    """For each piece of the batch's pixels: unroll, a gemm for each group, and place."""
    filters = w.reshape(groups, group_maps, terms)
    if is_unrolled:
        yield from _in_place(x, filters, bias, y)
        return
    pins = {"algorithm": "tiled"} if group_maps * terms > _MAX_PACKED_WEIGHTS else {}
    for first in range(0, pixels if group_maps else 0, max(piece, 1)):
        count = min(piece, pixels - first)
        windows = columns[: groups * terms * count].reshape(groups, terms, count)
        results = product[: groups * group_maps * count].reshape(groups, group_maps, count)
        yield {"kernel": "unroll", "first": first, "count": count}
        for group in range(groups):
            operands = {"a": windows[group].T, "b": filters[group].T, "c": results[group].T}
            yield {"family": "gemm", "alpha": 1, "beta": 0, **operands, **pins}
        yield {"kernel": "place", "first": first, "count": count}


def _in_place(x: ArrayPart, filters: ArrayPart, bias: ArrayPart, y: ArrayPart) -> Iterator[dict[str, Any]]:
    """A product for each group of each image, straight from x into y."""
    (groups, maps, channels), (batch, _, height, width) = filters.shape, x.shape
    image_step, channel_step, *_ = x.strides
    strides = x.itemsize, channel_step, channels * channel_step, image_step
    operands = {
        "a": x.as_strided((height * width, channels, groups, batch), strides),
        "b": filters.T.as_strided((channels, maps, groups, batch), (*filters.T.strides, 0)),
        "c": y.reshape(batch, groups, maps, height * width).T,
    }
    if bias.size:
        yield {"kernel": "spread"}
    batches = {name: operand[..., None, None] for name, operand in operands.items()}
    yield {"family": "gemm_batched", "alpha": 1, "beta": int(bias.size > 0), **batches}
