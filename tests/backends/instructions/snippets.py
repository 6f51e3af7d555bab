"""Every form of instruction that the emulator runs on Hopper.

A pattern may make forms that do not exist. Only those that the assembler took have a recorded digest.
"""

import itertools
import re

from tests.backends.instructions.harness import Snippet

INTEGERS = "s16|u16|s32|u32|s64|u64"
WORDS = "s32|u32|s64|u64"
BINARY = "b16|b32|b64"
HALVES = "f16|f16x2|bf16|bf16x2"
ROUNDING = "(|.rn|.rz|.rm|.rp)"
COMPARISON = "(eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan)"
SMALL = "s8|u8"


def expand(*patterns):
    """(a|b) stands for each of them, and $1 for what the first such choice gave."""
    snippets = []
    for pattern in patterns:
        pieces = re.split(r"\(([^()]*)\)", pattern)
        for choices in itertools.product(*(piece.split("|") for piece in pieces[1::2])):
            text = "".join(itertools.chain(*zip(pieces[::2], [*choices, ""], strict=True)))
            snippets.append(Snippet(re.sub(r"\$(\d)", lambda match, c=choices: c[int(match[1]) - 1], text)))
    return list(dict.fromkeys(snippets))


def _integers():
    return expand(
        f"(add|sub|add.sat|sub.sat|mul.lo|mul.hi|mul24.lo|mul24.hi|div|rem).({INTEGERS}) >$2, <$2, <$2",
        f"(min|max|add)(|.relu).({INTEGERS}|s16x2|u16x2) >$3, <$3, <$3",
        f"(mad.lo|mad.hi|mad.hi.sat|mad24.lo|mad24.hi|mad24.hi.sat|sad).({INTEGERS}) >$2, <$2, <$2, <$2",
        *(f"mul.wide.(s|u){bits} >b{2 * bits}, <$1{bits}, <$1{bits}" for bits in (16, 32)),
        *(f"mad.wide.(s|u){bits} >b{2 * bits}, <$1{bits}, <$1{bits}, <u{2 * bits}" for bits in (16, 32)),
        "(neg|abs).(s16|s32|s64) >$2, <$2",
        f"(add|sub).cc.({WORDS}) >$2, <$2, <$2; $1c.cc.$2 >$2, <$2, <$2; $1c.$2 >$2, 0, 0",
        f"mad.(lo|hi).cc.({WORDS}) >$2, <$2, <$2, <$2; madc.(lo|hi).cc.$2 >$2, <$2, <$2, <$2; "
        "madc.$1.$2 >$2, 0, 0, 0",
        "(dp4a|dp2a.lo|dp2a.hi).(s32|u32).(s32|u32) >b32, <s8x4, <u8x4, <s32",
        *(
            f"v(add|sub|avrg|absdiff|min|max){n}.(s32.s32.s32|u32.u32.u32|s32.u32.s32)(|.sat|.add) "
            f">b32, <s{32 // n}x{n}, <u{32 // n}x{n}, <s32"
            for n in (2, 4)
        ),
        f"(and|or|xor).({BINARY}|pred) >$2, <$2, <$2",
        f"(not|cnot|brev|mov).({BINARY}|pred) >$2, <$2",
        f"(popc|clz|bfind|bfind.shiftamt).(b32|b64|{WORDS}) >u32, <$2",
        "lop3.b32 >b32, <b32, <b32, <b32, (0x1b|0x80|0xca|0x96)",
        f"(shl|shr).({BINARY}|{INTEGERS}) >$2, <$2, <u32",
        "shf.(l|r).(wrap|clamp).b32 >b32, <b32, <b32, <u32",
        "(bmsk|szext).(wrap|clamp).(b32|s32|u32) >b32, <b32, <u32",
        f"bfe.({WORDS}) >$1, <$1, <u32, <u32",
        "bfi.(b32|b64) >$1, <$1, <$1, <u32, <u32",
        "and.b32 >b32@base, <u32, 31; fns.b32 >b32, <b32, base0, <s32",
        "prmt.b32(|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16) >b32, <u8x4, <s8x4, <u16x2",
        f"selp.({BINARY}|f32|f64) >$1, <$1, <$1, <pred",
        "slct(|.ftz).(b32|f64).(s32|f32) >$2, <$2, <$2, <$3",
        "mov.b32 >b32, {<b16, <b16}; mov.b64 >b64, {<b32, <b16x2}; mov.b64 >b64, {<b16, <b16, <b16, <b16}",
        "mov.b32 {>b16, >b16}, <b32; mov.b64 {>b32, _}, <b64; mov.b64 {>b16*4}, <b64",
    )


