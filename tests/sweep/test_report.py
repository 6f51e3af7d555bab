"""Covers, what failures share, and the forms of a report."""

import json
from itertools import combinations, product
from xml.etree import ElementTree

import pytest

import kerngen
from kerngen.spec.flags import spell
from kerngen.sweep.cover import covering
from kerngen.sweep.patterns import what_failures_share
from tests.support import EXAMPLES, cases, family

GEMM = kerngen.load().variants("gemm")


def pairs(variants):
    return {
        (each.params.get("algorithm"), pair)
        for each in variants
        for pair in combinations(each.params.items(), 2)
    }


@pytest.mark.parametrize(("path", "name", "most"), [(None, "gemm", 86), (EXAMPLES / "transpose", None, 12)])
def test_a_cover_is_small_and_holds_every_pair_in_every_algorithm(path, name, most):
    subset = kerngen.load(path).subset(name, {})
    variants, chosen = subset.variants(), covering(subset, "pairs")
    assert pairs(chosen) == pairs(variants)
    assert len(chosen) <= most
    assert covering(subset, "all") == variants


@pytest.mark.parametrize(("flags", "count"), [("", 1), ("tunables: {a: [1, 2, 3]}", 3)])
def test_a_cover_of_fewer_than_two_flags(flags, count, tmp_path):
    assert (
        len(
            covering(
                kerngen.load(family(tmp_path, f"args: {{n: int64}}\n{flags}", "")).subset(None, {}), "pairs"
            )
        )
        == count
    )


def share(is_bad, variants=GEMM):
    bad = [variant.params for variant in variants if is_bad(variant.params)]
    return what_failures_share(bad, [variant.params for variant in variants if not is_bad(variant.params)])


def test_what_failures_share_leaves_out_what_follows_from_the_rest():
    assert share(lambda p: p.get("texture") and p["conj_b"]) == "all 96 have conj_b=true and texture=true"
    assert (
        share(lambda p: p["algorithm"] == "split" and p["trans_a"])
        == "all 68 have trans_a=true and algorithm=split"
    )


def test_two_bugs_are_told_apart():
    text = share(lambda p: p.get("tile") == 16 or (p["dtype"] == "float64" and p.get("full_tile")))
    assert text == "160 have tile=16; 40 have dtype=float64 and full_tile=true"


@pytest.mark.parametrize("written", [lambda value: value, spell], ids=["swept", "stored"])
@pytest.mark.parametrize(
    ("is_bad", "words"),
    [
        (lambda threads, vector: threads >= 64, "all 4 have threads >= 64"),
        (lambda threads, vector: threads < 64, "all 4 have threads <= 32"),
        (lambda threads, vector: threads >= 64 and vector, "both have vector=true and threads >= 64"),
        (lambda threads, vector: threads > 64, "both have threads=128"),
        (lambda threads, vector: threads in (8, 128), "2 have threads=8; 2 have threads=128"),
        (lambda threads, vector: (threads, vector) in ((64, True), (128, False)), "they share no flag value"),
    ],
)
def test_failures_on_one_side_of_a_threshold(is_bad, words, written):
    bad, good = [], []
    for threads, vector in product([8, 32, 64, 128], [False, True]):
        (bad if is_bad(threads, vector) else good).append(
            {"threads": written(threads), "vector": written(vector)}
        )
    assert what_failures_share(bad, good) == words


def test_a_threshold_on_a_flag_that_some_variants_lack_or_give_as_a_word():
    good = [{"algorithm": "plain"}, *({"algorithm": "tiled", "tile": tile} for tile in ("auto", 8))]
    bad = [{"algorithm": "tiled", "tile": tile} for tile in (16, 32)]
    assert what_failures_share(bad, good) == "both have tile >= 16"
    assert what_failures_share([*bad, good[0]], good[1:]) == "they share no flag value"


def test_a_pattern_that_does_not_explain_everything_says_so():
    some = [variant.params for variant in GEMM if variant.params.get("tile") == 64][::3]
    assert share(lambda p: p in some) == "all 54 have tile=64, as do 106 that passed"
    some = [variant.params for variant in GEMM[::7]]
    assert share(lambda p: p in some) == "they share no flag value"
    assert share(lambda _: True) == "no variant passed"


def test_records_and_junit(tmp_path):
    bodies = {"good": "y[t] = x[t];", "bad": "y[t] = 0;", "broken": '#error "]]><b>&\x1b[2J"', "unfit": ""}
    cases(tmp_path, bodies, keys="requires: {not here: case != 'unfit'}")
    report = kerngen.Registry(tmp_path, backend="emulator").sweep()
    assert str(report).endswith("1 passed, 1 failed, 1 compile_error, 1 skipped on CPU emulator.")
    assert "\x1b" not in str(report)
    assert [result.name for result in report.bad] == ["probe_bad", "probe_broken"]

    good, *_ = json.loads(json.dumps(list(report.records())))
    assert good.pop("seconds") > 0
    assert good == {
        "format": 1,
        "name": "probe_good",
        "family": "probe",
        "params": {"case": "good"},
        "status": "passed",
        "detail": "",
        "blame": None,
        "sizes": None,
        "command": None,
        "problems": 9,
        "device": "CPU emulator",
        "resumed": False,
    }

    (suite,) = ElementTree.fromstring(report.junit())
    assert suite.attrib == {"name": "probe", "tests": "4", "failures": "1", "errors": "1", "skipped": "1"}
    assert [[child.tag for child in case] for case in suite] == [[], ["failure"], ["error"], ["skipped"]]
    assert "]]><b>&" in suite[2][0].text
