"""kerngen sweep as a process: its output, its exit status, and being interrupted."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest

from tests.support import ROOT, cases, edit, environment, python, workers


def command(folder, *arguments):
    return ["-m", "kerngen", "sweep", "-f", str(folder), "--backend", "emulator", *map(str, arguments)]


def test_a_failure_shows_its_smallest_problem_and_a_command_that_repeats_it(axpy, tmp_path):
    folder = shutil.move(axpy, tmp_path / "it's $HOME é")
    edit(folder / "axpy.cu.j2", "i >= n", "i >= n - (n > 130)")
    run = python(*command(folder, "-w", "dtype=float64", "--seed", 3, "--junit", tmp_path / "new/junit.xml"))
    assert run.returncode == 1
    assert "axpy has 2 bad: both have full_tile=false.\n2 passed, 2 failed on CPU emulator." in run.stdout
    assert len(ElementTree.parse(tmp_path / "new/junit.xml").findall("*/testcase/failure")) == 2

    failure = re.search(r"axpy_float64_threads128: failed\n(.*)\n(.*)\n  To repeat: (.*)\n", run.stdout)
    assert "n=256 " in failure[1]
    assert re.fullmatch(
        r"  y\[255\] is \S+, but should be \S+ ± \S+\. 1 of 256 is wrong\. The kernel left it unchanged\.",
        failure[2],
    )
    again = subprocess.run(shlex.split(failure[3]), env=environment(), capture_output=True, text=True)
    assert again.returncode == 1
    assert again.stdout.startswith(failure[0])


def test_json_alone_is_on_standard_output(axpy, tmp_path):
    (tmp_path / "results.json").write_bytes((ROOT / "tests/samples/sweep-1.json").read_bytes())
    run = python(*command(axpy, "--cover", "pairs", "--json", "-o", tmp_path / "results.json"))
    assert run.returncode == 0
    assert [record["status"] for record in json.loads(run.stdout)] == ["passed"] * 4
    assert (tmp_path / "results.json").read_text() == run.stdout
    assert run.stderr == "4 passed on CPU emulator.\n"


def test_checking_nothing_is_not_success(axpy):
    edit(axpy / "variants.yaml", "    accepts:", "    requires: {not here: false}\n    accepts:")
    run = python(*command(axpy, "axpy_float32_threads128"))
    assert run.returncode == 1
    assert run.stdout.endswith("1 skipped on CPU emulator. Nothing was checked.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["zzz*"], "No variant matches"),
        (["--cover", "pair"], "Did you mean 'pairs'"),
        (["--size", "m=3"], "axpy has no size 'm'"),
        (["--size", "n=-3"], "--size takes whole numbers"),
        (["--timeout", "nan"], "timeout must be a positive number"),
        (["-j", "0"], "jobs must be a whole number from 1 up"),
        (["--device", "1"], "only device 0"),
        (["-o", "pyproject.toml"], "is not a file of a sweep's results"),
        (["--junit", "index.html"], "is not a JUnit file of kerngen's"),
        (["--size", "n=99999999999", "--json"], "over the limit of 268,435,456"),
    ],
)
def test_mistakes_are_refused_at_once(axpy, arguments, message, monkeypatch):
    monkeypatch.chdir(axpy)
    (axpy / "pyproject.toml").write_text("[project]")
    (axpy / "index.html").write_text("<html>")
    run = python(*command(".", *arguments))
    assert run.returncode == 1
    assert message in run.stderr
    assert "Traceback" not in run.stderr


class Stalled:
    """A sweep of four variants whose third hangs in its kernel, until `hang` is removed."""

    def __init__(self, folder):
        self.folder, self.calls, self.hang = folder, folder / "calls", folder / "hang"
        reference = f"open({str(self.calls)!r}, 'a').write(case)\nreturn x"
        body = "while (x[0] == 7) {}\ny[t] = x[t];"
        cases(folder, {"a": body, "b": "y[t] = 0;", "c": body, "d": body}, reference=reference)
        edit(folder / "variants.yaml", "check: {", "check: {inputs: 'reference.py:make', ")
        with (folder / "reference.py").open("a") as file:
            file.write(f"import os, lib.far\nopen({str(folder / 'data.txt')!r}).read()\n")
            file.write("def make(x, case):\n")
            file.write(f"    stall = case == 'c' and os.path.exists({str(self.hang)!r})\n")
            file.write("    return {'x': x * 0 + 7} if stall else {}\n")
        (folder / "data.txt").write_text("1")
        (folder / "tmp").mkdir()
        (folder / "lib").mkdir()
        (folder / "lib/far.py").write_text("factor = 1")
        self.command = command(folder, "-j", 1, "--json")

    def interrupt(self, number):
        self.hang.touch()
        self.calls.write_text("")
        process = subprocess.Popen(
            [sys.executable, *self.command],
            env=environment(TMPDIR=str(self.folder / "tmp")),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        while "c" not in self.calls.read_text():
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.3)
        children = workers(process.pid)
        assert children
        os.killpg(process.pid, number)
        output, errors = process.communicate(timeout=30)
        _, alive = psutil.wait_procs(children, 3)
        assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
        assert not list((self.folder / "tmp").iterdir())
        self.hang.unlink()
        return process.returncode, output, errors

    def finish(self, *arguments):
        """The variants that ran."""
        self.calls.write_text("")
        records = json.loads(python(*self.command, *arguments).stdout)
        assert [record["status"] for record in records] == ["passed", "failed", "passed", "passed"]
        ran = sorted(set(self.calls.read_text()))
        assert [record["params"]["case"] for record in records if not record["resumed"]] == ran
        return "".join(ran)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_keeps_the_results_leaves_no_worker_and_resumes_once(tmp_path, number):
    stalled = Stalled(tmp_path)
    status, output, errors = stalled.interrupt(number)
    assert status == 130
    assert [record["status"] for record in json.loads(output)] == ["passed", "failed"]
    assert errors.endswith("Interrupted with 2 to go. The same command resumes.\n")
    assert stalled.finish() == "bcd"
    assert stalled.finish() == "abcd"


def test_a_killed_sweep_leaves_no_worker_and_resumes(tmp_path):
    stalled = Stalled(tmp_path)
    stalled.interrupt(signal.SIGKILL)
    assert stalled.finish("--seed", 1) == "abcd"
    assert stalled.finish() == "bcd"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("probe.cu.j2", "== 7", "== 7.0"),
        ("reference.py", "return x", "return +x"),
        ("lib/far.py", "1", "2"),
        ("data.txt", "1", "2"),
        ("variants.yaml", "grid: 1", "grid: +1"),
    ],
)
def test_an_edit_voids_what_had_passed(tmp_path, file, old, new):
    stalled = Stalled(tmp_path)
    stalled.interrupt(signal.SIGKILL)
    edit(tmp_path / file, old, new)
    assert stalled.finish() == "abcd"
