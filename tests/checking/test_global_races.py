"""Races in global memory, by CUDA's memory model. Two blocks of 64 threads share the work."""

from tests.checking.probes import assert_right, assert_wrong, swept
from tests.support import family, script

SETTINGS = {
    "kernel": "{block: 64, grid: 2}",
    "keys": "scratch: {p: {type: float32, shape: [64]}, c: {type: int32, shape: [4], zero: true}}",
    "preamble": """
#define b blockIdx.x
static __device__ int load_relaxed(int* at)
{
    int value;
    asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    return value;
}
""",
}
COPY = "if (!b) y[t] = x[t];\n"


def handed_over(
    release="__threadfence();\n__syncthreads();", flag="atomicExch(c, 1);", wait="atomicOr(c, 0)"
):
    """Block 0 writes p, and block 1 reads it."""
    return (
        f"if (!b) {{\np[t] = x[t];\n{release}\nif (!t) {flag}\n}} else {{\n"
        f"if (!t) while (!{wait}) {{}}\n__syncthreads();\ny[63 - t] = p[63 - t];\n}}"
    )


def locked(who, first="__threadfence();", last="__threadfence();", scope=""):
    return COPY + (
        f"if ({who}) {{\nwhile (atomicCAS{scope}(c, 0, 1)) {{}}\n{first}\n"
        f"((volatile int*)c)[1] += 1;\n{last}\natomicExch{scope}(c, 0);\n}}"
    )


RIGHT = {
    "barrier": "if (b) return;\np[t] = x[t];\n__syncthreads();\ny[63 - t] = p[63 - t];",
    "one_value": "y[t] = x[t];\nc[0] = 7;\n__syncthreads();\nif (c[0] != 7) __trap();",
    "neighbouring_bytes": COPY + "((char*)p)[2 * t + b] = t + b;",
    "fence_then_barrier": handed_over(),
    "barrier_then_fence": handed_over("__syncthreads();\nif (!t) __threadfence();"),
    "volatile_flag": handed_over(flag="*(volatile int*)c = 1;", wait="*(volatile int*)c"),
    "flag_past_l1": handed_over(flag="__stcg(c, 1);", wait="__ldcv(c)"),
    "release": handed_over(
        "__syncthreads();",
        'asm volatile("st.release.gpu.b32 [%0], 1;" :: "l"(c) : "memory");',
        "(load_relaxed(c) && (__threadfence(), 1))",
    ),
    "last_block": """__shared__ bool is_last;
if (t / 32 == b) p[t] = x[t];
__threadfence();
__syncthreads();
if (!t) is_last = atomicInc((unsigned*)c, 9) == 1;
__syncthreads();
if (is_last) y[63 - t] = p[63 - t], c[0] = 0;""",
    "lock": locked("true"),
    "block_lock": locked("!b", "__threadfence_block();", "__threadfence_block();", "_block"),
    "guess": COPY
    + "int old = *c, seen;\ndo seen = old, old = atomicCAS(c, seen, seen + 1);\nwhile (old != seen);",
    "shared_guess": COPY
    + """__shared__ int s;
if (!t) s = 0;
__syncthreads();
for (int old = s, seen = -1; old != seen;) seen = old, old = atomicCAS(&s, seen, seen + 1);""",
    "test_first": COPY + "if (*c < t + b) atomicMax(c, t + b);",
    "test_that_never_succeeds": COPY + "if (t) atomicMax(c, t);\nelse if (*c < -1) atomicMax(c, -1);",
    "siblings_in_one_warp": """if (b) return;
p[t] = x[t];
__threadfence();
if (atomicAdd(c + t / 32, 1) < 31) return;
for (int i = t & 32; i <= (t | 31); ++i) y[i] = p[i];""",
    "atomic_on_a_byte": COPY
    + """__shared__ __align__(4) unsigned char s[3];
if (t < 3) s[t] = 0;
__syncthreads();
for (unsigned old = *(unsigned*)s, seen = ~old; old != seen;)
    seen = old, old = atomicCAS((unsigned*)s, seen, seen + (1 << t % 3 * 8));""",
    "value_with_its_mark": """volatile unsigned long long* post = (unsigned long long*)c;
if (!b) y[t] = x[t];
if (!b && !t) *post = 1ull << 32 | 5;
unsigned long long word = *post;
while (b && !(word >> 32)) word = *post;""",
    "wait_through_shared_memory": """__shared__ int s;
if (!b) p[t] = x[t], __threadfence();
__syncthreads();
if (!b && !t) *(volatile int*)c = 1;
if (!b) return;
do {
__syncthreads();
if (!t) s = *(volatile int*)c;
__syncthreads();
} while (!s);
y[t] = p[t];""",
}

