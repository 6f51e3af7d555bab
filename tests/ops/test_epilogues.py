"""A family's epilogue holds in every algorithm of gemm and symm."""

import runpy
import shutil
import textwrap

import numpy as np
import pytest

import kerngen
from kerngen.runtime.binaries.source_hash import source_hash
from tests.support import EXAMPLES, copied, edit, invoke, plan_for, sweep, whole, winner

DENSE = EXAMPLES / "dense"
PINS = {
    "tiled": {"algorithm": "tiled", "tile": 16},
    "sliced": {"algorithm": "sliced", "square": 16},
    "split": {"algorithm": "split", "height": 64, "width": 64},
    "thin": {"algorithm": "thin", "short_m": 8, "short_n": 0, "short_k": 0},
    "warp_mma": {"algorithm": "warp_mma", "block_tile": 32},
}

# The arguments are named as the templates' own variables, functions and shared arrays are.
COUNTING = """
    args:
      sum: {out: int32, shape: [m, n], zero: true}
      gather: {in: dtype, shape: [m, n], strides: [thread, total]}
      way_sums: {in: dtype, shape: [m], optional: true}
      epilogue: dtype
    let: {scalar: n - m}
    epilogue: |
      static_assert(sizeof(row) == 8 && sizeof(column) == 8 && sizeof(k) == 8 && sizeof(scalar) == 8);
      atomicAdd(&sum[row * n + column], 1);
      if (column == row + scalar) return;  // leaves one diagonal as it was
      result = epilogue * result + gather[row * thread + column * total] + (k % 7 + alpha);
      if (way_sums) result += way_sums[row];
"""
POWER = """
    args:
      c: {in: dtype, shape: [m, n], strides: [1, ldc], optional: true}
      power: {out: dtype.real, shape: [m, n]}
    epilogue: power[row * n + column] = result.x * result.x + result.y * result.y;
"""


def extension(folder, keys, base="gemm", name="mine", others=""):
    keys = textwrap.indent(textwrap.dedent(keys), "    ")
    (folder / "variants.yaml").write_text(f"families:\n  {name}:\n    extends: {base}\n{keys}\n{others}")
    return folder


def pins_for(registry, algorithm):
    if algorithm == "split" and registry.device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    if algorithm in ("thin", "warp_mma") and registry.device.capability < 80:
        pytest.skip("needs compute capability 8.0")
    return PINS[algorithm]


@pytest.fixture(scope="module")
def counting(tmp_path_factory, backend):
    return kerngen.Registry(extension(tmp_path_factory.mktemp("counting"), COUNTING), backend=backend)


def check_counting(registry, algorithm, m, n, k, alpha=2, outliers=(), with_bias=True):
    """Returns the launches. The guard flags all the results in a row of `outliers`."""
    a, b, c, more, bias = (
        whole(*shape, dtype="float32", seed=seed)
        for seed, shape in enumerate([(m, k), (k, n), (m, n), (n, m), (m,)])
    )
    if len(outliers):
        a[outliers, 0], b[0] = 2.0**60, 0
    expected = 3 * (alpha * a.astype(float) @ b - c) + more.T + k % 7 + alpha + with_bias * bias[:, None]
    expected = np.where(np.eye(m, n, n - m), c, expected)

    arguments = {"a": a, "b": b, "c": c, "gather": more.T, "way_sums": bias if with_bias else None}
    arguments |= {"alpha": alpha, "beta": -1, "epilogue": 3, **pins_for(registry, algorithm)}
    _, counts = registry.call("mine", **arguments)
    assert (counts == 1).all()
    assert (c == expected).all()
    return {step.entry.name for step in plan_for(registry, "mine", **arguments).launches}


@pytest.mark.parametrize("algorithm", PINS)
@pytest.mark.parametrize(("k", "alpha"), [(150, 2), (150, 0), (0, 2)])
def test_it_runs_once_for_each_result_and_sees_the_arguments_as_given(counting, algorithm, k, alpha):
    check_counting(counting, algorithm, 67, 19, k, alpha, with_bias=bool(k))


@pytest.mark.parametrize("outliers", [[65], range(70)], ids=["few", "many"])
def test_it_runs_once_for_results_that_the_guard_flags(counting, outliers):
    check_counting(counting, "split", 70, 19, 40, outliers=outliers)


@pytest.mark.parametrize(
    ("alpha", "outliers"), [(2, []), (0, []), (2, [3]), (2, range(9))], ids=["plain", "scaled", "few", "many"]
)
def test_it_runs_once_where_the_split_has_slices(counting, alpha, outliers):
    assert "gather" in check_counting(counting, "split", 60, 62, 4200, alpha, outliers)


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", PINS)
@pytest.mark.parametrize("shape", [(1030, 900, 1500), (330, 350, 6000)])
@pytest.mark.parametrize("outliers", [[], [3, 200], range(300)], ids=["none", "few", "many"])
def test_it_runs_once_on_large_products(tmp_path, algorithm, shape, outliers):
    check_counting(kerngen.Registry(extension(tmp_path, COUNTING)), algorithm, *shape, outliers=outliers)


