"""The checking emulator: each fault is named with its thread and line, and right kernels raise no alarm."""

from tests.checking.probes import assert_right, assert_wrong
from tests.support import cases, sweep

PREAMBLE = """
struct Padded { double wide; float value; };
static __device__ float pick(const float* from, int i) { return from[i]; }
static __device__ float first(float4 all) { return all.x; }
static __device__ __forceinline__ void peek(const float* at) { float unused = *at; }
__device__ float table[4] = {0, 1, 2, 3};
static __device__ float* big() { __shared__ float s[20000]; return s; }
{% if case == 'recursion' %}
static __device__ float climb(const float* from, int i) { return i ? climb(from + 1, i - 1) : *from; }
{% endif %}
"""
SHARED = "__shared__ float s[64];\n"

RIGHT = {
    "barrier": SHARED + "s[63 - t] = x[63 - t];\n__syncthreads();\ny[t] = s[t];",
    "syncwarp": SHARED + "s[t ^ 1] = x[t ^ 1];\n__syncwarp();\ny[t] = s[t];",
    "half_warps": SHARED + "s[t ^ 1] = x[t ^ 1];\n__syncwarp(0xffff << (t & 16));\ny[t] = s[t];",
    "early_return": SHARED
    + "y[t] = x[t];\nif (t >= 40) return;\ns[t] = 1;\n__syncthreads();\ny[t] *= s[39 - t];",
    "neighbouring_bytes": "__shared__ char c[64];\nc[t] = 1;\ny[t] = x[t] * c[t];",
    "same_value": SHARED + "s[0] = 1;\n__syncthreads();\ny[t] = x[t] * s[0];",
    "unchanged": SHARED
    + "s[t] = x[t];\n__syncthreads();\n((volatile float*)s)[t] = x[t];\ny[63 - t] = s[63 - t];",
    "large_locals": "float a[52], b[60], c[9];\na[t % 52] = b[t % 60] = c[t % 9] = x[t];\ny[t] = a[t % 52];",
    "across_rows": "__shared__ float s[9][8];\nconst int one = gridDim.x;\n(&s[one][0])[t] = x[t];\n"
    "y[t] = s[one + t / 8][t % 8];",
    "local_vector": "float one[1], four[4];\none[t / 64] = 1;\n"
    "*(float4*)four = {x[t]};\ny[t] = four[0] * *one;",
    "row_pointer": "__shared__ float s[2][8][8];\n"
    "float o[1][1], *flat = s[blockIdx.x][0];\nflat[t] = x[t];\n"
    "o[t / 64][t / 64] = flat[t];\ny[t] = **o;",
    "lucky_alignment": "__shared__ float tile[256], scale;\nif (!t) scale = 1;\n"
    "((float4*)tile)[t] = {x[t]};\n__syncthreads();\ny[63 - t] = tile[252 - 4 * t] * scale;",
    "own_registers": 'y[t] = x[t];\nasm volatile("{ .reg .b32 %%r<1>; mov.b32 %%r0, %1; st.b32 [%0], %%r0; }"'
    '::"l"(y + t), "r"(__float_as_int(x[t]) + blockIdx.x) : "memory");',
    "atomics": SHARED
    + "if (!t) s[0] = 0;\n__syncthreads();\natomicAdd(s, 1);\n__syncthreads();\ny[t] = x[t] * s[0] / 64;",
    "padding": "__shared__ Padded p[64];\np[t].value = x[t];\nPadded own = p[t];\ny[t] = own.value;",
    "returned_struct": "__shared__ float2 p[64];\np[t] = [&] { return float2{x[t], 0}; }();\ny[t] = p[t].x;",
    "vectors": "if (t < 16 && size_t(x) % 16 == 0) first(((const float4*)x)[t]);\ny[t] = x[t];",
    "device_variable": "y[t] = x[t] * table[1];",
    "recursion": "y[t] = climb(x, t);",
    "copies": SHARED + "memset(s + t, 0, 4);\nmemcpy(s + t, x + t, 4);\ny[t] = s[t];",
    "braces_in_text": "const char* text = \"}\"; // }\ny[t] = x[t] * (text[0] == '}');\n__syncthreads();",
    "flag_after_fence": SHARED
    + """__shared__ volatile int ready;
if (t == 0) ready = 0;
__syncthreads();
if (t == 63) { for (int i = 0; i < 64; ++i) s[i] = x[i]; __threadfence_block(); ready = 1; }
while (!ready) {}
y[t] = s[t];""",
}

