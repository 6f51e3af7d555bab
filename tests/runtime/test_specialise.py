"""Specialised sizes, defaults and optional arrays, in a family as a user would write it."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import kerngen
from kerngen.cli import app
from tests.support import edit, existing, family, invoke, loaded, sweep, whole

KEYS = """
    tunables: {threads: [32, 64]}
    specialise: {taps: [3, 5]}
    derived: {halo: taps - 1}
    constraints: {the filter fits in registers: 0 < taps <= 20}
    args:
      n: int64
      x: {in: float32, shape: [n]}
      w: {in: float32, shape: [taps]}
      y: {out: float32, shape: [n - halo]}
    check: {reference: "reference.py:probe", problems: [{n: 100}]}
"""
BODY = """
    const long long at = blockIdx.x * {{ threads }} + threadIdx.x;
    float held[taps], sum = 0;
    for (int i = 0; i < {{ taps }} && at < n - {{ halo }}; ++i) sum += (held[i] = w[i]) * x[at + i];
    if (at < n - {{ halo }}) y[at] = sum;
"""
REFERENCE = """
import numpy as np
def probe(x, w):
    return np.correlate(x, w) if len(x) >= len(w) else x[:0]
"""


@pytest.fixture
def fir(tmp_path):
    (tmp_path / "reference.py").write_text(REFERENCE)
    return family(tmp_path, KEYS, BODY, "{block: threads, grid: 'ceil_div(n - halo, threads)'}")


def data(n, taps):
    return {"x": whole(n, dtype="float32"), "w": whole(taps, dtype="float32")}


def names(variants):
    return [variant.name for variant in variants]


def test_listed_values_are_variants_and_others_have_names_too(fir):
    matrix = kerngen.load(fir)
    assert names(matrix) == [f"probe_taps{taps}_threads{threads}" for taps in (3, 5) for threads in (32, 64)]
    other = matrix["probe_taps11_threads64"]
    assert (other.params, other.specialised, other.tunables) == (
        {"taps": 11, "threads": 64},
        {"taps": 11},
        {"threads": 64},
    )
    assert other == matrix.get("probe", taps=np.int8(11), threads=64) == matrix.variants(other.name)[0]
    assert names(matrix.variants("probe", taps="11")) == ["probe_taps11_threads32", other.name]
    assert "constexpr long long taps = 11;" in other.source
    assert "taps," not in other.interface.entries["run"].signature
    assert "probe_taps011_threads64" not in matrix
    with pytest.raises(kerngen.VariantError, match="the filter fits in registers"):
        matrix["probe_taps21_threads64"]
    with pytest.raises(kerngen.VariantError, match=r"takes a whole number, not 2\.5"):
        matrix.get("probe", taps=2.5)


def test_a_call_compiles_for_its_own_size_and_for_no_other(fir, backend):
    registry = kerngen.Registry(fir, backend=backend)
    for taps in 3, 7:
        for n in 20, 21, 100:
            given = data(n, taps)
            np.testing.assert_array_equal(
                registry.call("probe", **given), np.correlate(given["x"], given["w"])
            )
    assert loaded(registry) == [
        "probe_taps3_threads32",
        "probe_taps7_threads32",
    ]
    assert list(registry.explain("probe", **data(20, 9)).rivals) == ["probe_taps9_threads64"]
    with pytest.raises(kerngen.NotAcceptedError, match="taps=5: it is specialised on taps=3"):
        registry["probe_taps3_threads32"](**data(20, 5))
    with pytest.raises(kerngen.VariantError, match="taps=21: the filter fits in registers"):
        registry.call("probe", **data(30, 21))


def test_a_sweep_takes_the_listed_sizes_or_those_asked_for(fir):
    edit(fir / "probe.cu.j2", "y[at] = sum", "y[at] = sum + (taps == 5 || taps == 9)")

    def statuses(*pattern, **options):
        return {
            name: result.status
            for name, result in sweep(fir, *pattern, where={"threads": 32}, **options).items()
        }

    assert statuses() == {"probe_taps3_threads32": "passed", "probe_taps5_threads32": "failed"}
    assert statuses(sizes={"taps": 9}) == {"probe_taps9_threads32": "failed"}
    assert statuses("probe_taps4_threads32") == {"probe_taps4_threads32": "passed"}


def test_winners_are_for_one_size_and_lend_their_tunables_to_others(fir, any_device):
    sizes = ["--size", "n=200", "--size", "n=200,taps=8"]
    tuned = CliRunner().invoke(app, ["tune", "-f", str(fir), *sizes, "--backend", "emulator"])
    assert tuned.exit_code == 0, tuned.output
    file = fir / "variants.winners.jsonl"
    records = [json.loads(line) for line in file.read_text().splitlines()]
    assert [record["sizes"] for record in records] == [{"n": 200, "taps": taps} for taps in (3, 5, 8)]

    registry = kerngen.Registry(fir, backend="emulator")
    best = records[-1]["ranking"][0]["tunables"]
    for taps, rule in (8, "winner"), (16, "nearest"):
        found = registry.explain("probe", **data(200, taps))
        assert (found.rule, found.variant.params) == (rule, {"taps": taps, **best})
    assert registry.tune("probe", **data(50, 2)).standings[0].winner.specialised == {"taps": 2}


def test_a_bundle_holds_the_sizes_that_were_built(fir):
    bundle = fir / "fir.zip"
    for picked in ["--where", "taps=7"], ["probe_taps2_threads64"]:
        built = invoke("build", *picked, "-f", fir, "--arch", "emulator", "-o", bundle)
        assert built.returncode == 0, built.stderr
    registry = kerngen.Registry(bundle, backend="emulator")
    for taps in 2, 7:
        given = data(20, taps)
        np.testing.assert_array_equal(registry.call("probe", **given), np.correlate(given["x"], given["w"]))
    with pytest.raises(kerngen.VariantError, match="Add it with: kerngen build probe_taps3_threads32"):
        registry.call("probe", **data(20, 3))


def test_grouped_sizes_go_together_and_keep_their_names_when_changed(tmp_path):
    keys = """
        specialise:
          - {rows: {values: [3, 7], label: r}, columns: [3, 5], step: {values: [1, 2], default: 1}}
          - depth: [1, 4]
        args: {y: {out: int32, shape: []}}
    """
    folder = family(tmp_path, keys, "*y = rows;")
    both = ["probe_r3_columns3", "probe_r7_columns5_step2"]
    assert names(kerngen.load(folder)) == [f"{name}_depth{depth}" for name in both for depth in (1, 4)]
    assert names(kerngen.load(folder).variants(rows=7, depth=4)) == [f"{both[1]}_depth4"]
    changed = ["probe_r3_columns9_depth1", "probe_r7_columns9_step2_depth1"]
    assert names(kerngen.load(folder, overrides={"columns": [9], "depth": 1})) == changed
    (folder / "more.yaml").write_text(
        "families: {probe: {extends: 'variants.yaml:probe', specialise: {columns: 9, depth: 1}}}"
    )
    assert names(kerngen.load(folder / "more.yaml")) == changed
    assert kerngen.Registry(folder, backend="emulator")[both[1] + "_depth1"]() == 7


def test_an_extension_changes_a_size_in_the_algorithms_that_have_it(tmp_path):
    (tmp_path / "variants.yaml").write_text(
        "families: {conv2d: {extends: conv2d, specialise: {filter_height: 4}}}"
    )
    matrix = kerngen.load(tmp_path)
    assert {variant.specialised.get("filter_height") for variant in matrix} == {None, 4}
    assert "conv2d_float32_direct_threads256" in matrix


def test_an_existing_file_gets_a_size_through_its_defines(tmp_path):
    keys = "specialise: {taps: [3]}\ndefines: {TAPS: taps}"
    folder = existing(tmp_path, "__global__ void run(int* y) { *y = TAPS; }", keys)
    assert kerngen.Registry(folder, backend="emulator").call("probe", taps=12) == 12


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("specialise: {taps: [3, wide]}", "takes whole numbers, not 'wide'"),
        ("specialise: {alpha: [3]}", "'alpha' needs an integer type"),
        ("specialise: [{a: [1, 2], b: [1]}]", "'b' goes with 'a', so it needs as many values"),
        ("specialise: [{a: [1]}, {a: [2]}]", "'a' is specialised twice"),
        ("specialise: [a]", "must be a mapping"),
        ("specialise: {a: [1]}\ntunables: {a: [1]}", "'a' is also declared"),
        ("defaults: {alpah: 1}", "Did you mean 'alpha'"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    folder = family(tmp_path, f"{keys}\nargs: {{alpha: float32}}", "")
    with pytest.raises(kerngen.MatrixError, match=message):
        kerngen.load(folder)


def test_sizes_must_agree_and_fit_but_need_not_be_listed_ones(fir):
    with pytest.raises(kerngen.VariantError, match="taps is given as both 9 and 3"):
        sweep(fir, where={"taps": 9}, sizes={"taps": 3})
    edit(fir / "variants.yaml", "n: int64", "n: int64\n      taps: int8")
    edit(fir / "variants.yaml", "0 < taps <= 20", "taps > 5")
    registry = kerngen.Registry(fir, backend="emulator")
    assert registry.select("probe", **data(20, 7)).variant.name == "probe_taps7_threads32"
    with pytest.raises(kerngen.VariantError, match="taps is int8, which cannot hold 258"):
        registry["probe_taps258_threads32"]


@pytest.fixture
def picker(tmp_path):
    keys = """
        args:
          n: int64
          step: int64
          count: int64
          gain: float32
          x: {in: float32, shape: [n]}
          extra: {in: float32, shape: [count], optional: true}
          y: {out: float32, shape: [count]}
        defaults: {step: 2, count: 'ceil_div(n, max(step, 1))', gain: 1}
        accepts: {it moves on: step > 0}
        check: {reference: "reference.py:probe", problems: [{n: 9}]}
    """
    body = "for (int i = 0; i < count; ++i) y[i] = gain * x[i * step] + (extra ? extra[i] : 0);"
    reference = (
        "def probe(x, extra, step, gain):\n    return gain * x[::step] + (0 if extra is None else extra)\n"
    )
    (tmp_path / "reference.py").write_text(reference)
    return family(tmp_path, keys, body)


def test_defaults_and_optional_arrays(picker, backend, any_device):
    registry, x = kerngen.Registry(picker, backend=backend), np.arange(7, dtype="float32")
    for _ in range(2):
        assert registry.call("probe", x=x).tolist() == [0, 2, 4, 6]
        assert registry.call("probe", x=x, step=3, gain=2, extra=x[4:]).tolist() == [4, 11, 18]
        assert registry.call("probe", x=x, y=x[:2].copy()).tolist() == [0, 2]
    assert sweep(picker, backend=backend)["probe"].status == "passed"
    assert registry.tune("probe", x=x).standings[0].winner.name == "probe"


@pytest.mark.parametrize(
    ("old", "new"), [("gain * ", ""), ("i * step", "i * 2"), ("extra ? extra[i] : 0", "extra[i]")]
)
def test_a_sweep_also_tries_other_values_than_the_defaults_and_omits_what_is_optional(picker, old, new):
    edit(picker / "probe.cu.j2", old, new)
    assert sweep(picker)["probe"].status == "failed"


def test_a_default_size_must_be_whole(picker):
    edit(picker / "variants.yaml", "ceil_div(n, max(step, 1))", "n / step")
    with pytest.raises(kerngen.MatrixError, match="whole number"):
        kerngen.Registry(picker, backend="emulator").call("probe", x=np.ones(7, "f4"))
