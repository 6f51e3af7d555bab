"""Special registers."""

import math
from typing import TYPE_CHECKING

from kerngen.backends.emulator.lowering.layout import LANES, Value

if TYPE_CHECKING:
    from kerngen.backends.emulator.lowering.emitter import Emitter

# In the order of Request::values in interpreter/state.h. The last two are the emulator's own.
LAUNCH_VALUES = (
    *("%ctaid.x", "%ctaid.y", "%ctaid.z", "%cluster_ctarank"),
    *("%ntid.x", "%ntid.y", "%ntid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"),
    *("%dynamic_smem_size", "%nsmid", "%envreg2", "%envreg1", "%arguments.low", "%arguments.high"),
)

_THREAD = ("%tid.x", "%tid.y", "%tid.z")
_PER_LANE = {
    "%laneid": [*range(LANES)],
    "%lanemask_eq": [1 << lane for lane in range(LANES)],
    "%lanemask_lt": [(1 << lane) - 1 for lane in range(LANES)],
    "%lanemask_le": [(2 << lane) - 1 for lane in range(LANES)],
    "%lanemask_ge": [-1 << lane for lane in range(LANES)],
    "%lanemask_gt": [-2 << lane for lane in range(LANES)],
}
_BY_CLUSTER = {
    "%clusterid": ("div_u32", "%ctaid"),
    "%nclusterid": ("div_u32", "%nctaid"),
    "%cluster_ctaid": ("rem_u32", "%ctaid"),
}


def special(e: "Emitter", name: str) -> Value:
    """Empty if there is none of that name."""
    stem, _, axis = name.partition(".")
    size = dict(zip("xyz", e.layout.cluster, strict=True)).get(axis)
    if name in _THREAD:
        return e.emit("thread_index", mode=_THREAD.index(name))
    if name in LAUNCH_VALUES:
        e.layout.uses_grid_workspace |= stem.startswith("%envreg")
        return e.emit("launch_value", mode=LAUNCH_VALUES.index(name))
    if name in _PER_LANE:
        return e.layout.per_lane(_PER_LANE[name])
    if size and stem in _BY_CLUSTER:
        operation, of = _BY_CLUSTER[stem]
        return e.emit(operation, special(e, f"{of}.{axis}"), e.constant(size))
    match name:
        case "%arguments":
            return special(e, "%arguments.low") + special(e, "%arguments.high")
        case "%warpid":
            return e.emit("shr_u32", e.emit("thread_index", mode=3), e.constant(5))
        case "%nwarpid":
            return e.constant(64)
        case "%smid":
            return e.emit("rem_u32", special(e, "%ctaid.x"), special(e, "%nsmid"))
        case "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo":
            return e.emit("clock", words=2)
        case "%cluster_nctarank":
            return e.constant(math.prod(e.layout.cluster))
        case "%is_explicit_cluster":
            return e.constant(-(e.layout.cluster != (1, 1, 1)))
        case "%reserved_smem_offset_0" | "%reserved_smem_offset_1":
            return e.constant(e.layout.reserved_address() + 64 * int(name[-1]))
    return e.constant(size) if size and stem == "%cluster_nctaid" else ()
