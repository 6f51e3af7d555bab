"""With no reference, every check still runs, and variants with the same axes must agree."""

import json
import shlex
from collections import Counter
from xml.etree import ElementTree

import kerngen
from kerngen.checking.siblings import siblings_of
from kerngen.checking.vote import ALONE
from kerngen.report.page import write_report
from kerngen.workers.dask.sent_files import files_to_send
from tests.checking.kernels import write
from tests.support import edit, family, invoke, sweep
from tests.sweep.resuming import unfinished

EACH = "for (int i = 0; i < n; ++i)"
VECTORS = "args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}\n"
ONE_PROBLEM = "check: {problems: [{n: 100}], edges: []}\n"
DOUBLE, TRIPLE = f"{EACH} y[i] = 2 * x[i];", f"{EACH} y[i] = 3 * x[i];"


def siblings(folder, bodies, keys=VECTORS + ONE_PROBLEM, python="", flag="tunables"):
    return write(folder, keys, {name: (body, "x") for name, body in bodies.items()}, python, flag=flag)


def swept(folder, **options):
    found = sweep(folder, **{"jobs": 1, "sanitize": False, **options})
    return {result.params["case"]: result for result in found.values()}


def failed(found):
    assert {result.status for result in found.values()} <= {"consistent", "failed"}
    return [name for name, result in found.items() if result.status == "failed"]


def test_the_odd_one_out_fails_in_every_form_of_the_results(tmp_path, backend):
    siblings(tmp_path, {"a": DOUBLE, "odd": TRIPLE, "b": DOUBLE.replace("2 *", "x[i] +")})
    report = kerngen.Registry(tmp_path, backend=backend).sweep(jobs=1)
    assert [result.status for result in report] == ["consistent", "failed", "consistent"]
    assert "probe has 1 bad: it has case=odd.\n2 consistent, 1 failed on " in str(report)
    assert "Odd one out: by probe_" in report[1].detail
    assert [[child.tag for child in case] for case in ElementTree.fromstring(report.junit())[0]] == [
        ["system-out"],
        ["failure"],
        ["system-out"],
    ]

    (tmp_path / "results.json").write_text(json.dumps(list(report.records())))
    write_report([tmp_path / "results.json"], tmp_path / "page.html")
    assert '<span class="chip consistent">2 consistent</span>' in (tmp_path / "page.html").read_text()

    words = shlex.split(report[1].command)
    again = invoke(*words[words.index("sweep") :])
    assert again.returncode == 1
    assert str(report[1]) in again.stdout

    run = invoke("run", "-f", tmp_path, "--backend", backend, "--json", "--repeats", 1)
    assert run.returncode == 1
    records = json.loads(run.stdout)
    assert [(each["status"], each["detail"]) for each in records] == [(r.status, r.detail) for r in report]
    assert [bool(each["seconds"]) for each in records] == [True, False, True]


def test_other_axes_are_not_compared_and_a_variant_alone_still_gets_every_check(tmp_path):
    keys = VECTORS.replace("[n]}, y", "[n], strides: [step]}, y")
    strided = DOUBLE.replace("x[i]", "x[i * step]")
    bodies = {
        "double": strided,
        "triple": strided.replace("2 *", "3 *"),
        "past_the_end": strided.replace("i < n", "i <= n"),
        "short": strided.replace("i = 0", "i = 1"),
        "unsigned_stride": strided.replace("i * step", "i * (step < 0 ? 0 : step)"),
    }
    found = swept(siblings(tmp_path, bodies, keys, flag="axes"), sanitize=True)
    assert failed(found) == ["past_the_end", "short", "unsigned_stride"]
    assert found["double"].detail == ALONE
    assert "Out of bounds" in found["past_the_end"].detail
    assert "y[0] was never written." in found["short"].detail
    assert "its own first run" in found["unsigned_stride"].detail
    assert kerngen.Registry(tmp_path, backend="emulator").sweep("probe_double", jobs=1).ok


def test_an_even_split_fails_both_sides_but_a_faulty_variant_has_no_vote(tmp_path):
    found = swept(siblings(tmp_path, {"a": DOUBLE, "b": TRIPLE}))
    assert failed(found) == ["a", "b"]
    assert "With no majority" in found["a"].detail
    stray = TRIPLE.replace("i < n", "i <= n")
    assert failed(swept(siblings(tmp_path, {"a": DOUBLE, "b": stray}))) == ["b"]


def test_a_variant_that_is_outvoted_elsewhere_cannot_tie_with_the_only_other_on_ragged_sizes(tmp_path):
    keys = VECTORS + "accepts: {whole: \"case in ('a', 'odd') or n % 4 == 0\"}"
    bodies = {"a": DOUBLE, "odd": TRIPLE, "b": DOUBLE, "c": DOUBLE}
    assert failed(swept(siblings(tmp_path, bodies, keys))) == ["odd"]


