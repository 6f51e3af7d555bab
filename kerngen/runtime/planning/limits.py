"""Whether a variant can run on a device at all."""

from kerngen.device import MAX_THREADS, Device
from kerngen.errors import LaunchLimitError, NotAcceptedError
from kerngen.spec.variant import Variant


def device_obstacle(variant: Variant, device: Device) -> str | None:
    """Why the variant cannot run on this device at all."""
    scope = {**variant.scope, "device": device}
    for reason, condition in variant.algorithm.requires.items():
        if not condition.holds(scope):
            return reason
    for entry in variant.interface.entries.values():
        if not entry.block_fits:
            return f"a block of {entry.block} is past the limit of {MAX_THREADS} threads, and 64 along z"
        if entry.cluster > 1 and device.capability < 90:
            return "a cluster of blocks needs a GPU of compute capability 9.0 or later"
        if entry.shared_bytes > device.shared_per_block:
            limit = device.shared_per_block
            return f"{entry.shared_bytes:,} bytes of shared memory are past the limit of {limit:,}"
    return None


def require_device(variant: Variant, device: Device) -> None:
    if obstacle := device_obstacle(variant, device):
        condition, entries = variant.algorithm.requires.get(obstacle), variant.interface.entries.values()
        kind = (
            NotAcceptedError if condition or all(entry.block_fits for entry in entries) else LaunchLimitError
        )
        error = kind(f"{variant.name} cannot run on {device.name}: {obstacle}.")
        error.names = condition.names if condition else None
        raise error
