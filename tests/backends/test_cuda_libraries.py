"""CUDA's own headers, and blocks that work together. Each kernel carries x to y by way of them."""

import pytest

from tests.support import cases, edit, sweep

HEADERS = {
    "cub": "cub/block/block_load.cuh cub/block/block_radix_sort.cuh "
    "cub/block/block_reduce.cuh cub/block/block_scan.cuh",
    "groups": "cooperative_groups.h cooperative_groups/reduce.h cooperative_groups/scan.h",
    "asynchronous": "cooperative_groups.h cooperative_groups/memcpy_async.h "
    "cuda/barrier cuda/pipeline cuda/atomic",
    "halves": "cuda_fp16.h cuda_bf16.h cuda_fp8.h mma.h",
    "cluster": "cooperative_groups.h",
    "grid": "cooperative_groups.h",
}
PREAMBLE = (
    "".join(
        f"{{% if case == '{case}' %}}\n#include <{header}>\n{{% endif %}}\n"
        for case, headers in HEADERS.items()
        for header in headers.split()
    )
    + """
{% if case == 'calls' %}
struct Shape { __device__ virtual float scale(float v) const = 0; };
struct Twice : Shape { __device__ float scale(float v) const override { return 2 * v; } };
struct Half : Shape { __device__ float scale(float v) const override { return v / 2; } };
struct Wide { char tag; double4 values; short last; };
__noinline__ __device__ Wide negated(Wide w, bool twice)
{
    w.values.z *= -1;
    return twice ? negated(w, false) : w;
}
__noinline__ __device__ float halve(float v) { return v / 2; }
__noinline__ __device__ float twice(float v) { return v * 2; }
__device__ float (*table[2])(float) = {halve, twice};
__device__ float weights[3] = {0, 0, 1}, *last_weight = weights + 2;
{% endif %}
__device__ int arrived, lock, total;
"""
)

ONE_BLOCK = {
    "cub": """
using Sort = cub::BlockRadixSort<int, 64, 1, float>;
using Scan = cub::BlockScan<int, 64>;
using Reduce = cub::BlockReduce<int, 64>;
using Load = cub::BlockLoad<float, 64, 1, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
__shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; Load::TempStorage load; } storage;
__shared__ Reduce::TempStorage reducing;
__shared__ cub::WarpReduce<int>::TempStorage warps[2];
float value[1];
int key[1];
Load(storage.load).Load(x, value);
__syncthreads();
Scan(storage.scan).ExclusiveSum(-1, key[0]);
__syncthreads();
Sort(storage.sort).Sort(key, value);
const int sum = Reduce(reducing).Sum(t), own = cub::WarpReduce<int>(warps[t / 32]).Sum(1);
y[-key[0]] = value[0] * (t > 0 || sum == 2016) * (t % 32 > 0 || own == 32);""",
    "groups": """
namespace cg = cooperative_groups;
const auto block = cg::this_thread_block();
const auto tile = cg::tiled_partition<8>(block);
const auto both = cg::tiled_partition<64>(block);
bool is_right = cg::reduce(tile, t % 8, cg::plus<int>()) == 28 && cg::inclusive_scan(tile, 1.f) == t % 8 + 1;
is_right &= cg::reduce(both, t, cg::greater<int>()) == 63;
if (t % 3 == 0) {
    const auto some = cg::coalesced_threads();
    is_right &= some.shfl(t, some.thread_rank()) == t;
}
y[t] = tile.shfl_xor(x[t ^ 5], 5) * is_right;""",
    "asynchronous": """
namespace cg = cooperative_groups;
__shared__ __align__(16) float first[64], second[64], third[64];
__shared__ cuda::barrier<cuda::thread_scope_block> barrier;
__shared__ int flag;
const auto block = cg::this_thread_block();
if (t == 0) init(&barrier, 64), flag = 0;
cg::memcpy_async(block, first, x, 256);
cg::wait(block);
cuda::memcpy_async(block, second, x, cuda::aligned_size_t<4>(256), barrier);
barrier.arrive_and_wait();
auto pipeline = cuda::make_pipeline();
cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
if (t == 63) {
    pipeline.producer_acquire();
    cuda::memcpy_async(third, x, cuda::aligned_size_t<4>(256), pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    ready.store(1, cuda::memory_order_release);
}
while (!ready.load(cuda::memory_order_acquire)) {}
y[63 - t] = first[63 - t] - second[63 - t] + third[63 - t];""",
    "halves": """
using namespace nvcuda::wmma;
__shared__ __align__(32) half a[256], b[256];
__shared__ __align__(32) float c[256];
for (int i = t; i < 256; i += 64) a[i] = i / 16 == i % 16, b[i] = i;
__syncthreads();
if (t < 32) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 1);
    load_matrix_sync(left, a, 16), load_matrix_sync(right, b, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_col_major);
}
__syncthreads();
const half2 pair = __hfma2(__floats2half2_rn(t, 3), __float2half2_rn(2), h2rint(__float2half2_rn(0.75f)));
const float small = float(__nv_bfloat16(t + 256.f)) - float(__nv_fp8_e4m3(17.f));
const bool is_rounded = small == 240 + t - t % 2 + (t % 4 == 3) * 2;
y[t] = x[t] * (c[3 * t] == 3 * t + 1 && __low2float(pair) == 2 * t + 1 && is_rounded);""",
    "calls": """
Twice doubling;
Half halving;
const Shape* const shapes[] = {&doubling, &halving};
Wide wide = negated({1, {0, 0, table[t % 2](shapes[t % 2]->scale(x[t])), 0}, 2}, t % 3);
switch (t % 6) {
    case 0: case 3: wide.values.z *= -1; break;
    case 1: wide.last += 1; break;
    case 2: wide.tag += 1; break;
    case 4: wide.values.z *= fmod(sin(1e22 * t), 1e-300) + 1; break;
}
y[t] = wide.values.z * *last_weight;""",
    "jump_table": """
float sign = 0;
asm("{ targets: .branchtargets even, odd; brx.idx %1, targets;"
    "even: mov.f32 %0, 1.0; bra end; odd: mov.f32 %0, -1.0; end: }"
    : "=f"(sign) : "r"(t % 2));
__nanosleep(10);
y[t] = x[t] * sign * (1 - t % 2 * 2);""",
    "named_barriers": """
__shared__ float s[32];
if (t < 32) {
    s[t] = x[t + 32], y[t] = x[t];
    asm volatile("bar.arrive 3, 64;" ::: "memory");
} else {
    asm volatile("bar.sync 3, 64;" ::: "memory");
    y[t] = s[t - 32];
}""",
    "shuffles_apart": """
if (t % 2) y[t] = -__shfl_xor_sync(~0u, x[t ^ 1], 1);
else y[t] = __shfl_xor_sync(~0u, -x[t ^ 1], 1);""",
    "speculation": """
__shared__ float s[2];
if (t == 0) s[1] = x[0];
const float own = x[t];
y[t] = t == 0 ? *(s + (own != 0.3f)) : own;
if (t == 63 && own == 0.3f) y[t] = s[0];""",
}

