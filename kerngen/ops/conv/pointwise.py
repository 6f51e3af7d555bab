"""The plan of conv2d's pointwise algorithm."""

from collections.abc import Iterator
from typing import Any

from kerngen import ArrayPart


def steps(groups: int, x: ArrayPart, w: ArrayPart, bias: ArrayPart, y: ArrayPart) -> Iterator[dict[str, Any]]:
    """A product for each group of each image, straight from x into y."""
    (batch, _, height, width), maps, channels = x.shape, w.shape[0] // groups, w.shape[1]
    filters, (image_step, channel_step, *_) = w.reshape(groups, maps, channels).T, x.strides
    strides = x.itemsize, channel_step, channels * channel_step, image_step
    operands = {
        "a": x.as_strided((height * width, channels, groups, batch), strides),
        "b": filters.as_strided((*filters.shape, batch), (*filters.strides, 0)),
        "c": y.reshape(batch, groups, maps, height * width).T,
    }
    if bias.size:
        yield {"kernel": "spread"}
    batches = {name: operand[..., None, None] for name, operand in operands.items()}
    yield {"family": "gemm_batched", "alpha": 1, "beta": int(bias.size > 0), **batches}
