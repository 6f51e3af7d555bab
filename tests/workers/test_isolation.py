"""A bad variant, or a bad reference, costs nothing but its own result."""

import re

import pytest

import kerngen
from kerngen.workers import pool, process
from tests.support import cases, edit, sweep, workers

RIGHT = "y[t] = x[t];"
MIDDLES = {
    "null": ("*(volatile float*)(size_t(x) * (t > 99)) = 1;", "crashed", "ILLEGAL_ADDRESS|illegal"),
    "endless": (
        "while (((volatile const float*)x)[0] != 7) {}",
        "timeout",
        "The kernel did not end within 3 s",
    ),
    "syntax": ("y[t] = x[t] +* / 2;", "compile_error", r"probe\.cu\.j2:\d+"),
    "template": ("{{ nothing }}", "compile_error", "unknown name 'nothing'"),
}


def statuses(results):
    return [result.status for result in results.values()]


@pytest.mark.parametrize("name", MIDDLES)
def test_the_middle_variant_alone_pays(name, tmp_path, backend):
    others = workers()
    body, status, detail = MIDDLES[name]
    cases(tmp_path, {"before": RIGHT, "middle": body, "after": RIGHT})
    results = sweep(tmp_path, backend=backend, jobs=1, timeout=3, sanitize=False)
    if (name, backend) == ("null", "emulator"):
        status, detail = "failed", "writes the address 0x0"
    assert statuses(results) == ["passed", status, "passed"]
    assert re.search(detail, results["probe_middle"].detail)
    assert workers() <= others


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("sanitize", [None, False])
def test_an_unwritten_element_and_a_nan_fail_in_any_order(order, sanitize, tmp_path, backend):
    bodies = {
        "right": RIGHT,
        "short": "if (t < 63) y[t] = x[t];",
        "nan": "y[t] = t == 5 ? x[t] * 0 / 0 : x[t];",
    }
    cases(tmp_path, dict(list(bodies.items())[::order]))
    results = sweep(tmp_path, backend=backend, jobs=1, sanitize=sanitize)
    assert results["probe_right"].status == "passed"
    assert "y[63] was never written" in results["probe_short"].detail
    assert "y[5] is nan" in results["probe_nan"].detail


def test_guard_zones_need_no_checker(tmp_path, backend):
    bodies = {
        "after": RIGHT + "y[t + 1000] = 0;",
        "before": RIGHT + "if (t == 0) y[-1] += 0.f;",
        "copied": RIGHT + "if (t == 0) y[64] = x[64];",
        "beside_input": RIGHT + "if (t == 0) const_cast<float*>(x)[64] = 1;",
    }
    details = [
        each.detail for each in sweep(cases(tmp_path, bodies), backend=backend, sanitize=False).values()
    ]
    for detail, element in zip(details, ["y[1000] and 63 more", "y[-1]", "y[64]", "x[64]"], strict=True):
        assert f"Out of bounds: the kernel wrote {element}, outside" in detail


def test_damage_from_an_earlier_variant_is_not_blamed_on_the_next(tmp_path):
    reference = """import builtins, os
if hasattr(builtins, "spoilt") and case == "second": os.abort()
if case == "first": builtins.spoilt = True
return {'y': x}"""
    results = sweep(cases(tmp_path, {"first": RIGHT, "second": RIGHT}, reference=reference), jobs=1)
    assert statuses(results) == ["passed", "passed"]


REFERENCES = {
    "raises": ("return 1 / 0", "failed", "ZeroDivisionError"),
    "exits": ("raise SystemExit(0)", "failed", "SystemExit"),
    "shape": ("return {'y': x[:1]}", "failed", "y with the shape (1,), not (64,)"),
    "key": ("return {'z': x}", "failed", "the keys ['z'], not a dict of the outputs ['y']"),
    "nothing": ("return None", "failed", "returned NoneType"),
    "text": ("return {'y': ['a'] * 64}", "failed", "returned y as <U1"),
    "imaginary": ("return {'y': x * 1j}", "failed", "returned y as complex64, but it is float32"),
    "aborts": ("print('last words', flush=True); __import__('os').abort()", "crashed", "last words"),
    "hangs": ("__import__('time').sleep(100)", "timeout", "The reference did not end"),
}


