"""Hand batches of jobs to Dask's workers, each of which runs them in a pool of its own."""

import asyncio
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from kerngen.errors import BackendError
from kerngen.runtime.kernel import Target
from kerngen.spec.matrix import Matrix
from kerngen.sweep.journal import change_time
from kerngen.sweep.messages import Kind
from kerngen.sweep.options import Options
from kerngen.sweep.parcel import Parcel, installation, pack_parcel
from kerngen.sweep.pool import Answer, Job, Pool
from kerngen.sweep.verdict import Verdict

try:
    import distributed
except ImportError:
    raise BackendError(
        "--scheduler needs Dask: pip install distributed, or kerngen's cluster extra."
    ) from None

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 60  # with no worker that could do the work

_MAX_BATCH = 64

# A Dask worker may have many threads, but has one GPU.
_one_at_a_time = threading.Lock()


@contextmanager
def clusters(matrix: Matrix, target: Target, options: Options) -> Iterator[list["Cluster"]]:
    """One for each kind of worker that is there."""
    try:
        client = distributed.Client(options.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        advice = "Start one with 'dask scheduler', and give the address that it prints."
        raise BackendError(f"No Dask scheduler answers at {options.scheduler} ({error}). {advice}") from None
    try:
        staff = _Staff(client, target, options)
        kinds = staff.await_kinds(None)
        yield [Cluster(matrix, staff, kind) for kind in sorted(set(kinds.values()))]
    finally:
        client.close()


class _Staff:
    """Dask's workers, and the kind of each."""

    def __init__(self, client: Any, target: Target, options: Options) -> None:
        self.client, self.target, self.options = client, target, options
        self._kinds: dict[str, Kind] = {}

    def kinds(self) -> dict[str, Kind]:
        """By address, of those that are there now."""
        try:
            present = self.client.nthreads()
            if new := [address for address in present if address not in self._kinds]:
                arguments = installation(), self.target, self.options
                answers = self.client.run(_kind_of_worker, *arguments, workers=new, on_error="return")
                for address, answer in answers.items():
                    if isinstance(answer, Kind):
                        self._kinds[address] = answer
                    elif not isinstance(answer, OSError):  # which means that it has just gone
                        raise BackendError(f"The Dask worker at {address} cannot run kerngen: {answer}")
        except (OSError, AttributeError) as error:  # a client that has lost its scheduler has no attributes
            raise BackendError(
                f"The Dask scheduler at {self.options.scheduler} has gone ({error})."
            ) from None
        return {address: self._kinds[address] for address in present if address in self._kinds}

    def await_kinds(self, wanted: Kind | None) -> dict[str, Kind]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (kinds := {at: kind for at, kind in self.kinds().items() if wanted in (None, kind)}):
            if time.monotonic() > deadline:
                lacking = f"worker with {wanted.device.name}" if wanted else "worker"
                advice = f"Start one for each GPU with 'dask worker {self.options.scheduler}'."
                raise BackendError(
                    f"The Dask scheduler has had no {lacking} for {PATIENCE_SECONDS} s. {advice}"
                )
            time.sleep(0.2)
        return kinds


@dataclass(frozen=True)
class Cluster:
    """The workers that have one kind of card and compiler. It serves as a `Pool` does."""

    matrix: Matrix
    staff: _Staff
    kind: Kind

    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Answer], None, None]:
        waiting, staff = deque(jobs), self.staff
        variants = [self.matrix[name] for name in {name for job in waiting for name in job.names}]
        parcel = pack_parcel(self.matrix, variants, staff.options.send)
        times = {str(path): change_time(str(path)) or -1 for path in parcel.files}
        out: dict[str, tuple[Any, list[Job]]] = {}
        try:
            while waiting or out:
                addresses = staff.await_kinds(self.kind)
                for address in addresses:
                    if waiting and address not in out:
                        count = min(-(-len(waiting) // (2 * len(addresses) - 1)), _MAX_BATCH)
                        batch = [waiting.popleft() for _ in range(count)]
                        order = _Order(parcel, staff.target, staff.options, self.kind, batch)
                        out[address] = (
                            staff.client.submit(order, key=f"kerngen-{uuid4()}", workers=[address]),
                            batch,
                        )
                with suppress(TimeoutError), staff.client.as_current():
                    distributed.wait([future for future, _ in out.values()], 1, "FIRST_COMPLETED")

                for address, (future, batch) in list(out.items()):
                    if future.done() or address not in addresses:
                        del out[address]
                        if (answers := _outcome(future)) is None:
                            waiting.extendleft(reversed(batch))
                        for position, job, answer in answers or ():
                            answer = replace(answer, files=times) if isinstance(answer, Verdict) else answer
                            yield replace(job, heat=batch[position].heat), answer
        finally:
            for future, _ in out.values():
                future.release()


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


@dataclass(frozen=True)
class _Order:
    """Runs on a Dask worker, and leaves nothing behind there but the compile cache."""

    parcel: Parcel
    target: Target
    options: Options
    kind: Kind
    jobs: list[Job]

    def __call__(self) -> list[tuple[int, Job, Answer]]:
        positions, answers = {id(job): position for position, job in enumerate(self.jobs)}, []
        with (
            _one_at_a_time,
            tempfile.TemporaryDirectory(prefix="kerngen-") as root,
            Pool(self.parcel.unpack(Path(root)), self.target, self.options) as pool,
        ):
            if pool.kind != self.kind:
                raise BackendError(f"A Dask worker has changed from {self.kind} to {pool.kind}. Run again.")
            for job, answer in pool.run(self.jobs):
                if isinstance(answer, Verdict):
                    answer = replace(answer, detail=answer.detail.replace(root, ""))
                answers.append((positions[id(job)], replace(job, heat=None), answer))
        return answers


async def _kind_of_worker(expected: str, target: Target, options: Options) -> Kind:
    def ask() -> Kind:
        if installation() != expected:
            raise BackendError("its kerngen differs from this one. Install the same on every machine.")
        with Pool(Parcel(None, {}).unpack(Path()), target, options) as pool:
            return pool.kind

    return await asyncio.to_thread(ask)  # the worker's own loop must go on
