"""A seeded search for data that the split's guard trusts wrongly, or that its repair gets wrong.

The emulator takes one or two seeds on the fewest tiles. A GPU takes more of both.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from tests.ops import bounds
from tests.ops.contract import Judge, make_data
from tests.ops.test_accuracy import plan_of
from tests.ops.test_guard import repaired, single_precision

CONTRACT = 16

# Data with no other error than its loss can still round by one more eps in the totals.
GUARDED = bounds.ALLOWED + 1
TIGHT = 0.75 * bounds.ALLOWED


def searches(registry, seeds=12, emulated=(0, 1)):
    """For each seed: a generator, m, n, and whether the seed is odd. `emulated` are the emulator's seeds."""
    seeds, m, n = (emulated, 128, 128) if registry.device.emulated else (range(seeds), 384, 256)
    for seed in seeds:
        yield np.random.default_rng(seed), m, n, seed % 2 == 1


def swapped(a, b, swap):
    return (b.T, a.T) if swap else (a, b)


def multiply(registry, a, b):
    """The product, the share of its results that were flagged, and whether their repair used bfloat16."""
    c = np.zeros((len(a), b.shape[1]), a.dtype, "F")
    kernel = registry[f"{'c' if np.iscomplexobj(a) else 's'}gemm_nn_split"]
    found = repaired(kernel, -(-np.array(c.shape) // 128), alpha=1, a=a, b=b, beta=0, c=c)
    return SimpleNamespace(c=c, flagged=sum(found.flags) / c.size, in_bfloat16=found.in_bfloat16)


def convolve(registry, a, b):
    """The same as a 1 x 1 convolution, with a pixel for each row of a and a map for each column of b."""
    x, w = np.ascontiguousarray(a.T)[None, :, None], np.ascontiguousarray(b.T)[:, :, None, None]
    y = np.empty((1, len(w), 1, len(a)), "float32")
    kernel = registry["conv2d_float32_implicit_h1_w1_width128_bundle32"]
    found = repaired(kernel, -(-np.array([len(a), len(w)]) // 128), x=x, w=w, y=y)
    return SimpleNamespace(c=y[0, :, 0].T, flagged=sum(found.flags) / y.size, in_bfloat16=found.in_bfloat16)


def judged(run, registry, a, b):
    found = run(registry, a, b)
    found.ratio = Judge(a, b).worst_ratio(found.c)
    return found


def is_sliced(registry, a, b):
    return "gather" in plan_of(registry, a, b, algorithm="split", height=128, width=128)


both_norms = pytest.mark.parametrize(
    ("losses", "dtype"), [(bounds.alike, "complex64"), (bounds.peaked, "float32")]
)


@both_norms
@pytest.mark.parametrize("make", [bounds.final_total, bounds.slice_totals, bounds.large_entries])
def test_losses_at_each_bound(hopper, make, losses, dtype):
    for rng, m, n, swap in searches(hopper, seeds=16, emulated=[int(make is bounds.final_total)]):
        a, b = bounds.disguise(rng, *swapped(*make(rng, m, n, losses), swap), dtype)
        found = judged(multiply, hopper, a, b)
        assert TIGHT < found.ratio <= GUARDED
        assert 0.5 < found.flagged < 0.95
    if make is not bounds.large_entries:
        assert is_sliced(hopper, a, b) == (make is bounds.slice_totals)


@both_norms
def test_losses_at_the_bound_of_a_running_total(hopper, losses, dtype):
    # With tiles for over half of the multiprocessors, k is not cut into slices.
    side = 128 * math.isqrt(hopper.device.multiprocessors // 2) + 8
    for seed in range(1 if hopper.device.emulated else 4):
        rng, swap = np.random.default_rng(seed), seed % 2 == 1
        a, b = bounds.disguise(rng, *swapped(*bounds.running_total(rng, side, side, losses), swap), dtype)
        assert not is_sliced(hopper, a, b)
        found = judged(multiply, hopper, a, b)
        assert TIGHT / 2 < found.ratio <= GUARDED / 2
        assert 0.5 < found.flagged < 0.95


@single_precision
def test_lost_entries_at_the_ends_of_spans(hopper, dtype):
    for rng, m, n, swap in searches(hopper, seeds=40):
        a, b = bounds.disguise(rng, *swapped(*bounds.spans(rng, m, n), swap), dtype)
        found = judged(multiply, hopper, a, b)
        assert found.ratio <= GUARDED
        assert np.mean(found.c != 0) <= found.flagged < 0.2


def test_losses_at_the_bound_of_the_convolution(hopper):
    for rng, m, n, swap in searches(hopper, seeds=40):
        a, b = swapped(*bounds.one_lossy_panel(rng, m, n), swap)
        found = judged(convolve, hopper, *bounds.disguise(rng, a, b, "float32"))
        assert TIGHT < found.ratio <= GUARDED
        assert 0.5 < found.flagged < 0.95


def worst_rounding(registry, has_losses):
    for rng, m, n, swap in searches(registry):
        a, b = swapped(*bounds.worst_rounding(rng, m, n, has_losses), swap)
        yield judged(multiply, registry, *bounds.disguise(rng, a, b, "float32"))


def test_the_worst_rounding_of_one_panel(hopper):
    for found in worst_rounding(hopper, has_losses=False):
        assert 13 < found.ratio <= 13.25
        assert found.flagged == 0


def test_the_worst_rounding_and_the_most_loss_keep_the_contract(hopper):
    for found in worst_rounding(hopper, has_losses=True):
        assert 14 < found.ratio <= CONTRACT
        assert found.flagged > 0


@single_precision
@pytest.mark.parametrize(
    ("peaks", "drops", "in_bfloat16"),
    [
        pytest.param((60, 60), (150, 20), True, id="the least normal piece"),
        pytest.param((60, 60), (151, 20), False, id="a subnormal piece"),
        pytest.param((90, 90), (99, 98), True, id="the least exact product"),
        pytest.param((90, 90), (99, 99), False, id="an inexact product"),
        pytest.param((29, 29), (99, 99), True, id="underflow that unscaling hides"),
        pytest.param((30, 29), (99, 99), False, id="underflow that it might not"),
        pytest.param((127, -10), (150, 47), True, id="the largest peak"),
    ],
)
def test_lines_at_the_edge_of_bfloat16(hopper, peaks, drops, in_bfloat16, dtype):
    for rng, m, n, swap in searches(hopper, seeds=4, emulated=[int(dtype == "float32")]):
        a, b = swapped(*bounds.far_below_peaks(rng, m, n, peaks, drops), swap)
        found = judged(multiply, hopper, *bounds.disguise(rng, a, b, dtype, spread=0))
        assert found.ratio <= GUARDED
        assert (found.flagged, found.in_bfloat16) == (1, in_bfloat16)


@pytest.mark.parametrize("peak", [22, 23, 24, 25])
def test_subnormal_entries_under_peaks_around_modest(hopper, peak):
    for rng, m, n, swap in searches(hopper):
        a, b = swapped(*bounds.far_below_peaks(rng, m, n, (peak, 21), (peak + 127, 0)), swap)
        found = judged(convolve, hopper, *bounds.disguise(rng, a, b, "float32", spread=0))
        assert found.ratio <= GUARDED
        assert (found.flagged, found.in_bfloat16) == (1, peak <= 24)


@pytest.mark.parametrize("peak", [126, 127])
def test_a_pixel_near_overflow_that_meets_a_zero_weight(hopper, peak):
    a, b = np.ones((8, 32), "float32"), np.ones((32, 8), "float32")
    a[:, 0], b[0] = 2.0**peak, 0
    found = judged(convolve, hopper, a, b)
    assert found.ratio <= GUARDED
    assert found.flagged == 1


def classes(values):
    return np.where(np.isfinite(values), 0, values)


@pytest.mark.parametrize(
    ("run", "dtype"), [(multiply, "complex64"), (multiply, "float32"), (convolve, "float32")]
)
@pytest.mark.parametrize("kind", ["normal", "along k", "subnormal"])
def test_inf_and_nan_among_zeros_and_tiny_entries_keep_their_class(hopper, kind, run, dtype):
    for rng, m, n, only_nan in searches(hopper):
        a, b = make_data(kind, m, n, 70, dtype)
        specials = [np.nan] if only_nan else [np.inf, -np.inf, np.inf, -np.inf, np.nan]
        for lines in a, b.T:
            for part in (lines.real, lines.imag) if dtype == "complex64" else (lines,):
                chance = rng.random(part.shape)
                part[chance < 0.1] = rng.choice([0, 1e-45, -1e-45], np.sum(chance < 0.1))
                part[chance < 0.004] = rng.choice(specials, np.sum(chance < 0.004))
        found = run(hopper, a, b)

        with np.errstate(invalid="ignore"):
            ar, ai, br, bi = (part.astype(float) for part in (a.real, a.imag, b.real, b.imag))
            exact = [ar @ br - ai @ bi, ar @ bi + ai @ br] if dtype == "complex64" else [ar @ br]
        for ours, theirs in zip((found.c.real, found.c.imag), exact, strict=False):
            np.testing.assert_array_equal(classes(ours), classes(theirs))
        rows, columns = np.isfinite(a).all(axis=1), np.isfinite(b).all(axis=0)
        assert Judge(a[rows], b[:, columns]).worst_ratio(found.c[rows][:, columns]) <= CONTRACT
        assert np.isinf(found.c).any() != only_nan
        assert found.flagged > 0 or kind != "along k"
