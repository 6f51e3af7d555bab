"""The accuracy contract on mma.sync. The emulator also poses as an A100, which keeps fewer bits."""

import itertools
from functools import partial

import numpy as np
import pytest

import kerngen
from tests.ops import bounds
from tests.ops.contract import DOUBLE_KINDS, KINDS, Judge, make_data, make_mixture
from tests.ops.test_accuracy import check, cublas, plan_of, single_precision
from tests.ops.test_guard_search import CONTRACT, GUARDED, TIGHT, classes, swapped
from tests.support import DTYPES, normal

SPLIT = {"algorithm": "warp_mma", "block_tile": 64, "splits": True}


def wide(tile):
    return {"algorithm": "warp_mma", "block_tile": tile, "splits": False}


def usual(dtype):
    return SPLIT if np.finfo(dtype).bits == 32 else wide(64)


@pytest.fixture(
    scope="module", params=["emulator", "emulator:sm_80", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def registry(request):
    if (registry := kerngen.Registry(backend=request.param)).device.capability < 80:
        pytest.skip("needs compute capability 8.0")
    return registry


@pytest.fixture
def gemm(registry):
    return lambda a, b: kerngen.gemm(
        a, b, np.empty((len(a), b.shape[1]), a.dtype, "F"), registry=registry, variant=usual(a.dtype)
    )


def check_mma(a, b, kind, registry, pins=SPLIT):
    c = np.empty((len(a), b.shape[1]), a.dtype, "F")
    check(a, b, kind, registry, pins, lambda **keywords: kerngen.gemm(a, b, c.copy("F"), **keywords))


@single_precision
@pytest.mark.parametrize("kind", KINDS)
def test_single_precision(registry, kind, dtype):
    check_mma(*make_data(kind, 66, 40, 300, dtype), kind, registry)


@single_precision
@pytest.mark.parametrize("seed", range(3))
def test_mixtures(registry, seed, dtype):
    check_mma(*make_mixture(seed, 60, 50, 400, dtype), "mixture", registry)


@single_precision
@pytest.mark.parametrize(("kind", "tile"), list(zip(KINDS, itertools.cycle([16, 32, 64]))))
def test_single_precision_in_float64(registry, kind, tile, dtype):
    check_mma(*make_data(kind, 33, 18, 300, dtype), kind, registry, wide(tile))


@pytest.mark.parametrize("dtype", ["complex128", "float64"])
@pytest.mark.parametrize(
    ("kind", "tile"),
    list(zip(["normal", "along k", "tiny imaginary parts", *DOUBLE_KINDS], itertools.cycle([64, 32, 16]))),
)
def test_double_precision(registry, kind, tile, dtype):
    check_mma(*make_data(kind, 33, 18, 500, dtype), kind, registry, wide(tile))


@pytest.mark.parametrize("dtype", DTYPES)
def test_long_sums_in_slices(registry, dtype):
    a, b = make_data("positive", 9, 8, 20_000, dtype)
    for pins in usual(dtype), wide(16):
        assert "gather" in plan_of(registry, a, b, **pins)
        check_mma(a, b, "positive", registry, pins)


@pytest.mark.parametrize(
    ("dtype", "tile"), [("float64", 128), ("float64", 32), ("complex128", 64), ("complex128", 16)]
)
def test_sums_move_to_their_totals(dtype, tile):
    """Three tiles fill this device, so k stays whole."""
    registry = kerngen.Registry(backend="emulator:sm_90x1")
    a, b = make_data("positive", 2 * tile + 1, 5, 1100, dtype)
    assert plan_of(registry, a, b, **wide(tile)) == ["product"]
    check_mma(a, b, "positive", registry, wide(tile))


@pytest.mark.parametrize(("m", "k", "is_aligned"), [(64, 40, True), (63, 40, False), (64, 39, False)])
def test_wide_copies_need_whole_vectors(registry, m, k, is_aligned):
    """The views' strides and starts are aligned in any case, and NaN lies just past them."""
    whole_a, whole_b = (np.full((64, 64), np.nan, order="F") for _ in range(2))
    a, b, c = whole_a[:m, :k], whole_b[:k, :20], np.empty((m, 20), order="F")
    a[...], b[...] = make_data("normal", m, 20, k, "float64")
    kernel = registry.select("gemm", alpha=1, a=a, b=b, beta=0, c=c, **wide(64))
    assert kernel.variant.params["aligned"] == is_aligned
    assert Judge(a, b).worst_ratio(kerngen.gemm(a, b, c, registry=registry, variant=wide(64))) <= CONTRACT


def test_wide_copies_take_a_single_column_with_any_stride(registry):
    a, b = make_data("normal", 64, 1, 8, "float64")
    b, c = np.lib.stride_tricks.as_strided(b, strides=(8, 72)), np.empty((64, 1), order="F")
    pins = wide(64) | {"aligned": True}
    assert Judge(a, b).worst_ratio(kerngen.gemm(a, b, c, registry=registry, variant=pins)) <= CONTRACT


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("side", "k"), [(64, 512), (64, 65536), (256, 512), (256, 4096), (512, 16384), (1024, 512), (2048, 256)]
)
def test_constant_lines_whose_roundings_all_go_one_way(side, k, dtype):
    column, row = make_data("positive", side, side, 1, dtype)
    a, b = np.repeat(column, k, 1), np.repeat(row, k, 0)
    judge = Judge(k * column, row, is_double=np.finfo(dtype).bits == 64)
    assert judge.worst_ratio(kerngen.gemm(a, b)) <= max(16, 2 * judge.worst_ratio(cublas(a, b)))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_symm(registry, dtype):
    a, b = make_data("each within 2^30", 70, 30, 70, dtype)
    upper = np.tri(70, dtype=bool).T
    stored = np.where(upper, a, np.nan).astype(dtype)
    check(np.where(upper, a, a.T), b, "mixture", registry, usual(dtype), partial(kerngen.symm, stored, b))


@single_precision
def test_losses_at_the_bound(gemm, dtype):
    """The guard trusts some results with almost all the loss that it allows, and none with more."""
    for seed in range(4):
        rng = np.random.default_rng(seed)
        a, b = bounds.disguise(rng, *swapped(*bounds.final_total(rng, 64, 64, bounds.flat), seed % 2), dtype)
        assert TIGHT < Judge(a, b).worst_ratio(gemm(a, b)) <= GUARDED


@pytest.mark.parametrize("has_losses", [False, True])
def test_the_worst_rounding_keeps_the_contract(gemm, has_losses):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        a, b = swapped(*bounds.worst_rounding(rng, 64, 64, has_losses), seed % 2)
        a, b = np.roll(a, 1, 1), np.roll(b, 1, 0)  # the peaks come first, so the scale is as it expects
        a, b = bounds.disguise(rng, a, b, "float32")
        assert Judge(a, b).worst_ratio(gemm(a, b)) <= CONTRACT


@single_precision
@pytest.mark.parametrize(
    "falls", [(31, 0), (30, 30), (60, 60), (100, 100), (127, 0), (180, 0), (180, 20)], ids=str
)
def test_a_scale_that_falls_far_loses_no_earlier_term(gemm, falls, dtype):
    """Each line's peak comes last, and meets a zero."""
    a, b = make_data("normal", 20, 20, 98, dtype)
    a *= 2.0**-60
    b *= 2.0**-20
    a[:, -2:], b[-2:] = [2.0 ** (falls[0] - 58), 0], [[0], [2.0 ** (falls[1] - 18)]]
    assert Judge(a, b).worst_ratio(gemm(a, b)) <= CONTRACT


@single_precision
@pytest.mark.parametrize("k", [100, 2000])
def test_lost_entries_that_meet_only_zeros_or_one_entry(gemm, k, dtype):
    rng = np.random.default_rng(k)
    a, b = np.zeros((64, k)), np.zeros((k, 64))
    a[:, 0], steps = bounds.PEAK, rng.integers(1, k, 64)
    a[np.arange(64), steps], b[rng.permutation(steps), np.arange(64)] = 2.0**-30, 1
    for swap in False, True:
        left, right = bounds.disguise(rng, *swapped(a, b, swap), dtype)
        assert Judge(left, right).worst_ratio(gemm(left, right)) <= GUARDED


@single_precision
def test_a_flagged_result_changes_no_bit_of_another(gemm, dtype):
    a, b = make_data("normal", 64, 64, 100, dtype)
    b[0, :3] = 0
    before = gemm(a, b)
    for rows in 1, 40:  # which are mended one by one, and on tensor cores
        a[:rows, 0] = 2.0**50
        after = gemm(a, b)
        np.testing.assert_array_equal(after[rows:], before[rows:])
        assert Judge(a, b).worst_ratio(after) <= CONTRACT


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["normal", "along k", "subnormal"])
def test_inf_and_nan_keep_their_class(gemm, kind, dtype):
    rng, (a, b) = np.random.default_rng(0), make_data(kind, 64, 64, 70, dtype)
    for part in (a.real, a.imag, b.real, b.imag) if "complex" in dtype else (a, b):
        chance = rng.random(part.shape)
        part[chance < 0.1] = rng.choice([0, 1e-45, -1e-45], np.sum(chance < 0.1))
        part[chance < 0.003] = rng.choice([np.inf, -np.inf, np.inf, -np.inf, np.nan], np.sum(chance < 0.003))
    c = gemm(a, b)
    with np.errstate(invalid="ignore"):
        ar, ai, br, bi = (part.astype(float) for part in (a.real, a.imag, b.real, b.imag))
        exact = [ar @ br - ai @ bi, ar @ bi + ai @ br] if "complex" in dtype else [ar @ br]
    for ours, theirs in zip((c.real, c.imag), exact, strict=False):
        np.testing.assert_array_equal(classes(ours), classes(theirs))


@pytest.mark.parametrize(
    ("card", "dtype"), [("sm_80", "complex64"), ("sm_80", "float64"), ("sm_90", "complex128")]
)
def test_it_is_the_default_where_tensor_cores_are_faster(card, dtype):
    registry, a = kerngen.Registry(backend=f"emulator:{card}"), normal(384, 384, dtype=dtype)
    for family in "gemm", "symm":
        assert "_mma_" in registry.explain(family, alpha=1, a=a.T, b=a.T, beta=0, c=a.copy().T).variant.name
