"""The manual's commands and Python, as they are written there."""

import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

import kerngen
from tests.docs.pages import blocks, commands, follow, shell, succeed
from tests.support import EXAMPLES, environment, python, script, workers


@pytest.fixture(autouse=True)
def beside_examples(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_tutorial_goes_as_written():
    script("".join(follow("docs/tutorial.md")))


def test_the_walk_from_a_bug_to_its_fix_goes_as_written(tmp_path):
    *_, in_python, in_pytest = follow("docs/sweeps.md")
    script(f"import kerngen\n{in_python}")
    (tmp_path / "mine/test_mine.py").write_text(in_pytest)
    run = python("-m", "pytest", "-p", "kerngen.sweep.plugin", "mine", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert run.returncode == 0, run.stdout


def test_the_api_pages_examples_run():
    assert "cgemm_cn_split" in script("".join(blocks("docs/api.md", "python"))).stdout


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/gemm.md",
        "docs/split.md",
        "docs/residues.md",
        "docs/shapes.md",
        "docs/dot.md",
        "docs/scan.md",
        "docs/histogram.md",
        "docs/sparse.md",
        "docs/conv.md",
        "docs/operations.md",
    ],
)
def test_a_pages_python_checks_its_results(page):
    (block,) = blocks(page, "python")
    assert "assert" in block
    script(block)


@pytest.mark.usefixtures("torch")
def test_the_pytorch_pages_examples_run(tmp_path):
    script("".join(blocks("docs/torch.md", "python")), TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "inductor"))


@pytest.mark.usefixtures("jax")
def test_the_arrays_pages_example_runs():
    script(*blocks("docs/arrays.md", "python"))


@pytest.mark.parametrize("page", ["README.md", "docs/conv.md", "docs/existing.md", "docs/tuning.md"])
def test_a_pages_commands_run(page):
    for command in commands(page):
        if command.startswith("kerngen tune"):
            assert "Tuning needs a GPU" in shell(command, KERNGEN_BACKEND="emulator").stderr
        elif command.startswith("kerngen sweep conv2d"):
            succeed(f"{command} --where dtype=float32 --where own_maps=1 --where own_rows=1")  # for time
        else:
            succeed(command)


@pytest.mark.usefixtures("nvrtc")
def test_the_bundle_is_built_and_used_as_written():
    for command in commands("docs/bundles.md"):
        succeed(command)
    script("".join(blocks("docs/bundles.md", "python")))


@pytest.mark.usefixtures("any_device")
def test_tuning_from_python_names_its_winner(capsys):
    registry = kerngen.Registry("examples/axpy", backend="emulator")
    names = {"registry": registry, "x": np.ones(512, "f4"), "y": np.ones(512, "f4")}
    exec(*blocks("docs/tuning.md", "python"), names)
    assert names["tuning"].winner.name in capsys.readouterr().out


def test_the_report_is_made_as_written_from_fewer_and_smaller_products(tmp_path):
    for command in commands("docs/report.md"):
        command = re.sub(r"\bgemm\b|'cgemm_nn_\*'", "'cgemm_nn_tile16_*'", command)
        succeed(command.replace("=256", "=16").replace("=512", "=32"), KERNGEN_BACKEND="emulator")
    page = (tmp_path / "report.html").read_text()
    for file in "small.json", "large.json":
        timed = [record["name"] for record in json.loads((tmp_path / file).read_text()) if record["seconds"]]
        assert timed
        assert all(name in page for name in timed)
    assert "Pass and fail" in page


def start(line, stack):
    """Runs one of Dask's commands until the stack closes."""
    line = line.replace("dask ", f'"{sys.executable}" -m dask ', 1)
    variables = environment(DASK_DISTRIBUTED__DIAGNOSTICS__NVML="False")  # or each worker needs its GPU
    process = stack.enter_context(subprocess.Popen(["sh", "-c", f"exec env {line}"], env=variables))

    def stop():
        children = workers(process.pid)
        process.terminate()
        psutil.wait_procs(children, timeout=20)

    stack.callback(stop)
    return process.pid


def test_the_cluster_starts_as_written_and_listens_on_loopback_alone():
    distributed = pytest.importorskip("distributed", reason="needs Dask")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    scheduler, *members = commands("docs/clusters.md", "dask")
    sweep, tune = (line.replace("8786", port) for line in commands("docs/clusters.md"))
    succeed("kerngen new mine")

    with ExitStack() as stack:
        started = [start(f"{scheduler} --port {port}", stack)]
        started += [
            start(f"KERNGEN_BACKEND=emulator {line}".replace("8786", port), stack) for line in members
        ]
        with distributed.Client(f"tcp://127.0.0.1:{port}", timeout=90, set_as_default=False) as client:
            client.wait_for_workers(len(members), timeout=90)

        processes = [each for pid in started for each in (psutil.Process(pid), *workers(pid))]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

        assert re.search(r"^\d+ passed", succeed(sweep, KERNGEN_BACKEND="emulator").stdout, re.M)
        assert "Tuning needs a GPU" in shell(tune, KERNGEN_BACKEND="emulator").stderr