def test_siblings_run_a_variants_own_edges(tmp_path):
    body = f"{EACH} y[i] = n == 38 && {{{{ tile }}}} == 37 ? 0 : x[i];"
    found = sweep(family(tmp_path, VECTORS + "tunables: {tile: [16, 37, 8]}", body), jobs=1, sanitize=False)
    assert {name: result.sizes for name, result in found.items() if result.is_bad} == {
        "probe_tile37": {"n": 38}
    }


def test_rounding_and_nans_are_no_disagreement_and_a_finite_answer_beats_an_overflow(tmp_path):
    keys = VECTORS.replace("shape: [n]}}", "shape: [2]}}") + ONE_PROBLEM.replace("100", "3000")
    forwards = f"float sum = 0;\n{EACH} sum += x[i];\ny[0] = sum, y[1] = NAN;"
    bodies = {"forwards": forwards, "backwards": forwards.replace("x[i]", "x[n - 1 - i]")}
    assert failed(swept(siblings(tmp_path, bodies, keys))) == []

    naive = f"{EACH} y[i] = expf(x[i]) / (1 + expf(x[i]));"
    bodies = {"a": naive, "b": naive, "stable": f"{EACH} y[i] = 1 / (1 + expf(-x[i]));"}
    found = swept(siblings(tmp_path, bodies))
    assert failed(found) == ["a", "b"]
    assert "exclude: {large:" in found["a"].detail


def test_an_output_whose_shape_rests_on_a_tunable_is_compared_only_where_that_is_equal(tmp_path):
    keys = """
        tunables: {part: [60, 70], way: [1, 2, 3]}
        args:
          n: int64
          x: {in: float32, shape: [n]}
          y: {out: float32, shape: ["ceil_div(n, part)"], zero: true}
    """
    body = f"{EACH} y[i / {{{{ part }}}}] += x[i] + {{{{ (part == 70 and way == 3) | int }}}};"
    found = sweep(family(tmp_path, keys + "    " + ONE_PROBLEM, body), jobs=1, sanitize=False)
    assert [name for name, result in found.items() if result.status != "consistent"] == ["probe_part70_way3"]


def test_a_comparison_function_lets_results_come_in_any_order(tmp_path):
    keys = VECTORS + ONE_PROBLEM.replace("check: {", "check: {compare: 'reference.py:same', ")
    python = "def same(got, expected): return np.sort(got) == np.sort(expected)"
    bodies = {"a": DOUBLE, "b": DOUBLE.replace("y[i]", "y[n - 1 - i]"), "odd": TRIPLE}
    assert failed(swept(siblings(tmp_path, bodies, keys, python))) == ["odd"]


def test_a_sibling_that_hangs_or_does_not_compile_costs_only_itself(tmp_path):
    bodies = {"a": DOUBLE, "hangs": "while (*(volatile float*)x) {}", "broken": "syntax error", "b": DOUBLE}
    found = swept(siblings(tmp_path, bodies), timeout=1)
    assert [result.status for result in found.values()] == [
        "consistent",
        "timeout",
        "compile_error",
        "consistent",
    ]
    assert found["a"].detail == ""


def test_a_verdict_rests_on_its_siblings_files_when_resuming_and_on_a_cluster(tmp_path):
    algorithms = "".join(f"\n  {name}: {{template: {name}.cu.j2}}" for name in "abc")
    family(tmp_path, f"{VECTORS}{ONE_PROBLEM}tunables: {{twin: [1, 2]}}\nalgorithms:{algorithms}", DOUBLE)
    for name in "abc":
        (tmp_path / f"{name}.cu.j2").write_text((tmp_path / "probe.cu.j2").read_text())
    matrix = kerngen.load(tmp_path)
    assert tmp_path / "c.cu.j2" in files_to_send(matrix, matrix.variants("probe_a*"), []).files

    def outcomes():
        return {(result.status, result.resumed) for result in unfinished(tmp_path, "probe_a*")}

    assert outcomes() == {("consistent", False)}
    assert outcomes() == {("consistent", True)}
    for name in "bc":
        edit(tmp_path / f"{name}.cu.j2", "2 *", "3 *")
    assert outcomes() == {("failed", False)}


def test_the_siblings_in_a_large_space_are_few_and_have_each_value_in_proportion(tmp_path):
    tunables = ", ".join(f"{name}: [1, 2, 3, 4]" for name in "abcdefghij")
    for keys in tunables[: 4 * 17 - 2], tunables:
        matrix = kerngen.load(family(tmp_path, f"{VECTORS}axes: {{side: [1, 2]}}\ntunables: {{{keys}}}", ""))
        panel = siblings_of(matrix, matrix.get("probe", side=2))
        assert 15 <= len(panel) <= 16
        assert {each.params["side"] for each in panel} == {2}
        counts = Counter(setting for each in panel for setting in each.tunables.items())
        assert 2 <= min(counts.values()) <= max(counts.values()) <= 6
