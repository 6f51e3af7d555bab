"""What runs on a Dask worker: a pool of kerngen's own processes, on copies of the user's files."""

import asyncio
import shutil
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import distributed

from kerngen.checking.verdict import Verdict
from kerngen.errors import BackendError
from kerngen.runtime.target import Target
from kerngen.spec.document import builtin_folder
from kerngen.workers.code_files import installation, own_files
from kerngen.workers.dask.sent_files import SentFiles
from kerngen.workers.messages import Kind
from kerngen.workers.options import Options
from kerngen.workers.pool import Answer, Job, Pool
from kerngen.workers.reads import Read, Reads

_IDLE_SECONDS = 5  # after which the processes end and the copies go


@dataclass(frozen=True)
class RemoteSetup:
    """What the batches of one run share."""

    identity: str
    files: SentFiles
    target: Target
    options: Options
    kind: Kind


class _RemotePool:
    """Keeps its pool from one batch to the next, since processes take seconds to start on a GPU."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a Dask worker may have many threads, but has one GPU
        self._held: tuple[str, Pool, str] | None = None
        self._batches = 0

    def run(self, setup: RemoteSetup, jobs: list[Job]) -> list[tuple[int, Job, Answer]]:
        positions, answers = {id(job): position for position, job in enumerate(jobs)}, []
        with self._lock:
            self._batches += 1
            try:
                pool, root = self._pool_for(setup)
                if pool.kind != setup.kind:
                    raise BackendError(
                        f"A Dask worker has changed from {setup.kind} to {pool.kind}. Run again."
                    )
                for job, answer in pool.run(jobs):
                    if isinstance(answer, Verdict):
                        answer = replace(answer, detail=answer.detail.replace(root, ""))
                    reads = _as_at_home(job.reads, root)
                    answers.append((positions[id(job)], replace(job, session=None, reads=reads), answer))
            finally:
                timer = threading.Timer(_IDLE_SECONDS, self._close_if_idle, [self._batches])
                timer.daemon = True
                timer.start()
        return answers

    def _pool_for(self, setup: RemoteSetup) -> tuple[Pool, str]:
        if self._held is None or self._held[0] != setup.identity:
            self._close_if_idle(self._batches)
            # Dask clears that folder even after a worker has been killed.
            parent = Path(distributed.get_worker().local_directory).resolve()
            root = tempfile.mkdtemp(prefix="kerngen-", dir=parent)
            pool = Pool(setup.files.unpack(Path(root)), setup.target, setup.options)
            self._held = setup.identity, pool, root
        return self._held[1:]

    def _close_if_idle(self, batches: int) -> None:
        with self._lock:
            if self._held and batches == self._batches:
                (_, pool, root), self._held = self._held, None
                pool.close()
                shutil.rmtree(root, ignore_errors=True)


def _as_at_home(reads: Reads, root: str) -> Reads:
    """The copies stand for the user's files. Anything else on this machine cannot be seen from there."""
    states, is_complete = {}, reads.is_complete
    for (what, name), state in reads.without("source", "library").states.items():
        if name.startswith(f"{root}/"):
            states[Read(what, name.removeprefix(root))] = state
        elif what == "status" and Path(name).is_relative_to(builtin_folder()):  # alike on every machine
            continue
        elif what == "status":
            is_complete &= Path(root).is_relative_to(name)  # resolving a copy's path looks at its parents
        else:
            is_complete &= what == "contents" and Path(name).resolve() in own_files()
    return Reads(states, is_complete)


_remote_pool = _RemotePool()


def run_batch(setup: RemoteSetup, jobs: list[Job]) -> list[tuple[int, Job, Answer]]:
    """Each answer with its job's position, and the job as it ended."""
    return _remote_pool.run(setup, jobs)


async def describe(expected: str, target: Target, options: Options) -> tuple[Kind, int]:
    """This worker's kind, and how many jobs it does at once."""

    def ask() -> tuple[Kind, int]:
        if installation() != expected:
            raise BackendError("its kerngen differs from this one. Install the same on every machine.")
        with Pool(SentFiles(None, {}).unpack(Path()), target, options) as pool:
            return pool.kind, options.cores

    return await asyncio.to_thread(ask)  # the worker's own loop must go on