def _comparisons():
    return expand(
        f"setp.{COMPARISON}(|.ftz).({INTEGERS}|{BINARY}|f32|f64|f16|bf16) >pred, <$3, <$3",
        "setp.(lt|neu)(.and|.or|.xor).(s32|f32|f16x2|bf16x2) >pred|>pred, <$3, <$3, (|!)<pred",
        f"set.(lt|geu)(|.ftz).(u32|s32|f32|{HALVES}|u16).(s16|u64|f32|f64|{HALVES}) >$3, <$4, <$4",
        "set.eq(.and|.or|.xor).u32.s32 >u32, <s32, <s32, <pred",
        "testp.(finite|infinite|number|notanumber|normal|subnormal).(f32|f64) >pred, <$2",
    )


def _floats():
    return expand(
        f"(add|sub|mul|div){ROUNDING}(|.ftz)(|.sat).(f32|f64|{HALVES}) >$5, <$5, <$5",
        f"(fma|mad){ROUNDING}(|.ftz)(|.sat).(f32|f64) >$5, <$5, <$5, <$5",
        f"fma.rn(|.ftz)(|.sat|.relu).({HALVES}) >$3, <$3, <$3, <$3",
        f"(sqrt|rcp){ROUNDING}(|.ftz).(f32|f64) >$4, <$4",
        f"(abs|neg)(|.ftz).(f32|f64|{HALVES}) >$3, <$3",
        f"(min|max)(|.ftz)(|.NaN)(|.xorsign.abs).(f32|f64|{HALVES}) >$5, <$5, <$5",
        "copysign.(f32|f64) >$1, <$1, <$1",
    )


def _approximations():
    return expand(
        f"(rcp|sqrt|rsqrt|ex2|lg2|tanh).approx(|.ftz).(f32|f64|{HALVES}) >$3, <$3",
        "cvt.rn.f32.s8 >f32@angle, <s8; mul.f32 angle0, angle0, 0.04; "
        "(sin|cos).approx(|.ftz).f32 angle0, angle0",
        "div.(approx|full)(|.ftz).f32 >f32, <f32, <f32",
    )


def _conversions():
    integers, floats = f"{SMALL}|{INTEGERS}", "f16|bf16|f32|f64"
    return expand(
        f"cvt(|.sat).({integers}).({integers}) >$2, <$3",
        f"cvt.({SMALL}|s16|u16).s32 >b32, <s32; cvt.s32.$1 >s32, <b32",
        f"cvt(.rni|.rzi|.rmi|.rpi).({integers}).({floats}) >$2, <$3",
        "cvt(.rmi|.rpi).ftz(|.sat).(s32|u64|f32).f32 >$3, <f32",
        f"cvt(.rn|.rz|.rm|.rp).({floats}).({integers}) >$2, <$3",
        "cvt.rn.sat.(f16|f32|f64).s32 >$1, <s32",
        f"cvt(|.rn|.rz|.rm|.rp|.rni|.rzi|.rmi|.rpi)(|.ftz|.sat).({floats}).({floats}) >$3, <$4",
        "cvt(.rn|.rz|.rna)(|.relu)(|.satfinite).(f16|bf16|tf32).f32 >$4, <f32",
        "cvt(.rn|.rz)(|.relu)(|.satfinite).(f16x2|bf16x2|e4m3x2|e5m2x2).f32 >$4, <f32, <f32",
        "cvt.rn.satfinite(|.relu).(e4m3x2|e5m2x2).f16x2 >$2, <f16x2",
        "cvt.rn(|.relu).f16x2.(e4m3x2|e5m2x2) >f16x2, <$2",
        "cvt.pack.sat.(s16|u16).s32 >b32, <s32, <s32",
        "cvt.pack.sat.(s8|u8|s4|u4).s32.b32 >b32, <s32, <s32, <b32",
    )