def test_a_references_faults_are_its_own(tmp_path):
    reference = "".join(f"if case == '{name}': {code}\n" for name, (code, *_) in REFERENCES.items())
    cases(tmp_path, dict.fromkeys([*REFERENCES, "bare"], RIGHT), reference=f"{reference}x += 0\nreturn x")
    report = kerngen.Registry(tmp_path, backend="emulator").sweep(timeout=2)
    for result, (_, status, detail) in zip(report, REFERENCES.values(), strict=False):
        assert (result.status, result.blame) == (status, "reference")
        assert result.detail.startswith("The reference is at fault")
        assert detail in result.detail
    assert report[-1].status == "passed"
    assert "9 bad through the reference's fault" in str(report)


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("absent.py:probe", "No such file"),
        ("reference.py:prob", "Did you mean 'probe'"),
        ("no.such:f", "No module"),
    ],
)
def test_a_reference_that_cannot_be_found(name, detail, tmp_path):
    edit(cases(tmp_path, {"one": RIGHT}) / "variants.yaml", "reference.py:probe", name)
    (result,) = sweep(tmp_path).values()
    assert (result.status, result.blame) == ("failed", "reference")
    assert detail in result.detail


def test_a_reference_may_import_its_neighbours_print_and_change_its_arguments(tmp_path, capfd):
    (tmp_path / "helper.py").write_text("def same(x): return x.copy()")
    cases(
        tmp_path,
        {"one": RIGHT},
        reference="import helper\nprint('hi')\ny = helper.same(x)\nx[:] = 0\nreturn y",
    )
    assert statuses(sweep(tmp_path)) == ["passed"]
    assert capfd.readouterr() == ("", "")


def test_two_families_neighbours_of_one_name_do_not_clash(tmp_path):
    text = (
        cases(tmp_path, {"one": 'y[t] = x[t] * (sizeof("{{ variant }}") > 8 ? 1 : 2);'}) / "variants.yaml"
    ).read_text()
    for name, factor in ("probe", 1), ("two", 2):
        (tmp_path / name).mkdir()
        (tmp_path / name / "common.py").write_text(f"factor = {factor}")
        (tmp_path / name / "reference.py").write_text("import common\ndef probe(x): return x * common.factor")
    second = text.replace("families:\n  probe:", "  two:").replace("reference.py", "two/reference.py")
    (tmp_path / "variants.yaml").write_text(text.replace("reference.py", "probe/reference.py") + second)
    assert statuses(sweep(tmp_path, jobs=1)) == ["passed", "passed"]


def test_a_compile_that_never_ends_is_a_timeout(tmp_path, monkeypatch):
    loops = "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"
    monkeypatch.setattr(process, "SET_UP_SECONDS", 5)
    (result,) = sweep(cases(tmp_path, {"one": loops}), timeout=1).values()
    assert (result.status, result.detail) == (
        "timeout",
        "Compiling or setting up did not end within 5 s (see --timeout).",
    )


def test_a_variants_arrays_are_freed_before_the_next_runs(tmp_path):
    reference = """import builtins, gc, weakref
gc.disable()
if case == "first":
    cycle = [x]
    cycle.append(cycle)
    builtins.held = weakref.ref(x)
assert case == "first" or builtins.held() is None
return x"""
    results = sweep(cases(tmp_path, {"first": RIGHT, "second": RIGHT}, reference=reference), jobs=1)
    assert statuses(results) == ["passed", "passed"]


def test_workers_are_replaced_before_they_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "TASKS_PER_WORKER", 4)
    reference = f"open({str(tmp_path)!r} + '/pid' + str(__import__('os').getpid()), 'w').close()\nreturn x"
    results = sweep(cases(tmp_path, dict.fromkeys("abcde", RIGHT), reference=reference), jobs=1)
    assert statuses(results) == ["passed"] * 5
    assert len(list(tmp_path.glob("pid*"))) == 3


def test_what_the_emulator_lacks_is_skipped_there_and_passes_on_a_gpu(tmp_path, backend):
    cases(tmp_path, {"one": 'asm volatile("pmevent 1;"); y[t] = x[t];'})
    assert statuses(sweep(tmp_path, backend=backend)) == ["skipped" if backend == "emulator" else "passed"]


def test_a_missing_compiler_stops_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    others = workers()
    with pytest.raises(kerngen.BackendError, match="no-such-compiler"):
        sweep(cases(tmp_path, {"one": RIGHT, "two": RIGHT}))
    assert workers() <= others
