import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import kerngen
from kerngen.cli import app
from kerngen.runtime.selection.winners import read_winners
from tests.support import EXAMPLES, edit, environment, invoke, spinners, whole

pytestmark = pytest.mark.usefixtures("any_device")

SLOW, QUICK = (20, None), (2, None)


def vectors(n=2000):
    return {"x": whole(n, dtype="float32"), "y": whole(n, dtype="float32", seed=1)}


def statuses(tuning):
    return {variant.name: found.status for variant, found in tuning.standings[0].results.items()}


def tune_command(*arguments):
    return CliRunner().invoke(app, ["tune", *map(str, arguments)], catch_exceptions=False)


def test_tuning_on_the_emulator_is_refused(axpy, monkeypatch):
    monkeypatch.undo()
    with pytest.raises(kerngen.BackendError, match="say nothing about one"):
        kerngen.Registry(axpy, backend="emulator").tune("axpy", alpha=1, x=np.ones(4), y=np.ones(4))
    run = invoke("tune", "-f", axpy, "--backend", "emulator")
    assert (run.returncode, "Tuning needs a GPU" in run.stderr) == (1, True)
    assert not list(axpy.glob("*.jsonl"))


def test_a_fast_wrong_variant_never_wins(tmp_path, backend):
    ways = {
        "slow": SLOW,
        "sloppy": (0, "y[i] += 1.001f * x[i];"),
        "lazy": (0, "if (n < 1999) y[i] += x[i];"),  # right on every problem of a sweep
        "lucky": (0, "if (n == 2000) y[i] += x[i];"),  # right on the tuned one alone
        "vandal": (0, "y[i] += x[i]; if (n == 2000) ((float*)x)[i] = 0;"),
        "wild": (0, "if (n == 2000) *(volatile int*)8 = 0; y[i] += x[i];"),
        "endless": (0, "while (n == 2000 && *(volatile float*)y != 0.5f); y[i] += x[i];"),
        "broken": (0, "nonsense"),
        "quick": QUICK,
    }
    registry, other = (kerngen.Registry(spinners(tmp_path, ways), backend=backend) for _ in range(2))
    assert other.select("probe", **vectors()).variant.name == "probe_slow"
    tuning = registry.tune("probe", **vectors(), timeout=10 if backend == "cuda" else 3, jobs=2)
    assert statuses(tuning) == {
        **dict.fromkeys(["probe_quick", "probe_slow"], "passed"),
        **dict.fromkeys(["probe_sloppy", "probe_lazy", "probe_lucky", "probe_vandal"], "failed"),
        **{"probe_wild": "crashed", "probe_endless": "timeout", "probe_broken": "compile_error"},
    }
    assert tuning.winner.name == "probe_quick"
    assert registry.select("probe", **vectors()).variant == tuning.winner
    assert other.select("probe", **vectors()).variant.name == "probe_quick"
    assert all(not found.seconds for found in tuning.bad.values())


@pytest.mark.parametrize("runs", [[[4900, 5500]], [[5500], [4900]], [[4900], [5500]]])
def test_a_variant_that_is_wrong_at_one_size_wins_at_none(tmp_path, runs):
    spinners(tmp_path, {"slow": SLOW, "lazy": (0, "if (n < 5000) y[i] += x[i];")})
    for sizes in runs:
        run = tune_command("-f", tmp_path, *(f"--size=n={n}" for n in sizes), "--backend", "emulator")
    assert "probe_lazy: failed\n  At n=5500: y[" in run.stdout
    records = read_winners(tmp_path / "variants.winners.jsonl")
    assert all(each.tunables == {"way": "slow"} for record in records for each in record.ranking)
    assert (
        kerngen.Registry(tmp_path, backend="emulator").select("probe", **vectors(4900)).variant.name
        == "probe_slow"
    )


def test_a_pass_on_other_data_does_not_clear_a_fault(tmp_path):
    ways = {"slow": SLOW, "touchy": (0, "y[i] += x[i] == 77 ? 0 : x[i];")}
    registry = kerngen.Registry(spinners(tmp_path, ways), backend="emulator")
    for value, expected in (1, "probe_touchy"), (77, "probe_slow"), (2, "probe_slow"):
        x = np.full(2000, value, "float32")
        assert registry.tune("probe", x=x, y=x).winner.name == expected


