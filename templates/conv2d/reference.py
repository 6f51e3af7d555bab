"""What the families conv2d, depthwise and im2col compute, in NumPy, and inputs for their sweeps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def reference(
    x: NDArray[Any], w: NDArray[Any], bias: NDArray[Any] | None, groups: int, **sizes: Any
) -> NDArray[Any]:
    """In double precision. Padding counts as zeros, so it turns an infinite weight into NaN."""
    (batch, _, _, _), (maps, channels, height, width) = x.shape, w.shape
    area = sizes["out_height"] * sizes["out_width"]
    filters = w.astype(np.float64).reshape(groups, maps // groups, channels, height * width)
    y = np.zeros((batch, groups, maps // groups, area))
    for tap, values in enumerate(_under_each_tap(x.astype(np.float64), sizes)):
        y += np.ascontiguousarray(filters[..., tap]) @ values.reshape(batch, groups, channels, area)
    y = y.reshape(batch, maps, sizes["out_height"], sizes["out_width"])
    return y if bias is None else y + bias[:, None, None]


def depthwise(x: NDArray[Any], w: NDArray[Any], bias: NDArray[Any] | None, **sizes: Any) -> NDArray[Any]:
    return reference(x, w, bias, x.shape[1], **sizes)


def unrolled(x: NDArray[Any], **sizes: Any) -> NDArray[Any]:
    taps = list(_under_each_tap(x, sizes))
    return np.stack(taps, 2).reshape(len(x), x.shape[1] * len(taps), sizes["out_height"] * sizes["out_width"])


def with_outliers(x: NDArray[Any], w: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Inputs that trip the guard: all over the first image, and for one map at one corner of the last."""
    x[0, 0] *= 2.0**40
    w[: len(w) // 2, 0] = 0
    x[-1, -1, -1, -1] *= 2.0**20
    w[-1, -1] = 0
    return {"x": x, "w": w}


def _under_each_tap(x: NDArray[Any], sizes: dict[str, Any]) -> Iterator[NDArray[Any]]:
    """The value that each result's window has there."""

    def places(axis: str, side: str, tap: int) -> NDArray[Any]:
        at = np.arange(sizes[f"out_{side}"]) * sizes[f"stride_{axis}"] - sizes[f"pad_{axis}"]
        return np.clip(at + tap * sizes[f"dilation_{axis}"], -1, sizes[f"in_{side}"])  # type: ignore[no-any-return]

    # One row and one column of zeros stand for all the padding, on either side.
    padded = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)])
    for i in range(sizes["filter_height"]):
        rows = padded.take(places("y", "height", i), 2)
        for j in range(sizes["filter_width"]):
            yield rows.take(places("x", "width", j), 3)
