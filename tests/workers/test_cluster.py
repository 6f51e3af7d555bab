"""On a real Dask cluster, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import kerngen
from kerngen.runtime.selection.winners import read_winners
from kerngen.tuning import tuner
from kerngen.workers.dask import cluster
from kerngen.workers.dask.sent_files import files_to_send
from tests.support import EXAMPLES, SWEEPER, command, edit, environment, spinners, whole
from tests.sweep.resuming import unfinished

distributed = pytest.importorskip("distributed", reason="needs Dask")

WAYS = {"slow": (20, None), "quick": (2, None), "wrong": (0, "y[i] = x[i];")}


@contextmanager
def local_cluster(tmp_path):
    """With two workers. It has no dashboard, and serves its few HTTP routes on loopback too."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=str(tmp_path / "dask"), **options
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster")) as client:
        yield client


@pytest.fixture
def own_dask(tmp_path):
    """For a test that spoils it."""
    with local_cluster(tmp_path) as client:
        yield client


def statuses(report):
    return {result.name: result.status for result in report}


def test_a_sweep_runs_on_copies_of_the_users_files(dask, tmp_path, backend):
    folder = spinners(tmp_path / "mine", WAYS)
    (tmp_path / "one.h").write_text("#define ONE 1\n")
    (folder / "opening.j2").write_text('#include "../one.h"\n')
    edit(folder / "probe.cu.j2", "{% call", '{% include "opening.j2" %}\n{% call')
    edit(folder / "probe.cu.j2", "+= x[i]", "+= ONE * x[i]")
    (folder / "factor.txt").write_text("1")
    (folder / "helper.py").write_text(
        f"import pathlib\nassert not __file__.startswith({str(folder)!r})\n"
        "FACTOR = int(pathlib.Path(__file__).with_name('factor.txt').read_text())\n"
    )
    (folder / "reference.py").write_text(
        "from helper import FACTOR\ndef probe(x, y): return FACTOR * x + y\n"
    )

    (link := tmp_path / "far/link").parent.mkdir()
    link.symlink_to(folder)
    options = "--scheduler", dask.scheduler.address, "--send", link / "factor.txt", "--backend", backend
    run = command("sweep", "-f", link, "-j", "1", *options)
    assert run.returncode == 1, run.stderr
    assert "probe_wrong: failed" in run.stdout
    assert "2 passed, 1 failed" in run.stdout


@pytest.mark.parametrize("is_sent", [True, False])
def test_a_pass_is_resumed_only_on_data_that_was_sent_and_is_unchanged(dask, tmp_path, is_sent):
    data = (folder := spinners(tmp_path / "mine", {"a": (0, None), "b": (0, None)})) / "factor.txt"
    data.write_text("1")
    path = "Path(__file__).resolve().with_name('factor.txt')" if is_sent else f"Path({str(data)!r})"
    (folder / "reference.py").write_text(
        f"from pathlib import Path\ndef probe(x, y): return int({path}.read_text()) * x + y\n"
    )
    options = {"scheduler": dask.scheduler.address, "send": [data] * is_sent}
    assert [each.resumed for each in unfinished(folder, **options)] == [False] * 2
    assert [each.resumed for each in unfinished(folder, **options)] == [is_sent] * 2
    data.write_text("2")
    assert [each.status for each in unfinished(folder, **options)] == ["failed"] * 2


def test_a_pass_of_a_built_in_family_is_resumed(dask):
    for is_resumed in False, True:
        results = unfinished(None, "sspmv_[ce][sl][rl]_thread", scheduler=dask.scheduler.address)
        assert [(each.status, each.resumed) for each in results] == [("passed", is_resumed)] * 2


def test_only_the_files_that_are_needed_are_sent(tmp_path):
    folder = spinners(tmp_path / "mine", WAYS)
    for name in (
        ".env",
        "private.py",
        "other.cu.j2",
        "tools/__init__.py",
        "tools/a.py",
        "tools/b.py",
        "tools/c.py",
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("from . import b\n" if name == "tools/a.py" else "")
    edit(folder / "reference.py", "def", "import os, tools.a\ndef")
    matrix = kerngen.load(folder)
    sent = {str(path.relative_to(folder)) for path in files_to_send(matrix, matrix, []).files}
    assert sent == {
        "variants.yaml",
        "probe.cu.j2",
        "reference.py",
        "tools/__init__.py",
        "tools/a.py",
        "tools/b.py",
    }

    for matrix, count in (kerngen.load(EXAMPLES / "macros"), 4), (kerngen.load(), 0):
        assert len(files_to_send(matrix, matrix.variants()[:3], []).files) == count


def test_a_folders_hidden_files_are_sent_only_by_name(tmp_path):
    matrix, data = kerngen.load(), tmp_path / ".cache/data"
    for name in "a.npy", "deep/b.npy", ".env", ".git/config", "deep/.token", ".wanted":
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).touch()
    sent = files_to_send(matrix, [], [data, data / ".wanted"]).files
    assert {str(path.relative_to(data)) for path in sent} == {"a.npy", "deep/b.npy", ".wanted"}


