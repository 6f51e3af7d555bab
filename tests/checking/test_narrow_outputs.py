"""Outputs of 8 and 16 bits are judged in their own precision."""

import numpy as np
import pytest

import kerngen
from kerngen.arrays.narrow import float_info
from kerngen.arrays.views import Layout
from kerngen.checking.buffers import Buffer
from kerngen.checking.data import draw_array, generator
from kerngen.checking.expectation import Expectation
from kerngen.checking.tolerance import Tolerance, relative_tolerance
from kerngen.checking.verdict import CheckError
from kerngen.device import nominal_device
from kerngen.spec.dtypes import DTYPES
from tests.support import family, sweep

NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
USUAL = Tolerance(2.0**-23 * (16 + 4 * 128), is_usual=True, eps=2.0**-23)


def data(dtype, *shape, seed=0):
    return draw_array(generator(seed, "x", {}), DTYPES[dtype], shape)


def judge(reference, dtype, tolerance=USUAL, **arguments):
    """A function that gives the complaint against a result, once that is rounded to `dtype`."""
    expectation = Expectation(lambda given: {"y": np.asarray(reference(**given))}, arguments, tolerance)
    return lambda got, unwritten=None: expectation.mismatch("y", np.asarray(got).astype(dtype), unwritten)


@pytest.mark.parametrize("dtype", NARROW)
def test_data_is_of_the_type_and_poison_is_nan(dtype):
    x, size = data(dtype, 1000), DTYPES[dtype].size
    assert (x.dtype.name, abs(x).min(), abs(x).max() <= 2) == (dtype, pytest.approx(0.5, 0.02), True)
    layout = Layout(dtype, size, (1,), (size,), size, on_host=False)
    poisons = [Buffer("x", layout, number, True, False).initial for number in range(70)]
    with np.errstate(invalid="ignore"):
        assert np.isnan(poisons).all()
    assert poisons[0].tobytes() != poisons[1].tobytes()


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x.sum(1),  # which rounds at every step
        lambda x: x.astype(np.float64).sum(1),
        lambda x: x.astype(np.float32).sum(1).astype(x.dtype),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "n"), [("float16", 20_000), ("bfloat16", 500), ("float8_e4m3fn", 30), ("float8_e5m2", 10)]
)
def test_sums_in_float32_pass_and_without_one_term_fail(dtype, n, reference):
    x = data(dtype, 20, n)
    complain, running = judge(reference, dtype, x=x), x.astype(np.float32).cumsum(1)
    assert complain(running[:, -1]) is None
    assert complain(running[:, -2])


@pytest.mark.parametrize("dtype", NARROW)
def test_a_float32_output_is_held_to_float32(dtype, tmp_path):
    keys = f"args: {{x: {{in: {dtype}, shape: [100000]}}, y: {{out: float32, shape: []}}}}"
    x, variant = data(dtype, 100_000), kerngen.load(family(tmp_path, keys, ""))["probe"]
    tolerance = relative_tolerance(variant, nominal_device("sm_90"), {"x": x})
    assert tolerance == USUAL
    complain, running = judge(lambda x: x.sum(), "float32", x=x), x.astype(np.float32).cumsum()
    assert complain(running[-1]) is None
    assert complain(running[-2])


@pytest.mark.parametrize("dtype", NARROW[:2])
def test_a_few_roundings_on_the_way_pass_unless_the_tolerance_is_given(dtype):
    def norm(x, w, rounded=lambda values: values):
        x, w = x.astype(np.float32), w.astype(np.float32)
        return rounded(x * rounded(1 / np.sqrt((x * x).mean(1, keepdims=True)))) * w

    given = {"x": data(dtype, 500, 100), "w": data(dtype, 100, seed=1)}
    rough = norm(**given, rounded=lambda values: values.astype(dtype).astype(np.float32))
    usual, strict = judge(norm, dtype, **given), judge(norm, dtype, Tolerance(1e-5), **given)
    assert usual(rough) is None
    assert strict(rough)
    assert strict(norm(**given)) is None
    assert usual(rough * (1 + 3 * float(float_info(dtype).eps))).endswith("give its check a tolerance.")
    rough[7, 9] *= 1.25
    assert usual(rough).startswith("y[7, 9] is ")
    assert usual(rough).endswith("1 of 50,000 is wrong.")


