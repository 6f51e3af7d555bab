"""Damaged PTX is refused or lowered, quickly, and never raises anything else."""

import random
import re
import time

import pytest

from kerngen.backends.emulator.lowering.kernels import lower_kernel
from kerngen.backends.emulator.ptx.literals import PtxError, bits_of
from kerngen.backends.emulator.ptx.module import parse_module
from kerngen.compiler.ptx import compile_ptx
from kerngen.compiler.unit import Unit
from tests.backends.instructions.snippets import GROUPS

SOURCE = r"""
__device__ float table[2] = {1, 2}, *second = table + 1;
__noinline__ __device__ float pick(float4 all, int i) { return i ? all.x : *second; }
extern "C" __global__ void __launch_bounds__(64) probe(float* y, double d)
{
    extern __shared__ float pool[];
    __shared__ float s[64];
    float own[4] = {};
    for (int i = 0; i < y[0]; ++i) own[i % 4] += pick({y[1]}, i) * d;
    asm volatile("{ .reg .pred p; again: setp.eq.u32 p, %0, 3 * (1 << 2); @p bra again; }" ::"r"(blockIdx.x));
    s[threadIdx.x] = __shfl_xor_sync(~0u, own[int(y[2])], 1);
    __syncthreads();
    printf("%f // }\n", atomicAdd(y, s[0] + pool[1]));
}
"""
PIECES = [
    *'{}[]();,@!|-+<>=.:"%$_\n\0é',
    "/*",
    "//",
    "9" * 30,
    "-1",
    "0",
    ".reg",
    ".loc",
    ".param",
    "0f7f",
    "1e999",
]


def damaged(text, rng, most):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, most)):
        at = rng.randrange(len(tokens))
        tokens[at] = rng.choice(["", rng.choice(PIECES), rng.choice(tokens), tokens[at] * 2])
    return "".join(tokens)


def outcome(text):
    try:
        module = parse_module(text)
        if "probe" not in module.functions:
            return "refused"
        return "lacking" if lower_kernel(module, "probe", checked=True).lacking else "lowered"
    except PtxError:
        return "refused"


@pytest.mark.parametrize("optimised", [True, False])
def test_a_damaged_module(optimised):
    text = compile_ptx(Unit(SOURCE), "sm_90a", None, optimised).code.decode().partition(".section")[0]
    assert outcome(text) == "lowered"
    outcomes = {outcome(damaged(text, random.Random(seed), 4)) for seed in range(400)}
    assert outcomes == {"refused", "lacking", "lowered"}


def test_damaged_instructions():
    rng, outcomes = random.Random(0), set()
    for snippets in (group() for group in GROUPS.values()):
        for snippet in rng.choices(snippets, k=200):
            code = re.sub(r"%(\d+)", r"%d\1", snippet.assembly).replace("%%", "%")
            outcomes.add(
                outcome(f".target sm_90\n.entry probe() {{ .reg .b64 %d<99>; {damaged(code, rng, 2)} }}")
            )
    assert outcomes == {"refused", "lacking", "lowered"}


@pytest.mark.parametrize(
    "piece", ["{", "(", "[", ".align ", "a" * 9, " ", '"', "/*", "@", ".loc 1 ", "a:", "-"]
)
@pytest.mark.parametrize("frame", ["{}", ".entry probe() {{ {} }}", ".entry probe() {{ mov.b32 a, {}; }}"])
def test_time_is_not_quadratic(piece, frame):
    start = time.process_time()
    outcome(frame.format(piece * 30_000))
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("text", "kind", "bits"),
    [
        *[("-1", "s32", 0xFFFF_FFFF), ("010", "u32", 8), ("0x10U", "u64", 16), ("3*(1<<2)-7/-2", "s32", 15)],
        *[("1", "pred", 0xFFFF_FFFF), ("1.5", "f32", 0x3FC0_0000), ("-0f3F800000", "f64", 0xBFF << 52)],
        *[("WARP_SZ", "u32", 32), ("2", "f32", 0x4000_0000), ("1e39", "f32", 0x7F80_0000)],
    ],
)
def test_literals(text, kind, bits):
    assert bits_of(text, kind) == bits