@pytest.mark.parametrize("algorithm", PINS)
def test_a_complex_product_goes_into_a_real_array(tmp_path, backend, algorithm):
    registry = kerngen.Registry(extension(tmp_path, POWER), backend=backend)
    a, b, c = whole(20, 9), whole(9, 7), np.asfortranarray(whole(20, 7))
    arguments = {"a": a, "b": b, "alpha": 1, "beta": 1, **pins_for(registry, algorithm)}
    for old in None, c:
        product = a @ b + (0 if old is None else old)
        assert (registry.call("mine", c=old, **arguments) == product.real**2 + product.imag**2).all()
    assert (c == whole(20, 7)).all()


@pytest.mark.parametrize(
    "algorithm", ["tiled", "sliced", "warp_mma", pytest.param("split", marks=pytest.mark.gpu)]
)
def test_symm_keeps_the_callers_rows_and_columns(tmp_path, backend, algorithm):
    keys = "epilogue: result += 100 * row + k;"
    registry = kerngen.Registry(extension(tmp_path, keys, "symm", "symm"), backend=backend)
    a, b = whole(5, 5, dtype="float32"), whole(5, 3, dtype="float32")
    a, pins = a + a.T, pins_for(registry, algorithm)
    got = kerngen.symm(a, b, np.zeros_like(b), registry=registry, variant=pins)
    assert (got == a @ b + 100 * np.arange(5)[:, None] + 5).all()
    with pytest.raises(kerngen.VariantError, match="variant has side=right, but this call needs left"):
        kerngen.symm(a, b, registry=registry, variant={"side": "right"})


def test_gemm_keeps_the_callers_rows_and_columns(tmp_path):
    registry = kerngen.Registry(extension(tmp_path, "epilogue: result += 100 * row;", name="gemm"))
    a, b = whole(5, 4, dtype="float32"), whole(4, 3, dtype="float32")
    for c in None, np.zeros((5, 3), "float32"):
        assert (kerngen.gemm(a, b, c, registry=registry) == a @ b + 100 * np.arange(5)[:, None]).all()


def test_a_c_that_is_only_an_output_has_zeros_for_old_values(tmp_path):
    keys = "args: {c: {out: dtype, shape: [m, n], strides: [1, ldc]}}\nepilogue: result += 1;"
    a, c = whole(5, 5, dtype="float32"), np.full((5, 5), np.nan, "float32", "F")
    kerngen.Registry(extension(tmp_path, keys)).call("mine", alpha=1, a=a, b=a, beta=2, c=c)
    assert (c == a @ a + 1).all()


def test_a_c_of_another_layout_is_refused(tmp_path):
    keys = "args: {c: {inout: dtype, shape: [m, n], strides: [ldc, 1]}}\nepilogue: result += 1;"
    a = whole(5, 5, dtype="float32")
    with pytest.raises(kerngen.CompileError, match="C is column-major"):
        kerngen.Registry(extension(tmp_path, keys)).call("mine", alpha=1, a=a, b=a, beta=0, c=a.copy())


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (">\n  #define SHIFT 3\n  result += SHIFT;", "YAML joins these lines"),
        ("c[row + column * ldc] = fmaxf(result, 0);", "Assign to it"),
        ("float result = fmaxf(result, 0);", "declares its own 'result'"),
        ("result = result > 0 ? result : 0;", "Write 'epilogue: \\|'"),
    ],
)
def test_lines_that_would_be_lost_are_refused(tmp_path, text, advice):
    with pytest.raises(kerngen.MatrixError, match=advice):
        assert kerngen.load(extension(tmp_path, f"epilogue: {text}"))["sgemm_nn_tile16_hw"].source


@pytest.mark.parametrize(
    "text", ["c[row + column * ldc] = -result; return;", "result = c[row] == 0 ? result:-result;"]
)
def test_lines_may_read_c_or_store_it_themselves(tmp_path, text):
    assert text in kerngen.load(extension(tmp_path, f"epilogue: {text}"))["sgemm_nn_tile16_hw"].source


def test_gemm_refuses_a_family_that_stores_nothing(tmp_path):
    registry = kerngen.Registry(extension(tmp_path, POWER, name="gemm"))
    with pytest.raises(kerngen.ArgumentError, match="stores nothing in c"):
        kerngen.gemm(whole(2, 2), whole(2, 2), registry=registry)


