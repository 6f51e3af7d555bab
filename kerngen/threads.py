"""Share short jobs among threads, none of which is at work once the caller has gone on."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress


def share(workers: Sequence[Callable[[int], None]], jobs: Sequence[int]) -> None:
    """Each worker gets a thread, and the first gets the caller's. The first error stops them all.

    A pool's threads could not be used while Python exits, and Ctrl-C would leave them running.
    """
    waiting, locks = [*reversed(jobs)], [threading.Lock() for _ in workers]
    errors: list[BaseException] = []

    def work(at: int) -> None:
        while True:
            with locks[at]:
                try:
                    job = waiting.pop()
                except IndexError:
                    return
                try:
                    workers[at](job)
                except BaseException as error:
                    errors.append(error)
                    waiting.clear()

    try:
        with suppress(RuntimeError):  # no thread can start while Python exits
            for at in range(1, 1 if sys.is_finalizing() else len(workers)):
                threading.Thread(target=work, args=[at]).start()
        work(0)
    finally:
        while True:
            try:
                waiting.clear()
                for lock in locks[1:]:
                    with lock:
                        pass
                break
            except BaseException as error:  # an interrupt, which must wait for the jobs in hand
                errors.append(error)
    if errors:
        raise errors[0]