def test_a_fault_that_is_mended_unseen_is_cleared_where_it_showed(tmp_path):
    lazy = '\n#define HEADER "limit.h"\n#include HEADER\nif (n < LIMIT) y[i] += x[i];'
    spinners(tmp_path, {"slow": SLOW, "lazy": (0, lazy)}, "include_dirs: [.]")

    def winners(*sizes):
        tune_command("-f", tmp_path, *(f"--size=n={n}" for n in sizes), "--backend", "emulator")
        return [each.ranking[0].tunables["way"] for each in read_winners(tmp_path / "variants.winners.jsonl")]

    (tmp_path / "limit.h").write_text("const int LIMIT = 5000;")
    assert winners(5500, 6000) == ["slow"] * 2
    assert winners(4900) == ["slow"] * 3
    (tmp_path / "limit.h").write_text("const int LIMIT = 9000;")
    assert winners(4900, 5500, 6000)[1:] == ["lazy"] * 2


def test_neither_zeros_nor_seeded_data_can_hide_a_bug(tmp_path):
    ways = {
        "slow": SLOW,
        "half": (0, "if (n < 5000 || i < n / 2) y[i] += x[i];"),
        "touchy": (0, "y[i] += x[i] ? x[i] : 1;"),
    }
    x = np.broadcast_to(np.float32(0), 9000)
    tuning = kerngen.Registry(spinners(tmp_path, ways), backend="emulator").tune("probe", x=x, y=x.copy())
    assert statuses(tuning) == {"probe_slow": "passed", "probe_half": "failed", "probe_touchy": "failed"}


def test_a_right_variant_is_not_lost_to_its_conditions_or_to_a_rival(tmp_path):
    keys = """accepts: {large only: way != 'large' or n > 10**6}
scratch: {spare: {type: int8, shape: [2**50 if way == 'greedy' and n > 10**6 else 1]}}"""
    folder = spinners(tmp_path, {"slow": (200, None), "greedy": QUICK, "large": QUICK}, keys)
    tuning = kerngen.Registry(folder, backend="emulator").tune("probe", **vectors(10**6 + 1))
    assert statuses(tuning) == {"probe_large": "passed", "probe_slow": "passed", "probe_greedy": "skipped"}
    assert "probe_greedy: skipped\n  The emulator has no room" in str(tuning)


def test_a_maker_may_change_sizes_and_a_reference_may_take_a_tunable(tmp_path):
    folder = spinners(tmp_path, {"once": QUICK, "twice": (2, "y[i] += 2 * x[i];")})
    edit(folder / "variants.yaml", "problems:", 'inputs: "reference.py:even", problems:')
    (folder / "reference.py").write_text(
        "def probe(x, y, way): return y + x * (1 + (way == 'twice'))\n"
        "def even(n, x, y): return {'n': n // 2 * 2, 'x': x[: n // 2 * 2], 'y': y[: n // 2 * 2]}\n"
    )
    assert "(2 timed" in tune_command("-f", folder, "--size", "n=2001", "--backend", "emulator").stdout


def test_tuning_leaves_the_arguments_alone(backend, tmp_path):
    registry = kerngen.Registry(backend=backend, winners=tmp_path / "winners.jsonl")
    a, b, c = (np.full((1, 1), value, "float32") for value in (2, 3, 1))
    registry.tune("gemm", alpha=1, a=a, b=b, beta=1, c=c, tile=16)
    assert (a, b, c) == (2, 3, 1)
    assert registry.call("gemm", alpha=1, a=a, b=b, beta=1, c=c) == 7


@pytest.mark.gpu
def test_device_views_are_tuned_as_they_are(torch, tmp_path):
    registry = kerngen.Registry(EXAMPLES / "transpose", winners=tmp_path / "winners.jsonl")
    x = torch.from_numpy(whole(300, 400)).cuda()[1:, ::2].conj()
    tuning = registry.tune("transpose", x=x, conj=False, tile=32)
    assert set(statuses(tuning).values()) == {"passed"}
    assert torch.equal(registry.call("transpose", x=x, conj=False), x.T)
    assert all(0 < record["occupancy"] <= 1 < record["registers"] for record in tuning.records())


def test_two_transposes_give_two_records_and_an_edit_makes_both_stale(tmp_path, backend):
    (tmp_path / "variants.yaml").write_text(
        "families: {gemm: {extends: gemm, algorithms: {tiled: {template: own.cu.j2}}}}"
    )
    (tmp_path / "own.cu.j2").write_text((EXAMPLES.parent / "templates/gemm/tiled.cu.j2").read_text())
    run = tune_command("sgemm_?n_tile16_hw", "-f", tmp_path, "--size", "m=9,n=9,k=9", "--backend", backend)
    assert run.exit_code == 0

    def stale():
        listed = json.loads(invoke("winners", "-f", tmp_path, "--json").stdout)
        return {record["params"]["trans_a"]: bool(record["stale"]) for record in listed}

    assert stale() == {False: False, True: False}
    edit(tmp_path / "own.cu.j2", "{% call", "// Edited.\n{% call")
    assert stale() == {False: True, True: True}