def _memory():
    fill = "st.global.v2.b64 [own], {<b64, <b64}"
    kinds = {"16": "b16|f16|bf16", "32": "b32|s32|u32|f32|f16x2|bf16x2", "64": "b64|s64|u64|f64"}
    places = {"global": "own", "shared": "mine"}
    return expand(
        f"{fill}; ld(.global|.volatile.global|.relaxed.gpu|.global.cg.L2::128B).(b8|{SMALL}|s16|u16|s32|u32) "
        ">b64, [own+4]",
        f"{fill}; ld.global.(v2.s8|v2.u16|v2.s32) {{>b32*2}}, [own+8]",
        f"{fill}; ld.global.(v4.s8|v4.u16|v4.f32) {{>b32*4}}, [own]",
        f"{fill}; st.global.(b8|u16|u32) [own+4], <b32; st.release.gpu.v2.b8 [own+2], {{<b16, <b16}}; "
        "ld.acquire.gpu.b64 >b64, [own]",
        # The operand goes by way of memory, or ptxas 13.0 takes half of an f16x2 from the wrong register.
        *(
            f"st.volatile.global.b{bits} [own+8], <$3; .reg .b{bits} given; "
            f"ld.volatile.global.b{bits} given, [own+8]; "
            f"st.{space}.b{bits} [{at}], <$3; "
            f"atom.{space}.(add|min|max|and|or|xor|inc|dec|exch)(|.noftz).({types}) "
            f">$3, [{at}], given; ld.{space}.b{bits} >$3, [{at}]"
            for bits, types in kinds.items()
            for space, at in places.items()
        ),
        "st.(b16|b32|b64) [own], <$1; atom.acq_rel.gpu.cas.$1 >$1, [own], <$1, <$1; ld.$1 >$1, [own]",
        "st.b32 [own], <$1; red.add.(u32|f32) [own], <$1; membar.gl; fence.acq_rel.cta; ld.b32 >b32, [own]",
        "st.v2.b32 [own], {<$3, <$3}; red.global.(add|min|max)(|.noftz).v2.(f32|f16x2|bf16x2) [own], {<$3, "
        "<$3}; ld.b64 >b64, [own]",
        f"{fill}; and.b32 >b32@size, <u32, 15; "
        "cp.async.(ca|cg).shared.global [mine], [own], 16(|, size0|, <pred); "
        "cp.async.commit_group; cp.async.wait_all; ld.shared.v2.b64 {>b64*2}, [mine]",
        ".reg .b64 at; cvt.u64.u32 at, mine; cvta.shared.u64 at, at; "
        "isspacep.(global|shared|local) >pred, at; "
        "isspacep.$1 >pred, own; prefetch.global.L2 [own]; st.b32 [at], <b32; ld.shared.b32 >b32, [mine]",
        ".reg .b64 policy; createpolicy.fractional.L2::evict_last.b64 policy, 1.0; griddepcontrol.wait; "
        "st.global.L2::cache_hint.b32 [own], <b32, policy; ld.global.L2::cache_hint.b32 >b32, [own], policy; "
        "getctarank.shared::cluster.u32 >u32, mine",
        "mbarrier.init.shared.b64 [mine], 3; .reg .b64 state; "
        "mbarrier.arrive.noComplete.shared.b64 state, [mine], 1; "
        "mbarrier.pending_count.b64 >u32, state; mbarrier.test_wait.shared.b64 >pred, [mine], state; "
        "mbarrier.expect_tx.relaxed.cta.shared.b64 [mine], 16; "
        "mbarrier.(arrive|arrive_drop).shared.b64 _, [mine], 2; "
        "mbarrier.test_wait.parity.shared.b64 >pred, [mine], 0; "
        "mbarrier.complete_tx.relaxed.cta.shared.b64 [mine], 16; "
        "mbarrier.try_wait.shared.b64 >pred, [mine], state; mbarrier.inval.shared.b64 [mine]",
    )


