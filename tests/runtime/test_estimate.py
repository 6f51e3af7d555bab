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


def test_traced_sizes_get_the_same_choice(file):
    sizes = range(600, 900, 3)
    assert threads(file, *sizes) == [64 if n <= 768 else 256 for n in sizes]


@pytest.mark.parametrize(
    ("old", "new", "pins", "expected"),
    [
        ("- use: {threads: 256}", "- when: n < 1000\n        use: {threads: 256}", {}, 64),
        ("prefers:", "constraints: {small: threads < 256 or not unroll}\n    prefers:", {"unroll": True}, 64),
        ("prefers:", "prefers:\n      - use: {threads: 32}", {}, 32),
        ("prefers:", "accepts: {small: threads < 256}\n    prefers:", {}, 32),
    ],
    ids=["its condition", "a pin", "an earlier rule", "a refusal"],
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


def test_a_bundle_keeps_the_estimate(file):
    bundle = file.with_name("kernels.zip")
    assert invoke("build", "probe_threads*", "--arch", "emulator", "-f", file, "-o", bundle).returncode == 0
    assert threads(bundle, 100, 5000) == [64, 256]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cost:", "time:", "'with' needs the family's 'estimate', with a value 'cost'"),
        ("start: 5, ", "", "this needs 'start', which another rule gives"),
        ("start: 5", "start: five", "a number"),
        ("start: 5", "start: .nan", "number"),
        ("* wave", "* waves", "unknown name 'waves'. Did you mean 'wave'"),
        ("ceil_div(n, width)", "ceil_div(n, threads)", "'threads' is not yet known"),
        ("blocks: ceil", "n: ceil", "the name 'n' is taken"),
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
