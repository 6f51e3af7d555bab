"""What selection and tuning give beside brute force."""

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import kerngen
from benchmarks import Row
from benchmarks.gemm import operands
from benchmarks.timing import device_ms
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.selection.selector import Selector

TUNED_SHAPES = (1024, 1024, 1024), (1000, 3000, 500), (4096, 4096, 4096)


def keywords(shape: tuple[int, int, int], ops: str = "NN") -> dict[str, object]:
    a, b, c = operands(shape, ops)
    return {"alpha": 1, "a": a, "b": b, "beta": 0, "c": c, "trans_a": ops[0] == "T", "trans_b": ops[1] == "T"}


def brute_force(registry: kerngen.Registry, given: dict[str, object]) -> dict[str, float]:
    """The time of every variant that accepts the problem, by another clock than the tuner's."""
    axes = {name: given[name] for name in ("trans_a", "trans_b")}
    arguments = {name: value for name, value in given.items() if name not in axes}
    times = {}
    for variant in registry.matrix.variants("gemm", dtype="complex64", conj_a=False, conj_b=False, **axes):
        try:
            times[variant.name] = device_ms(registry[variant.name].bind(**arguments))
        except kerngen.NotAcceptedError:
            continue
    return times


def untuned(seed: int = 0, count: int = 20) -> Iterator[Row]:
    """Each size is log-uniform from 16 to 4096. Every other shape is rounded to multiples of 32."""
    rng, losses = random.Random(seed), []
    with tempfile.TemporaryDirectory() as folder:
        registry = kerngen.Registry(winners=Path(folder, "none.jsonl"))
        for number in range(count):
            grain = 32 if number % 2 else 1
            m, n, k = (grain * max(round(2 ** rng.uniform(4, 12) / grain), 1) for _ in range(3))
            given = keywords((m, n, k), "".join(rng.choices("NT", k=2)))
            times, chosen = brute_force(registry, given), registry.explain("gemm", **given)
            query, _ = registry.dispatcher.query(registry.matrix.family("gemm"), given)
            preferred = Selector(registry.matrix, Compiling(None)).choose(query).variant
            best = min(times, key=times.get)
            losses.append([times[each.name] / times[best] for each in (chosen.variant, preferred)])
            names = {"selected": chosen.variant.name, "rule": chosen.rule, "best": best}
            yield {
                "shape": f"{m}x{n}x{k}",
                **names,
                "over_best": losses[-1][0],
                "prefers_alone": losses[-1][1],
            }
    for name, column in zip(("selection", "prefers alone"), zip(*losses, strict=True), strict=True):
        yield {"by": name, "median_over_best": statistics.median(column), "worst": max(column)}


def tuning() -> Iterator[Row]:
    """With the compile cache warm, and nothing measured or checked before."""
    for shape in TUNED_SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            registry, given = kerngen.Registry(winners=Path(folder, "winners.jsonl")), keywords(shape)
            times, seconds = brute_force(registry, given), []
            for fresh in True, False:
                start = time.perf_counter()
                winner = registry.tune("gemm", **given, fresh=fresh).winner.name
                seconds.append(time.perf_counter() - start)
        found = {"winner": winner, "over_best": times[winner] / min(times.values())}
        yield {
            "shape": "x".join(map(str, shape)),
            "seconds": seconds[0],
            "again_seconds": seconds[1],
            **found,
        }


SECTIONS = {section.__name__: section for section in (untuned, tuning)}
