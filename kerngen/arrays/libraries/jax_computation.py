"""Queue a call's work from within a computation of JAX's, on JAX's own stream.

JAX then orders the work and keeps its arrays as it does for its own. Handing the arrays over through DLPack
takes several times as long.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from typing import Any

from kerngen.arrays.libraries.base import Work
from kerngen.arrays.narrow import NARROW
from kerngen.arrays.views import Allocation
from kerngen.backends.protocol import Context


class _Job:
    def __init__(self, work: Work, context: Context) -> None:
        self.work, self.context, self.is_done = work, context, False
        self.error: BaseException | None = None


class _Thread(threading.local):
    job: _Job | None = None


_thread = _Thread()


class JaxComputation:
    """An `Encloser`. It declines unless JAX calls back at once, on the caller's thread and in its context.

    JAX does not promise that. After one miss, this stops trying.
    """

    def __init__(self, device: Any, context: Context) -> None:
        self._device, self._context, self._serves = device, context, True

    def __call__(self, work: Work, arrays: Sequence[Any], new: tuple[Allocation, ...]) -> list[Any] | None:
        if not (self._serves and (compute := _computation(new, self._device))):
            return None
        job, results = _Job(work, self._context), None
        with self._context.restored(), exactly():
            _thread.job = job
            try:
                with suppress(RuntimeError, ValueError):  # as for lack of memory, which the other way names
                    results = compute(*arrays)
            finally:
                _thread.job = None
            if job.error:
                try:
                    raise job.error
                finally:  # or a cycle would hold the results, just when memory may be short
                    job.error = results = None
            if results and job.is_done:
                return [each.T if at.order == "F" else each for each, at in zip(results, new, strict=True)]
            with suppress(RuntimeError, ValueError):
                if results:  # a late callback must be over before this thread has another job
                    sys.modules["jax"].block_until_ready(results)
                    self._serves = False
        return None


@contextmanager
def exactly() -> Iterator[None]:
    """Sets the caller's modes aside.

    JAX would otherwise narrow a 64-bit result, put off the work if the caller is being traced, search
    memory that is not yet written for NaN, or run on other devices.
    """
    jax = sys.modules["jax"]
    wide = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64  # before JAX 0.8
    has_mesh = hasattr(jax, "set_mesh") and not jax.sharding.get_abstract_mesh().empty
    with (
        wide(True),
        jax.core.eval_context(),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.set_mesh(None) if has_mesh else nullcontext(),
    ):
        yield


def stored_shape(allocation: Allocation) -> tuple[int, ...]:
    """JAX can compute the transpose of a row-major array, but cannot hold a column-major one."""
    return allocation.shape[:: -1 if allocation.order == "F" else 1]


def _call_back(execution: Any, results: Sequence[Any], *_: Any) -> None:
    """The work reads the caller's own arrays, since JAX may pass copies in another layout."""
    if (job := _thread.job) and job.context.is_current():
        try:
            job.work(execution.stream, [each.__cuda_array_interface__["data"][0] for each in results])
            job.is_done = True
        except BaseException as error:  # JAX would make it one of its own
            job.error = error


@lru_cache(1024)
def _computation(new: tuple[Allocation, ...], device: Any) -> Callable[..., Any] | None:
    """None if a result would have no address: it is empty, or its type has no name in the interface."""
    if any(not each.size or each.dtype in NARROW for each in new):
        return None
    try:
        from jax.experimental.buffer_callback import buffer_callback
    except ImportError:  # it is experimental
        return None
    jax = sys.modules["jax"]
    shapes = [jax.ShapeDtypeStruct(stored_shape(each), each.dtype) for each in new]
    placed = jax.sharding.SingleDeviceSharding(device)
    return jax.jit(buffer_callback(_call_back, shapes), out_shardings=placed)  # type: ignore[no-any-return]