def _warps():
    return expand(
        "shfl.sync.(up|down|bfly|idx).b32 >b32|>pred, <b32*1, <u32, (0|31|0x181f|0x1800|0x0c07), -1",
        "vote.sync.(all|any|uni).pred >pred, (|!)<pred, -1",
        ".reg .b32 lane, mask; mov.b32 lane, %laneid; and.b32 lane, lane, 28; shl.b32 mask, 15, lane; "
        "vote.sync.(all|any|uni).pred >pred, <pred, mask; vote.sync.ballot.b32 >b32, <pred, mask; "
        "bar.warp.sync -1",
        "match.any.sync.(b32|b64) >b32, <$1, -1; match.any.sync.$1 >b32, <$1, -1; "
        "match.all.sync.$1 >b32|>pred, v3_0, -1",
        "redux.sync.(add|min|max|and|or|xor).(s32|u32|b32) >$2, <$2*1, -1",
        "elect.sync >b32|>pred, -1; activemask.b32 >b32",
        "mov.b32 >b32, %(laneid|lanemask_eq|lanemask_lt|lanemask_le|lanemask_gt|lanemask_ge|tid.x|ntid.x|"
        "ctaid.x|nctaid.x|"
        "tid.y|ntid.z|clusterid.x|nclusterid.x|cluster_ctarank|cluster_nctarank|dynamic_smem_size)",
        "(bar|barrier).red.popc.u32 >u32, 1, <pred; $1.red.(and|or).pred >pred, 2, 128, <pred",
        "movmatrix.sync.aligned.m8n8.trans.b16 >b32, <b32*1",
        *(
            f"bar.sync 0; st.shared.v4.b32 [mine], {{<b32*4}}; "
            f"ldmatrix.sync.aligned.m8n8.x{n}(|.trans).shared.b16 "
            f"{{>b32*{n}}}, [mine]; bar.sync 0; "
            f"stmatrix.sync.aligned.m8n8.x{n}$1.shared.b16 [mine], {{<b32*{n}}}; "
            "bar.sync 0; ld.shared.v4.b32 {>b32*4}, [mine]"
            for n in (1, 2, 4)
        ),
    )


_PACKED = {"f16": "f16x2", "bf16": "bf16x2", "e4m3": "e4m3x4", "e5m2": "e5m2x4"}
_BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "s32": 32, "s4": 4, "u4": 4, "b1": 1}


def _fragment(kind, elements):
    """That many elements of a warp's, as a vector of registers."""
    bits = _BITS.get(kind, 8)
    register = _PACKED.get(kind, kind if bits >= 32 else "u8x4")
    return f"{register}*{max(elements * min(bits, 32) // 1024, 1)}"


# The types of A, B and C, and the depth of the longer product.
_PRODUCTS = [
    *[("f16", "f16", "f32", 16), ("f16", "f16", "f16", 16), ("bf16", "bf16", "f32", 16)],
    *[("tf32", "tf32", "f32", 8), ("e4m3", "e5m2", "f32", 32), ("e4m3", "e4m3", "f16", 32)],
    *[("s8", "s8", "s32", 32), ("u8", "s8", "s32", 32), ("s4", "u4", "s32", 64), ("s4", "s4", "s32", 64)],
    *[("b1", "b1", "s32", 256), ("f64", "f64", "f64", 16), ("f64", "f64", "f64", 8)],
]


