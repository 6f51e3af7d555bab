"""A forked worker is as a new process would be, and its server is never in the way."""

import json
import os
import time
from contextlib import suppress

import psutil
import pytest

from kerngen.workers import forking
from tests.support import cases, fork_servers, script, sweep

RIGHT = {"one": "y[t] = x[t];"}


def seen(folder, expression):
    """What this comes to in the worker of a new sweep."""
    note = f"json.dump({expression}, open({str(folder / 'seen')!r}, 'w'))"
    cases(folder, RIGHT, reference=f"import builtins, json, numpy, os, tempfile\n{note}\nreturn x")
    (result,) = sweep(folder, sanitize=False).values()
    assert result.status == "passed", result
    return json.loads((folder / "seen").read_text())


def test_workers_of_one_server_share_no_state(tmp_path, monkeypatch):
    own = "[os.getpgid(0), tempfile.gettempdir(), numpy.random.random(), os.getcwd()]"
    rest = "os.getppid(), vars(builtins).setdefault('first', os.getpid()) == os.getpid() == os.getpgid(0)"
    first, *server_and_is_new = seen(tmp_path, f"[{own}, {rest}]")
    monkeypatch.chdir(tmp_path)
    second, server, is_new = seen(tmp_path, f"[{own}, {rest}]")
    assert server_and_is_new == [server, is_new] == [server, True]
    assert psutil.Process(server) in fork_servers()
    assert all(a != b for a, b in zip(first, second, strict=True))
    assert second[-1] == str(tmp_path)


def test_a_change_of_the_environment_or_of_a_module_is_seen(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import builtins, os\nbuiltins.early = os.environ['EARLY']\n")
    monkeypatch.syspath_prepend(site)
    for value in "ab":
        monkeypatch.setenv("EARLY", value)
        assert seen(tmp_path, "early") == value
    (site / "sitecustomize.py").write_text("import builtins\nbuiltins.early = 'edited'\n")
    assert seen(tmp_path, "early") == "edited"


@pytest.mark.parametrize("is_killed", [False, True], ids=["idle", "killed"])
def test_a_sweep_needs_no_server_that_has_gone(tmp_path, monkeypatch, is_killed):
    monkeypatch.setenv("SERVER", str(tmp_path))
    monkeypatch.setattr(forking, "IDLE_SECONDS", 100 if is_killed else 0.1)
    server = seen(tmp_path, "os.getppid()")
    if is_killed:
        (own,) = (each for each in fork_servers() if each.pid == server)
        own.kill()
    os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
    assert seen(tmp_path, "os.getppid()") not in (server, os.getpid())


def test_a_server_ends_with_a_program_that_cleans_nothing_up(tmp_path):
    program = f"""
        import os, kerngen, psutil
        kerngen.Registry({str(cases(tmp_path, RIGHT))!r}, backend="emulator").sweep(sanitize=False)
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        os._exit(0)
    """
    server = int(script(program).stdout)
    deadline = time.monotonic() + forking.IDLE_SECONDS / 2
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(server).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)
