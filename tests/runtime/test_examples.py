"""Every variant of the example families, on its own problems and against its own reference."""

import runpy

import numpy as np
import pytest

import kerngen
from tests.support import EXAMPLES, whole

VARIANTS = [(name, v.name) for name in ("axpy", "total", "transpose") for v in kerngen.load(EXAMPLES / name)]


@pytest.mark.parametrize(("example", "name"), VARIANTS, ids=[name for _, name in VARIANTS])
def test_variant(example, name, backend):
    registry = kerngen.Registry(EXAMPLES / example, backend=backend)
    kernel = registry[name]
    variant, check = kernel.variant, kernel.variant.algorithm.check
    file, function = check.reference.split(":")
    reference = runpy.run_path(EXAMPLES / example / file)[function]

    for problem in check.problems:
        sizes = {key: value({**variant.scope, "device": registry.device}) for key, value in problem.items()}
        arguments = {"alpha": 2} if example == "axpy" else {}
        for seed, (key, array) in enumerate(variant.interface.arrays.items()):
            if array.declaration.role in ("in", "inout"):
                arguments[key] = whole(
                    *array.declaration.shape.integers(sizes), dtype=array.dtype.name, seed=seed
                )
        (expected,) = reference(**arguments, **variant.params).values()
        if variant.params.get("full_tile") and sizes["n"] == 1000:
            with pytest.raises(kerngen.NotAcceptedError, match="multiple of the block"):
                kernel(**arguments)
        else:
            np.testing.assert_array_equal(kernel(**arguments), expected)
