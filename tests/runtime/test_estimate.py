"""Rules that are compared by a cost estimate, in a family as a user would write it."""

import textwrap

import numpy as np
import pytest

import kerngen
from tests.docs.test_fragments import fragment
from tests.support import edit, family, invoke

KEYS = """
tunables: {threads: [32, 64, 256], unroll: [false, true]}
args: {n: int64, x: {in: float32, shape: [n]}, y: {out: int32, shape: []}}
"""


@pytest.fixture
def file(tmp_path):
    """The manual's. On four multiprocessors, 64 threads are cheaper up to 512, and as cheap up to 768."""
    return family(tmp_path, KEYS + fragment("matrix.md", "estimate"), "*y = {{ threads }};") / "variants.yaml"


def threads(file, *sizes, **pins):
    registry = kerngen.Registry(file, backend="emulator")
    return [registry.call("probe", x=np.ones(n, "f4"), **pins).item() for n in sizes]


def test_the_cheapest_rule_counts_and_the_first_wins_a_tie(file):
    assert threads(file, 0, 512, 768, 769, 5000) == [64, 64, 64, 256, 256]


def test_problems_that_the_common_values_make_alike_share_one_comparison(file):
    edit(file, "estimate:", "estimate:\n      steps: '[100, 1000]'\n      n: round_up(n, steps[0])")
    registry = kerngen.Registry(file, backend="emulator")
    chosen = [registry.call("probe", x=np.ones(n, "f4")).item() for n in (601, 700, 701, 768)]
    assert chosen == [64, 64, 256, 256]
    assert registry.matrix.family("probe").estimate._order.cache_info().misses == 2


def test_traced_sizes_get_the_same_choice(file):
    sizes = range(600, 900, 3)
    assert threads(file, *sizes) == [64 if n <= 768 else 256 for n in sizes]


@pytest.mark.parametrize(
    ("old", "new", "pins", "expected"),
    [
        ("- use: {threads: 256}", "- when: n < 1000\n        use: {threads: 256}", {}, 64),
        ("prefers:", "constraints: {small: threads < 256 or not unroll}\n    prefers:", {"unroll": True}, 64),
        ("prefers:", "prefers:\n      - use: {threads: 32}", {}, 32),
        ("prefers:", "accepts: {small: threads < 256}\n    prefers:", {}, 64),
        ("prefers:", "requires: {small: threads < 256}\n    prefers:", {}, 64),
        ("prefers:", "accepts: {small: threads < 64}\n    prefers:", {}, 32),
    ],
    ids=["its condition", "a pin", "an earlier rule", "a refusal", "the device", "every refusal"],
)
def test_what_keeps_the_cheapest_out(file, old, new, pins, expected):
    edit(file, old, new)
    assert threads(file, 5000, **pins) == [expected]


def test_an_extension_replaces_a_value_and_loses_a_rule(file):
    more = """
        longer: {extends: probe, stem: "'longer'", estimate: {blocks: "ceil_div(100 * n, width)"}}
        narrow: {extends: probe, stem: "'narrow'", tunables: {threads: [32, 64]}}
    """
    file.write_text(file.read_text() + textwrap.indent(textwrap.dedent(more), "  "))
    registry = kerngen.Registry(file, backend="emulator")
    assert registry.call("longer", x=np.ones(100, "f4")) == 256
    assert registry.call("narrow", x=np.ones(5000, "f4")) == 64


def test_an_extension_adds_a_value(file):
    more = """{extends: probe, stem: "'more'", estimate: {bits: ceil_log2(n / 2), cost: bits * width}}"""
    file.write_text(f"{file.read_text()}\n  more: {more}")
    assert kerngen.Registry(file, backend="emulator").call("more", x=np.ones(5000, "f4")) == 64


def test_constraints_see_the_problems_own_sizes(file):
    edit(
        file,
        "prefers:",
        "specialise: {n: [8]}\n    constraints: {fits: 'threads <= max(n, 64)'}\n    prefers:",
    )
    assert threads(file, 5000) == [256]


@pytest.mark.parametrize(("pattern", "expected"), [("probe_threads*", 256), ("probe_threads[36]?", 64)])
def test_a_bundle_keeps_the_estimate(file, pattern, expected):
    bundle = file.with_name("kernels.zip")
    assert invoke("build", pattern, "--arch", "emulator", "-f", file, "-o", bundle).returncode == 0
    assert threads(bundle, 100, 5000) == [64, expected]


def selected(tmp_path, keys, m, n, k, **more):
    (tmp_path / "variants.yaml").write_text(f"families:\n  mine: {{extends: gemm, {keys}}}")
    a, b, c = (np.empty(shape, "f4", "F") for shape in ((m, k), (k, n), (m, n)))
    registry = kerngen.Registry(tmp_path, backend="emulator:sm_90x132")
    return registry.explain("mine", alpha=1, a=a, b=b, beta=0, c=c, **more)


def test_gemms_estimate_takes_no_name_from_an_extension(tmp_path):
    keys = "args: {step: float32, count: int32, start: float32}, epilogue: 'value += start * step * count;'"
    explanation = selected(tmp_path, keys, 200, 200, 200, step=1, count=10**9, start=-1)
    assert explanation.variant.params["block_tile"] == 16
    assert "the cheapest that can serve" in str(explanation)


def test_an_earlier_rules_algorithm_gets_its_cheapest_tile(tmp_path):
    variant = selected(tmp_path, "prefers: [{use: {algorithm: warp_mma}}]", 4, 4096, 4096).variant
    assert variant.params["block_tile"] == 16


def test_reserved_algorithms_leave_the_others_their_costs(tmp_path):
    keys = "algorithms: {split: {pinned_only: true}, warp_mma: {pinned_only: true}}"
    assert selected(tmp_path, keys, 128, 128, 100_000).variant.algorithm.name == "sliced"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cost:", "time:", "'with' needs the family's 'estimate', with a value 'cost'"),
        ("start: 5, ", "", "this needs 'start', which another rule gives"),
        ("start: 5", "start: five", "a number"),
        ("start: 5", "start: .nan", "number"),
        ("* wave", "* waves", "unknown name 'waves'. Did you mean 'wave'"),
        ("ceil_div(n, width)", "ceil_div(n, threads)", "'threads' is not yet known"),
        ("blocks: ceil", "max: ceil", "the name 'max' is taken"),
        ("start: 5", "strat: 5", "does not use 'strat'. Did you mean 'start'"),
        pytest.param("* wave", "* wave" + "+n" * 280, "too long", id="long"),
        ("blocks: ceil", "wave: 1\n      blocks: ceil", "the name 'wave' is taken"),
        ("width: 64", "width: 0", "the estimate fails: .*by zero, with n=9"),
        ("* wave", "* wave + 9 ** 9 ** 9", "the estimate fails"),
        ("* wave", "* wave + ([0] * n * 10 ** 12)[0]", "the estimate fails"),
        ("* wave", "* wave * (1e308 * 1e308 - 1e308 * 1e308)", "not a number"),
    ],
)
def test_mistakes_are_named_at_their_line(file, old, new, message):
    edit(file, old, new)
    with pytest.raises(kerngen.MatrixError, match=rf"variants.yaml:\d+: .*{message}"):
        threads(file, 9)
