"""A timing session: check some variants on one problem, and then time the right ones against each other."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from kerngen import settings
from kerngen.backends.protocol import Context, Queue
from kerngen.cache_folder import CacheFolder
from kerngen.checking.runner import avoid_answers, judge
from kerngen.checking.verdict import Phase, Verdict
from kerngen.errors import DeviceMemoryError, NotAcceptedError
from kerngen.runtime.planning.plan import Plan, make_plan
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.variant import Variant, describe
from kerngen.timing.argument_sets import ArgumentSet
from kerngen.timing.device_arrays import DeviceArrays
from kerngen.timing.interleaving import time_interleaved
from kerngen.timing.measurement import Measurement
from kerngen.timing.stopwatch import Stopwatch

# For taking variants up, and again for timing them. Results leave at the end, so a kill would lose more.
_MAX_SECONDS = 10


class _Ready(NamedTuple):
    work: Callable[[], None]
    plan: Plan


@dataclass(frozen=True)
class TimingSession:
    sizes: Mapping[str, int]
    argument_sets: Sequence[ArgumentSet]
    best: str | None  # the best variant so far, which runs only to be compared with
    context: Context
    selector: Selector
    announce: Callable[[Phase, str | None], None]  # with the variant that a crash or a hang would be due to

    def run(self, variants: Sequence[Variant], seconds: float) -> dict[str, Measurement]:
        """Once its time is up, it takes up no further variant."""
        arrays_of = {each: self._arrays(each, variants[0]) for each in self.argument_sets}
        seconds = min(seconds / 2, _MAX_SECONDS)
        deadline, has_new = time.monotonic() + seconds, False
        found: dict[Variant, Measurement] = {}
        ready: dict[Variant, _Ready] = {}
        with self.context.queue([0]) as queue:
            with self._gpu_lock(None):
                for arrays in arrays_of.values():
                    arrays.upload(queue)
            for variant in variants:
                if has_new and time.monotonic() > deadline:
                    break
                found[variant], prepared = self._check(variant, arrays_of)
                if prepared:
                    ready[variant] = prepared
                    has_new |= variant.name != self.best

            timed = self.argument_sets[-1]
            times = self._time(ready, arrays_of[timed], queue, seconds) if has_new else {}
        for variant, time_taken in times.items():
            found[variant] = found[variant].timed(time_taken, variant, ready[variant].plan, timed.arguments)
        return {variant.name: measurement for variant, measurement in found.items()}

    def _arrays(self, argument_set: ArgumentSet, sample: Variant) -> DeviceArrays:
        arrays = DeviceArrays(
            sample.definition, argument_set.problem, argument_set.arguments, self.context, self.selector
        )
        avoid_answers(arrays.buffers, argument_set.expectation(sample).outputs, argument_set.arguments)
        return arrays

    def _check(
        self, variant: Variant, arrays_of: Mapping[ArgumentSet, DeviceArrays]
    ) -> tuple[Measurement, _Ready | None]:
        context, sizes = self.context, self.sizes
        self.announce("set-up", variant.name)
        code = self.selector.loader.code(variant, context.device)
        for argument_set, arrays in arrays_of.items():
            try:
                plan = make_plan(variant, argument_set.problem)
                with self._gpu_lock(variant.name):
                    work = arrays.work(variant, context.load(*code), plan)
                    self.announce("kernel", variant.name)
                    hashes = arrays.run_afresh(work)
            except (NotAcceptedError, DeviceMemoryError) as error:
                return Measurement("skipped", str(error), sizes), None
            if complaint := self._complaint(variant, argument_set, arrays, hashes):
                detail = Verdict("failed", f"At {describe(sizes)}: {complaint}").text
                return Measurement("failed", detail, sizes), None
        return Measurement("passed", "", sizes).with_resources(code, plan, context.device), _Ready(work, plan)

    def _complaint(
        self, variant: Variant, argument_set: ArgumentSet, arrays: DeviceArrays, hashes: Mapping[str, int]
    ) -> str | None:
        expectation = argument_set.expectation(variant)
        if variant.algorithm.check.compare:  # which judges all the outputs together
            hashes = dict.fromkeys(hashes, hash(tuple(hashes.values())))
        seen = {name: (expectation, name, digest) for name, digest in hashes.items()}
        unjudged = {name: arrays.buffers[name] for name in seen if seen[name] not in argument_set.found_right}
        if not unjudged:
            return None
        with self._gpu_lock(None):
            arrays.download(unjudged)
        self.announce("reference", None)
        if complaint := judge(variant, unjudged, expectation):
            with self._gpu_lock(None):
                arrays.restore_inputs()
        else:
            argument_set.found_right.update(seen.values())
        return complaint

    def _time(
        self, ready: Mapping[Variant, _Ready], arrays: DeviceArrays, queue: Queue, seconds: float
    ) -> dict[Variant, float]:
        def sample(variant: Variant) -> float:
            self.announce("kernel", variant.name)
            return stopwatch.time(ready[variant].work, arrays.resets)

        with self._gpu_lock(None):
            stopwatch = Stopwatch(queue, self.context, self.selector.loader)
            return time_interleaved(list(ready), sample, seconds)

    @contextmanager
    def _gpu_lock(self, name: str | None) -> Iterator[None]:
        """With the GPU to itself, among all of this user's tuning. Others check results meanwhile."""
        self.announce("set-up", None)
        with CacheFolder(settings.cache_dir()).locked(
            hashlib.sha256(self.context.serial.encode()).hexdigest()
        ):
            self.announce("set-up", name)
            yield
