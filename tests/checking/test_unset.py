"""An unset value is a fault where it reaches an output, an address or a branch, and nowhere else."""

import pytest

from tests.checking.probes import assert_right, assert_wrong, swept
from tests.support import family, sweep

PREAMBLE = """
struct Fields { unsigned low : 3, high : 5; };
static __device__ __noinline__ float2 pass(float2 pair) { return pair; }
// The first row of the product has the sums of a's first four lanes.
static __device__ float product(unsigned a)
{
    float d[4] = {};
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%5}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a), "r"(0));
    return d[0];
}
"""
SETTINGS = {"keys": "scratch: {p: {type: float32, shape: [64]}}", "preamble": PREAMBLE}

# Half of it is set.
HALF = "__shared__ volatile int s[64];\nif (t < 32) s[t] = 0;\n__syncthreads();\nconst int v = s[t];\n"

RIGHT = {
    "not_selected": HALF + "y[t] = x[t] + (t < 32 ? v : 0);",
    "masked": HALF + "y[t] = x[t] + (v & (t - 32) >> 31) + v * (t < 32);",
    "half_of_a_word": HALF + "y[t] = x[t] + (short)((v << 16) + t * 65536);",
    "taken_off_again": HALF + "s[t] = v + 1;\ny[t] = x[t] + (s[t] - v != 1);",
    "left_in_scratch": HALF + "p[t] = v;\ny[t] = x[t];",
    "overwritten": HALF + "((volatile float*)y)[t] = v;\ny[t] = x[t];",
    "bit_field": "Fields own;\nown.low = t;\ny[t] = x[t] + (own.low != t % 8);",
    "through_a_call": "float2 pair;\npair.y = x[t];\ny[t] = pass(pair).y;",
    "absent_lane": "y[t] = x[t];\nif (t % 32 > 1) return;\nfloat v = __shfl_down_sync(3, x[t], 1);\n"
    "if (t % 32 == 0) y[t] += v - x[t + 1];",
    "other_votes": HALF + "y[t] = x[t] + (__ballot_sync(~0u, s[t % 32 * 2]) & 0xffff);",
    "counted_for_nothing": "__shared__ int count;\natomicAdd(&count, 1);\ny[t] = x[t];",
    "other_rows": HALF
    + "const float d = product(s[t % 32 < 4 ? 0 : 63]);\ny[t] = x[t] + (t % 32 < 4 ? d : 0);",
}

FROM_SHARED = r"an unset value\. Thread \d+ read it from byte \d+ of s, which had no value"
WRONG = {
    "maximum": (
        HALF + "y[t] = fmaxf(x[t], __int_as_float(v) - 1e30f);",
        r"thread 32 sets y\[32\] from an unset value\. Thread 32 read it from byte 128 of s",
        ["y[t] = fmaxf", "v = s[t]"],
    ),
    "address": (
        HALF + "y[t] = x[t];\np[t] = x[v & 1];",
        "makes an address from " + FROM_SHARED,
        ["x[v & 1]"],
    ),
    "branch": (HALF + "y[t] = x[t];\nif (v) __nanosleep(1);", "branches on " + FROM_SHARED, ["if (v)"]),
    "local": (
        "float low;\nlow = fminf(low, x[t]);\ny[t] = low;",
        "from a local variable that was never set",
        ["fminf(low", "y[t] = low"],
    ),
    "local_array": (
        "float own[4];\nown[t % 3] = x[t];\ny[t] = fmaxf(own[t % 3], own[t % 3 + 1]);",
        "local variable",
        ["fmaxf"],
    ),
    "local_branch": (
        "bool skips;\nif (t < 9) skips = true;\ny[t] = x[t];\nif (skips) return;\np[t] = 0;",
        "branches on an unset",
        [],
    ),
    "scratch": ("y[t] = fmaxf(x[t], p[t]);", r"read it from p\[0\]", ["p[t]"]),
    "output": ("y[t] = fmaxf(x[t], y[t]);", r"read it from y\[0\]", []),
    "atomic": ("atomicMax((int*)y + t, __float_as_int(x[t]));", r"read it from y\[0\]", ["atomicMax"]),
    "absent_lane": (
        "y[t] = x[t];\nif (t % 32) return;\nfloat v = __shfl_down_sync(~0u, 0.f, 1);\ny[t] = fmaxf(x[t], v);",
        "Thread 0 shuffled it from lane 1, which took no part",
        ["__shfl_down_sync", "fmaxf"],
    ),
    "through_memory_and_a_shuffle": (
        HALF + "p[t] = __int_as_float(v);\n__syncthreads();\n"
        "y[t] = fmaxf(x[t], __shfl_xor_sync(~0u, pass({p[63 - t]}).x, 1) - 1e30f);",
        FROM_SHARED,
        ["v = s[t]"],
    ),
    "times_zero": (HALF + "y[t] = x[t] + 0.f * v;", FROM_SHARED, []),
    "tensor_cores": (HALF + "y[t] = fmaxf(x[t], product(v) - 9);", r"sets y\[32\]", ["v = s[t]"]),
}


def test_one_that_reaches_nothing_is_no_alarm(tmp_path):
    assert_right(tmp_path, RIGHT, **SETTINGS)


def test_one_that_matters_is_named_with_its_origin(tmp_path):
    assert_wrong(tmp_path, WRONG, **SETTINGS)


def test_allowing_them_keeps_the_other_checks(tmp_path):
    bodies = {"unset": WRONG["scratch"][0], "race": "y[t] = x[t];\np[0] = t;"}
    results = swept(tmp_path, bodies, allow="unset_value", **SETTINGS)
    assert results["unset"].status == "passed"
    assert "Global-memory race" in results["race"].detail


@pytest.mark.parametrize(("masked", "status"), [(1, "passed"), (0, "failed")])
def test_they_last_from_kernel_to_kernel_and_may_fill_masked_elements(tmp_path, masked, status):
    keys = """
        args: {y: {out: float32, shape: [2]}}
        scratch: {p: {type: float32, shape: [2]}, q: {type: float32, shape: [2], fill: 3}}
        check: {reference: "reference.py:probe"}
    """
    body = """y[0] = p[0];\np[0] = q[0];\n{% endcall %}\n{% call kernel("then") %}
        y[0] = p[0];\ny[1] = fmaxf(p[1], 3);"""
    family(tmp_path, keys, body, "{block: 1, grid: 1}\n      then: {block: 1, grid: 1}")
    (tmp_path / "reference.py").write_text(
        f"import numpy\ndef probe():\n    return numpy.ma.array([3, 3], mask=[0, {masked}])\n"
    )
    (result,) = sweep(tmp_path).values()
    assert result.status == status, str(result)
    assert masked or "sets y[1] from an unset value. Thread 0 read it from p[1]" in result.detail