@pytest.mark.parametrize("dtype", NARROW[2:])
def test_8_bit_results_must_be_rounded_to_nearest_and_may_saturate(dtype):
    x, largest = data("float32", 1000), float(float_info(dtype).max)
    complain = judge(lambda x: x, dtype, x=x)
    assert complain(x) is None
    assert complain(x * 0.97)
    assert judge(lambda x: x.astype(dtype), dtype, x=x)(x * 0.8)
    complain = judge(lambda x: x * 1e6, dtype, x=x)
    assert complain(np.sign(x) * largest) is None
    assert complain(np.sign(x) * largest / 2)
    assert complain(-np.sign(x) * largest)


@pytest.mark.parametrize("dtype", NARROW)
def test_no_tolerance_means_exact_even_if_the_reference_reads_bits(dtype):
    def copy(x):
        if x.dtype != dtype:
            raise CheckError("not the declared type")
        return x

    x = data(dtype, 100)
    complain, next_up = judge(copy, dtype, Tolerance(0), x=x), x.copy()
    next_up.view(np.uint8)[0] ^= 1
    assert complain(x) is None
    assert complain(next_up).startswith("y[0] is ")


def test_a_nan_that_e4m3_shares_with_its_poison_is_not_unwritten():
    complain, both = judge(lambda: [np.nan, 1], "float8_e4m3fn"), np.array([True, True])
    assert complain([np.nan, 1], np.array([True, False])) is None
    assert complain([np.nan, np.nan], both).startswith("y[1] was never written")


@pytest.fixture(scope="module")
def row_sums(tmp_path_factory):
    folder = tmp_path_factory.mktemp("row_sums")
    keys = """
        tunables: {way: [right, short]}
        args:
          n: int32
          scale: float16
          x: {in: bfloat16, shape: [32, n]}
          w: {in: float8_e5m2, shape: [n]}
          y: {out: bfloat16, shape: [32]}
          coarse: {out: float8_e4m3fn, shape: [32]}
        check: {reference: "reference.py:probe", problems: [{n: 400}], edges: []}
    """
    body = """
        float sum = 0;
        for (int i = {{ 0 if way == "right" else 1 }}; i < n; ++i)
            sum += float(x[threadIdx.x * n + i]) * float(w[i]);
        y[threadIdx.x] = __nv_bfloat16(float(scale) * sum);
        coarse[threadIdx.x] = __nv_fp8_e4m3(sum);
    """
    reference = "sums = (x * w.astype(x.dtype)).sum(1)\n    return {'y': scale * sums, 'coarse': sums}"
    (folder / "reference.py").write_text(f"def probe(x, w, scale):\n    {reference}\n")
    return family(folder, keys, body, "{block: 32, grid: 1}")


def test_a_sweep_tells_right_from_wrong(row_sums, backend):
    results = sweep(row_sums, backend=backend, jobs=1)
    assert results["probe_right"].status == "passed", results["probe_right"].detail
    assert results["probe_short"].status == "failed"
    assert "but should be" in results["probe_short"].detail


def test_tuning_takes_narrow_arrays(row_sums, backend, any_device, tmp_path):
    registry = kerngen.Registry(row_sums, backend=backend, winners=tmp_path / "winners.jsonl")
    tuning = registry.tune("probe", scale=0.1, x=data("bfloat16", 32, 50), w=data("float8_e5m2", 50), jobs=1)
    assert tuning.winner.name == "probe_right"
    assert len(tuning.bad) == 1
