"""A process that imports what the emulator's workers need, and then forks one whenever its parent asks.

It reads no matrix and runs none of a family's Python, so each worker starts as clean as a new process.
"""

import gc
import importlib
import os
import pickle
import socket
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

# What a worker would otherwise import in its first task.
_MODULES = (
    "kerngen.workers.worker",
    "kerngen.backends.emulator.lowering.kernels",
    "kerngen.spec.rendering.environment",
    "concurrent.futures.thread",
    "filelock",
    "numpy.ma",
)


def _load() -> None:
    """Also has the compilers tell their versions, which each process keeps."""
    from kerngen import settings
    from kerngen.compiler.host import HostCompiler
    from kerngen.compiler.nvcc import Nvcc
    from kerngen.compiler.nvrtc import Nvrtc
    from kerngen.errors import BackendError

    for name in _MODULES:
        importlib.import_module(name)
    with suppress(BackendError):  # a worker reports that
        nvcc, nvrtc, host = Nvcc("", "ptx"), Nvrtc("", "ptx"), HostCompiler(settings.host_compiler())
        _ = nvrtc.identity, nvcc.identity, nvcc.capabilities, host.identity


def _are_older(files: list[str], moment: int) -> bool:
    try:
        return all(os.stat(file).st_ctime_ns < moment for file in files)  # noqa: PTH116  # much quicker
    except OSError:
        return False


def _serve(requests: socket.socket, started: int, patience: float) -> tuple[bytes, list[int]]:
    """Returns only in a new worker, with its request.

    It takes no more requests once it has been idle for long, or a module that it holds has changed.
    A worker is reaped only when the parent asks after it, so that until then its number is not reused.
    """
    from kerngen.workers.watch import module_files

    files = list(filter(os.path.exists, module_files()))
    workers: dict[Any, int] = {}  # by the line on which the parent asks
    while lines := [*workers, *[requests] * (requests.fileno() >= 0)]:
        if not (ready := wait(lines, None if workers else patience)):
            break
        for line in ready:
            if line is not requests:
                _answer(line, workers)
                continue
            message, descriptors, *_ = socket.recv_fds(requests, 1 << 16, 4)
            if not (message and _are_older(files, started)):
                requests.close()
            elif not (worker := os.fork()):
                for each in requests, *workers:
                    each.close()
                return message, descriptors
            else:
                os.setpgid(worker, worker)
                workers[line := Connection(descriptors.pop())] = worker
                with suppress(OSError):
                    line.send(worker)
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)


def _answer(line: Any, workers: dict[Any, int]) -> None:
    """With the worker's exit status, or None if it is running."""
    with suppress(EOFError, OSError):
        line.recv()
        has_ended, status = os.waitpid(workers[line], os.WNOHANG)
        line.send(os.waitstatus_to_exitcode(status) if has_ended else None)
        if not has_ended:
            return
    del workers[line]
    line.close()


def _become_worker(message: bytes, descriptors: list[int]) -> None:
    import numpy as np

    from kerngen.workers import worker

    os.setpgid(0, 0)  # as the server does for it, whichever comes first
    connection, output, directory, _ = descriptors
    for standard, descriptor in enumerate((connection, output, output)):
        os.dup2(descriptor, standard)
    os.fchdir(directory)
    for descriptor in descriptors:
        os.close(descriptor)
    os.environ.update(pickle.loads(message))
    tempfile.tempdir = None
    importlib.invalidate_caches()
    np.random.seed()
    gc.enable()
    worker.main()


def main() -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # so that the parent sees when the socket is closed
    gc.disable()  # imports make many objects, and little garbage
    _load()
    os.chdir("/")
    gc.freeze()
    _become_worker(*_serve(requests, int(sys.argv[1]), float(sys.argv[2])))


if __name__ == "__main__":
    main()