# The body, the complaint, and the lines to be shown.
WRONG = {
    "read_past": ("y[t] = x[t + 1];", r"Out of bounds: thread 63 reads x\[64\] \(4 bytes\)", ["x[t + 1]"]),
    "write_before": ("y[t - 1] = x[t];", r"Out of bounds: thread 0 writes y\[-1\]", ["y[t - 1]"]),
    "unused_read": ("float unused = x[t + 64];\ny[t] = x[t];", r"thread 0 reads x\[64\]", ["unused"]),
    "in_a_helper": ("y[t] = pick(x, 2 * t);", r"thread 32 reads x\[64\]", ["from[i]", "pick(x, 2 * t)"]),
    "in_an_inlined_helper": (
        "y[t] = x[t];\npeek(x + t + 1);",
        r"reads x\[64\]",
        ["= *at", "peek(x + t + 1)"],
    ),
    "by_value": (
        "y[t] = first(((const float4*)x)[t]);",
        r"thread 16 reads x\[6[4-7]\]",
        ["float4*"],
    ),
    "by_memcpy": ("memcpy(y + t, x + t, 8);", r"thread 63 reads x\[64\]", ["memcpy"]),
    "null_pointer": ("float* p = nullptr;\n*p = 1;", "thread 0 writes the address 0x0", ["*p = 1"]),
    "local_array": ("float own[4];\nown[t] = 1;", "thread 4 uses the index 4,", ["own[t]"]),
    "row_overrun": (
        "__shared__ float s[3][31];\ns[t / 32][t % 32] = 1;\ny[t] = x[t];",
        "thread 31 uses the index 31, outside its array's extent. That is in one row",
        ["s[t / 32]"],
    ),
    "row_overrun_in_a_loop": (
        "float a[2][3];\nfor (int k = 0; k < 4; ++k) a[t / 64][k] = 1;\ny[t] = x[t];",
        "thread 0 uses the index 3,",
        ["a[t / 64][k]"],
    ),
    "shared_index": (SHARED + "s[t - 1] = 1;", "thread 0 writes byte -4 of s", ["s[t - 1]"]),
    "shared_pointer": (
        "__shared__ float s[256], next[256];\nnext[t] = 1;\nfloat* p = s;\np[t + 193] = 1;",
        "Out of bounds: thread 63 writes byte 1024 of s",
        ["p[t + 193]"],
    ),
    "last_shared_array": (
        "__shared__ complex64 s[64];\ncomplex64* p = s;\np[t + 1] = 1;",
        "Out of bounds: thread 63 writes byte 51[26] of s",
        ["p[t + 1]"],
    ),
    "misaligned": (
        "float2 v = *(const float2*)(x + t / 2);\ny[t] = v.x + v.y;",
        r"Misaligned access: thread 2 needs 8-byte alignment at x\[1\]",
        ["float2 v"],
    ),
    "read_after_write": (
        SHARED + "s[t] = x[t];\ny[t] = s[t / 2 * 2];",
        "race: thread 1 reads byte 0 of s, which thread 0 wrote",
        ["y[t] = s[t / 2 * 2]", "s[t] = x[t]"],
    ),
    "read_too_soon": (
        SHARED + "s[63 - t] = x[63 - t];\ny[t] = s[t];",
        "race: thread 32 writes byte 124 of s, which thread 31 read",
        ["s[63 - t] =", "y[t] = s[t]"],
    ),
    "write_after_read": (
        SHARED + "s[t] = x[t];\n__syncthreads();\ny[t] = s[t] + 0 * s[62];\nif (t == 62) s[62] = 0;",
        r"race: thread 62 writes byte 248 of s, which thread \d+ read",
        ["s[62] = 0"],
    ),
    "two_values": (
        SHARED + "s[0] = t;\ny[t] = x[t];",
        "race: thread 1 writes byte 0 of s, which thread 0 wrote",
        [],
    ),
    "syncwarp_across_warps": (
        SHARED + "s[t] = x[t];\n__syncwarp();\ny[t] = x[t] + 0 * s[0];",
        "race: thread 6?3\\d? reads byte 0 of s, which thread 0 wrote",
        [],
    ),
    "fence_for_barrier": (SHARED + "s[t ^ 1] = x[t ^ 1];\n__threadfence_block();\ny[t] = s[t];", "race", []),
    "volatile_for_syncwarp": (
        SHARED + "volatile float* v = s;\nv[t ^ 1] = x[t ^ 1];\ny[t] = v[t];",
        "race",
        [],
    ),
    "atomic_then_read": (
        SHARED + "if (!t) s[0] = 0;\n__syncthreads();\natomicAdd(s, 1);\ny[t] = x[t] + 0 * s[0];",
        "race",
        ["atomicAdd(s, 1)"],
    ),
    "gone_round": (
        "if (t < 32) __syncthreads();\ny[t] = x[t];",
        "Partial barrier: thread 0 waits at a barrier that thread 32 has gone round",
        ["if (t < 32)"],
    ),
    "gone_round_unaligned": ('if (t % 2) asm volatile("barrier.sync 0;");\ny[t] = x[t];', "gone round", []),
    "two_barriers": (
        "if (t < 32) __syncthreads();\nelse __syncthreads();\ny[t] = x[t];",
        "thread 32 reaches one barrier while thread 0 waits at another",
        ["else __sync", "if (t < 32)"],
    ),
    "stuck": (
        "if (t == 0) __syncwarp();\n__syncthreads();",
        "thread 0 and thread 1 wait for each other for ever",
        ["__syncwarp()", "__syncthreads()"],
    ),
    "wrong_mask": ("y[t] = __shfl_sync(0xffff, x[t], t % 16);", "Wrong mask: thread 16", ["__shfl_sync"]),
    "too_much_in_a_helper": ("y[t] = x[t];\nbig()[t] = 1;", "limits: .* 80,000 bytes", []),
    "too_much_shared": (
        "__shared__ float s[12289];\ns[t] = x[t];\n__syncthreads();\ny[t] = s[t];",
        "Launch past the device's limits: .* 49,156 bytes of shared memory",
        [],
    ),
}


