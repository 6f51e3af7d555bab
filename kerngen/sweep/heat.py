"""In a worker: check some variants on one workload, and then time the right ones against each other."""

import hashlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from operator import truediv
from typing import Any

from kerngen import settings
from kerngen.compiler.cache import Cache
from kerngen.runtime.call import Site
from kerngen.runtime.loader import Loader
from kerngen.runtime.plan import make_plan
from kerngen.spec.variant import Variant, describe
from kerngen.sweep.expectation import Arrays, Expectation, relative_tolerance
from kerngen.sweep.measurement import Measurement
from kerngen.sweep.messages import Heat, Phase
from kerngen.sweep.problems import Case
from kerngen.sweep.reference import expected_outputs
from kerngen.sweep.results import word_detail
from kerngen.sweep.rig import Rig
from kerngen.sweep.stopwatch import Stopwatch
from kerngen.sweep.trial import avoid_answers, draw_arguments, wrong_outputs
from kerngen.sweep.workload import Workload

# After so many rounds, a variant is dropped if it was that much slower than the leader in most of them.
_CUTS = {2: 1.5, 4: 1.2, 9: 1.05}
_MIN_ROUNDS, _MAX_ROUNDS = 5, 25


class Referee:
    """Keeps a workload's data and expected results from one heat to the next."""

    def __init__(
        self,
        workload: Workload,
        site: Site,
        loader: Loader,
        seed: int,
        announce: Callable[[Phase, str | None], None],
    ) -> None:
        self.workload, self._site, self._loader, self._seed, self._announce = (
            workload,
            site,
            loader,
            seed,
            announce,
        )
        self._arguments: Mapping[str, Any] | None = None
        self._expectations: dict[object, Expectation] = {}
        self._right: set[tuple[Expectation, bytes]] = set()

    def run(self, heat: Heat, variants: Sequence[Variant]) -> dict[str, Measurement]:
        """Once the heat's time is up, it takes up no further variant."""
        deadline, context = time.monotonic() + heat.seconds, self._site.context
        first, sizes = variants[0], self.workload.sizes
        problem = self.workload.problem(first.definition, context.device)
        plans = {variant: make_plan(variant, problem) for variant in variants}
        arguments = self._data(first)
        rig = Rig(first.definition, problem, arguments, self._site, self._loader)
        avoid_answers(rig.buffers, self._expectation(first).outputs, arguments)

        found: dict[Variant, Measurement] = {}
        works: dict[Variant, Callable[[], None]] = {}
        has_challenger = False
        with context.queue(self._site.streams()) as queue:
            with self._turn():
                rig.mount(queue, max(plan.workspace_bytes for plan in plans.values()))
            for variant, plan in plans.items():
                if has_challenger and time.monotonic() > deadline:
                    break
                self._announce("set-up", variant.name)
                code = self._loader.code(variant, context.device)
                with self._turn(variant.name):
                    work = rig.work(variant, context.load(*code), plan)
                    self._announce("kernel", variant.name)
                    outcome = rig.run_afresh(work)
                if complaint := self._complaint(variant, rig, outcome):
                    detail = word_detail("kernel", None, f"At {describe(sizes)}: {complaint}")
                    found[variant] = Measurement("failed", detail, sizes)
                    with self._turn():
                        rig.restore_inputs()
                else:
                    found[variant] = Measurement("passed", "", sizes).with_resources(
                        code, plan, context.device
                    )
                    works[variant] = work
                    has_challenger |= variant.name != heat.champion

            if has_challenger:
                with self._turn():
                    stopwatch = Stopwatch(queue, context, self._loader)

                    def sample(variant: Variant) -> float:
                        self._announce("kernel", variant.name)
                        return stopwatch.time(works[variant], rig.resets)

                    for variant, seconds in race(list(works), sample, deadline).items():
                        found[variant] = found[variant].timed(seconds, variant, plans[variant], arguments)
        return {variant.name: measurement for variant, measurement in found.items()}

    @contextmanager
    def _turn(self, name: str | None = None) -> Iterator[None]:
        """With the GPU to itself, among all of this user's tuning. Others check results meanwhile."""
        self._announce("set-up", name)
        with Cache(settings.cache_dir()).locked(
            hashlib.sha256(self._site.context.serial.encode()).hexdigest()
        ):
            yield

    def _data(self, variant: Variant) -> Mapping[str, Any]:
        if self._arguments is None:
            self._announce("reference", None)
            given = self.workload.inputs
            self._arguments = self._draw(variant, 0) if given is None else {**self.workload.scalars, **given}
        return self._arguments

    def _draw(self, variant: Variant, draw: int) -> Mapping[str, Any]:
        workload = self.workload
        case = Case(workload.sizes, workload.scalars, variant.algorithm.check.inputs, ("dense",), 0, False)
        return draw_arguments(variant, case, self._seed + draw)

    def _expectation(self, variant: Variant) -> Expectation:
        def expected(arguments: Mapping[str, Any]) -> Arrays:
            self._announce("reference", None)
            return expected_outputs(variant, arguments)

        arguments, reference = self._data(variant), variant.algorithm.check.reference
        tolerance = relative_tolerance(variant, self._site.context.device, arguments)
        if (
            key := (reference and (reference.place.file, reference.value), tolerance)
        ) not in self._expectations:
            redraw = partial(self._draw, variant) if self.workload.inputs is None else None
            self._expectations[key] = Expectation(expected, arguments, tolerance, redraw)
        return self._expectations[key]

    def _complaint(self, variant: Variant, rig: Rig, outcome: bytes) -> str | None:
        """Many variants give the very same bits, and those need judging only once."""
        if (key := (expectation := self._expectation(variant), outcome)) in self._right:
            return None
        with self._turn():
            rig.download()
        self._announce("reference", None)
        trespasses = filter(None, (buffer.trespass() for buffer in rig.buffers.values()))
        if not (complaint := next(trespasses, None) or wrong_outputs(variant, rig.buffers, expectation)):
            self._right.add(key)
        return complaint


def race(runners: Sequence[Any], sample: Callable[[Any], float], deadline: float) -> dict[Any, float]:
    """Each one's time: the leader's median, times its median ratio to the leader within a round.

    They take turns in changing order, so that drift touches all alike.
    """
    times: dict[Any, list[float]] = {runner: [] for runner in runners}
    left, rng = list(runners), random.Random(0)
    for number in range(1, _MAX_ROUNDS + 1):
        rng.shuffle(left)
        for runner in left:
            times[runner].append(sample(runner))
        leader = min((times[runner] for runner in left), key=statistics.median)
        ratios = {runner: sorted(map(truediv, samples, leader)) for runner, samples in times.items()}
        left = [runner for runner in left if ratios[runner][number // 4] <= _CUTS.get(number, math.inf)]
        if number >= _MIN_ROUNDS and (len(left) == 1 or time.monotonic() > deadline):
            break
    return {runner: statistics.median(leader) * statistics.median(ratios[runner]) for runner in runners}
