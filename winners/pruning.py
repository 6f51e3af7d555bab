"""Keep only the records that gain on the `prefers` rules."""

import math
from collections.abc import Iterable

from kerngen import Matrix
from kerngen.device import Device
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.selection.candidates import dense_problem, read_query
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.selection.winners import WinnerRecord

LEAST_GAIN = 1.03


def gaining(records: Iterable[WinnerRecord], matrix: Matrix, device: Device) -> list[WinnerRecord]:
    return [record for record in records if _gain(record, matrix, device) >= LEAST_GAIN]


def _gain(record: WinnerRecord, matrix: Matrix, device: Device) -> float:
    """The least that the rules' choice can have taken, over the winner's time.

    A ranking has the fastest variant with each value of a tunable, unless that one is far behind.
    """
    sample = matrix.get(record.family, **record.axes)
    query = read_query(matrix, sample.definition, record.axes, dense_problem(sample, record.sizes, device))
    usual, best = Selector(matrix, Compiling(None)).choose(query).variant.tunables, record.ranking[0]
    times = [best.microseconds, *(each.microseconds for each in record.ranking if each.tunables == usual)]
    for name, value in usual.items():
        alike = [each.microseconds for each in record.ranking if each.tunables.get(name) == value]
        times.append(min(alike, default=math.inf if name in best.tunables else 0))
    return max(times) / best.microseconds
