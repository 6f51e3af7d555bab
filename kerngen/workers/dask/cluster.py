"""Hand jobs to Dask's workers in small batches, so that answers flow and little is lost with a worker."""

import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import distributed

from kerngen.checking.verdict import Verdict
from kerngen.errors import BackendError
from kerngen.runtime.target import Target
from kerngen.spec.matrix import Matrix
from kerngen.workers.code_files import installation, own_files
from kerngen.workers.dask import remote
from kerngen.workers.dask.sent_files import files_to_send
from kerngen.workers.messages import Kind
from kerngen.workers.options import Options
from kerngen.workers.pool import Answer, Job
from kerngen.workers.reads import Reads

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 60  # with no worker that could do the work
MAX_LOSSES = 3  # of workers that had one and the same job
# Dask's own defaults listen on every interface, and a scheduler runs the code of anyone who reaches it.
_PRIVATE_HTTP = "--no-dashboard --dashboard-address 127.0.0.1:0"


@contextmanager
def clusters(matrix: Matrix, target: Target, options: Options) -> Iterator[list["Cluster"]]:
    """One for each kind of worker that is there."""
    try:
        distributed.comm.get_address_host_port(options.scheduler)  # a client would choke on it slowly
        client = distributed.Client(options.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        command = f"dask scheduler --host 127.0.0.1 {_PRIVATE_HTTP}"
        advice = f"Start one, on this machine with '{command}', and give the address that it prints."
        raise BackendError(f"No Dask scheduler answers at {options.scheduler} ({error}). {advice}") from None
    try:
        workers = _DaskWorkers(client, target, options)
        kinds = {workers.kinds[address] for address in workers.await_workers(None)}
        yield [Cluster(matrix, workers, kind) for kind in sorted(kinds)]
    finally:
        client.close()


class _DaskWorkers:
    """Dask's workers, by address."""

    def __init__(self, client: Any, target: Target, options: Options) -> None:
        self.client, self.target, self.options = client, target, options
        self.kinds: dict[str, Kind] = {}
        self.cores: dict[str, int] = {}

    def await_workers(self, wanted: Kind | None) -> list[str]:
        """Those of this kind, or of any, that are there now."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (addresses := [each for each in self._present() if wanted in (None, self.kinds[each])]):
            if time.monotonic() > deadline:
                lacking = f"worker with {wanted.device.name}" if wanted else "worker"
                command = f"dask worker {self.options.scheduler} --nthreads 1 {_PRIVATE_HTTP}"
                advice = f"Start one for each GPU with '{command}'."
                raise BackendError(
                    f"The Dask scheduler has had no {lacking} for {PATIENCE_SECONDS} s. {advice}"
                )
            time.sleep(0.2)
        return addresses

    def _present(self) -> list[str]:
        try:
            if self.client.status != "running":
                raise OSError("the connection is lost")
            present = self.client.nthreads()
            if new := [address for address in present if address not in self.kinds]:
                arguments = installation(), self.target, self.options
                self._enrol(self.client.run(remote.describe, *arguments, workers=new, on_error="return"))
        except OSError as error:
            raise BackendError(f"The Dask scheduler at {self.options.scheduler} has gone: {error}.") from None
        return [address for address in present if address in self.kinds]

    def _enrol(self, answers: Mapping[str, Any]) -> None:
        for address, answer in answers.items():
            if isinstance(answer, tuple):
                self.kinds[address], self.cores[address] = answer
            elif not isinstance(answer, OSError):  # which means that it has just gone
                raise BackendError(f"The Dask worker at {address} cannot run kerngen: {answer}")


@dataclass(frozen=True)
class Cluster:
    """The workers that have one kind of card and compiler. It serves as a `Pool` does."""

    matrix: Matrix
    workers: _DaskWorkers
    kind: Kind

    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Answer], None, None]:
        waiting, workers = deque(jobs), self.workers
        variants = [self.matrix[name] for name in {name for job in waiting for name in job.names}]
        files = files_to_send(self.matrix, variants, workers.options.send)
        setup = remote.RemoteSetup(uuid4().hex, files, workers.target, workers.options, self.kind)
        library = Reads.now("library", own_files())  # the workers have the same
        out: dict[str, tuple[Any, list[Job]]] = {}
        losses = Counter[str]()
        try:
            while waiting or out:
                addresses = workers.await_workers(self.kind)
                for address in addresses:
                    if waiting and address not in out:
                        share = -(-len(waiting) // (len(addresses) - len(out.keys() & addresses)))
                        batch = _next_batch(waiting, min(share, workers.cores[address]), losses)
                        work = partial(remote.run_batch, setup, batch)
                        future = workers.client.submit(work, key=f"kerngen-{uuid4()}", workers=[address])
                        out[address] = future, batch
                with suppress(TimeoutError, distributed.CancelledError), workers.client.as_current():
                    distributed.wait([future for future, _ in out.values()], 1, "FIRST_COMPLETED")

                ended = [at for at, (future, _) in out.items() if future.done() or at not in addresses]
                for address in ended:
                    future, batch = out.pop(address)
                    if (answers := _outcome(future)) is None:
                        yield from _after_loss(batch, waiting, losses)
                    for position, job, answer in answers or ():
                        yield replace(job, session=batch[position].session, reads=job.reads | library), answer
        finally:
            for future, _ in out.values():
                future.release()


def _next_batch(waiting: deque[Job], size: int, losses: Mapping[str, int]) -> list[Job]:
    """A timing session is long enough alone. A job that was lost goes alone, in case it was the cause."""
    batch = [waiting.popleft()]
    while (
        waiting
        and len(batch) < size
        and not any(job.session or losses[job.name] for job in (batch[0], waiting[0]))
    ):
        batch.append(waiting.popleft())
    return batch


def _after_loss(batch: list[Job], waiting: deque[Job], losses: Counter[str]) -> Iterator[tuple[Job, Verdict]]:
    for job in reversed(batch):
        losses[job.name] += 1
        if losses[job.name] < MAX_LOSSES:
            waiting.appendleft(job)
        else:
            yield job, Verdict("crashed", f"{MAX_LOSSES} Dask workers in turn were lost while they ran this.")


def _outcome(future: Any) -> Any:
    """None if its worker was lost, even with the finished result."""
    try:
        while future.done():
            with suppress(TimeoutError):
                return future.result(timeout=5)
    except (distributed.KilledWorker, distributed.CancelledError):
        pass
    finally:
        future.release()
    return None
