"""What passes between a pool and its workers."""

from pathlib import Path
from typing import NamedTuple

from kerngen.checking.verdict import Phase, ProblemLabel
from kerngen.device import Device
from kerngen.runtime.target import Target
from kerngen.timing.timed_problem import TimedProblem
from kerngen.workers.options import Options


class WorkerSetup(NamedTuple):
    """The first message to a worker."""

    file: Path
    target: Target
    options: Options
    tool: str | None  # of compute-sanitizer
    folder: Path  # the worker's own
    started: int  # in nanoseconds since the epoch


class Describe(NamedTuple):
    """Answered with a `Kind`."""


class Compile(NamedTuple):
    """Answered with `Compiled`, or with a `Verdict` if there will be nothing to run."""

    name: str
    device: Device


class Run(NamedTuple):
    """Answered with a `Verdict`."""

    name: str
    barred: frozenset[str] = frozenset()  # siblings that have cost a worker, and so are not to run


class Measure(NamedTuple):
    """Answered with a `Measurement` for each name that was taken up, or with a `Verdict` if cut short."""

    problem: TimedProblem
    names: tuple[str, ...]
    best: str | None  # among them. It is the fastest so far, and runs only to be compared with
    seconds: float


class Kind(NamedTuple):
    """Times from different kinds of worker cannot be compared."""

    device: Device
    compiler: str


class Compiled(NamedTuple):
    binary_key: str | None  # its key in the compile cache, with the device, if that key is known


class Progress(NamedTuple):
    phase: Phase
    label: ProblemLabel | None
    culprit: str | None = None


Task = Describe | Compile | Run | Measure