def test_a_later_run_measures_only_what_is_new_or_changed(tmp_path, backend):
    ways = {"slow": SLOW, "middling": (8, None)}
    registry = kerngen.Registry(spinners(tmp_path, ways), backend=backend)

    def tuned(**options):
        x = np.random.default_rng().random(2000, "float32")  # other data is nothing new
        standing = registry.tune("probe", x=x, y=x, **options).standings[0]
        return standing.winner.name, standing.measured

    assert tuned() == ("probe_middling", 2)
    stored = registry.winners.read_bytes()
    assert tuned() == ("probe_middling", 0)
    assert registry.winners.read_bytes() == stored
    spinners(tmp_path, ways := ways | {"quick": QUICK})
    assert tuned() == ("probe_quick", 1)
    spinners(tmp_path, ways | {"quick": (40, None)})
    assert tuned() == ("probe_middling", 1)
    assert tuned(fresh=True) == ("probe_middling", 3)


def test_a_stored_winner_is_checked_again_and_goes_if_it_is_wrong(tmp_path):
    registry = kerngen.Registry(spinners(tmp_path, {"slow": SLOW, "quick": QUICK}), backend="emulator")
    is_changed = f"os.path.exists({str(tmp_path / 'changed')!r})"
    (tmp_path / "reference.py").write_text(f"import os\ndef probe(x, y): return y + x * (1 + {is_changed})\n")
    assert registry.tune("probe", **vectors()).winner.name == "probe_quick"
    other_branch = registry.winners.read_text()
    (tmp_path / "changed").touch()
    assert registry.tune("probe", **vectors()).winner is None
    assert read_winners(registry.winners) == []
    registry.winners.write_text(registry.winners.read_text() + other_branch)
    assert read_winners(registry.winners) == []


@pytest.mark.parametrize(
    ("reading", "measured"),
    [("open({!r}).read()", 0), ("subprocess.check_output(['cat', {!r}])", 1)],
    ids=["seen", "unseen"],
)
def test_a_winner_is_swept_again_once_its_checks_data_has_changed(tmp_path, reading, measured):
    spinners(tmp_path, {"slow": (40, None), "touchy": (0, "y[i] += x[i] == 77 ? 0 : x[i];")})
    edit(tmp_path / "variants.yaml", "{n: 100}", '{n: 100, inputs: "reference.py:make"}')
    with (tmp_path / "reference.py").open("a") as file:
        file.write(f"import subprocess\nVALUE = int({reading.format(str(tmp_path / 'value.txt'))})\n")
        file.write("def make(x): return {'x': 0 * x + VALUE}\n")
    registry = kerngen.Registry(tmp_path, backend="emulator")

    def tuned(value):
        (tmp_path / "value.txt").write_text(value)
        standing = registry.tune("probe", **vectors(), jobs=1).standings[0]
        return standing.winner.name, standing.measured

    assert tuned("1") == ("probe_touchy", 2)
    assert tuned("1") == ("probe_touchy", measured)
    assert tuned("77") == ("probe_slow", 1)
    assert [each.tunables["way"] for each in read_winners(registry.winners)[0].ranking] == ["slow"]


def test_a_failing_reference_costs_no_winner_and_no_measurement(tmp_path):
    registry = kerngen.Registry(spinners(tmp_path, {"slow": SLOW, "quick": QUICK}), backend="emulator")
    is_away = f"os.path.exists({str(tmp_path / 'away')!r})"
    (tmp_path / "reference.py").write_text(
        f"import os\ndef probe(x, y):\n    assert not {is_away}, 'no data'\n    return y + x\n"
    )
    registry.tune("probe", **vectors())
    stored = registry.winners.read_bytes()
    (tmp_path / "away").touch()
    tuning = registry.tune("probe", **vectors())
    assert (tuning.winner, "no data" in str(tuning), registry.winners.read_bytes()) == (None, True, stored)
    (tmp_path / "away").unlink()
    assert "(2 timed, 0 of them now)" in str(registry.tune("probe", **vectors()))


def test_narrowing_keeps_the_stand_ins(tmp_path):
    ways = {"first": SLOW, "second": SLOW, "third": SLOW}
    registry = kerngen.Registry(spinners(tmp_path, ways), backend="emulator")
    registry.tune("probe", **vectors())
    ranked = [each.tunables["way"] for each in read_winners(registry.winners)[0].ranking]
    tuning = registry.tune("probe", **vectors(), way=ranked[0], fresh=True)
    assert sorted(statuses(tuning)) == sorted(f"probe_{way}" for way in ranked)


