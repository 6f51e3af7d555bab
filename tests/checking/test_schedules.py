"""No kernel passes by the luck of one schedule: other orders, and copies and products that take time."""

from tests.checking.probes import assert_right, assert_wrong
from tests.support import edit, family, sweep

ASYNCHRONOUS = """
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define AT(place) "r"(unsigned(__cvta_generic_to_shared(place)))
#define COPY(to, from) PTX("cp.async.ca.shared.global [%0], [%1], 4;", AT(to), "l"(from))
#define COMMIT PTX("cp.async.commit_group;", )
#define WAIT(pending) PTX("cp.async.wait_group %0;", "n"(pending))
#define AWAIT(parity) \\
    PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }", \\
        AT(&full), "n"(parity))
__shared__ __align__(128) float s[1024];
__shared__ unsigned long long full;
"""
TWO_GROUPS = "COPY(s + t, x + t);\nCOMMIT;\nCOPY(s + 64 + t, x + t);\nCOMMIT;\n"
BARRIER = 'if (t < 2) PTX("mbarrier.init.shared.b64 [%0], %1;", AT(&full), "n"({}));\n__syncthreads();\n'
BULK = (
    BARRIER.format(1)
    + """if (!t) PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;", AT(&full));
if (!t) PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];",
            AT(s), "l"(p), AT(&full));
"""
)
FILLED = "p[t] = x[t];\n"
STORE = """s[t] = x[t];
__syncthreads();
if (!t) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;", "l"(p), AT(s));
PTX("cp.async.bulk.commit_group;", );
y[t] = x[t];
"""
SETTINGS = {"keys": "scratch: {p: {type: float32, shape: [64]}}", "preamble": ASYNCHRONOUS}

RIGHT_COPIES = {
    "older_group": TWO_GROUPS + "WAIT(1);\n__syncthreads();\ny[63 - t] = s[63 - t];",
    "counted": BARRIER.format(64) + "COPY(s + t, x + t);\n"
    'PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", AT(&full));\nAWAIT(0);\ny[63 - t] = s[63 - t];',
    "bulk": FILLED + BULK + "AWAIT(0);\ny[t] = s[t];",
    "source_freed": STORE + 'PTX("cp.async.bulk.wait_group.read 0;", );\n__syncthreads();\ns[t] = 0;',
}
UNWAITED = (
    r"Missing wait: thread \d+ reads byte \d+ of s, which the asynchronous copy of .* may still be writing"
)
WRONG_COPIES = {
    "no_wait": (
        "COPY(s + t, x + t);\n__syncthreads();\ny[t] = s[t];",
        UNWAITED,
        ["y[t] = s[t]", "COPY(s + t"],
    ),
    "no_commit": ("COPY(s + t, x + t);\nWAIT(0);\ny[t] = s[t];", UNWAITED, []),
    "newer_group": (TWO_GROUPS + "WAIT(1);\ny[t] = s[64 + t];", UNWAITED, ["COPY(s + 64 + t"]),
    "wait_after_barrier": (
        TWO_GROUPS + "__syncthreads();\nWAIT(0);\ny[t ^ 1] = s[t ^ 1];",
        "Shared-memory race",
        [],
    ),
    "barrier_for_wait": (FILLED + BULK + "__syncthreads();\ny[t] = s[t];", UNWAITED, []),
    "source_reused": (STORE + "__syncthreads();\ns[t] = 0;", "may still be reading", ["s[t] = 0"]),
}

PRODUCT = """float d[4] = {};
for (int i = t; i < 1024; i += 128) s[i] = 0;
__syncthreads();
const unsigned long long lines = __cvta_generic_to_shared(s) >> 4 | 8 << 16 | 16ull << 32;
asm volatile("wgmma.fence.sync.aligned;"
             "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
             "wgmma.commit_group.sync.aligned;"
             : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(lines));
"""
ENDED = 'asm volatile("wgmma.wait_group.sync.aligned {};" : "+f"(d[0]) :: "memory");\n'
USED, REUSED = "if (t < 64) y[t] = x[t] + d[0];\n", "__syncthreads();\ns[t] = 1;\n"


def test_copies_that_are_waited_for_raise_no_alarm(tmp_path):
    assert_right(tmp_path, RIGHT_COPIES, **SETTINGS)


def test_a_missing_wait_for_a_copy_shows(tmp_path):
    assert_wrong(tmp_path, WRONG_COPIES, **SETTINGS)


def test_a_missing_wait_for_a_product_shows(tmp_path):
    settings = {
        "kernel": "{block: 128, grid: 1}",
        "keys": "options: [-arch=sm_90a]",
        "preamble": ASYNCHRONOUS,
    }
    right = {
        "waited": PRODUCT + ENDED.format(0) + USED + REUSED,
        "freed_by_one": PRODUCT + ENDED.format(0) + USED + "if (t == 40) s[0] = 1;",
    }
    assert_right(tmp_path, right, **settings)
    wrong = {
        "sum": (PRODUCT + ENDED.format(1) + USED, "a sum of a wgmma that has not been waited for", ["d[0];"]),
        "operand": (
            PRODUCT + REUSED + ENDED.format(0) + USED,
            "the wgmma of .* may still be reading",
            ["s[t] = 1"],
        ),
    }
    assert_wrong(tmp_path, wrong, **settings)


def test_results_that_depend_on_the_order_fail(tmp_path):
    keys = "scratch: {c: {type: int32, shape: [2], zero: true}}"
    taken_twice = """if (t) return;
const int mine = atomicAdd(c, 0);
atomicExch(c, mine + 1);
for (int i = 0; i < 8; ++i) y[8 * mine + i] = x[8 * mine + i];"""
    wrong = {
        "arrival": (
            "__shared__ int s;\nif (!t) s = atomicAdd(c, 1);\n__syncthreads();\n"
            "y[8 * s + t] = x[8 * blockIdx.x + t];",
            "(?s)but should be.*not in order",
            [],
        ),
        "two_steps": (taken_twice, "(?s)never written.*at random", []),
    }
    assert_wrong(tmp_path, wrong, kernel="{block: 8, grid: 8}", keys=keys)


def test_a_grid_that_can_outgrow_the_device_must_not_rely_on_the_order_of_blocks(tmp_path):
    keys = """
        tunables: {way: [numbered, ticket, resident]}
        args: {n: int64, y: {out: int32, shape: [n]}}
        scratch: {posts: {type: int32, shape: [n + 1], zero: true}}
        accepts: {few: way != 'resident' or n <= 4}
        check: {reference: "reference.py:probe", problems: [{n: 3}], edges: []}
    """
    body = """const int own = {{ "atomicAdd(posts + n, 1)" if way == "ticket" else "blockIdx.x" }};
        int before = 0;
        while (own && !(before = ((volatile int*)posts)[own - 1])) __nanosleep(20);
        ((volatile int*)posts)[own] = y[own] = before + 1;"""
    family(tmp_path, keys, body, "{block: 1, grid: n}")
    (tmp_path / "reference.py").write_text("import numpy\ndef probe(n):\n    return numpy.arange(n) + 1\n")
    results = sweep(tmp_path)
    assert [result.status for result in results.values()] == ["failed", "passed", "passed"]
    assert "Block order: thread 0 polls posts[1]" in results["probe_numbered"].detail

    edit(
        tmp_path / "variants.yaml",
        "edges: []",
        "edges: [], allow: {block_order: GPUs start blocks in order.}",
    )
    assert sweep(tmp_path, "probe_numbered")["probe_numbered"].status == "passed"
