"""However a command ends, it leaves no process and no temporary file."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support import EXAMPLES, edit, environment, workers

ONE, AXPY = "axpy_float32_threads128", EXAMPLES / "axpy"
BUILD = ["build", "-f", AXPY, "-o", "a.zip"]  # of enough variants for a pool
COMMANDS = {
    "build": BUILD,
    "build one": [*BUILD, ONE],
    "run": ["run", ONE, "-f", AXPY, "--backend", "emulator"],
    "sweep": ["sweep", "-f", AXPY, "--backend", "emulator"],
    "doctor": ["doctor"],
    "inspect": ["inspect", "-f", EXAMPLES / "macros"],
    "show": ["show", "scale_float32_threads128", "-f", EXAMPLES / "macros", "--ptx"],
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="orphans are found through /proc")


@pytest.fixture
def stop(tmp_path):
    """Runs a command until the file `stuck` appears, and then signals it. Its compilers never end."""
    (temporary := tmp_path / "tmp").mkdir()
    (tools := tmp_path / "bin").mkdir()
    (tools / "nvcc").write_text(
        '#!/bin/sh\ncase "$*" in *-dM*) exit;; --version) echo "release 13.0, V13.0.88"; exit;;\n'
        "--list-gpu-arch) echo compute_90; exit;; esac\n"
        f'mktemp; sleep 100 & touch "{tmp_path}/stuck"; wait\n'
    )
    (tools / "nvcc").chmod(0o755)
    variables = {"PATH": f"{tools}:{os.environ['PATH']}", "CXX": str(tools / "nvcc")}
    started = []

    def stop(arguments, number, to_group=False, variables=variables):
        process = subprocess.Popen(
            [sys.executable, "-m", "kerngen", *map(str, arguments)],
            cwd=tmp_path,
            env=environment(TMPDIR=str(temporary), KERNGEN_BACKEND="emulator", **variables),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        started.append(psutil.Process(process.pid))
        while not (tmp_path / "stuck").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        started.extend(workers(process.pid))
        (os.killpg if to_group else os.kill)(process.pid, number)
        process.communicate(timeout=20)

        deadline = time.monotonic() + 10
        while (left := list(filter(is_running, started))) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not left
        assert not list(temporary.iterdir())

    yield stop
    for process in filter(is_running, started):
        process.kill()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_ends_the_workers_their_compilers_and_the_compilers_children(name, stop, empty_cache):
    stop(COMMANDS[name], signal.SIGKILL)


@pytest.mark.parametrize("name", ["build", "build one"])
@pytest.mark.parametrize(("number", "to_group"), [(signal.SIGTERM, False), (signal.SIGINT, True)])
def test_an_interrupted_build_leaves_nothing(name, number, to_group, stop, tmp_path, empty_cache):
    stop(COMMANDS[name], number, to_group)
    assert not list(tmp_path.glob("*a.zip*"))


def test_a_killed_sweep_ends_a_reference_that_never_lets_another_thread_run(stop, axpy, tmp_path):
    endless = f"open({str(tmp_path / 'stuck')!r}, 'w').close()\nsum(range(10**18))\n"
    edit(axpy / "reference.py", "def ", f"{endless}def ")
    stop(["sweep", ONE, "-f", axpy], signal.SIGKILL, to_group=True, variables={})