def test_a_killed_workers_variants_run_again(own_dask, tmp_path):
    folder, gate = spinners(tmp_path / "mine", WAYS), tmp_path / "gate"
    stall = f"""import os, time
def probe(x, y, way):
    if way == "slow" and not os.path.lexists({str(gate)!r}):
        os.symlink(str({SWEEPER}), {str(gate)!r})
        time.sleep(100)
    return x + y
"""
    (folder / "reference.py").write_text(stall)
    killed = []

    def kill():
        while not gate.is_symlink():
            time.sleep(0.05)
        killed.append(int(gate.readlink().name))
        if killed[0] in workers:
            os.kill(killed[0], signal.SIGKILL)

    workers = own_dask.run(os.getpid).values()
    threading.Thread(target=kill, daemon=True).start()
    registry = kerngen.Registry(folder, backend="emulator")
    report = registry.sweep(scheduler=own_dask.scheduler.address, jobs=1, timeout=200, sanitize=False)
    assert killed[0] in workers
    assert statuses(report) == {"probe_slow": "passed", "probe_quick": "passed", "probe_wrong": "failed"}


def test_a_variant_that_keeps_losing_workers_is_given_up(dask, tmp_path, monkeypatch):
    outcome = cluster._outcome

    def lossy(future):
        answers = outcome(future)
        return None if any(job.name == "probe_quick" for _, job, _ in answers) else answers

    monkeypatch.setattr(cluster, "_outcome", lossy)
    registry = kerngen.Registry(spinners(tmp_path / "mine", WAYS), backend="emulator")
    report = registry.sweep(scheduler=dask.scheduler.address, jobs=2, sanitize=False)
    assert statuses(report) == {"probe_slow": "passed", "probe_quick": "crashed", "probe_wrong": "failed"}
    assert "3 Dask workers in turn were lost" in str(report)


def test_dasks_own_commands_serve_and_a_scheduler_that_goes_is_named(tmp_path):
    folder, gate, card = spinners(tmp_path / "mine", WAYS), tmp_path / "gate", tmp_path / "scheduler.json"
    (folder / "reference.py").write_text(
        f"import time\ndef probe(x, y):\n    open({str(gate)!r}, 'w').close()\n    time.sleep(3)\n"
    )

    def start(*words):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        line = [sys.executable, "-m", "dask", *words, *local, "--scheduler-file", card]
        process = subprocess.Popen(line, env=environment(TMPDIR=str(tmp_path)), stderr=subprocess.DEVNULL)
        running.callback(process.wait)
        running.callback(process.kill)
        return process

    def stop():
        while not gate.exists():
            time.sleep(0.05)
        scheduler.kill()

    with ExitStack() as running:
        scheduler, _ = start("scheduler", "--port", "0"), start("worker", "--no-nanny")
        while not (card.exists() and card.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        threading.Thread(target=stop, daemon=True).start()
        address = json.loads(card.read_text())["address"]
        run = command("sweep", "-f", folder, "--scheduler", address, "--backend", "emulator")
    assert f"error: The Dask scheduler at {address} has gone" in run.stderr


def pose_as(name):
    """Gives a Dask worker's own processes another card."""
    from kerngen.workers.pool import Pool

    ask = Pool.kind.func
    Pool.kind.func = lambda pool: (kind := ask(pool))._replace(device=kind.device._replace(name=name))


def test_times_from_different_cards_are_never_mixed(own_dask, tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "require_gpu", lambda device: None)
    for address, name in zip(own_dask.nthreads(), ["card A", "card B"], strict=True):
        own_dask.run(
            exec, f"from tests.workers.test_cluster import pose_as; pose_as({name!r})", workers=[address]
        )
    registry = kerngen.Registry(spinners(tmp_path / "mine", WAYS), backend="emulator")
    x = whole(2000, dtype="float32")
    tuning = registry.tune("probe", x=x, y=np.copy(x), scheduler=own_dask.scheduler.address, jobs=1)
    found = [(each.card, each.winner.name, each.measured) for each in tuning.standings]
    assert found == [("card A", "probe_quick", 2), ("card B", "probe_quick", 2)]
    assert [record.card for record in read_winners(registry.winners)] == ["card A", "card B"]

    report = registry.sweep("probe_wrong", scheduler=own_dask.scheduler.address, jobs=1, sanitize=False)
    assert "probe_wrong on card B: failed" in str(report)
    assert "2 failed on card A and card B" in str(report)


@pytest.mark.gpu
def test_tuning_on_a_clusters_gpu(dask, tmp_path):
    run = command(
        "tune",
        "-f",
        spinners(tmp_path / "mine", WAYS),
        "--size",
        "n=2000",
        "--scheduler",
        dask.scheduler.address,
        CUDA_VISIBLE_DEVICES="",
    )
    assert "probe_quick takes" in run.stdout, run.stderr


def test_what_stands_in_the_way_is_named(own_dask, axpy, monkeypatch):
    registry = kerngen.Registry(axpy, backend="emulator")
    monkeypatch.setattr(cluster, "installation", lambda: "another release")
    with pytest.raises(kerngen.BackendError, match="its kerngen differs"):
        registry.sweep(scheduler=own_dask.scheduler.address)

    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.5)
    own_dask.cluster.scale(0)
    while own_dask.nthreads():
        time.sleep(0.05)
    with pytest.raises(kerngen.BackendError, match=r"has had no worker.*--dashboard-address 127\.0\.0\.1:0"):
        registry.sweep(scheduler=own_dask.scheduler.address)

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:  # bound, so that nothing else can be there, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(kerngen.BackendError, match=r"No Dask scheduler answers.*--host 127\.0\.0\.1 "):
            registry.sweep(scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