def test_a_plan_does_not_get_an_epilogue_under_a_built_in_name(tmp_path):
    folder = extension(tmp_path, "epilogue: result += 1;", name="gemm", others="  conv2d: {extends: conv2d}")
    x, w = np.ones((1, 2, 4, 4), "float32"), np.ones((3, 2, 3, 3), "float32")
    with pytest.raises(kerngen.MatrixError, match=r"gemm, which has an epilogue.*Give it another name"):
        kerngen.conv2d(x, w, registry=kerngen.Registry(folder), variant={"algorithm": "im2col"})


def test_constants_textures_and_specialised_sizes_reach_it(tmp_path, backend):
    keys = """
        specialise: {bank: [2]}
        args:
          place: {in: dtype, shape: [m], constant: 64}
          accumulate: {in: dtype, shape: [n], texture: true}
        epilogue: |
          static_assert(bank == {{ bank }});
          result += bank * place[row] + {{ load("accumulate", "column") }};
    """
    registry = kerngen.Registry(extension(tmp_path, keys), backend=backend)
    a, b, c, down, across = (whole(*shape, dtype="float64") for shape in [(5, 4), (4, 3), (5, 3), [5], [3]])
    registry.call("mine", a=a, b=b, c=c, alpha=1, beta=0, place=down, accumulate=across, bank=3)
    assert (c == a @ b + 3 * down[:, None] + across).all()


def test_the_dense_layer_copies_nothing():
    dense = runpy.run_path(str(DENSE / "layer.py"))["dense"]
    x, w, bias = (whole(*shape, dtype="float32") for shape in [(9, 7), (5, 7), [5]])
    assert (dense(x, w, bias) == np.maximum(x @ w.T + bias, 0)).all()
    arguments = {"alpha": 1, "a": w.T, "b": x.T, "beta": 0, "c": np.empty((9, 5), "f4").T, "bias": bias}
    kernel = kerngen.Registry(DENSE, backend="emulator").select("dense", trans_a=True, **arguments)
    assert not copied(kernel.bind(**arguments))


@pytest.fixture
def dense(tmp_path):
    """A copy of the example, to edit."""
    return shutil.copytree(DENSE, tmp_path / "dense")


def test_a_sweep_holds_it_to_a_reference_on_top_of_gemms(dense):
    name = "sdense_tn_tile16_hw"
    assert sweep(dense, name, jobs=1, sanitize=False)[name].status == "passed"
    edit(dense / "variants.yaml", "bias[row]", "bias[row + 1]")
    result = sweep(dense, name, jobs=1)[name]
    assert result.status == "failed"
    assert "variants.yaml:11" in result.detail


def test_without_a_reference_of_its_own_a_sweep_checks_consistency(tmp_path):
    keys = "tunables: {tile: [16], full_tile: false, stepper: hw}\nepilogue: result *= 2;"
    name = "sgemm_tn_tile16_hw"
    extension(tmp_path, keys + "\nconstraints: {one algorithm is enough: algorithm == 'tiled'}")
    assert sweep(tmp_path, name, jobs=1, sanitize=False, sizes={"m": 3})[name].status == "consistent"


@pytest.mark.usefixtures("any_device")
def test_it_is_tuned_and_its_winner_goes_stale_with_its_text(dense):
    registry, sizes = kerngen.Registry(dense, backend="emulator"), {"m": 16, "n": 16, "k": 16}
    a, c, bias = (whole(*shape, dtype="float32") for shape in [(16, 16), (16, 16), [16]])
    arguments = {"a": a, "b": a, "c": c, "bias": bias, "alpha": 1, "beta": 0, "trans_a": True}
    tuning = registry.tune("dense", arguments | {"tile": 16, "stepper": "hw", "full_tile": False}, jobs=1)
    assert tuning.winner.name == "sdense_tn_tile16_hw"

    winner(registry, sizes, tuning.winner.name)
    assert registry.explain("dense", **arguments).rule == "winner"
    edit(dense / "variants.yaml", "bias[row], 0", "bias[row], 1")
    registry.reload()
    assert source_hash(registry.matrix[tuning.winner.name]) != source_hash(tuning.winner)
    assert registry.explain("dense", **arguments).rule == "stale"


def test_a_bundle_runs_it_without_the_matrix_file(dense, tmp_path):
    bundle = tmp_path / "dense.zip"
    run = invoke("build", "sdense_tn_tile16_hw", "-f", dense, "--arch", "emulator", "-o", bundle)
    assert run.returncode == 0, run.stderr
    shutil.rmtree(dense)
    layer = runpy.run_path(str(DENSE / "layer.py"))["dense"]
    x, w, bias = (whole(*shape, dtype="float32") for shape in [(9, 7), (5, 7), [5]])
    got = layer(x, w, bias, registry=kerngen.Registry(bundle, backend="emulator"))
    assert (got == np.maximum(x @ w.T + bias, 0)).all()
