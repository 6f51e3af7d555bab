import itertools
import json

import numpy as np
import pytest

import kerngen
from kerngen.spec.variant import Variant
from tests.support import DTYPES, EXAMPLES, PLAIN_AXES, edit, family, script


@pytest.fixture(scope="module")
def matrix():
    return kerngen.load()


def test_tile_32_has_the_whole_classic_cross(matrix):
    flags = [*PLAIN_AXES, "texture", "full_tile", "stepper", "index_bits"]
    found = [
        tuple(v.params[flag] for flag in flags) for v in matrix.variants("gemm", dtype="complex64", tile=32)
    ]
    assert sorted(found) == sorted(itertools.product(*[[False, True]] * 6, ["hw", "sw"], [32, 64]))


def test_every_op_exists_at_every_tile_and_dtype_within_the_budget(matrix):
    for dtype, tile in itertools.product(DTYPES, [16, 32, 64, 128]):
        ops = {v.name.split("_")[1] for v in matrix.variants("gemm", dtype=dtype, tile=tile)}
        assert len(ops) == (16 if "complex" in dtype else 4)
    assert len(matrix.variants("gemm", dtype="complex64")) < 1000


def test_the_classic_name(matrix):
    variant = matrix["cgemm_cn_tile32_tex_fulltile_sw"]
    assert json.loads(json.dumps(variant.params)) == {
        **{"dtype": "complex64", "trans_a": True, "trans_b": False, "conj_a": True, "conj_b": False},
        **{
            "algorithm": "tiled",
            "tile": 32,
            "texture": True,
            "full_tile": True,
            "stepper": "sw",
            "index_bits": 32,
        },
    }
    assert matrix["zgemm_rt_tile16_sw_i64"].params.items() >= {"conj_a": True, "trans_a": False}.items()


@pytest.mark.parametrize("path", [None, *(EXAMPLES / name for name in ("axpy", "total", "transpose"))])
def test_names_are_identifiers_that_parse_back(path):
    matrix = kerngen.load(path)
    for variant in matrix:
        assert variant.name.isidentifier()
        assert matrix[variant.name] == variant


def test_odd_values_have_names_too(tmp_path):
    keys = "args: {n: int64}\ntunables: {shift: [-1, 1], gain: [0.5, 1e-5], kind: [unsigned int, int], "
    keys += "fast: {values: [true, false], default: true}}"
    matrix = kerngen.load(family(tmp_path, keys, ""))
    assert matrix.variants()[1].name == "probe_shiftm1_gain0p5_unsigned_int_nofast"
    assert [matrix[v.name] for v in matrix] == matrix.variants()


def test_growing_the_matrix_renames_nothing(axpy):
    before = {v.name: v.params for v in kerngen.load(axpy)}
    edit(axpy / "variants.yaml", "[256, 128]", "[64, 128, 256]\n      unroll: {values: [2, 1], default: 1}")
    edit(axpy / "variants.yaml", "[true, false]", "[false, true]\n      cached: [true, false]")
    after = kerngen.load(axpy)
    for name, params in before.items():
        assert after[name].params == params | {"unroll": 1, "cached": False}


def test_two_variants_cannot_share_a_name(tmp_path):
    matrix = kerngen.load(
        family(tmp_path, "args: {n: int64}\ntunables: {a_b: [false, true], ab: [false, true]}", "")
    )
    for find in matrix.variants, lambda: matrix["probe_ab"]:
        with pytest.raises(kerngen.MatrixError, match="both named probe_ab"):
            find()


def test_lookup_does_not_expand_the_matrix(tmp_path, monkeypatch):
    flags = ", ".join(f"{name}: {list(range(10))}" for name in "abcdef")
    matrix = kerngen.load(family(tmp_path, f"args: {{n: int64}}\ntunables: {{{flags}}}", ""))
    made, original = [], Variant.__init__
    monkeypatch.setattr(Variant, "__init__", lambda *arguments: made.append(1) or original(*arguments))
    assert matrix["probe_a9_b9_c9_d9_e9_f9"].params["f"] == 9
    assert matrix.get("probe", a=9).name == "probe_a9_b0_c0_d0_e0_f0"
    assert len(made) == 2


def test_filters(matrix):
    assert len(matrix.variants("cgemm_c?_tile32_tex_*", stepper="sw", full_tile="True")) == 8
    assert matrix.variants("gemm", dtype=np.float32) == matrix.variants("sgemm_*")
    assert {v.pruned_by for v in matrix.pruned("sgemm_c*")} == {"only complex numbers have a conjugate"}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.get("gem"), "Did you mean 'gemm'"),
        (lambda m: m.get("gemm", trans_a=True), "needs a value for its axis 'dtype'"),
        (lambda m: m.variants("gemm", tiles=32), "Did you mean 'tile'"),
        (lambda m: m.variants("gemm", tile=48), "Choose from: 32, 16, 64, 128"),
        (lambda m: m["cgemm_nn_tile32_hww"], "Did you mean 'cgemm_nn_tile32_hw'"),
        (lambda m: m["sgemm_cn_tile32_hw"], "only complex numbers have a conjugate"),
        (lambda m: m.get("gemm", dtype="float32", tile=64, texture=True, **PLAIN_AXES), "kept at tile 32"),
        (
            lambda m: m.get("gemm", dtype="complex64", algorithm="split", tile=64, **PLAIN_AXES),
            "no one algorithm",
        ),
    ],
)
def test_a_failed_lookup_says_why(matrix, ask, message):
    with pytest.raises(kerngen.VariantError, match=message):
        ask(matrix)


def test_a_constraint_guards_a_derived_value(tmp_path):
    keys = """
        args: {n: int64}
        tunables: {tile: [0, 8]}
        derived: {rows: 64 // tile}
        constraints: {not empty: tile > 0, tall enough: rows > 1}"""
    assert [v.scope["rows"] for v in kerngen.load(family(tmp_path, keys, ""))] == [8]


def test_importing_and_rendering_stay_light(axpy):
    (axpy / "reference.py").write_text("raise SystemExit('the reference was run')")
    script(
        f"""
        import sys, kerngen
        assert not {{"numpy", "yaml", "jinja2", "typer"}} & set(sys.modules)
        assert "__global__" in kerngen.load({str(axpy)!r}).variants()[0].source
        assert not {{"numpy", "cuda.bindings", "pycuda"}} & set(sys.modules)
    """,
        PATH="",
    )