def test_narrowing_never_displaces_a_faster_choice_and_pinned_only_never_wins(tmp_path):
    keys = "algorithms: {safe: {label: ''}, risky: {pinned_only: true}}"
    registry = kerngen.Registry(spinners(tmp_path, {"quick": QUICK, "slow": SLOW}, keys), backend="emulator")
    assert list(statuses(registry.tune("probe", **vectors(), way="slow"))) == ["probe_quick", "probe_slow"]
    with pytest.raises(kerngen.NotAcceptedError, match="may be selected"):
        registry.tune("probe", **vectors(), algorithm="risky")


def test_a_budget_ends_it_with_a_winner_and_the_next_run_goes_on(tmp_path):
    registry = kerngen.Registry(
        spinners(tmp_path, {"slow": SLOW, "same": SLOW, "quick": QUICK}), backend="emulator"
    )
    first = registry.tune("probe", **vectors(), budget=0.01, jobs=1)
    assert (first.winner.name, first.standings[0].is_complete) == ("probe_slow", False)
    second = registry.tune("probe", **vectors()).standings[0]
    assert (second.winner.name, second.measured, second.is_complete) == ("probe_quick", 2, True)


def test_a_budget_holds_when_every_variant_is_wrong(tmp_path):
    registry = kerngen.Registry(spinners(tmp_path, dict.fromkeys("abcdefgh", (0, ";"))), backend="emulator")
    standing = registry.tune("probe", **vectors(), budget=0.01, jobs=1).standings[0]
    assert (standing.winner, len(standing.results), standing.is_complete) == (None, 3, False)


def test_a_kill_loses_no_finished_measurement(tmp_path):
    endless = "for (volatile int on = n == 9000; on;); y[i] += x[i];"
    spinners(tmp_path, {"slow": SLOW, "quick": (2, endless)})
    options = ["-f", str(tmp_path), "--backend", "emulator", "-j", "1", "--size", "n=2000"]
    program = "import kerngen.cli, kerngen.tuning.tuner as t; t.require_gpu = bool; kerngen.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, "tune", *options, "--size", "n=9000"], env=environment()
    ) as run:
        while not (tmp_path / "variants.winners.jsonl").exists():
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(signal.SIGKILL)
    assert kerngen.Registry(tmp_path, backend="emulator").explain("probe", **vectors()).rule == "winner"
    assert "probe_quick takes" in (text := tune_command(*options).stdout)
    assert "(2 timed, 0 of them now)" in text


def test_results_go_to_a_file_and_on_to_a_report(tmp_path, backend):
    results = tmp_path / "out/results.json"
    options = "--winners", tmp_path / "winners.jsonl", "--backend", backend, "-o", results
    assert (
        tune_command("-f", EXAMPLES / "total", "-w", "dtype=float32", "--size", "n=5000", *options).exit_code
        == 0
    )
    first, second = json.loads(results.read_text())
    assert first["seconds"] <= second["seconds"]
    assert first["bytes_per_second"] == pytest.approx(4 * 5001 / first["seconds"])
    assert (first["name"] in first["source"], second["source"], first["sizes"]) == (True, None, {"n": 5000})
    assert invoke("report", results, "-o", tmp_path / "report.html").returncode == 0
    assert first["name"] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", "m=8"], "Give n too.*m=1024,n=1024,k=1024"),
        ([], "Give m too"),
        (["--send", "data.txt"], "only to a cluster"),
        (["--size", "m=8,n=8,kk=8"], "Did you mean 'k'"),
        (["--size", "m=99999,n=99999,k=1"], "over the limit"),
        (["--budget", "0"], "positive number of seconds"),
        (["--winners", EXAMPLES / "axpy/variants.yaml"], "not a winner's record"),
        (["-o", EXAMPLES / "axpy/variants.yaml"], "is not a file of timings"),
    ],
)
def test_mistakes_are_refused_before_any_compile(options, message, empty_cache):
    with pytest.raises(kerngen.KerngenError, match=message):
        tune_command("cgemm_nn_tile16_hw", "--backend", "emulator", *options)
    assert not list(empty_cache.glob("*.bin"))


def test_a_family_needs_a_reference(tmp_path):
    edit(spinners(tmp_path, {"slow": SLOW}) / "variants.yaml", 'reference: "reference.py:probe", ', "")
    with pytest.raises(kerngen.ArgumentError, match="has no reference"):
        kerngen.Registry(tmp_path, backend="emulator").tune("probe", **vectors())