def _products():
    return expand(
        *(
            f"mma.sync.aligned.m{m}n8k{k}.row.col(|.satfinite|"
            f".rz).{c}.{a}.{b}.{c}{'(.xor|.and).popc' * (a == 'b1')} "
            f"{{>{_fragment(c, 8 * m)}}}, {{<{_fragment(a, m * k)}}}, {{<{_fragment(b, 8 * k)}}}, "
            f"{{<{_fragment(c, 8 * m)}}}"
            for a, b, c, depth in _PRODUCTS
            for m, k in [(16, depth), (16, depth // 2), (8, depth // 2)]
        )
    )


def _fill(kind, rows, start=0):
    """Rows of 2 KiB of the pool, with random elements."""
    vector = "v2.b64" if kind == "f64" else "v4.b32"
    return "; ".join(
        f"st.shared.{vector} [mine+{2048 * row}], {{<{_fragment(kind, 1).partition('*')[0]}*{vector[1]}}}"
        for row in range(start, start + rows)
    )


def _warp_group_products():
    def product(a, b, c, k, n, swizzle, tail, is_shared=True):
        strides = [(128, 256), (2048, 1024), (1024, 512), (256, 512)][swizzle]
        descriptor = swizzle << 62 | strides[1] << 28 | strides[0] << 12
        d = _fragment(c, 16 * n)
        count = int(d.partition("*")[2])
        return (
            f"bar.sync 0; {_fill(a, 4)}; {_fill(b, 2, 4)}; fence.proxy.async; bar.sync 0; "
            ".reg .b64 first, second; "
            f"cvt.u64.u32 first, pool; shr.u64 first, first, 4; add.u64 first, first, {descriptor}; "
            "add.u64 second, first, 512; "
            + "".join(f"mov.b32 >b32@d{at}_, <{d.partition('*')[0]}*1; " for at in range(count))
            + f"wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n{n}k{k}.{c}.{a}.{b} "
            f"{{{','.join(f'd{at}_0' for at in range(count))}}}, "
            f"{'first' if is_shared else f'{{<{_fragment(a, 16 * k)}}}'}, "
            f"second, {tail}; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"
        )

    tails = {16: "1, 1, 1, 0, 0", 8: "1, 1, -1", 32: "1, 1, 1"}
    return expand(
        *(product(a, b, c, k, 16, 1, "1" if c == "s32" else tails[k]) for a, b, c, k in _PRODUCTS[:8]),
        *(product("f16", "f16", "f32", 16, 24, swizzle, "1, 1, 1, (0, 0|1, 1)") for swizzle in range(4)),
        product("bf16", "bf16", "f32", 16, 8, 1, "(0|1), -1, 1, 1", is_shared=False),
    )


def _fragments():
    def product(a, c, shape, layouts):
        (m, n, k), bits = shape, _BITS.get(a, 8)
        name, stride = f"m{m}n{n}k{k}", max(32, 128 // bits)
        counts = [8 if a == "f16" else int(_fragment(a, size).partition("*")[2]) for size in (m * k, k * n)]
        counts.append(int(_fragment(c, m * n).partition("*")[2]))
        first, second, sums = (
            "{" + ",".join(f"{x}{at}" for at in range(count)) + "}"
            for x, count in zip("abc", counts, strict=True)
        )
        types = f"{c}.{c}" if a == "f16" else f"{c}.{a}.{a}.{c}"
        return (
            f"bar.sync 0; {_fill(a, 4)}; {_fill(c, 2, 4)}; bar.sync 0; "
            f".reg .b{max(bits, 32)} {','.join(each[1:-1] for each in (first, second, sums))}; "
            f"wmma.load.a.sync.aligned.{layouts[0]}.{name}.shared.{a} {first}, [pool], {stride}; "
            f"wmma.load.b.sync.aligned.{layouts[1]}.{name}.shared.{a} {second}, [pool+4096]; "
            f"wmma.load.c.sync.aligned.{layouts[1]}.{name}.shared.{c} {sums}, [pool+8192]; bar.sync 0; "
            f"wmma.mma.sync.aligned.{layouts[0]}.{layouts[1]}.{name}.{types} {sums}, {first}, {second}, "
            f"{sums}; "
            f"wmma.store.d.sync.aligned.{layouts[0]}.{name}.shared.{c} [pool], {sums}; bar.sync 0; "
            "ld.shared.v2.b64 {>b64*2}, [mine]" + f"; mov.b{max(bits, 32)} >b{max(bits, 32)}, c1" * (m == n)
        )

    kinds = [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("s8", "s32")]
    cases = [(a, c, shape) for a, c in kinds for shape in [(16, 16, 16), (32, 8, 16), (8, 32, 16)]]
    cases += [("tf32", "f32", (16, 16, 8)), ("f64", "f64", (8, 8, 4)), ("s4", "s32", (8, 8, 32))]
    return expand(
        *(product(*case, layouts) for case in cases for layouts in [("row", "col"), ("col", "row")])
    )


GROUPS = {
    "integers": _integers,
    "comparisons": _comparisons,
    "floats": _floats,
    "approximations": _approximations,
    "conversions": _conversions,
    "memory": _memory,
    "warps": _warps,
    "products": _products,
    "warp_group_products": _warp_group_products,
    "fragments": _fragments,
}
