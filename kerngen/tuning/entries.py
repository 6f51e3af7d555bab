"""What to tune: a call, or a choice of variants at some sizes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import and_

from kerngen.device import Device
from kerngen.errors import ArgumentError
from kerngen.runtime.call import Call
from kerngen.runtime.candidates import Request
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.spec.walk import allowed
from kerngen.sweep.problems import require_sizes, size_names
from kerngen.tuning.contest import Entry
from kerngen.tuning.workloads import copied_workload, seeded_workload, usual_scalars


def call_entries(matrix: Matrix, request: Request, call: Call, _: Device) -> list[Entry]:
    sample = next(allowed(matrix.walk(request.family, request.pins)))
    return [Entry(request.family, request.pins, copied_workload(sample, request, call))]


def sized_entries(
    variants: Sequence[Variant], problems: Iterable[Mapping[str, int]], seed: int, device: Device
) -> list[Entry]:
    """One for each problem, at each combination of axes among the variants."""
    groups: dict[object, list[Variant]] = {}
    for variant in variants:
        groups.setdefault((variant.family, *variant.axes.values()), []).append(variant)

    entries: dict[str, Entry] = {}
    problems = list(problems)
    for group in groups.values():
        sample, usual, members = group[0], usual_scalars(group, device, seed), set(group)
        pins = dict(reduce(and_, (set(variant.params.items()) for variant in group)))
        for sizes in problems or [{}]:
            require_sizes([sample], sizes)
            if missing := [name for name in size_names(sample) if name not in sizes]:
                example = ",".join(f"{name}=1024" for name in size_names(sample))
                raise ArgumentError(
                    f"Give {missing[0]} too: each problem needs every size, as in --size {example}."
                )
            workload = seeded_workload(sample, {**usual, **sizes}, device, seed)
            entries[workload.key] = Entry(sample.definition, pins, workload, members)
    return list(entries.values())