def test_right_kernels_raise_no_alarm(tmp_path):
    assert_right(tmp_path, RIGHT, preamble=PREAMBLE)


def test_each_fault_is_named_with_its_thread_and_line(tmp_path):
    assert_wrong(tmp_path, WRONG, preamble=PREAMBLE)


def test_shared_memory_does_not_carry_over_and_dimensions_are_named(tmp_path):
    body = (
        SHARED + "const int i = t + 8 * threadIdx.y;\nif (blockIdx.y == 0 || i != 17) s[i] = x[i];\n"
        "if (blockIdx.y) y[i] = s[i];"
    )
    (result,) = sweep(cases(tmp_path, {"one": body}, "{block: [8, 8], grid: [1, 2]}")).values()
    assert "Thread (1, 2) read it from byte 68 of s" in result.detail
    assert "block (0, 1) of probe_one_run" in result.detail


def test_dynamic_shared_memory_ends_where_the_launch_says(tmp_path):
    kernel = "{block: 64, grid: 1, shared: {s: {type: float32, shape: [20000]}}}"
    body = "float* p = s + 19936 + {0};\np[t] = x[t];\ny[t] = p[t];"
    results = sweep(cases(tmp_path, {"fits": body.format(0), "past": body.format(1)}, kernel))
    assert results["probe_fits"].status == "passed"
    assert "thread 63 writes byte 80000 of dynamic shared memory" in results["probe_past"].detail


def test_a_fault_in_a_header_names_that_file(tmp_path):
    (tmp_path / "body.h").write_text("\ny[t] = x[t + 1];\n")
    (result,) = sweep(cases(tmp_path, {"one": '#include "body.h"'})).values()
    assert f"Thread 63 is at {tmp_path / 'body.h'}:2:\n    y[t] = x[t + 1];" in result.detail
