"""Each command writes its files whole or not at all, and never over another kind of file."""

import json
import os
import resource
import shutil
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import kerngen
from kerngen.cli import app
from kerngen.workers.pool import Pool
from tests.support import EXAMPLES, ROOT, SWEEPER, edit, environment

SAMPLES = ROOT / "tests/samples"
NAME = "axpy_float32_threads128"
VARIANT = [NAME, "-f", EXAMPLES / "axpy"]
SWEEP = ["sweep", *VARIANT, "--backend", "emulator", "--no-sanitize", "--size", "n=3"]
TUNE = ["tune", *VARIANT, "--backend", "emulator", "--size", "n=3"]

# Each ends in the option that takes the path.
COMMANDS = {
    "sweep": [*SWEEP, "-o"],
    "junit": [*SWEEP, "--junit"],
    "tune": [*TUNE, "--winners", "winners.jsonl", "-o"],
    "winners": [*TUNE, "--winners"],
    "report": ["report", SAMPLES / "sweep-1.json", "-o"],
    "build": ["build", *VARIANT, "--arch", "emulator", "-o"],
}
FOREIGN = {
    "sweep": (SAMPLES / "sweep-1.json").read_bytes(),
    "tune": (SAMPLES / "tune-1.json").read_bytes(),
    "winners": (SAMPLES / "winners-1.jsonl").read_bytes(),
    "build": (SAMPLES / "bundle-1.zip").read_bytes(),
    "csv": b'[{"format": "csv"}]',
    "merged": json.dumps([*json.loads((SAMPLES / "sweep-1.json").read_bytes()), {"mine": 1}]).encode(),
    "pytest": b'<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"></testsuites>',
    "notes": b" " * 300 + b"My notes",
}


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """The working directory. A command that runs in this process may change how it takes SIGTERM."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    handler = signal.getsignal(signal.SIGTERM)
    yield tmp_path / "work"
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def no_work(monkeypatch):
    def fail(*_, **__):
        pytest.fail("the long work began")

    monkeypatch.setattr(Pool, "__init__", fail)
    monkeypatch.setattr("kerngen.runtime.bundles.building.compile_item", fail)
    monkeypatch.setattr("kerngen.report.page.render", fail)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run(*arguments, room=None, stdout=subprocess.PIPE):
    """In a process of its own, in which no file can grow past `room` bytes."""
    return subprocess.run(
        [sys.executable, "-B", "-m", "kerngen", *map(str, arguments)],
        env=environment(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        timeout=100,
        preexec_fn=room and (lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))),
    )


def tree(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize(("name", "other"), [(a, b) for a in COMMANDS for b in FOREIGN if a != b])
def test_another_kind_of_file_is_refused_before_the_work(name, other, work, no_work):
    (work / "out").write_bytes(FOREIGN[other])
    with pytest.raises(kerngen.KerngenError, match=r"^out\b"):
        invoke(*COMMANDS[name], "out")
    assert tree(work) == {work / "out": FOREIGN[other]}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    "path", ["folder", "read-only", "file/below", "loop", "socket", pytest.param("n" * 300, id="long")]
)
def test_a_path_that_cannot_be_written_is_refused_before_the_work(name, path, work, no_work):
    (work / "folder").mkdir()
    (work / "read-only").touch(0o444)
    (work / "file").touch()
    (work / "loop").symlink_to("loop")
    with socket.socket(socket.AF_UNIX) as ours:
        ours.bind("socket")
    before = sorted(work.iterdir())
    with pytest.raises(kerngen.ArgumentError, match=f"^{path} cannot be written"):
        invoke(*COMMANDS[name], path)
    assert sorted(work.iterdir()) == before


@pytest.mark.parametrize("name", ["winners", "build"])
def test_a_file_that_is_read_back_cannot_be_a_pipe(name, work):
    os.mkfifo("pipe")
    assert "pipe cannot be written: it is not a regular file" in run(*COMMANDS[name], "pipe").stderr
    assert (work / "pipe").is_fifo()


@pytest.mark.parametrize(
    "arguments",
    [
        [*SWEEP, "-o", "new/results.json", "--junit", "."],
        [*SWEEP, "-o", "same", "--junit", "./same"],
        [*SWEEP, "-o", "results.json", "--junit", "junit.xml", "--device", "1"],
        [*TUNE, "-o", "timings.json", "--winners", "winners.jsonl"],
    ],
)
def test_a_command_that_fails_leaves_no_empty_file(arguments, work):
    with pytest.raises(kerngen.KerngenError):
        invoke(*arguments)
    assert not tree(work)


@pytest.mark.parametrize("name", COMMANDS)
def test_its_own_output_is_replaced_and_a_link_and_permissions_stay(name, work, any_device):
    (work / "real").touch(0o640)
    (work / "link").symlink_to("real")
    for _ in range(2):
        before = (work / "real").stat()
        assert invoke(*COMMANDS[name], "link", *["--fresh"] * (name == "winners")).exit_code == 0
        after = (work / "real").stat()
        assert (after.st_size > 0, stat.S_IMODE(after.st_mode)) == (True, 0o640)
        assert after.st_ino != before.st_ino or name == "winners"  # which may have measured the same
    assert (work / "link").is_symlink()
    assert not list(work.glob(".*"))


def test_a_file_that_appears_during_the_work_is_not_replaced(axpy, work):
    edit(axpy / "reference.py", "def ", f"open({str(work / 'out')!r}, 'w').write('My notes')\ndef ")
    done = run(*SWEEP, "-f", axpy, "-o", "out")
    assert (done.returncode, done.stdout) == (1, "1 passed on CPU emulator.\n")
    assert (work / "out").read_text() == "My notes"


def test_results_go_to_a_pipe_and_to_redirected_standard_output(work):
    os.mkfifo("pipe")
    (work / "log").write_text("Earlier lines\n")
    with ThreadPoolExecutor() as threads, (work / "log").open("a") as log:
        piped = threads.submit((work / "pipe").read_bytes)
        done = run(*SWEEP, "--junit", "pipe", "-o", "/dev/stdout", stdout=log)
        os.close(os.open("pipe", os.O_RDWR))  # frees the reader if nothing was written
    assert done.returncode == 0, done.stderr
    assert ElementTree.fromstring(piped.result()).find("*/testcase").get("name") == NAME
    earlier, records, summary = (work / "log").read_text().splitlines()
    assert (earlier, summary) == ("Earlier lines", "1 passed on CPU emulator.")
    assert json.loads(records)[0]["name"] == NAME
    assert run(*COMMANDS["report"], "/dev/stdout").stdout.startswith("<!DOCTYPE html>")


@pytest.mark.parametrize(
    "arguments",
    [
        ["generate", "-f", "../axpy", "-o", "."],
        [*COMMANDS["report"], "out"],
        [*COMMANDS["sweep"], "out"],
        [*COMMANDS["junit"], "out"],
        [*COMMANDS["build"], "out"],
    ],
    ids=["generate", "report", "sweep", "junit", "build"],
)
def test_a_full_disk_leaves_the_earlier_files_and_the_next_run_works(arguments, axpy, work):
    assert invoke(*arguments).exit_code == 0
    before = tree(work)
    edit(axpy / "axpy.cu.j2", "alpha *", "1 * alpha *")
    room = max(map(len, before.values())) - 20
    if arguments[0] == "sweep":  # its workers need room for their libraries
        limit = f"import resource as r; r.prlimit({{}}, r.RLIMIT_FSIZE, ({room}, {room}))"
        edit(axpy / "reference.py", "def ", f"{limit.format(SWEEPER)}\ndef ")
        arguments, room = [*arguments, "-f", axpy], None
    failed = run(*arguments, room=room)
    assert (failed.returncode, "is left as it was: File too large" in failed.stderr) == (1, True)
    assert tree(work) == before
    shutil.copy(EXAMPLES / "axpy/reference.py", axpy)
    assert invoke(*arguments).exit_code == 0


def test_new_on_a_full_disk_can_be_run_again(work):
    assert "File too large" in run("new", "mine", room=4096).stderr
    assert not tree(work / "mine")
    assert invoke("new", "mine").exit_code == 0
    assert kerngen.load("mine").variants()


class TestGenerate:
    @pytest.fixture
    def generate(self, axpy):
        def generate(*arguments):
            return invoke("generate", "-f", axpy, "-o", ".", *arguments)

        assert generate().exit_code == 0
        return generate

    def test_an_edited_source_stops_it_until_the_template_has_the_edit(self, generate, axpy, work):
        edit(work / f"{NAME}.cu", "alpha *", "2 * alpha *")
        before = tree(work)
        with pytest.raises(kerngen.ArgumentError, match=f"{NAME}.cu was edited, so nothing was written"):
            generate()
        assert tree(work) == before
        generate("--where", "dtype=float64")
        with pytest.raises(kerngen.ArgumentError, match="was edited"):
            generate()

        edit(axpy / "axpy.cu.j2", "alpha *", "2 * alpha *")
        generate()
        assert tree(work).keys() == before.keys()
        assert all("2 * alpha *" in file.read_text() for file in work.glob("*.cu"))

    def test_other_line_ends_are_no_edit(self, generate, axpy, work):
        for file in work.iterdir():
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        edit(axpy / "variants.yaml", "ceil_div(n, threads)", "ceil_div(n + 0, threads)")
        edit(axpy / "axpy.cu.j2", "alpha *", "2 * alpha *")
        assert "Kept" not in generate().output
        assert "2 * alpha *" in (work / f"{NAME}.cu").read_text()

    def test_a_file_with_no_checksum_is_copied_before_it_changes(self, generate, work):
        records = json.loads((work / "index.json").read_text())
        bare = [{key: value for key, value in each.items() if "checksum" not in key} for each in records]
        for number in 1, 2:
            (work / "index.json").write_text(json.dumps(bare))
            edit(work / f"{NAME}.cu", "alpha *", f"{number} * alpha *")
            assert "Kept 1 earlier file(s)" in generate().output
        for number in 1, 2:
            assert f"{number} * alpha *" in (work / f"{NAME}.cu.{number}.bak").read_text()
        assert len(list(work.glob("*.bak"))) == 2
        assert json.loads((work / "index.json").read_text()) == records

    def test_an_edited_index_is_copied(self, generate, work):
        edit(work / "index.json", '"options": []', '"options": ["-DMINE"]')
        generate()
        assert "-DMINE" in (work / "index.json.1.bak").read_text()

    @pytest.mark.parametrize("text", ["{}", '[{"name": "a", "file": "a.c", "kernels": []}]'])
    def test_another_tools_index_stays(self, generate, work, text):
        (work / "index.json").write_text(text)
        with pytest.raises(kerngen.ArgumentError, match=r"index\.json was not written by kerngen"):
            generate()
        assert (work / "index.json").read_text() == text

    def test_a_read_only_source_stops_it(self, generate, work):
        (work / f"{NAME}.cu").chmod(0o444)
        with pytest.raises(kerngen.ArgumentError, match="it is read-only"):
            generate()
