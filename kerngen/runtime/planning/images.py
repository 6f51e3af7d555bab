"""How an array must lie in memory to be a 2-D texture."""

from kerngen.arrays.views import Layout, Shape
from kerngen.backends.protocol import Image
from kerngen.spec.arithmetic import round_up
from kerngen.spec.interface import Array
from kerngen.spec.sampling import Sampling

# Of a texture over pitched memory, on all CUDA devices.
_PITCH_ALIGNMENT = 32
_MAX_WIDTH, _MAX_HEIGHT, _MAX_PITCH = 131_072, 65_000, 2_097_120


def pitched_strides(array: Array, layout: Layout) -> Shape:
    if len(layout.shape) not in (2, 3):
        raise array.declaration.shape.place.error(
            "a 2-D texture has the shape [height, width], or [height, width, channels]."
        )
    texel = layout.item_size * max(_channels(layout), 1)
    pitch = round_up(max(layout.shape[1], 1) * texel, _PITCH_ALIGNMENT)
    return (pitch, texel, layout.item_size)[: len(layout.shape)]


def image_of(array: Array, sampling: Sampling, layout: Layout) -> Image:
    """For a layout that has those strides."""
    height, width = layout.shape[:2]
    return Image(
        width, height, pitched_strides(array, layout)[0], channels=_channels(layout), **sampling._asdict()
    )


def image_obstacle(image: Image) -> str | None:
    if image.channels not in (1, 2, 4):
        return "a texel has 1, 2 or 4 channels"
    if image.width > _MAX_WIDTH or image.height > _MAX_HEIGHT or image.pitch > _MAX_PITCH:
        row = f"{_MAX_WIDTH:,} texels and {_MAX_PITCH:,} bytes"
        return f"a 2-D texture has at most {_MAX_HEIGHT:,} rows, each of up to {row}"
    return None


def _channels(layout: Layout) -> int:
    return layout.shape[2] if len(layout.shape) == 3 else 1
