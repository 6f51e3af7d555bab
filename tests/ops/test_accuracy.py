"""The accuracy contract: on the emulator by its fixed bounds, and on the GPU beside cuBLAS."""

import math
from functools import partial

import numpy as np
import pytest

import kerngen
from tests.ops.contract import KINDS, Judge, make_data, make_mixture
from tests.support import normal, plan_for

SPLIT, TILED = {"algorithm": "split"}, {"algorithm": "tiled"}

single_precision = pytest.mark.parametrize("dtype", ["complex64", "float32"])


def cublas(a, b):
    torch = pytest.importorskip("torch", reason="reaches cuBLAS through PyTorch")
    assert not torch.backends.cuda.matmul.allow_tf32
    return (torch.from_numpy(a).cuda() @ torch.from_numpy(b).cuda()).cpu().numpy()


def check(a, b, kind, registry, variant=None, product=None):
    product = product or partial(kerngen.gemm, a, b)
    if (is_double := np.finfo(a.dtype).bits == 64) and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("needs a long double that is wider than float64")
    judge, result = Judge(a, b, is_double=is_double), product(registry=registry, variant=variant)
    ratio_limit, norm_limit = 16, 1e-15 if is_double else 5e-7
    if registry.backend == "cuda":
        peer = cublas(a, b)
        ratio_limit = max(ratio_limit, 2 * judge.worst_ratio(peer))
        norm_limit = max(norm_limit, 1.1 * judge.norm_error(peer))
        np.testing.assert_array_equal(result, product(registry=registry, variant=variant))
    assert judge.worst_ratio(result) <= ratio_limit
    if kind in ("normal", "uniform", "positive"):
        assert judge.norm_error(result) <= norm_limit


def plan_of(registry, a, b, **pins):
    c = np.empty((len(a), b.shape[1]), a.dtype, "F")
    plan = plan_for(registry, "gemm", alpha=1, a=a, b=b, beta=0, c=c, **pins)
    return [step.entry.name for step in plan.launches]


@single_precision
@pytest.mark.parametrize("kind", KINDS)
def test_split(hopper, kind, dtype):
    if hopper.device.emulated:
        check(*make_data(kind, 130, 70, 300, dtype), kind, hopper, SPLIT)
        return
    for shape, kernel in ((1030, 900, 1500), "multiply"), ((330, 350, 6000), "regather"):
        a, b = make_data(kind, *shape, dtype)
        assert kernel in plan_of(hopper, a, b)
        check(a, b, kind, hopper)


@pytest.mark.gpu
@single_precision
@pytest.mark.parametrize("seed", range(8))
def test_mixtures(seed, dtype):
    shape = np.random.default_rng(seed).integers(700, 1300, 3)
    check(*make_mixture(seed, *shape, dtype), "mixture", kerngen.Registry())


@single_precision
@pytest.mark.parametrize("kind", ["normal", "along k", "each within 2^30"])
def test_split_in_slices(hopper, kind, dtype):
    a, b = make_data(kind, 60, 62, 4200, dtype)
    pins = SPLIT | {"height": 64, "width": 64}
    assert {"measure", "regather"} <= set(plan_of(hopper, a, b, **pins))
    check(a, b, kind, hopper, pins)


