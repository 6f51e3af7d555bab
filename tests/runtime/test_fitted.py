"""Sizes that are fitted to the problem, in a family as a user would write it."""

import numpy as np
import pytest

import kerngen
from tests.support import edit, family, invoke, loaded, sweep, winner

KEYS = """
    tunables: {threads: [32, 64]}
    specialise:
      slots: {values: [4, 16], fit: 2 ** ceil_log2(taps)}
    args:
      taps: int64
      w: {in: float32, shape: [taps]}
      y: {out: float32, shape: [2]}
    accepts: {the taps fit: taps <= slots}
    check: {reference: "reference.py:probe", problems: [{taps: slots}]}
"""
BODY = """
    float sum = 0;
    for (int i = 0; i < {{ slots }}; ++i) sum += i < taps ? w[i] : 0;
    y[0] = sum;
    y[1] = {{ slots }};
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "reference.py").write_text(
        "import numpy as np\ndef probe(w, slots):\n    return np.array([w.sum(), slots])\n"
    )
    return family(tmp_path, KEYS, BODY)


@pytest.fixture
def registry(folder):
    return kerngen.Registry(folder, backend="emulator", winners=folder / "winners.jsonl")


def call(registry, taps, **pins):
    return registry.call("probe", w=np.ones(taps, "f4"), **pins).tolist()


def test_many_sizes_share_few_variants(registry):
    for taps in range(3, 33):  # which is enough for them to be traced
        assert call(registry, taps) == [taps, 1 << (taps - 1).bit_length()]
    assert loaded(registry) == [f"probe_slots{slots}_threads32" for slots in (4, 8, 16, 32)]


def test_shapes_and_constraints_see_the_fit(folder):
    edit(folder / "variants.yaml", "shape: [2]", "shape: [slots]")
    more = "constraints: {unlisted: slots == 8}\n    prefers: [use: {threads: 64}]\n    accepts:"
    edit(folder / "variants.yaml", "accepts:", more)
    registry = kerngen.Registry(folder, backend="emulator")
    assert call(registry, 7, y=np.zeros(8, "f4"))[:2] == [7, 8]


def test_a_pin_or_a_name_replaces_the_fit(registry):
    assert call(registry, 3, slots=5) == [3, 5]
    assert registry["probe_slots7_threads64"](w=np.ones(3, "f4")).tolist() == [3, 7]
    with pytest.raises(kerngen.NotAcceptedError, match="the taps fit"):
        call(registry, 3, slots=2)


def test_a_winner_lends_its_tunables_but_not_its_sizes(registry):
    winner(registry, {"taps": 16}, "probe_slots16_threads64")
    for taps, slots in (16, 16), (5, 8):
        explanation = registry.explain("probe", w=np.ones(taps, "f4"))
        assert explanation.variant.name == f"probe_slots{slots}_threads64"
        assert explanation.rule in ("winner", "nearest")


def test_a_sweep_takes_the_listed_values_or_the_fit_of_its_sizes(folder):
    assert {name: each.status for name, each in sweep(folder, "*32").items()} == {
        "probe_slots4_threads32": "passed",
        "probe_slots16_threads32": "passed",
    }
    assert [*sweep(folder, "*32", sizes={"taps": 7})] == ["probe_slots8_threads32"]


def test_commands_take_it_as_a_flag(folder):
    assert "probe_slots5_threads32" in invoke("list", "-f", folder, "--where", "slots=5").stdout
    chosen = invoke("explain", "probe", "-f", folder, "--size", "taps=7", "--backend", "emulator").stdout
    assert chosen.startswith("probe_slots8_threads32")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ceil_log2(taps)", "threads", "threads"),
        ("slots: {values", "taps: {values", "'taps' is also declared"),
        ("threads: [32, 64]", "threads: {values: [32], fit: taps}", "unknown key 'fit'"),
    ],
)
def test_mistakes(folder, old, new, message):
    edit(folder / "variants.yaml", old, new)
    with pytest.raises(kerngen.MatrixError, match=message):
        kerngen.load(folder).variants()
