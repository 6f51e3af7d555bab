"""CUDA C++ as people write it gives the same answers on the emulator and on a GPU."""

import json
import shutil
import threading

import numpy as np
import pytest

import kerngen
from tests.support import existing, family, python, script, sweep

# Each expression, and what a GPU makes of it. `one` is 1, unknown to the compiler.
INTEGERS = {
    "__brev(one)": 2**31,
    "__brevll(2 * one)": 2**62,
    "__byte_perm(0x33221100 * one, 0x77665544, 0x0527)": 0x00552277,
    "__funnelshift_l(0x80000000u, one, 33)": 3,
    "__funnelshift_r(2, one, 1)": 0x80000001,
    "__mul24(0x1ffffff * one, 5)": -5,
    "__umul24(0x1000003 * one, 5)": 15,
    "__mulhi(-one, 5)": -1,
    "__umulhi(0x80000000u * one, 6)": 3,
    "__umul64hi((1ull << 63) * one, 6)": 3,
    "__sad(-one, 4, 10)": 15,
    "umin(-one, 3u)": 3,
    "__float2int_rn(2.5f * one)": 2,
    "__float2int_rd(-0.5f * one)": -1,
    "__float2int_rz(1e20f * one)": 2**31 - 1,
    "__float2uint_ru(-7.f * one)": 0,
    "__double2ll_rn(-1e30 * one)": -(2**63),
    "__double2hiint(1.0 * one)": 0x3FF00000,
    "__hiloint2double(0x40000000 * one, 0)": 2,
    "__reduce_add_sync(~0u, lane)": 496,
    "__reduce_max_sync(~0u, lane - 40)": -9,
    "__match_any_sync(~0u, lane % 4)": 0x11111111,
    "make_int3(1, 2, 3 * one).z + make_long2(4, 5).y + dim3(7).y + sizeof(float3) + alignof(uchar4)": 25,
    "(int)(1e20f * one)": 2**31 - 1,
    "(unsigned)(-1.f * one)": 0,
    "(1u << (31 + one)) - 1": 0xFFFFFFFF,
    "9 % (one - 1)": -1,
    "__dp4a(0x01020304 * one, -1, 5)": -5,
    "__vaddus4(0xf0f0f0f0 * one, 0x20010203)": 0xFFF1F2F3,
    "sizeof(ptrdiff_t) * one": 8,
    "uint8_t(257 * one) + std::is_same<int32_t, int>::value": 2,
}
FLOATS = {
    "__expf(one)": np.e,
    "__logf(2 * one) + __log2f(8 * one) + __log10f(100 * one)": np.log(2) + 5,
    "__sinf(one) + __cosf(one)": np.sin(1) + np.cos(1),
    "__powf(2 * one, 3) + __exp10f(one)": 18,
    "rsqrtf(4 * one) + rsqrt(16.0 * one) + rcbrtf(8 * one)": 1.25,
    "sinpif(1.5f * one) + 4 * cospi(1.0 * one) + sinpi(1e9 * one)": -5,
    "__fdividef(one, 4) + __saturatef(7.f * one) + __saturatef(-one)": 1.25,
    "__fmaf_rn(2, 3, one) + __dadd_rn(one, 2) + __fsqrt_rn(9 * one) + __frcp_rn(2 * one)": 13.5,
    "normcdff(0.f * one) + erff(0.f) + norm3df(2, 3, 6 * one)": 7.5,
    "cuCimagf(cuCdivf(make_cuComplex(0, 2e30f * one), make_cuComplex(1e30f, 1e30f)))": 1,
    "cuCabs(cuCfma(cuConj(make_cuDoubleComplex(0, one)), {0, 3}, {0, 4}))": 5,
    "CUDART_MAX_NORMAL_F / FLT_MAX + __fadd_ru(one, 1e-30f) * 0x1p23f - 0x1p23": 2,
    "erfinvf(0.5f * one) + tgamma(5.0 * one) + sin(1e22 * one)": 0.4769362762 + 24 - 0.8522008498,
    "fminf(CUDART_INF_F, FLT_MAX) / FLT_MAX + std::sqrt(4.f * one) + M_PI": 3 + np.pi,
}
HEADERS = (
    "cuda_runtime.h cuComplex.h math_constants.h float.h stdint.h cmath cstdio vector algorithm type_traits"
)


