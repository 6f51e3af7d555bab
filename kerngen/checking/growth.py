"""Whether a kernel's grid can outgrow the device, so that its blocks cannot count on running together."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from kerngen.checking.layouts import lay_out
from kerngen.device import Device
from kerngen.errors import KerngenError
from kerngen.spec.variant import Variant

_MAX_RESIDENT_BLOCKS = 32  # of one multiprocessor, on any card
_FACTORS = 1, 2**4, 2**8, 2**12, 2**16


def can_outgrow(
    variant: Variant, device: Device, scalars: Mapping[str, Any], sizes: Iterable[str], symbol: str
) -> bool:
    """Tries larger values of each of these sizes, and of all of them."""
    names = [name for name in sizes if name not in variant.specialised]
    for factor in _FACTORS:
        for grown in *([name] for name in names), names:
            with suppress(KerngenError):  # the variant refuses these sizes
                larger = {**scalars, **{name: scalars[name] * factor for name in grown}}
                launches = next(lay_out(variant, device, larger, ("dense",))).plan.launches
                grids = (math.prod(step.grid) for step in launches if step.entry.symbol == symbol)
                if max(grids, default=0) > _MAX_RESIDENT_BLOCKS * device.multiprocessors:
                    return True
    return False
