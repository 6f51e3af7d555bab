"""Tolerances let any order of summing pass, and catch one dropped term."""

import numpy as np
import pytest

import kerngen
from kerngen.checking.data import draw_array, generator
from kerngen.checking.expectation import Expectation
from kerngen.checking.tolerance import Tolerance, relative_tolerance
from kerngen.device import nominal_device
from kerngen.spec.dtypes import DTYPES
from tests.support import EXAMPLES

DEVICE = nominal_device("sm_90")
TOTAL = kerngen.load(EXAMPLES / "total")


def judge(reference, x):
    """A function that gives the complaint against a result, if there is one."""
    tolerance = relative_tolerance(TOTAL.get("total", dtype=x.dtype), DEVICE, {"x": x})
    expectation = Expectation(lambda given: {"y": np.asarray(reference(given["x"]))}, {"x": x}, tolerance)
    return lambda got: expectation.mismatch("y", np.asarray(got, x.dtype), None)


def data(n, seed=0, dtype="float32"):
    return draw_array(generator(seed, "x", {}), DTYPES[dtype], (n,))


def exact_sum(x):
    return x.sum(dtype=np.longdouble).astype(float)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("n", "seeds"), [(2, 500), (3, 500), (100, 500), (10_000, 100), (200_000, 10)])
def test_a_sum_in_the_worst_order_passes_and_without_one_term_fails(n, seeds, dtype):
    for seed in range(seeds):
        x = data(n, seed, dtype)
        complain = judge(exact_sum, x)
        assert complain(x.cumsum()[-1]) is None
        assert complain(exact_sum(np.delete(x, abs(x).argmin())))


def test_the_least_of_four_million_terms_is_missed():
    x = data(4_000_000)
    complain = judge(exact_sum, x)
    assert complain(x.sum()) is None
    assert complain(exact_sum(np.delete(x, abs(x).argmin())))


def test_terms_that_cancel_exactly_raise_no_alarm():
    x = np.concatenate([data(1000), -data(1000)])
    assert x.cumsum()[-1] != 0
    assert judge(exact_sum, x)(x.cumsum()[-1]) is None


def test_small_results_are_judged_on_their_own_scale():
    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    x = data(100_000)
    complain = judge(lambda x: softmax(x.astype(float)), x)
    assert complain(softmax(x)) is None
    assert complain(softmax(x) * 1.001)


def test_a_running_sum_passes_and_the_worst_element_is_named():
    x = data(50_000)
    complain, got = judge(lambda x: x.cumsum(dtype=float), x), x.cumsum()
    assert complain(got) is None
    got[7] += 0.5
    got[900] += 9
    assert complain(got).startswith("y[900] is ")
    assert complain(got).endswith(" 2 of 50,000 are wrong.")


def test_inf_and_nan_must_be_where_the_reference_has_them():
    expected = np.array([np.nan, np.inf, 1e300, 1])
    complain = judge(lambda _: expected, data(4))
    assert complain([np.nan, np.inf, np.inf, 1]) is None
    assert complain([0, np.inf, np.inf, 1]).startswith("y[0] is 0.0, but should be nan.")
    assert complain([np.nan, -np.inf, np.inf, 1]).startswith("y[1] is -inf")
    assert complain([np.nan, np.inf, np.inf, np.inf]).startswith("y[3] is inf")


def test_integers_are_exact_and_wrap():
    expectation = Expectation(lambda _: {"y": np.array([2**62, 300])}, {}, Tolerance(0.1))
    assert expectation.mismatch("y", np.array([2**62, 300]), None) is None
    assert expectation.mismatch("y", np.array([2**62 + 1, 300]), None).startswith("y[0] is")
    assert expectation.mismatch("y", np.array([0, 44], "uint8"), None) is None


def test_terms_tighten_the_tolerance():
    variant, big = kerngen.load()["sgemm_nn_tile32_hw"], np.zeros(10_000)
    assert relative_tolerance(variant, DEVICE, {"k": 9, "a": big}).relative == 28 * 2.0**-23
