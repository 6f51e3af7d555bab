"""The plan of conv2d's im2col algorithm."""

from collections.abc import Iterator
from typing import Any

from kerngen import ArrayPart

# gemm's scratch grows with its operands, so larger filters would take a call past 1 GiB.
_MAX_PACKED_WEIGHTS = 2**23


def steps(
    pixels: int,
    piece: int,
    groups: int,
    group_maps: int,
    terms: int,
    w: ArrayPart,
    columns: ArrayPart,
    product: ArrayPart,
) -> Iterator[dict[str, Any]]:
    """For each piece of the batch's pixels: unroll, a gemm for each group, and place."""
    filters = w.reshape(groups, group_maps, terms)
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
