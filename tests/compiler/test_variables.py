"""Variables in namespaces."""

import numpy as np

import kerngen
from tests.support import existing

TEXT = """
    __constant__ int a;
    namespace inner { static __constant__ int a; }
    namespace { __constant__ int b; __constant__ int table[2]; }
    __global__ void run(int* y) { *y = a + 10 * inner::a + 100 * b + 1000 * table[1]; }
"""


def test_constant_memory_in_namespaces_is_found(tmp_path, backend):
    kernel = "run: {block: 1, grid: 1, args: [y, constant: {a: 1, 'inner::a': 2, b: 3}]}"
    args = "args: {y: {out: int32, shape: []}, table: {in: int32, shape: [2], constant: 2}}"
    registry = kerngen.Registry(existing(tmp_path, TEXT, "", kernel, args), backend=backend)
    assert registry["probe"](table=np.array([0, 4], "int32")) == 4321
