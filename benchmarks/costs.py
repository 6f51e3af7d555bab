"""Time each of gemm's rules with a cost on many shapes, and fit the constants of its estimate to those times.

python -m benchmarks costs && python -m benchmarks.costs
"""

import json
import math
import random
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import kerngen
from benchmarks import Row
from kerngen.device import Device
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.family import ArrayFacts, Preference

GIVEN = "tile", "jobs", "cuts"  # which describe a kernel, and are not fitted
SLOWEST = 3  # times the best time. A rule whose estimate is past that is not timed


def problems() -> Iterator[tuple[int, int, int, int]]:
    """m, n, k and the number of matrices. None is among the shapes that the estimate is judged on."""
    source = random.Random(2)

    def drawn(*ranges: tuple[float, float]) -> list[int]:
        return [int(2 ** source.uniform(*each)) for each in ranges]

    for _ in range(110):
        yield *drawn((3, 13), (3, 13), (3, 13)), 1
    for size in 96, 192, 320, 448, 576, 704, 896, 1280, 1792:
        yield size, size, size, 1
    for _ in range(20):  # large ones, where `residues` takes over
        yield *drawn((9, 13), (9, 13), (9, 13)), 1
    for at in range(120):
        is_batch = at % 3 == 0
        sizes = drawn(*[(3, 10)] * 3, (1, 14)) if is_batch else [*drawn((0, 5), (6, 15), (6, 15)), 1]
        m, n, k = source.sample(sizes[:3], 3)
        if (m * n + (m + n) * k) * sizes[3] < 2**26:
            yield m, n, k, sizes[3]
    for at in range(40):  # tiny matrices by the thousand, and two short sides with a long one
        m, n, k, long = drawn((1, 4.6), (1, 4.6), (1, 4.6), (19, 25.5))
        sizes = source.sample([m, n, long // (m + n)], 3)
        yield (m, n, k, long // (m * n + (m + n) * k)) if at % 2 else (sizes[0], sizes[1], sizes[2], 1)


def label(rule: Preference) -> str:
    flags = " ".join(f"{name}:{values[0]}" for name, values in rule.use.items())
    return f"{list(rules()).index(rule) + 1}. {flags}"


@cache
def matrix() -> kerngen.Matrix:
    return kerngen.load()


def estimate(row: Row, constants: Sequence[float]) -> float:
    """In microseconds. The constants are in the order of gemm's estimate."""
    formula = matrix().family("gemm_batched").estimate
    assert formula
    device = Device("", row["capability"], row["multiprocessors"], 0, 0)
    scope = {"batch1": 1, "batch2": 1, "batch3": 1, **row, "dtype": DTYPES[row["dtype"]], "device": device}
    return formula.cost(*(scope[name] for name in formula.inputs), *constants) / 1000


@cache
def rules() -> dict[Preference, Sequence[float]]:
    return {rule: rule.constants for rule in matrix().family("gemm").prefers if rule.constants}


def costs() -> Iterator[Row]:
    import torch

    from benchmarks.timing import device_ms

    device = kerngen.Registry().device
    for dtype in "float32", "complex64", "float64", "complex128":
        for m, n, k, count in problems():
            row: Row = {"dtype": dtype, "m": m, "n": n, "k": k, "batch0": count}
            row |= {"capability": device.capability, "multiprocessors": device.multiprocessors}
            made = partial(torch.randn, *[count] * (count > 1), dtype=getattr(torch, dtype), device="cuda")
            a, b, c = (made(columns, rows).mT for rows, columns in ((m, k), (k, n), (m, n)))
            facts = {
                name: ArrayFacts(each.numel(), 0, 0) for name, each in zip("abc", (a, b, c), strict=True)
            }
            scope, limit = {**row, **facts, "device": device}, math.inf
            for rule in sorted(rules(), key=lambda rule: estimate(row, rules()[rule])):
                pins = {name: values[0] for name, values in rule.use.items()}
                if estimate(row, rules()[rule]) > limit or not rule.when.holds(scope):
                    continue
                with suppress(kerngen.VariantError, kerngen.NotAcceptedError):
                    row[label(rule)] = 1000 * device_ms(partial(kerngen.gemm, a, b, c, variant=pins), 3)
                    limit = min(limit, SLOWEST * row[label(rule)])
            yield row


def fitted(rule: Preference, rows: Sequence[Row]) -> list[float]:
    """By relative errors, which count for less in outliers and where the rule is far from the best."""
    from scipy.optimize import least_squares

    start, name = rules()[rule], label(rule)
    timed = [row for row in rows if name in row]

    def errors(free: Sequence[float]) -> list[float]:
        constants = [*start[: len(GIVEN)], *free]
        return [math.log(estimate(row, constants) / row[name]) * fastest(row) / row[name] for row in timed]

    free = [max(each, 1e-3) for each in start[len(GIVEN) :]]
    found = least_squares(errors, free, bounds=(0, math.inf), x_scale="jac", loss="soft_l1", f_scale=0.05).x
    return [*start[: len(GIVEN)], *(float(f"{round(each, 4):.2g}") for each in found)]


def fastest(row: Row) -> float:
    return float(min(row[name] for name in map(label, rules()) if name in row))


def main(file: str = "build/bench.json") -> None:
    rows = json.loads(Path(file).read_text())["results"]["costs"]
    formula, found = matrix().family("gemm").estimate, {label(rule): fitted(rule, rows) for rule in rules()}
    assert formula
    for name, constants in found.items():
        pairs = zip(formula.constants, constants, strict=True)
        print(f"{name}\n    with: {{{', '.join(f'{key}: {value:g}' for key, value in pairs)}}}")
    chosen = [min(found.keys() & row.keys(), key=lambda name: estimate(row, found[name])) for row in rows]
    losses = [row[name] / fastest(row) for row, name in zip(rows, chosen, strict=True)]
    mean = statistics.geometric_mean(losses)
    print(f"The chosen rule takes {mean:.3f} times as long as the fastest, and {max(losses):.2f} at worst.")


if __name__ == "__main__":
    main(*sys.argv[1:])