@pytest.mark.parametrize(("dtype", "table"), [("int64", INTEGERS), ("float64", FLOATS)])
def test_intrinsics_and_headers(tmp_path, backend, dtype, table):
    lines = [f"#include <{header}>" for header in HEADERS.split()]
    lines += [f"__global__ void run(int one, {'int64_t' if dtype == 'int64' else 'double'}* y) {{"]
    lines += ["const int lane = threadIdx.x;"]
    lines += [f"{{ auto v = {text}; if (lane == 0) y[{index}] = v; }}" for index, text in enumerate(table)]
    args = f"args: {{one: int32, y: {{out: {dtype}, shape: [{len(table)}]}}}}"
    existing(tmp_path, "\n".join([*lines, "}"]), "", "run: {block: 32, grid: 1}", args)
    got = dict(zip(table, kerngen.Registry(tmp_path, backend=backend)["probe"](one=1).tolist(), strict=True))
    assert got == (table if dtype == "int64" else pytest.approx(table, rel=1e-5))


PROGRAM = r"""
    #include <cstdio>
    #include <iostream>
    #include <vector>
    #include "helpers.cuh"
    using namespace std;
    #define CHECK(call) do { if ((call) != cudaSuccess) { cerr << "failed: }" << '{'; exit(1); } } while (0)

    __constant__ float weights[8];
    extern __shared__ float outer[];
    void report(cudaError_t status);
    cudaDeviceProp properties;
    struct Timer {
        cudaEvent_t start;
        Timer() { cudaEventCreate(&start); }
    };
    float Half::of(float value) const { return value / 2; }

    template <typename T, int RADIUS>
    __global__ void smooth(const T* x, T* y, int n, int taps)
    {
        T* staged = Shared<T>();
        const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        for (int at = t; at < blockDim.x + taps; at += blockDim.x)
            staged[at] = i - t + at < n ? x[i - t + at] : 0;
        __syncthreads();
        Sum<T> sum;
        for (int tap = 0; tap < taps; ++tap) sum += weights[tap] * outer[t + tap];
        if (i < n) y[i] = limited(Half().of(2 * sum.value), T(RADIUS));
    }

    template <typename T>
    void launch(const T* x, T* y, int n) { smooth<T, 3><<<(n + 63) / 64, 64, 512>>>(x, y, n, 3); }
    template void launch<float>(const float*, float*, int);

    int main()
    {
        vector<float> host(100);
        float* device;
        CHECK(cudaMalloc(&device, 400));
        CHECK(cudaMemcpyToSymbol(weights, host.data(), 32));
        launch(device, device, 100);
    }
"""
HELPERS = """#pragma once
template <class T> struct Shared {
    __device__ operator T*() { extern __align__(16) __shared__ unsigned char bytes[]; return (T*)bytes; }
};
template <class T> struct __align__(8) Sum {
    T value = 0;
    __host__ __device__ void operator+=(T term) { value += term; }
};
struct Half { __device__ float of(float value) const; };
__noinline__ __device__ float limited(float value, float most)
{
    asm volatile("" ::: "memory");
    return min(value, most);
}
#if __CUDA_ARCH__ < 300
__device__ void old() { asm("trap;"); }
#endif
"""


def smoothing(folder, shared="(64 + taps) * 4"):
    (folder / "helpers.cuh").write_text(HELPERS)
    (folder / "reference.py").write_text(
        "import numpy\ndef smooth(n, taps, x, weights):\n"
        "    padded = numpy.concatenate([x, numpy.zeros(taps)])\n"
        "    terms = (w * padded[i : i + n] for i, w in enumerate(weights))\n"
        "    return numpy.minimum(sum(terms, numpy.zeros(n)), 3)"
    )
    args = """args:
      n: int32
      taps: int32
      x: {in: float32, shape: [n]}
      weights: {in: float32, shape: [taps], constant: 8}
      y: {out: float32, shape: [n]}"""
    launch = f'block: 64, grid: "ceil_div(n, 64)", args: [x, y, n, taps, weights], dynamic_shared: {shared}'
    kernels = f'run: {{entry: "smooth<float, 3>", {launch}}}'
    return existing(folder, PROGRAM, "check: {reference: 'reference.py:smooth'}", kernels, args)


