"""CUDA's built-ins give the same known answers on the emulator and on the GPU."""

import ml_dtypes
import numpy as np
import pytest

import kerngen
from kerngen.spec.dtypes import DTYPES
from tests.support import family, whole

THREAD = np.arange(64)
LANE = THREAD % 32

EXPRESSIONS = {
    "__shfl_sync(~0u, t, 3)": THREAD - LANE + 3,
    "__shfl_sync(~0u, t, 9, 8)": THREAD // 8 * 8 + 1,
    "__shfl_up_sync(~0u, t, 2, 16)": np.where(THREAD % 16 >= 2, THREAD - 2, THREAD),
    "__shfl_down_sync(~0u, t, 5)": np.where(LANE < 27, THREAD + 5, THREAD),
    "__shfl_xor_sync(~0u, t + 0.5, 1) * 2": 2 * (THREAD ^ 1) + 1,
    "__shfl_xor_sync(~0u, t, 8, 8)": THREAD & ~8,
    "t % 2 ? __shfl_sync(0xaaaaaaaa, t, 1) : __shfl_sync(0x55555555, t, 2)": THREAD - LANE + 2 - THREAD % 2,
    "__ballot_sync(~0u, t % 4 == 0)": 0x11111111,
    "__any_sync(~0u, t == 40)": THREAD >= 32,
    "__all_sync(~0u, t < 40)": THREAD < 32,
    "__syncthreads_count(t < 10)": 10,
    "__syncthreads_or(t == 63) + 2 * __syncthreads_and(t > 0)": 1,
    "__popc(t) + 10 * __ffs(8) + 100 * __clz(1)": np.bitwise_count(THREAD).astype(int) + 3140,
    "max(min(t, 40), 3)": THREAD.clip(3, 40),
    "abs(-2.5f) * 2 + sqrt(4.0f)": 7,
    "(complex64(5, 10) / complex64(1, 2) - conj(complex64(0, t))).y + (complex128(0, 2) * 3).y": THREAD + 6,
}


def run(folder, backend, keys, body, kernel, **arguments):
    return kerngen.Registry(family(folder, keys, body, kernel), backend=backend)["probe"](**arguments)


def test_warp_and_block_operations(tmp_path, backend):
    body = "const int t = threadIdx.x;\n" + "".join(
        f"y[{i} * 64 + t] = {e};\n" for i, e in enumerate(EXPRESSIONS)
    )
    keys = f"args: {{y: {{out: int64, shape: [{len(EXPRESSIONS)}, 64]}}}}"
    rows = run(tmp_path, backend, keys, body, "{block: 64, grid: 1}")
    for row, (expression, expected) in zip(rows, EXPRESSIONS.items(), strict=True):
        np.testing.assert_array_equal(row, expected, expression)


def test_three_dimensional_launches(tmp_path, backend):
    body = """
        const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        y[block * 30 + thread] = block * 30 + thread;"""
    y = run(
        tmp_path,
        backend,
        "args: {y: {out: int32, shape: [720]}}",
        body,
        "{block: [5, 3, 2], grid: [2, 3, 4]}",
    )
    np.testing.assert_array_equal(y, np.arange(720))


def test_atomics(tmp_path, backend):
    body = """
        const unsigned t = blockIdx.x * 64 + threadIdx.x;
        atomicAdd(y, t); atomicMax(y + 1, t); atomicOr(y + 2, 1u << t % 8); atomicInc(y + 3, 99);
        for (unsigned seen = 0, was; (was = atomicCAS(y + 4, seen, seen + 2)) != seen;) seen = was;
        while (atomicAdd(y + 5 + blockIdx.x, 0) != 63 - threadIdx.x) {}  // threads pass in reverse order
        atomicAdd(y + 5 + blockIdx.x, 1);"""
    y = run(
        tmp_path, backend, "args: {y: {out: uint32, shape: [7], zero: true}}", body, "{block: 64, grid: 2}"
    )
    assert y.tolist() == [127 * 64, 127, 255, 28, 256, 64, 64]


@pytest.mark.parametrize("size", [100, 14_000], ids=["static", "dynamic"])
def test_shared_memory_and_threads_that_leave_early(tmp_path, backend, size):
    body = f"""
        const int t = threadIdx.x;
        if (t >= 40) return;
        odd[t % 3] = 1;
        big[{size} - 1 - t] = t;
        __syncthreads();
        y[t] = big[{size} - 40 + t] + odd[2];"""
    shared = f"{{odd: {{type: int8, shape: [3]}}, big: {{type: float32, shape: [{size}]}}}}"
    y = run(
        tmp_path,
        backend,
        "args: {y: {out: int32, shape: [40]}}",
        body,
        f"{{block: 96, grid: 1, shared: {shared}}}",
    )
    np.testing.assert_array_equal(y, np.arange(40, 0, -1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_textures_and_scalars_of_every_dtype(tmp_path, backend, dtype):
    keys = f"""
        args:
          flag: bool
          last: {dtype}
          x: {{in: {dtype}, shape: [40], strides: [step], texture: true}}
          y: {{out: {dtype}, shape: [41]}}"""
    body = 'y[threadIdx.x] = {{ load("x", "threadIdx.x * step") }};\nif (flag) y[40] = last;'
    if "float" in dtype or "complex" in dtype:
        x = whole(81, dtype="complex128" if "complex" in dtype else "float64") / 7
        x[::4] *= float(ml_dtypes.finfo(dtype).smallest_normal) / 2
        x = x.astype(dtype)
    else:
        x = (np.arange(81) * -(2**40 + 77)).astype(dtype)
    y = run(tmp_path, backend, keys, body, "{block: 40, grid: 1}", flag=True, last=x[5], x=x[:1:-2])
    np.testing.assert_array_equal(y, [*x[:1:-2], x[5]])
