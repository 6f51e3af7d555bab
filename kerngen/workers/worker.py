"""A worker process: it does one task at a time, and says what it is about to do, in case that kills it."""

import gc
import os
import resource
import shutil
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from kerngen.backends import compiler_release
from kerngen.backends.protocol import Context
from kerngen.checking.sanitizer import read_findings
from kerngen.checking.trials import (
    COMPILE_ERRORS,
    RUN_ERRORS,
    Trials,
    checking_context,
    compile_verdict,
    import_functions,
    run_verdict,
)
from kerngen.checking.verdict import Phase, ProblemLabel, Verdict
from kerngen.compiler.fingerprint import headers_of
from kerngen.compiler.unit import Binary, Exports
from kerngen.device import Device
from kerngen.errors import (
    KerngenError,
    MatrixError,
)
from kerngen.runtime.binaries.compilation import unit_of
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.planning.limits import require_device
from kerngen.runtime.selection.selector import Selector
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.variant import Variant
from kerngen.timing.argument_sets import ArgumentSet, argument_sets
from kerngen.timing.measurement import Measurement
from kerngen.timing.session import TimingSession
from kerngen.workers.messages import (
    Compile,
    Compiled,
    Describe,
    Kind,
    Measure,
    Progress,
    Run,
    Task,
    WorkerSetup,
)
from kerngen.workers.watch import Watch

_OBJECTS_PER_COLLECTION = 20_000  # lowering makes many, and no cycles


class _Noting(Compiling):
    """Tells of each variant that it is asked for, even if that does not compile."""

    def __init__(self, compiler: str | None, checked: bool, note: Callable[[Variant], None]) -> None:
        super().__init__(compiler, checked=checked)
        self._note = note

    def code(self, variant: Variant, device: Device) -> tuple[Binary, Exports]:
        try:
            return super().code(variant, device)
        finally:
            self._note(variant)


class _Worker:
    def __init__(self, connection: Connection, setup: WorkerSetup, watch: Watch) -> None:
        self._connection, self._setup, self._watch = connection, setup, watch
        self._emulated = setup.target.backend_name != "cuda"
        self._sanitizes = setup.options.sanitizes(self._emulated)
        self._compiler = setup.target.compiler
        self._label: ProblemLabel | None = None
        self._culprit: str | None = None
        self._argument_sets: dict[str, list[ArgumentSet]] = {}  # of the latest timed problem
        self._names: tuple[str, ...] = ()  # of the task's own variants

    def do(self, task: Task) -> Kind | Compiled | Verdict | dict[str, Measurement]:
        """Raises only what would go wrong for every variant."""
        self._label = self._culprit = None
        self._names = (
            () if isinstance(task, Describe) else task.names if isinstance(task, Measure) else (task.name,)
        )
        match task:
            case Describe():
                device = self._context.device
                return Kind(device, compiler_release(device, self._compiler))
            case Compile(name, device):
                try:
                    return self._compile(self._matrix[name], device)
                except COMPILE_ERRORS as error:
                    return compile_verdict(error)
            case Run() | Measure():
                context = self._context
                try:
                    if isinstance(task, Measure):
                        return self._measure(task, context)
                    return self._trials.verdict(
                        self._matrix[task.name], self._setup.options.sizes, task.barred
                    )
                except RUN_ERRORS as error:
                    return run_verdict(error, self._label, self._culprit, self._emulated)

    @cached_property
    def _matrix(self) -> Matrix:
        matrix = load(self._setup.file, overrides=self._setup.options.overrides)
        self._watch.note_earlier("source", matrix.files)
        return matrix

    @cached_property
    def _timed(self) -> Selector:
        return Selector(self._matrix, _Noting(self._compiler, False, self._note_files))

    @cached_property
    def _swept(self) -> Selector:
        return Selector(self._matrix, _Noting(self._compiler, self._sanitizes, self._note_files))

    @cached_property
    def _context(self) -> Context:
        return checking_context(self._setup.target, self._sanitizes)

    @cached_property
    def _trials(self) -> Trials:
        seed = self._setup.options.seed
        return Trials(self._context, self._swept, seed, self._sanitizes, self._announce, self._findings)

    def _compile(self, variant: Variant, device: Device) -> Compiled:
        require_device(variant, device)
        key = self._swept.loader.code(variant, device)[0].key
        return Compiled(key and f"{key} {device.name}")

    def _measure(self, task: Measure, context: Context) -> dict[str, Measurement]:
        variants = [self._matrix.keep(self._matrix[name]) for name in task.names]
        import_functions(variants[0], self._announce)
        problem, seed, sets = task.problem, self._setup.options.seed, self._argument_sets
        if problem.key not in sets:
            sets.clear()  # first, since they may be large
            announce = partial(self._blame, "reference", None)
            sets[problem.key] = argument_sets(problem, variants[0], context.device, seed, announce)
        session = TimingSession(
            problem.sizes, sets[problem.key], task.best, context, self._timed, self._blame
        )
        return session.run(variants, task.seconds)

    def _note_files(self, variant: Variant) -> None:
        """A task's own variant has a binary key that covers its files. A sibling or a callee has none."""
        files = variant.renderer.templates_read
        with suppress(MatrixError):
            files.add(variant.file)
            if variant.name not in self._names:
                headers, are_all = headers_of(unit_of(variant))
                called = [variant.definition.place.file, *files, *(header.file for header in headers)]
                self._watch.note_earlier("contents", called, are_all)
        self._watch.note_earlier("source", files)

    def _blame(self, phase: Phase, culprit: str | None) -> None:
        self._announce(phase, None, culprit)

    def _announce(self, phase: Phase, label: ProblemLabel | None, culprit: str | None) -> None:
        self._label, self._culprit = label, culprit
        self._connection.send(Progress(phase, label, culprit))

    def _findings(self) -> str | None:
        return read_findings(self._setup.tool, self._setup.folder) if self._setup.tool else None


def _listen(connection: Connection, tasks: "SimpleQueue[Any]", folder: Path) -> None:
    """Ends this process and its compilers when the parent has gone, even in the middle of a kernel."""
    try:
        while True:
            tasks.put(connection.recv())
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    # The socket comes as standard input, which any wrapper passes on.
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    setup: WorkerSetup = connection.recv()
    tasks: SimpleQueue[Task] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, tasks, setup.folder), daemon=True).start()
    watch, sent = Watch(setup.folder, setup.started), None
    worker = _Worker(connection, setup, watch)
    gc.freeze()  # so that no collection goes through the modules again
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    while True:
        task = tasks.get()
        try:
            answer: object = worker.do(task)
        except KerngenError as error:
            answer = error
        if isinstance(task, Run):
            watch.note_libraries()
        if (reads := watch.reads) != sent:
            connection.send(sent := reads)
        connection.send(answer)
        if isinstance(task, Run | Measure):
            gc.collect()  # it counts objects, not bytes, so a cycle could hold large arrays for long


if __name__ == "__main__":
    main()
