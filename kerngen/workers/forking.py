"""Get a worker from a fork server, in a tenth of the time that a new Python takes to import everything."""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection

# A server with no worker ends after this long.
IDLE_SECONDS = 30.0

# No library reads these while it is imported. Any other difference takes another server.
_WORKERS_OWN = ("TMPDIR", "PYTEST_CURRENT_TEST")
_START_SECONDS = 60.0
_PAUSE_SECONDS = 0.002

_servers: dict[frozenset[tuple[str, str]], "_Server"] = {}  # by their environments
_lock = threading.Lock()


class Forked:
    """A worker that leads a process group. It is waited for as a `subprocess.Popen` is."""

    def __init__(self, line: Connection) -> None:
        self._line = line
        self.pid: int = line.recv()
        self.returncode: int | None = None

    def wait(self, timeout: float = float("inf")) -> int:
        deadline = time.monotonic() + timeout
        while self.returncode is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("worker", timeout)
            time.sleep(_PAUSE_SECONDS)
            self.returncode = self._ask()
        self._line.close()
        return self.returncode

    def _ask(self) -> int | None:
        try:
            self._line.send(None)
            return self._line.recv()  # type: ignore[no-any-return]
        except (EOFError, OSError):  # the server was killed
            return -signal.SIGKILL


def fork(environment: Mapping[str, str], connection: int, output: int) -> Forked | None:
    """Its standard input is `connection`. None if no server can do it, and then a new process will."""
    own = {name: value for name, value in environment.items() if name in _WORKERS_OWN}
    shared = dict(environment.items() - own.items()) | {"TMPDIR": tempfile.gettempdir()}
    with _lock:
        for key in [key for key, server in _servers.items() if server.process.poll() is not None]:
            _servers.pop(key).requests.close()
        if (key := frozenset(shared.items())) not in _servers:
            _servers[key] = _Server(shared)
        requests = _servers[key].requests

    ours, theirs = Pipe()
    try:
        with theirs:
            directory = os.open(".", os.O_PATH)
            try:
                socket.send_fds(
                    requests, [pickle.dumps(own)], [connection, output, directory, theirs.fileno()]
                )
            finally:
                os.close(directory)
        return Forked(ours) if ours.poll(_START_SECONDS) else None
    except (EOFError, OSError):
        return None


class _Server:
    """It has a process group of its own, out of the way of Ctrl-C, and ends when its socket closes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        arguments = str(time.time_ns()), str(IDLE_SECONDS)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "kerngen.workers.fork_server", *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                process_group=0,
            )


@atexit.register
def _end_servers() -> None:
    for server in _servers.values():
        server.requests.close()
        server.process.kill()
        server.process.wait()