BETWEEN_BLOCKS = r"Global-memory race: thread \d+ \w+ p\[\d+\], which thread \d+ of block \d \w+, and nothing"
WRONG = {
    "sum": (
        COPY + "*c += 1;",
        r"race: thread 0 writes c\[0\], which thread \d+ read.* atomicAdd",
        ["*c += 1"],
    ),
    "warps": (
        "if (b) return;\np[t] = x[t];\n__syncwarp();\ny[t] = x[t];\nif (t == 32) p[0] = 0;",
        r"thread 32 writes p\[0\], which thread 0 wrote, with no __syncthreads between",
        ["p[0] = 0", "p[t] = x[t]"],
    ),
    "blocks": (COPY + "p[t] = b;", BETWEEN_BLOCKS + ".*__threadfence", ["p[t] = b"]),
    "one_byte": (COPY + "if (!t) b ? ((char*)p)[3] = 1 : p[0] = 2;", BETWEEN_BLOCKS, []),
    "variable": (COPY + "static __device__ int last;\nif (!t) last = b + 1;", "writes byte 0 of last", []),
    "no_fence": (handed_over("__syncthreads();"), BETWEEN_BLOCKS, ["p[t] = x[t]", "= p[63 - t]"]),
    "block_fence": (handed_over("__threadfence_block();\n__syncthreads();"), BETWEEN_BLOCKS, []),
    "no_barrier": (handed_over("__threadfence();"), "race|had no value", []),
    "plain_flag": (handed_over(flag="*c = 1;"), r"race: thread 0 \w+ c\[0\]", ["*c = 1"]),
    "relaxed": (handed_over(wait="load_relaxed(c)"), "needs a __threadfence", []),
    "block_atomic": (COPY + "atomicAdd_block(c, 1);", "not atomic for other blocks", ["atomicAdd_block"]),
    "cleared_too_late": (COPY + "if (!t && !b) *c = 1;\nif (!t) atomicAdd(c, 1);", "race", ["*c = 1"]),
    "read_too_soon": (COPY + "if (!t) atomicMax(c, b + 1), p[b] = *(c + t);", "race", []),
    "lock_with_no_release": (locked("!t", last=""), "Global-memory race", ["+= 1"]),
    "lock_with_no_acquire": (
        locked("!t", first="if (b) __threadfence();"),
        "(?s)needs a __th.*not in order",
        [],
    ),
    # The checker frees the accesses in between.
    "long_ago": (
        COPY + "if (!t && !b) *c = 1;\nif (!b) return;\n"
        "for (int i = 0; i < 20000; ++i) __stcs(p + t, i), __syncwarp();\nif (t == 9) p[t] = *c;",
        r"thread 9 reads c\[0\], which thread 0 of block 0 wrote",
        ["*c = 1", "p[t] = *c"],
    ),
    "no_fence_past_l1": (
        handed_over("__syncthreads();")
        .replace("p[t] = x[t]", "__stcg(p + t, x[t])")
        .replace("= p[63 - t]", "= __ldcg(p + t)"),
        BETWEEN_BLOCKS,
        ["__stcg"],
    ),
    "sum_with_no_fence": (
        COPY + "if (t) return;\natomicAdd(c + 1, 1);\nif (atomicAdd(c, 1)) p[0] = c[1];",
        r"reads c\[1\], which thread 0 of block 0 updated atomically",
        [],
    ),
    "last_by_number": (
        "if (t / 32 == b) p[t] = x[t];\n__threadfence();\n__syncthreads();\n"
        "if (!t) atomicAdd(c, 1);\n__syncthreads();\nif (b) y[t] = p[t];",
        "(?s)race.*last to first",
        ["y[t] = p[t]"],
    ),
}


def test_right_kernels_raise_no_alarm(tmp_path):
    assert_right(tmp_path, RIGHT, **SETTINGS)


def test_each_race_is_named_with_both_lines(tmp_path):
    assert_wrong(tmp_path, WRONG, **SETTINGS)


def test_allowing_them_keeps_the_other_checks(tmp_path):
    bodies = {"race": WRONG["blocks"][0], "shared": COPY + "__shared__ volatile int s;\ns = t;"}
    results = swept(tmp_path, bodies, allow="global_race", **SETTINGS)
    assert results["race"].status == "passed"
    assert "allow: {shared_race: REASON}" in results["shared"].detail


def test_memory_grows_with_the_bytes_touched_and_not_with_time_or_pairs_of_blocks(tmp_path):
    keys = """
        args: {n: int32, y: {out: int32, shape: []}}
        defaults: {n: 1}
        scratch: {p: {type: int32, shape: [n]}, c: {type: int32, shape: [], zero: true}}
        check: {reference: "reference.py:probe", edges: []}
    """
    body = """for (int i = 0; i < (blockIdx.x ? 1 : 200 * n); ++i) __stcs(p + blockIdx.x, 1);
        __threadfence();
        if (atomicAdd(c, 1) < n - 1) return;
        int sum = 0;
        for (int b = 0; b < n; ++b) sum += p[b];
        *y = sum;"""
    family(tmp_path, keys, body, "{block: 1, grid: n}")
    (tmp_path / "reference.py").write_text("def probe(n):\n    return n\n")
    run = script(f"""
        import resource
        from kerngen.runtime.target import Target
        from kerngen.spec.matrix import load
        from kerngen.timing.single import Measurer

        matrix = load({str(tmp_path)!r})
        for n in 2, 10000:
            measurer = Measurer(matrix, Target.of("emulator", None, None), 0, {{"n": n}}, True)
            assert measurer.measure(matrix["probe"], 0).status == "passed"
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """)
    before, after = map(int, run.stdout.split())
    assert after - before < 20_000  # KiB. All accesses would take 48 MB, and whole clocks 200
