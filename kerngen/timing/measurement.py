"""What timing a variant on a problem gives, and its stored record."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from kerngen.checking.verdict import RESULTS_FORMAT
from kerngen.compiler.reports import occupancy, resources
from kerngen.compiler.symbols import binary_symbols
from kerngen.compiler.unit import Binary, Exports
from kerngen.device import MULTIPROCESSORS, Device
from kerngen.runtime.planning.plan import Plan
from kerngen.spec.variant import Variant


@dataclass(frozen=True)
class Measurement:
    status: str  # as in a sweep, or "unchecked" if it was only timed
    detail: str = ""
    sizes: Mapping[str, int] | None = None
    seconds: float | None = None
    bytes_per_second: float | None = None
    flops_per_second: float | None = None

    # Of the kernel that has most registers.
    registers: int | None = None
    occupancy: float | None = None
    spill_bytes: int | None = None

    def timed(
        self, seconds: float, variant: Variant, plan: Plan, scalars: Mapping[str, Any]
    ) -> "Measurement":
        layouts = {name: placement.layout for name, placement in plan.arrays.items()}
        moved = sum(
            layouts[name].size * layouts[name].item_size * (1 + (role == "inout"))
            for name, role in variant.definition.array_roles.items()
        )
        flops = variant.algorithm.flops and variant.algorithm.flops.integer({**variant.scope, **scalars})
        rates = (moved / seconds, flops / seconds if flops else None) if seconds else (None, None)
        return replace(self, seconds=seconds, bytes_per_second=rates[0], flops_per_second=rates[1])

    def with_resources(self, code: tuple[Binary, Exports], plan: Plan, device: Device) -> "Measurement":
        if device.emulated or not plan.launches:
            return self
        by_name, names = resources(code[0]), binary_symbols(*code)
        launches = [
            (by_name[names[step.entry.symbol]], math.prod(step.block), step.shared) for step in plan.launches
        ]
        used, threads, shared = max(launches, key=lambda launch: launch[0].registers)
        limits = MULTIPROCESSORS.get(device.capability)
        shared += used.static_shared_bytes
        share = limits and occupancy(limits, threads, used.registers, shared, used.barriers)
        return replace(self, registers=used.registers, occupancy=share or None, spill_bytes=used.spill_bytes)


def timing_records(results: Sequence[tuple[Variant, Measurement]], card: str) -> Iterator[dict[str, Any]]:
    """The fastest at each problem carries its source."""
    fastest: dict[str, Variant] = {}
    timed = (each for each in results if each[1].seconds)
    for variant, found in sorted(timed, key=lambda each: each[1].seconds or 0):
        fastest.setdefault(_problem(variant, found), variant)
    for variant, found in results:
        source = variant.source if fastest.get(_problem(variant, found)) == variant else None
        identity = {
            "name": variant.name,
            "family": variant.family,
            "params": variant.params,
            "axes": variant.axes,
        }
        yield {"format": RESULTS_FORMAT, **identity, **asdict(found), "device": card, "source": source}


def _problem(variant: Variant, found: Measurement) -> str:
    return repr((variant.family, variant.axes, found.sizes))
