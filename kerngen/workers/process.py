"""A worker process, as its parent sees it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.checking.sanitizer import sanitizer_command
from kerngen.checking.verdict import Blame, Verdict
from kerngen.runtime.target import Target
from kerngen.workers.forking import fork
from kerngen.workers.messages import Progress, Task, WorkerSetup
from kerngen.workers.options import Options
from kerngen.workers.reads import UNKNOWN, Reads

# For all but kernels and references: starting, importing, rendering and compiling.
SET_UP_SECONDS = 300.0

_SANITIZER_SLOWDOWN = 10
_LOG_BYTES = 1500


class Process:
    """It leads a process group, so Ctrl-C reaches only the parent, and one signal ends its compilers too."""

    def __init__(self, file: Path, target: Target, options: Options, tool: str | None, cores: int) -> None:
        self.tasks = 0
        self.family: str | None = None  # whose Python it has run
        self.reads = UNKNOWN  # in all of its tasks so far
        self.deadline = 0.0
        self._timeout = options.timeout * (_SANITIZER_SLOWDOWN if tool else 1)
        self._progress = Progress("set-up", None)
        self._folder = Path(tempfile.mkdtemp(prefix="kerngen-"))
        self.connection, theirs = Pipe()
        started = time.time_ns()
        wrapper = sanitizer_command(tool, self._folder) if tool else []
        environment = settings.worker_environment(self._folder, cores)
        # A GPU's worker may need a wrapper, and must not get the emulator's NVRTC before PyTorch's.
        may_fork = target.backend_name != "cuda" and sys.platform == "linux"
        with theirs, (self._folder / "output").open("ab") as output, ExitStack() as on_error:
            on_error.callback(shutil.rmtree, self._folder, ignore_errors=True)
            forked = fork(environment, theirs.fileno(), output.fileno()) if may_fork else None
            self._process = forked or subprocess.Popen(
                [*wrapper, sys.executable, "-P", "-u", "-m", "kerngen.workers.worker"],
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,
            )
            on_error.pop_all()
        self._send(WorkerSetup(file, target, options, tool, self._folder, started))

    def start(self, task: Task) -> None:
        self.tasks += 1
        if self.tasks > 1:
            os.truncate(self._folder / "output", 0)
        self._enter(Progress("set-up", None))
        self._send(task)

    def poll(self) -> Any:
        """The answer to the task, a `Verdict` if the worker has died or run out of time, or else None."""
        try:
            while self.connection.poll():
                match message := self.connection.recv():
                    case Progress():
                        self._enter(message)
                    case Reads():
                        self.reads = message
                    case _:
                        return message
        except (EOFError, OSError):
            return self._lost("crashed", f"ended the worker with {self._cause_of_death()}")
        if time.monotonic() < self.deadline:
            return None
        return self._lost("timeout", f"did not end within {self._limit():g} s (see --timeout)")

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """After `kill`."""
        self._process.wait()
        self.connection.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _send(self, message: WorkerSetup | Task) -> None:
        with suppress(OSError):  # `poll` reports a worker's death
            self.connection.send(message)

    def _enter(self, progress: Progress) -> None:
        self._progress = progress
        self.deadline = time.monotonic() + self._limit()

    def _limit(self) -> float:
        is_timed = self._progress.phase in ("kernel", "reference")
        return self._timeout if is_timed else max(self._timeout, SET_UP_SECONDS)

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        with suppress(ProcessLookupError):  # it may leave a compiler behind
            os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        return f"exit status {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"

    def _lost(self, status: Any, what: str) -> Verdict:
        phase, label, culprit = self._progress
        subject = {"kernel": "The kernel", "set-up": "Compiling or setting up"}.get(phase, "The reference")
        with (self._folder / "output").open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
            output = file.read(_LOG_BYTES).decode(errors="replace").strip()
        detail = f"{subject} {what}." + (f" Its last output:\n{output}" if output else "")
        blame: Blame = "reference" if phase in ("import", "reference") else "kernel"
        return Verdict(status, detail, blame, label, culprit=culprit)
