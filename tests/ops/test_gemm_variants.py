"""Each variant, called directly, is exact on whole numbers and writes nothing but C."""

import numpy as np
import pytest

import kerngen
from kerngen.ops.gemm import reference
from tests.support import whole


def pytest_generate_tests(metafunc):
    """All 256 classic variants and all of the split, and every eleventh of the rest."""
    matrix = kerngen.load()
    chosen = matrix.variants("gemm", dtype="complex64", tile=32) + matrix.variants("gemm", algorithm="split")
    rest = [variant for variant in matrix.variants("gemm") if variant not in set(chosen)]
    chosen += rest if metafunc.config.getoption("all_variants") else rest[::11]
    metafunc.parametrize("name", [variant.name for variant in chosen])


def padded(shape, dtype, seed):
    """A column-major array within a larger one that holds NaN."""
    frame = np.full((shape[0] + 8, shape[1] + 2), np.nan, dtype, order="F")
    inner = frame[4:-4, 1:-1]
    inner[...] = whole(*shape, dtype=dtype, seed=seed)
    return frame, inner


def test_variant(name, builtins):
    kernel = builtins[name]
    variant, dtype, ran = kernel.variant, kernel.variant.params["dtype"], 0
    if variant.params["algorithm"] == "split" and builtins.device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    scalars = {"alpha": 2 - 1j, "beta": 3j} if "complex" in dtype else {"alpha": 2, "beta": -3}

    for problem in variant.algorithm.check.problems:
        scope = {**variant.scope, "device": builtins.device}
        scope |= {key: size(scope) for key, size in problem.items()}
        if variant.scope["full_tile"] and scope["m"] % scope["tile"]:
            continue
        if scope["m"] > 3 * scope["tile"] and variant.params.get("stepper") == "hw":
            continue  # that problem is there to make blocks step
        frames, arrays = {}, {}
        for seed, key in enumerate("abc"):
            frames[key], arrays[key] = padded(
                variant.algorithm.arrays[key].shape.integers(scope), dtype, seed
            )
        expected = frames["c"].copy()
        expected[4:-4, 1:-1] = reference(**scalars, **arrays, **variant.params)["c"]
        kernel(**scalars, **arrays)
        np.testing.assert_array_equal(frames["c"], expected)
        ran += 1
    assert ran
