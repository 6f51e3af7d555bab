"""Pass jobs through worker processes: a variant is compiled and then run, or a timing session is run."""

import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

from kerngen.checking.sanitizer import TOOLS, find_sanitizer
from kerngen.checking.verdict import SOUND, Verdict
from kerngen.device import Device
from kerngen.errors import BackendError, KerngenError
from kerngen.runtime.target import Target
from kerngen.timing.measurement import Measurement
from kerngen.workers.messages import Compile, Compiled, Describe, Kind, Measure, Run
from kerngen.workers.options import Options
from kerngen.workers.process import Process
from kerngen.workers.reads import UNKNOWN, Reads

# A loaded kernel is never freed, so only a new process keeps memory flat.
TASKS_PER_WORKER = 200

# Each costs a context, and some hundred megabytes of the GPU's memory.
_MAX_GPU_WORKERS = 8

# They take turns on the GPU, and check their results meanwhile.
_MAX_SESSIONS = 4

Answer = Verdict | dict[str, Measurement]


class _Profile(NamedTuple):
    """The workers that a stage of a job needs."""

    on_gpu: bool
    tool: str | None
    width: int
    cores: int = 1  # for the reference


@dataclass
class Job:
    name: str
    family: str
    session: Measure | None = None  # to run in place of a variant's check
    passes: Mapping[str, Verdict] = field(default_factory=dict)  # of an earlier run, by binary key
    stage: int = 0
    binary_key: str | None = None
    reads: Reads = UNKNOWN  # that its answer rests on
    seconds: float = 0
    is_retry: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.session.names if self.session else (self.name,)


class Pool(AbstractContextManager["Pool"]):
    """Workers start when they are needed, and last until `close`."""

    def __init__(self, file: Path, target: Target, options: Options) -> None:
        self._file, self._options = file.absolute(), options
        self._target = replace(target, backend_name=target.backend.name)
        self._profiles: dict[Process, _Profile] = {}
        self._busy: dict[Process, Job] = {}
        self._barred: frozenset[str] = frozenset()  # they crashed or hung in a sibling's check

        host = _Profile(False, None, options.cores)
        if target.backend.name != "cuda":
            self._stages = [host, host]
        elif options.sanitizes(emulated=False):
            find_sanitizer()
            self._stages = [host, *(_Profile(True, tool, _MAX_GPU_WORKERS // 2) for tool in TOOLS)]
        else:
            self._stages = [host, _Profile(True, None, _MAX_GPU_WORKERS)]

        self._last_check = len(self._stages) - 1
        self._stages.append(_Profile(self._stages[1].on_gpu, None, _MAX_SESSIONS))

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def kind(self) -> Kind:
        """Asked of a worker, so that this process needs no context."""
        worker = self._spawn(self._stages[1])
        worker.start(Describe())
        while (answer := worker.poll()) is None:
            wait([worker.connection], 1)
        if isinstance(answer, Kind):
            return answer
        self._retire(worker)
        if isinstance(answer, KerngenError):
            raise answer
        raise BackendError(f"A worker cannot start. {answer.detail}")

    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Answer], None, None]:
        """Answers as they come. Give it checks or timing sessions alone, since checks disturb times."""
        device, queues = self.kind.device, [deque[Job]() for _ in self._stages]
        # A worker keeps what it has read, so after an edit only a new one will do.
        if stale := [worker for worker in self._profiles if not worker.reads.are_unchanged()]:
            self._retire(*stale)
            self._barred = frozenset()
        for job in jobs:
            job.stage = self._last_check + 1 if job.session else 0
            queues[job.stage].append(job)
        if sessions := min(len(queues[-1]), _MAX_SESSIONS):
            self._stages[-1] = self._stages[-1]._replace(cores=-(-self._options.cores // sessions))
        try:
            while self._busy or any(queues):
                self._dispatch(queues, device)
                soonest = min(worker.deadline for worker in self._busy)
                wait([worker.connection for worker in self._busy], min(soonest - time.monotonic(), 60))
                for worker in list(self._busy):
                    if (answer := worker.poll()) is None:
                        continue
                    job = self._busy.pop(worker)
                    job.seconds += time.monotonic()
                    job.reads = worker.reads
                    if verdict := self._advance(job, worker, answer):
                        yield job, verdict
                    else:
                        queues[job.stage].append(job)
        finally:
            self._retire(*self._busy)

    def close(self) -> None:
        self._retire(*self._profiles)

    def _dispatch(self, queues: list[deque[Job]], device: Device) -> None:
        """Later stages go first, so that results flow while the other cores compile."""
        for stage, profile in reversed(list(enumerate(self._stages))):
            while queues[stage] and len(self._busy) < self._options.cores:
                if Counter(self._profiles[worker] for worker in self._busy)[profile] >= profile.width:
                    break
                job = queues[stage].popleft()
                worker = self._worker_for(job, profile)
                self._busy[worker] = job
                job.seconds -= time.monotonic()
                worker.start(
                    job.session or (Run(job.name, self._barred) if stage else Compile(job.name, device))
                )

    def _advance(self, job: Job, worker: Process, answer: Any) -> Answer | None:
        """The job's last word, or None if it is to be queued again."""
        if isinstance(answer, KerngenError):
            raise answer
        status = answer.status if isinstance(answer, Verdict) else "passed"
        profile = self._stages[job.stage]
        is_spoilt = status in ("crashed", "timeout") or (status == "failed" and profile.tool)
        if is_spoilt or worker.tasks >= TASKS_PER_WORKER:
            self._retire(worker)

        if isinstance(answer, Verdict) and answer.culprit and not job.session:
            self._barred |= {answer.culprit}
            return None
        # On the host, the damage may be that of an earlier variant's wild write. A retry gets a new worker.
        if status == "crashed" and worker.tasks > 1 and not (job.is_retry or profile.on_gpu):
            job.is_retry = True
            return None
        if isinstance(answer, Compiled):
            job.binary_key = answer.binary_key
            if job.binary_key and job.binary_key in job.passes:
                return job.passes[job.binary_key]
        elif status not in SOUND or job.stage >= self._last_check:
            return answer  # type: ignore[no-any-return]
        job.stage, job.is_retry = job.stage + 1, False
        return None

    def _worker_for(self, job: Job, profile: _Profile) -> Process:
        """No two families' Python shares a process, where their modules could clash."""
        idle = [
            worker for worker, its in self._profiles.items() if its == profile and worker not in self._busy
        ]
        free = [each for each in idle if not job.stage or each.family in (None, job.family)]
        fit = [] if job.is_retry else free
        if idle and not fit:
            self._retire(idle[0])
        worker = fit[0] if fit else self._spawn(profile)
        worker.family = job.family if job.stage else worker.family
        return worker

    def _spawn(self, profile: _Profile) -> Process:
        worker = Process(self._file, self._target, self._options, profile.tool, profile.cores)
        self._profiles[worker] = profile
        return worker

    def _retire(self, *workers: Process) -> None:
        for worker in workers:  # each takes a while to leave the GPU, so they all begin at once
            worker.kill()
        for worker in workers:
            worker.close()
            self._busy.pop(worker, None)
            del self._profiles[worker]
