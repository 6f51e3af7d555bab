import json
import subprocess
import sys

import numpy as np
import pytest

import kerngen
from kerngen.runtime.selection.winners import read_winners, store_winners
from tests.support import ROOT, environment, invoke, winner

NARROW, WIDE = "axpy_float64_threads128", "axpy_float64_threads256"


@pytest.fixture
def registry(axpy):
    return kerngen.Registry(axpy, backend="emulator")


def selected(registry, n):
    registry.reload()
    return registry.select("axpy", alpha=1, x=np.ones(n), y=np.ones(n)).variant.name


def test_the_stored_sample_opens_whole():
    file = ROOT / "tests/samples/winners-1.jsonl"
    records = read_winners(file)
    assert [record.line for record in records] == file.read_text().splitlines(keepends=True)
    assert (records[0].family, records[0].card, records[0].capability) == ("axpy", "NVIDIA H200", 90)
    listed = json.loads(invoke("winners", "-f", ROOT / "examples/axpy", "--winners", file, "--json").stdout)
    assert [each["params"] for each in listed] == [
        {**each.axes, **each.ranking[0].tunables} for each in records
    ]


def test_a_record_replaces_only_that_of_its_own_problem(registry):
    winner(registry, {"n": 8}, NARROW)
    winner(registry, {"n": 8}, NARROW, card="another")
    noted = registry.winners.read_text().replace('"another",', '"another", "note": "ours",')
    registry.winners.write_text(noted)
    winner(registry, {"n": 8}, WIDE)
    winner(registry, {"n": 9}, NARROW)
    assert (selected(registry, 8), selected(registry, 9)) == (WIDE, NARROW)
    assert len(read_winners(registry.winners)) == 3
    assert '"note": "ours"' in registry.winners.read_text()


def test_storing_the_same_again_changes_nothing(registry):
    winner(registry, {"n": 8}, NARROW)
    before = registry.winners.read_bytes()
    winner(registry, {"n": 8}, NARROW, measured="2030-01-01T00:00:00Z")
    assert registry.winners.read_bytes() == before


def test_files_merge_in_any_order_and_the_later_measurement_counts(registry):
    old = winner(registry, {"n": 8}, NARROW).line
    new = winner(registry, {"n": 8}, WIDE, measured="2026-02-01T00:00:00Z").line
    for text in old + new, new + old, "\ufeff" + f"{new}\n{old}".replace("\n", "\r\n").rstrip():
        registry.winners.write_bytes(text.encode())
        assert selected(registry, 8) == WIDE


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda line: line + line[:50], ":2: this is not a winner's record"),
        (lambda line: line.replace(b'"format": 1', b'"format": 2'), ":1: this is format 2.*Upgrade"),
        (lambda line: line.replace(b'"n": 8', b'"n": "8"'), ":1: this is not"),
        (lambda line: line.replace(b"1.0", b"NaN"), ":1: this is not"),
        (lambda line: b"<<<<<<< HEAD\n" + line, ":1: a merge conflict"),
        (lambda line: line.decode().encode("utf-16"), ": the file is UTF-16"),
        (lambda line: line + b"\xe9", ": a winners file is UTF-8"),
        (lambda line: b"[" * 100_000, ":1: this is not"),
        (lambda line: b"families: {}\n", ":1: this is not"),
    ],
)
def test_a_damaged_or_newer_file_is_named_and_left_alone(registry, spoil, message):
    record = winner(registry, {"n": 8}, NARROW)
    registry.winners.write_bytes(data := spoil(registry.winners.read_bytes()))
    for action in lambda: selected(registry, 8), lambda: store_winners(registry.winners, [record]):
        with pytest.raises(kerngen.StoredFileError, match=f"variants.winners.jsonl{message}"):
            action()
    assert registry.winners.read_bytes() == data


def test_a_link_and_permissions_stay(registry, tmp_path):
    (shared := tmp_path / "shared.jsonl").touch(0o640)
    registry.winners.symlink_to(shared)
    winner(registry, {"n": 8}, NARROW)
    assert len(read_winners(shared)) == 1
    assert shared.stat().st_mode & 0o777 == 0o640


def test_concurrent_writers_lose_nothing(registry):
    winner(registry, {"n": 0}, NARROW)
    program = """if True:
        import dataclasses, pathlib, sys
        from kerngen.runtime.selection.winners import read_winners, store_winners
        file, first = pathlib.Path(sys.argv[1]), int(sys.argv[2])
        record = read_winners(file)[0]
        sys.stdin.read()
        for n in range(first, 101, 4):
            store_winners(file, [dataclasses.replace(record, sizes={"n": n})])"""
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", program, registry.winners, first], env=environment(), stdin=subprocess.PIPE
        )
        for first in "1234"
    ]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(100) for writer in writers] == [0] * 4
    assert sorted(record.sizes["n"] for record in read_winners(registry.winners)) == list(range(101))
    assert not list(registry.winners.parent.glob(".*"))


def test_winners_for_the_built_ins_are_the_users_own(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNGEN_WINNERS", str(tmp_path / "mine.jsonl"))
    assert kerngen.Registry().winners == kerngen.Registry(ROOT).winners == tmp_path / "mine.jsonl"
    monkeypatch.delenv("KERNGEN_WINNERS")
    monkeypatch.setenv("XDG_DATA_HOME", "/dev/null")
    assert kerngen.gemm(np.ones((1, 1)), np.ones((1, 1)), registry=kerngen.Registry(backend="emulator")) == 1
    assert not kerngen.Registry().winners.is_relative_to(ROOT)