def test_split_in_slices_over_several_waves(hopper):
    tiles = hopper.device.multiprocessors * 3 // 4
    down = math.isqrt(tiles)
    a, b = make_data("normal", 64 * down, 64 * (tiles // down), 10_300, "float32")
    pins = SPLIT | {"height": 64, "width": 64}
    assert "regather" in plan_of(hopper, a, b, **pins)
    check(a, b, "normal", hopper, pins)


def test_split_with_little_shared_memory(backend, hopper):
    registry = kerngen.Registry(kerngen.load(overrides={"stages": [2]}), backend=backend)
    check(
        *make_data("normal", 70, 60, 100, "float32"), "normal", registry, SPLIT | {"height": 64, "width": 64}
    )


@single_precision
@pytest.mark.parametrize("kind", KINDS)
def test_sliced(builtins, kind, dtype):
    check(*make_data(kind, 20, 17, 1500, dtype), kind, builtins, {"algorithm": "sliced"})


@single_precision
@pytest.mark.parametrize("kind", KINDS)
def test_symm(builtins, kind, dtype):
    """The other triangle holds NaN, and on a Hopper GPU the default is the split product."""
    order = 70 if builtins.device.emulated else 1100
    a, b = make_data(kind, order, order - 9, order, dtype)
    upper = np.tri(order, dtype=bool).T
    stored = np.where(upper, a, np.nan).astype(dtype)
    check(np.where(upper, a, a.T), b, kind, builtins, product=partial(kerngen.symm, stored, b))


@pytest.mark.parametrize("unused", [np.nan, np.inf, 1e30])
def test_the_other_triangle_changes_no_bit_of_the_split_product(hopper, unused):
    a, b = make_data("normal", 70, 60, 70, "float32")
    symm = partial(kerngen.symm, b=b, uplo="L", registry=hopper, variant=SPLIT)
    np.testing.assert_array_equal(symm(np.where(np.tri(70), a, unused).astype(a.dtype)), symm(np.tril(a)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tile"), [("complex64", 16), ("complex64", 128), ("float32", 128)])
def test_tiled(builtins, kind, dtype, tile):
    check(*make_data(kind, 130, 70, 700, dtype), kind, builtins, {"tile": tile})


@pytest.mark.parametrize("kind", ["normal", "positive"])
@pytest.mark.parametrize("variant", [None, SPLIT], ids=["default", "split"])
def test_long_sums(hopper, kind, variant):
    k = 9000 if variant and hopper.device.emulated else 300_000
    check(*make_data(kind, 9, 8, k), kind, hopper, variant)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["normal", "uniform", "positive"])
@single_precision
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 5000),
        (1, 3000, 3000),
        (64, 64, 64),
        (256, 256, 256),
        (128, 128, 65536),
        (2304, 2304, 128),
        (8192, 64, 4200),
    ],
    ids=str,
)
def test_defaults_on_any_shape(kind, dtype, shape):
    check(*make_data(kind, *shape, dtype), kind, kerngen.Registry())


@single_precision
def test_a_thin_sum_keeps_terms_below_half_an_ulp(builtins, dtype):
    a = np.full((8, 200), 0.99 * 2.0**-24, dtype)
    a[:, 0] = 1
    check(a, np.ones((200, 1), dtype), "positive terms", builtins)


@pytest.mark.gpu
@single_precision
@pytest.mark.parametrize(
    "shape",
    [
        (96, 96, 4096),
        (600, 600, 128),
        (1024, 1024, 128),
        (1024, 1024, 2048),
        (16384, 64, 128),
        (50, 20000, 512),
    ],
    ids=str,
)
def test_the_default_drops_no_more_small_terms_than_the_contract_allows(dtype, shape):
    m, n, k = shape
    a = np.full((m, k), 0.99 * 2.0**-24, dtype)
    a[np.arange(m), np.arange(m) % k] = 1
    check(a, np.ones((k, n), dtype), "positive terms", kerngen.Registry())


@pytest.mark.parametrize("variant", [TILED, {"algorithm": "sliced"}, SPLIT], ids=["tiled", "sliced", "split"])
@pytest.mark.parametrize("value", [np.inf, complex(0, -np.inf), np.nan])
def test_results_are_non_finite_exactly_where_such_an_input_enters(hopper, variant, value):
    a, b, c = normal(140, 50), normal(50, 131), normal(140, 131)
    a[3, 7] = a[139, 49] = b[0, 130] = c[50, 60] = value
    b[7, :20] = a[100] = 0
    a[5, 5] = np.finfo("float32").max / 64
    expected = np.ones(c.shape, bool)
    expected[[3, 139]] = expected[:, 130] = expected[50, 60] = False
    result = kerngen.gemm(a, b, c, beta=1, registry=hopper, variant=variant)
    np.testing.assert_array_equal(np.isfinite(result), expected)