# The last block writes, once all others have come.
MANY_BLOCKS = {
    "grid_barrier": """
if (t == 0) {
    const int turn = atomicAdd(&arrived, 1) / gridDim.x + 1;
    while (atomicAdd(&arrived, 0) < turn * gridDim.x) {}
}
__syncthreads();
if (blockIdx.x == 0) y[t] = x[t];""",
    "fenced_spin": """
if (t == 0) {
    const int turn = atomicAdd(&arrived, 1) / gridDim.x + 1;
    while (arrived < turn * gridDim.x) __threadfence();
    while (__ldcv(&arrived) < turn * gridDim.x) {}
}
__syncthreads();
if (blockIdx.x == 0) y[t] = x[t];""",
    "lock": """
if (t % 16 == 0) {
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence();
    const int before = (*(volatile int*)&total)++;
    if (before % 16 == 15) for (int i = 0; i < 64; ++i) y[i] = x[i];
    __threadfence();
    atomicExch(&lock, 0);
}""",
}
GRID = """
if (blockIdx.x == 3) y[t] = -x[t];
cooperative_groups::this_grid().sync();
if (blockIdx.x == 0) y[t] = -__ldcg(y + t);"""
CLUSTER = """
__shared__ float s[64];
const auto cluster = cooperative_groups::this_cluster();
s[t] = x[t] * cluster.block_rank();
cluster.sync();
if (blockIdx.x == 2) y[63 - t] = *cluster.map_shared_rank(s + 63 - t, 1);
cluster.sync();"""
CLUSTER_STORE = """
__shared__ float s[64];
__shared__ unsigned long long barrier;
const int rank = blockIdx.x % 2;
const unsigned at = __cvta_generic_to_shared(&barrier), place = __cvta_generic_to_shared(s + t);
if (t == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], 1;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" ::"r"(at) : "memory");
__cluster_barrier_arrive(), __cluster_barrier_wait();
asm volatile("{ .reg .b32 a, b; mapa.shared::cluster.u32 a, %0, %3; mapa.shared::cluster.u32 b, %1, %3;"
             "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [a], %2, [b]; }"
             ::"r"(place), "r"(at), "f"(x[t] * rank), "r"(1 - rank)
             : "memory");
asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }"
             ::"r"(at) : "memory");
if (blockIdx.x == 2) y[63 - t] = s[63 - t];
__cluster_barrier_arrive(), __cluster_barrier_wait();"""


def failures(results):
    return [str(result) for result in results.values() if result.status != "passed"]


def test_kernels_of_one_block(tmp_path, backend):
    assert failures(sweep(cases(tmp_path, ONE_BLOCK, preamble=PREAMBLE), backend=backend)) == []


@pytest.mark.parametrize(
    ("bodies", "launch"),
    [
        (MANY_BLOCKS, ""),
        ({"grid": GRID}, "cooperative: true"),
        ({"cluster": CLUSTER, "store": CLUSTER_STORE}, "cluster: 2"),
    ],
    ids=["atomics", "grid", "cluster"],
)
def test_blocks_that_wait_for_one_another_make_progress(tmp_path, backend, bodies, launch):
    folder = cases(tmp_path, bodies, f"{{block: 64, grid: 4, {launch}}}", preamble=PREAMBLE)
    if "fenced_spin" in bodies:
        allowance = "allow: {global_race: It polls with a plain read.}"
        edit(folder / "variants.yaml", "check: {", f"check: {{{allowance}, ")
    assert failures(sweep(folder, backend=backend)) == []


def test_a_grids_barrier_needs_a_cooperative_launch(tmp_path):
    (result,) = sweep(cases(tmp_path, {"grid": GRID}, "{block: 64, grid: 4}", preamble=PREAMBLE)).values()
    assert "add 'cooperative: true'" in result.detail


def test_a_race_within_a_cluster_names_both_blocks(tmp_path):
    body = """__shared__ float s[64];
s[t] = x[t];
__syncthreads();
if (blockIdx.x == 2) y[63 - t] = *(float*)__cluster_map_shared_rank(s + 63 - t, 1);"""
    folder = cases(tmp_path, {"racing": body}, "{block: 64, grid: 4, cluster: 2}")
    (result,) = sweep(folder).values()
    assert "thread 0 writes byte 0 of s, which thread 63 of block 2 read" in result.detail
    assert "That is in block 3" in result.detail
