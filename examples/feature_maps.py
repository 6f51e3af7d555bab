"""The forward pass of a small network, checked in float64, and a picture of its feature maps.

    python -m examples.feature_maps [PICTURE.png]

The filters are built from formulas, so that each map has a plain meaning. The picture needs Matplotlib.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import kerngen

DIRECTIONS = 8


def shapes(side: int = 128) -> Any:
    """One image with one channel: a disc, a square, a triangle and some stripes."""
    y, x = np.mgrid[:side, :side] / side
    disc = np.hypot(x - 0.28, y - 0.28) < 0.18
    square = np.maximum(abs(x - 0.73), abs(y - 0.28)) < 0.15
    triangle = (y < 0.86) & (abs(x - 0.28) < y - 0.64)
    stripes = (np.hypot(x - 0.73, y - 0.74) < 0.18) * (0.5 + 0.5 * np.sin(50 * (x + y)))
    return ((disc | square | triangle) + stripes)[None, None]


def layers() -> dict[str, dict[str, Any]]:
    """The arguments of each convolution. A rectifier follows every one."""
    y, x = np.mgrid[-3:4, -3:4]
    angles = 2 * np.pi * np.arange(DIRECTIONS)[:, None, None, None] / DIRECTIONS
    bell = np.exp(-(x**2 + y**2) / 4.5)
    slopes = (x * np.cos(angles) + y * np.sin(angles)) * bell
    slopes /= np.maximum(slopes, 0).sum((2, 3), keepdims=True)

    # Each direction competes with its two neighbours, so an edge stays only in the map that fits it best.
    same = np.eye(DIRECTIONS)
    rivals = same - 0.7 * (np.roll(same, 1, 1) + np.roll(same, -1, 1))
    return {
        "edges\n7x7": {"w": slopes, "bias": np.full(DIRECTIONS, -0.3), "padding": "same"},
        "pooled\n7x7 depthwise,\nstride 2": {
            "w": np.broadcast_to(bell / bell[3].sum(), (DIRECTIONS, 1, 7, 7)),
            **{"stride": 2, "padding": 3, "groups": DIRECTIONS},
        },
        "sharpened\n3x3": {
            "w": rivals[:, :, None, None] * np.full((3, 3), 1 / 9),
            **{"bias": np.full(DIRECTIONS, -0.05), "padding": 1},
        },
    }


def forward(image: Any, dtype: str) -> dict[str, Any]:
    maps, x = {}, image.astype(dtype)
    for name, layer in layers().items():
        arguments = {key: v.astype(dtype) if isinstance(v, np.ndarray) else v for key, v in layer.items()}
        x = maps[name] = np.maximum(kerngen.conv2d(x, **arguments), 0)
    return maps


def draw(image: Any, maps: dict[str, Any], file: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    grid = figure.add_gridspec(len(maps), DIRECTIONS + 3)
    source = figure.add_subplot(grid[:, :2], title="input", xticks=[], yticks=[])
    source.imshow(image[0, 0], cmap="gray")
    for row, (name, values) in enumerate(maps.items()):
        label = figure.add_subplot(grid[row, 2])
        label.text(1, 0.5, name, ha="right", va="center", fontsize=9)
        label.set_axis_off()
        for column, one in enumerate(values[0]):
            figure.add_subplot(grid[row, column + 3], xticks=[], yticks=[]).imshow(
                one, "magma", vmin=0, vmax=values.max()
            )
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=100)


def main() -> None:
    file, image = Path(sys.argv[1] if sys.argv[1:] else "build/feature_maps.png"), shapes()
    maps, exact = forward(image, "float32"), forward(image, "float64")
    for name, values in maps.items():
        error = np.linalg.norm(values - exact[name]) / np.linalg.norm(exact[name])
        print(f"{name.split()[0]:9} {values.shape}, relative error {error:.1e}")
        if not error < 1e-5:
            sys.exit("That is too far from float64.")
    draw(image, maps, file)
    print(f"Wrote {file}")


if __name__ == "__main__":
    main()
