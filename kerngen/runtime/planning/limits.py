"""Whether a variant can run on a device at all, and how many of its blocks can run at once."""

from typing import NamedTuple

from kerngen.device import MAX_THREADS, MULTIPROCESSORS, Device
from kerngen.errors import LaunchLimitError, NotAcceptedError
from kerngen.spec.arithmetic import ceil_div
from kerngen.spec.expression import Expression
from kerngen.spec.interface import block_fits
from kerngen.spec.variant import Variant
from kerngen.symbolic import opaque

BLOCK_LIMIT = f"the limit of {MAX_THREADS} threads, and 64 along z"


class _Obstacle(NamedTuple):
    reason: str
    causes: list[Expression | None]
    kind: type[NotAcceptedError] = NotAcceptedError


def device_obstacle(variant: Variant, device: Device) -> str | None:
    """Why the variant cannot run on this device at all."""
    obstacle = _obstacle(variant, device)
    return obstacle.reason if obstacle else None


def require_device(variant: Variant, device: Device) -> None:
    if obstacle := _obstacle(variant, device):
        error = obstacle.kind(f"{variant.name} cannot run on {device.name}: {obstacle.reason}.")
        error.names = names_in(*obstacle.causes)
        raise error


def names_in(*expressions: Expression | None) -> frozenset[str]:
    return frozenset[str]().union(*(each.names for each in expressions if each))


@opaque
def resident_blocks(device: Device, threads: int, shared: int) -> int | None:
    """At most, since a kernel's registers may allow fewer. None if the device's limits are not known."""
    from kerngen.compiler.reports import occupancy

    if (limits := MULTIPROCESSORS.get(device.capability)) is None:
        return None
    warps = round(occupancy(limits, threads, 1, shared) * limits.warps)
    return warps // ceil_div(threads, 32) * device.multiprocessors


def _obstacle(variant: Variant, device: Device) -> _Obstacle | None:
    scope = {**variant.scope, "device": device}
    for reason, condition in variant.algorithm.requires.items():
        if not condition.holds(scope):
            return _Obstacle(reason, [condition])
    for entry in variant.interface.entries.values():
        kernel = entry.declaration
        if entry.block and not block_fits(entry.block):
            reason = f"a block of {entry.block} is past {BLOCK_LIMIT}"
            return _Obstacle(reason, [kernel.block, kernel.when], LaunchLimitError)
        if entry.cluster > 1 and device.capability < 90:
            reason = "a cluster of blocks needs a GPU of compute capability 9.0 or later"
            return _Obstacle(reason, [kernel.cluster, kernel.when])
        if entry.shared_bytes > (limit := device.shared_per_block):
            reason = f"{entry.shared_bytes:,} bytes of shared memory are past the limit of {limit:,}"
            return _Obstacle(reason, [*kernel.shared_expressions, kernel.when])
    return None
