"""A family that extends a built-in one is selected for as that one is."""

import json
import textwrap

import pytest

import kerngen
from kerngen.device import Device
from kerngen.runtime.bundles.bundle import Bundle
from kerngen.runtime.selection.candidates import dense_problem
from kerngen.runtime.selection.explanation import explain
from kerngen.runtime.selection.winners import shipped_records
from kerngen.spec.variant import describe
from tests.support import invoke

H200 = Device("NVIDIA H200", 90, 132, 232448, 2**27)
# A problem that has a shipped winner, whichever those are.
SIZES = next(
    record.sizes
    for record in shipped_records(kerngen.load(), "gemm")
    if record.axes["dtype"] == "complex64" and "height" in record.ranking[0].tunables
)


def written(folder, families, name="variants.yaml"):
    (folder / name).write_text("families:\n" + textwrap.indent(textwrap.dedent(families), "  "))
    return folder / name


def choice(path, family, **axes):
    registry = kerngen.Registry(path, backend="emulator")
    selector, sample = registry.dispatcher.selector, registry.matrix.get(family, dtype="complex64", **axes)
    chosen = selector.choose(selector.query(sample.definition, axes, dense_problem(sample, SIZES, H200)))
    return chosen.rule, chosen.variant.tunables


@pytest.fixture(scope="module")
def ours():
    rule, tunables = choice(None, "gemm")
    assert rule == "shipped"
    return rule, tunables


@pytest.mark.parametrize(
    "families",
    [
        "mine: {extends: gemm}",
        "gemm: {extends: gemm}\nmine: {extends: gemm, stem: \"'my_' + dtype.blas\"}",
        "mine: {extends: 'other.yaml:base'}",
        "mine: included.yaml",
        "mine: {extends: gemm}\nunused: missing.yaml",
    ],
)
def test_winners_are_inherited(tmp_path, ours, families):
    written(tmp_path, "base: {extends: gemm}", "other.yaml")
    (tmp_path / "included.yaml").write_text("extends: gemm")
    assert choice(written(tmp_path, families), "mine") == ours


def test_they_serve_every_value_of_an_added_axis_with_the_first_of_an_added_tunable(tmp_path, ours):
    file = written(tmp_path, "mine: {extends: gemm, axes: {act: [relu, gelu]}, tunables: {unroll: [4, 2]}}")
    assert choice(file, "mine", act="gelu") == ("shipped", ours[1] | {"unroll": 4})


def test_a_winner_that_the_family_has_dropped_is_passed_over(tmp_path, ours):
    other = 64 if ours[1]["height"] == 128 else 128
    file = written(tmp_path, f"mine: {{extends: gemm, tunables: {{height: [{other}]}}}}")
    assert choice(file, "mine")[1]["height"] == other


@pytest.mark.parametrize("family", ["mine", "heir"])
def test_rules_of_its_own_outrank_them(tmp_path, family):
    families = "mine: {extends: gemm, prefers: [{use: {algorithm: tiled}}]}\nheir: {extends: mine}"
    rule, tunables = choice(written(tmp_path, families), family)
    assert (rule, tunables["algorithm"]) == ("preference", "tiled")


def test_classes_of_its_own_could_not_place_them(tmp_path):
    assert choice(written(tmp_path, "mine: {extends: gemm, classes: {by: [k]}}"), "mine")[0] == "preference"


def test_an_explanation_knows_the_winner_under_its_added_flags(tmp_path):
    file = written(tmp_path, "mine: {extends: gemm, axes: {act: [relu, gelu]}, tunables: {unroll: [4, 2]}}")
    registry = kerngen.Registry(file, backend="emulator")
    selector, sample = (
        registry.dispatcher.selector,
        registry.matrix.get("mine", dtype="complex64", act="gelu"),
    )
    text = str(
        explain(selector, selector.query(sample.definition, sample.axes, dense_problem(sample, SIZES, H200)))
    )
    assert describe(SIZES) in text
    assert "no longer has" not in text and "passed over" not in text


def test_a_family_that_only_shares_a_name_has_none(tmp_path):
    assert (
        json.loads(
            invoke("winners", "--shipped", "--json", "-f", written(tmp_path, "gemm: {extends: dot}")).stdout
        )
        == []
    )


def test_a_bundle_carries_them(tmp_path):
    file, bundle = written(tmp_path, "mine: {extends: gemm}"), tmp_path / "mine.zip"
    run = invoke("build", "cgemm_nn_tile16_hw", "-f", file, "--arch", "emulator", "-o", bundle)
    assert run.returncode == 0, run.stderr
    inherited, own = Bundle(bundle).shipped("mine"), kerngen.Registry().dispatcher.selector.shipped("gemm")
    assert [record.sizes for record in inherited] == [record.sizes for record in own.records]
