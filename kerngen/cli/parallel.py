"""Spread compiles over the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from kerngen.cli.options import open_matrix
from kerngen.spec.variant import Variant

Result = TypeVar("Result")

_JOBS_PER_WORKER = 4  # fewer do not repay starting a process

_load_once = cache(open_matrix)


def for_each(
    work: Callable[[Variant, str], Result],
    jobs: Sequence[tuple[Variant, str]],
    file: Path | None,
    settings: Sequence[str] | None,
) -> Iterator[Result]:
    """For each variant and architecture, in order. Workers load the matrix from `file` and `settings`."""
    workers = min(os.cpu_count() or 1, len(jobs) // _JOBS_PER_WORKER)
    if workers < 2:
        yield from (work(*job) for job in jobs)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        by_name = partial(_by_name, work, file, tuple(settings or ()))
        yield from pool.map(by_name, [(variant.name, arch) for variant, arch in jobs])


def _by_name(
    work: Callable[[Variant, str], Result], file: Path | None, settings: tuple[str, ...], job: tuple[str, str]
) -> Result:
    name, arch = job
    return work(_load_once(file, settings)[name], arch)
