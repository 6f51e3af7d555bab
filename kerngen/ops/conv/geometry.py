"""Read PyTorch's ways of giving a window's size, stride, padding and dilation."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerngen import ArgumentError

Pair = tuple[int, int]


class Shapes(NamedTuple):
    """Worded only for an error, since an operation that words its sizes cannot be traced."""

    x: Sequence[int]
    wording: str = ""
    other: Sequence[int] = ()

    def __str__(self) -> str:
        return f"x of shape {self.x}{self.wording.format(self.other)}"


def read_pair(name: str, value: Any, least: int, shapes: Shapes) -> Pair:
    """One whole number for both axes, or one for each."""
    try:
        given = list(value) if isinstance(value, list | tuple) or np.ndim(value) == 1 else [value]
        numbers = [operator.index(each) for each in given]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (1, 2):
        words = ', "same" or "valid"' if name == "padding" else ""
        raise ArgumentError(f"{name} must be a whole number or a pair of them{words}, not {value!r}.")
    if min(numbers) < least:
        raise ArgumentError(f"{name} must be {least} or more, not {value!r}, for {shapes}.")
    return numbers[0], numbers[-1]


def window_sizes(
    image: Sequence[int], window: Sequence[int], stride: Any, padding: Any, dilation: Any, shapes: Shapes
) -> dict[str, int]:
    """As the families name them."""
    strides, dilations = read_pair("stride", stride, 1, shapes), read_pair("dilation", dilation, 1, shapes)
    spans = [step * (taps - 1) + 1 for step, taps in zip(dilations, window, strict=True)]
    word = padding.lower() if isinstance(padding, str) else None
    if word == "same":
        if strides != (1, 1):
            raise ArgumentError(f'padding="same" needs a stride of 1, not {stride!r}, for {shapes}.')
        margins = [span - 1 for span in spans]  # an odd one has more below and on the right
    else:
        margins = [2 * pad for pad in read_pair("padding", 0 if word == "valid" else padding, 0, shapes)]

    padded = [side + margin for side, margin in zip(image, margins, strict=True)]
    if spans[0] > padded[0] or spans[1] > padded[1]:
        raise ArgumentError(
            f"The filter covers {spans[0]} x {spans[1]} pixels, but the padded image has only "
            f"{padded[0]} x {padded[1]}, for {shapes}. Pad more, or use a smaller filter or dilation."
        )
    sizes: dict[str, int] = {}
    for at, (axis, side) in enumerate([("y", "height"), ("x", "width")]):
        sizes |= {
            f"filter_{side}": window[at],
            f"stride_{axis}": strides[at],
            f"pad_{axis}": margins[at] // 2,
            f"dilation_{axis}": dilations[at],
            f"out_{side}": (padded[at] - spans[at]) // strides[at] + 1,
        }
    return sizes
