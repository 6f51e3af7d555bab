"""kerngen run and tuning judge as a sweep does."""

import json

import numpy as np

import kerngen
from kerngen.backends.emulator.program import Kernel
from kerngen.tuning.ledger import Ledger
from kerngen.workers.dask.sent_files import files_to_send
from tests.checking.kernels import write
from tests.support import edit, invoke, sweep

KEYS = """
    args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}
    requires: {not here: case != 'unfit'}
    check: {reference: 'reference.py:probe', problems: [{n: 128}]}
"""
EACH = "for (int i = threadIdx.x; i < n; i += 64)"
CLAMP = "fminf(x[i], 6)"
BODIES = {
    "right": f"{EACH} y[i] = {CLAMP};",
    "edge": f"{EACH} if (i < n / 64 * 64) y[i] = {CLAMP};",
    "large": f"{EACH} y[i] = x[i];",
    "misaligned": f"{EACH} y[i] = {CLAMP} + (n && (size_t)x % 16);",
    "race": f"__shared__ volatile int last; last = threadIdx.x;\n{EACH} y[i] = {CLAMP} + (last < 0);",
    "timed_size": f"{EACH} y[i] = n == 640 ? 0 : {CLAMP};",
    "broken": "syntax error",
    "unfit": "",
}


def probe(folder, bodies, keys=KEYS, flag="axes"):
    kernels = {name: (body, "x.clip(max=6)") for name, body in bodies.items()}
    return write(folder, keys, kernels, kernel="{block: 64, grid: 1}", flag=flag)


def run(folder, *arguments):
    result = invoke("run", "-f", folder, "--backend", "emulator", "--json", *arguments)
    return result.returncode, {record["params"]["case"]: record for record in json.loads(result.stdout)}


def test_run_gives_the_sweeps_verdicts_and_checks_the_timed_problem_too(tmp_path):
    swept = {each.params["case"]: each for each in sweep(probe(tmp_path, BODIES), jobs=1).values()}
    assert [name for name, each in swept.items() if not each.is_bad] == ["right", "timed_size", "unfit"]
    status, records = run(tmp_path, "--size", "n=640", "--repeats", 1)
    assert status == 1
    assert "Smallest failing problem: n=640" in records.pop("timed_size")["detail"]
    assert [name for name, record in records.items() if record["seconds"]] == ["right"]
    for name, record in records.items():
        assert record["status"] == swept[name].status
        assert record["detail"] == swept[name].detail or name == "unfit"


def test_run_without_checks_makes_one_call_for_a_profiler(tmp_path, monkeypatch):
    launches, launch = [], Kernel.run
    monkeypatch.setattr(Kernel, "run", lambda *given: launches.append(1) or launch(*given))
    status, records = run(probe(tmp_path, {"edge": BODIES["edge"]}), "--no-check", "--repeats", 0)
    assert (status, records["edge"]["status"], len(launches)) == (0, "unchecked", 1)


def test_tuning_and_clusters_know_of_the_comparison_and_of_what_is_ruled_out(tmp_path, backend, any_device):
    bodies = {
        "backwards": f"{EACH} y[n - 1 - i] = x[i];",
        "wrong_when_timed": f"{EACH} y[i] = x[i] + (n == 640);",
    }
    keys = KEYS.replace("check: {", "check: {exclude: {large: why}, compare: 'order.py:same', ")
    probe(tmp_path, bodies, keys, "tunables")
    (tmp_path / "order.py").write_text("def same(got, expected): return sorted(got) == sorted(expected)")
    registry = kerngen.Registry(tmp_path, backend=backend, winners=tmp_path / "winners.jsonl")
    (standing,) = registry.tune("probe", x=np.linspace(0, 1, 640, dtype="float32"), jobs=1).standings
    assert {each.name: found.status for each, found in standing.results.items()} == {
        "probe_backwards": "passed",
        "probe_wrong_when_timed": "failed",
    }
    assert tmp_path / "order.py" in files_to_send(registry.matrix, registry.matrix, []).files

    hashes = set()
    for file, old, new in (
        ("order.py", "", ""),
        ("order.py", "sorted(got)", "sorted(+got)"),
        ("variants.yaml", "large: why", "tiny: why"),
        ("variants.yaml", "check: {", "check: {allow: {shared_race: why}, "),
    ):
        edit(tmp_path / file, old, new)
        hashes.add(Ledger(matrix := kerngen.load(tmp_path), None, True).hash_of(matrix["probe_backwards"]))
    assert len(hashes) == 4
