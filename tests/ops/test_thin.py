"""Products with small sizes, on tiles that are fitted to them."""

import itertools
import math

import numpy as np
import pytest

import kerngen
from kerngen.device import nominal_device
from kerngen.runtime.planning.limits import device_obstacle
from tests.ops.contract import DOUBLE_KINDS, KINDS, make_data
from tests.ops.test_accuracy import check, plan_of
from tests.support import DTYPES, loaded, whole

THIN = {"algorithm": "thin"}
CLASSES = 0, 1, 2, 3, 4, 6, 8, 12, 16, 32


@pytest.fixture
def builtins(builtins):
    if builtins.device.capability < 80:
        pytest.skip("needs compute capability 8.0")
    return builtins


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((70, 1, 1500), "float32"), ((16, 70, 16), "complex64")], ids=str
)
def test_single_precision(builtins, kind, shape, dtype):
    check(*make_data(kind, *shape, dtype), kind, builtins, THIN)


@pytest.mark.parametrize("kind", ["normal", "positive", "along k", *DOUBLE_KINDS])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((4, 4, 9000), "float64"), ((6, 40, 200), "complex128")], ids=str
)
def test_double_precision(builtins, kind, shape, dtype):
    check(*make_data(kind, *shape, dtype), kind, builtins, THIN)


@pytest.mark.parametrize(
    ("algorithm", "dtype"),
    [("thin", "float32"), ("thin", "float64"), ("thin", "complex128"), ("sliced", "float64")],
)
@pytest.mark.parametrize("groups", [64, 256, 2**17])
def test_a_long_sum_keeps_groups_of_terms_below_half_an_ulp(algorithm, dtype, groups):
    registry, eps, k = kerngen.Registry(backend="emulator:sm_90x132"), np.finfo(dtype).eps, 2**18
    a, pins = np.full((1, k), 0.49 * eps * groups / k, dtype), {"algorithm": algorithm}
    a[0, 0] = 1
    assert "gather" in plan_of(registry, a, a.T, **pins)
    c = kerngen.gemm(a, np.ones_like(a.T), registry=registry, variant=pins)
    assert abs(c.item() - math.fsum(a[0].real)) <= 8 * eps


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ((1500, 1, 1500), "sgemm_tt_thin_m1"),
        ((40_000, 3, 5), "sgemm_tt_thin_m3_k6"),
        ((2, 3, 200_000), "sgemm_tt_thin_m3_n2"),
        ((520, 520, 2), "sgemm_tt_thin_k2"),
    ],
    ids=str,
)
def test_the_default_fits_the_small_sizes(builtins, shape, name):
    (m, n, k), registry = shape, kerngen.Registry(backend=builtins.backend)
    a, b = whole(k, m, dtype="f4").T, whole(n, k, dtype="f4").T
    c = kerngen.gemm(a, b, np.empty((m, n + 1), "f4")[:, :n], registry=registry)
    np.testing.assert_array_equal(c, a @ b)
    assert [each.split("_", 2)[2] for each in loaded(registry)] == [name.split("_", 2)[2]]


def test_sizes_that_vary_freely_need_few_variants():
    family = kerngen.load().family("gemm")
    for size, fit in zip("mnk", family.fitted.values(), strict=True):
        assert {fit({size: extent}) for extent in [*range(600), 2**40]} == {*CLASSES}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_class_fits_a_small_gpu(dtype):
    matrix, device = kerngen.load(), nominal_device("sm_86")
    for m, n, k in itertools.product(CLASSES, repeat=3):
        variant = matrix.get("gemm", dtype=dtype, short_m=m, short_n=n, short_k=k)
        assert device_obstacle(variant, device) is None, variant.name
        assert variant.scope["block_jobs"] <= variant.scope["threads"] <= 256


def test_a_gpu_without_asynchronous_copies_takes_any_batch_by_tiles():
    a, b = whole(70_000, 1, 2, dtype="f4"), whole(70_000, 2, 1, dtype="f4")
    c = kerngen.gemm(a, b, registry=kerngen.Registry(backend="emulator:sm_75"))
    np.testing.assert_array_equal(c, a @ b)
