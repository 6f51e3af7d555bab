"""The copy of a device view to a dense array, beside PyTorch's."""

from collections.abc import Iterator
from functools import partial

import torch

import kerngen
from benchmarks import Row
from benchmarks.timing import device_ms

# The shape in memory, and the order of the view's axes.
VIEWS = {
    "channels last, 3": ((64, 512, 512, 3), (0, 3, 1, 2)),
    "channels last, 6": ((32, 512, 512, 6), (0, 3, 1, 2)),
    "channels first, 3": ((64, 3, 512, 512), (0, 2, 3, 1)),
    "channels last, 64": ((64, 112, 112, 64), (0, 3, 1, 2)),
    "channels last, 1024": ((256, 14, 14, 1024), (0, 3, 1, 2)),
    "transpose": ((8191, 8193), (1, 0)),
    "outer axes swapped": ((256, 256, 1024), (1, 0, 2)),
    "small matrices transposed": ((2**20, 8, 8), (0, 2, 1)),
}


@kerngen.operation(arrays=["x"])
def dense(recorder: kerngen.Recorder, x: kerngen.ArrayPart) -> kerngen.ArrayPart:
    return recorder.copy(x)


def copies() -> Iterator[Row]:
    for dtype in torch.uint8, torch.float16, torch.float32, torch.complex64, torch.complex128:
        for name, (shape, axes) in VIEWS.items():
            x = torch.rand(shape, device="cuda").mul_(255).to(dtype).permute(axes)
            ms, peer_ms = device_ms(partial(dense, x)), device_ms(x.contiguous)
            yield {
                "view": name,
                "dtype": str(dtype),
                "gb_per_s": 2 * x.nbytes / ms / 1e6,
                "ratio": peer_ms / ms,
                "is_equal": torch.equal(dense(x), x),
            }