def test_a_whole_program_with_constant_and_dynamic_shared_memory(tmp_path, backend):
    (result,) = sweep(smoothing(tmp_path), backend=backend).values()
    assert result.status == "passed", str(result)
    kernel = kerngen.Registry(tmp_path, backend=backend)["probe"]
    ones = np.ones(9, "float32")
    assert kernel(x=ones[:4], weights=ones[:4:2]).tolist() == [2, 2, 2, 1]
    with pytest.raises(kerngen.NotAcceptedError, match="more than the 8 elements"):
        kernel(x=ones, weights=ones)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_whole_program_can_be_inspected_with_no_gpu(tmp_path):
    run = python("-m", "kerngen", "inspect", "-f", smoothing(tmp_path), "--json")
    assert json.loads(run.stdout)[0]["kernels"][0]["registers"] > 8


def test_dynamic_shared_memory_may_be_large_but_not_too_small_or_missing(tmp_path, backend):
    (result,) = sweep(smoothing(tmp_path, "200000 + n"), backend=backend, sizes={"n": 65}).values()
    assert result.status == "passed", str(result)
    (result,) = sweep(smoothing(tmp_path, "256")).values()
    assert "writes byte 256 of dynamic shared memory" in result.detail


CONSTANT = """
    tunables: {place: [constant, global]}
    args: {x: {in: int32, shape: [4], constant: 4 if place == 'constant' else 0}, y: {out: int32, shape: []}}
"""
SLOW = "int sum = 0;\nfor (int i = 0; i < 100000; ++i) sum += ((volatile const int*)x)[i % 4];\n*y = sum;"


def test_threads_take_turns_with_a_templates_constant_memory(tmp_path, backend):
    registry = kerngen.Registry(family(tmp_path, CONSTANT, SLOW), backend=backend)
    assert "__constant__ int probe_constant_x[4];" in registry["probe_constant"].variant.source
    assert registry["probe_global"](x=np.ones(4, "int32")) == 100_000
    results = {}

    def work(value):
        results[value] = {int(registry["probe_constant"](x=np.full(4, value, "int32"))) for _ in range(20)}

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert results == {value: {100_000 * value} for value in range(4)}


@pytest.mark.gpu
def test_streams_take_turns_with_constant_memory_and_a_graph_can_hold_it(tmp_path, torch):
    kernel = kerngen.Registry(family(tmp_path, CONSTANT, SLOW))["probe_constant"]
    inputs = [torch.full((4,), value, dtype=torch.int32, device="cuda") for value in range(4)]
    outputs = [kernel(x=inputs[0]) for _ in inputs]
    torch.cuda.synchronize()
    for x, y in zip(inputs, outputs, strict=True):
        kernel(x=x, y=y, stream=torch.cuda.Stream())
    torch.cuda.synchronize()
    assert [int(y) for y in outputs] == [0, 100_000, 200_000, 300_000]

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernel(x=inputs[1], y=outputs[0])
    inputs[1].fill_(7)
    graph.replay()
    assert int(outputs[0]) == 700_000


def test_printf(tmp_path, backend):
    family(
        tmp_path, "args: {y: {out: int32, shape: []}}", 'printf("thread %d says %.1f\\n", threadIdx.x, 2.5f);'
    )
    program = f"import kerngen, os; kerngen.Registry({str(tmp_path)!r}, backend={backend!r})['probe']()"
    assert script(program).stdout == "thread 0 says 2.5\n"


def test_what_other_kernels_of_the_file_use_makes_no_difference(tmp_path):
    others = """
        __global__ void events() { asm volatile("pmevent 1;"); }
        __global__ void images(cudaTextureObject_t t, float* y) { *y = tex3D<float>(t, 0, 0, 0); }
        __global__ void pooled(float* y) { extern __shared__ float s[]; *y = *s; }
    """
    existing(tmp_path, others + "    __global__ void run(int* y) { *y = 7; }")
    assert kerngen.Registry(tmp_path, backend="emulator")["probe"]() == 7
