"""Spaces of millions and billions: all but a full listing works, and quickly."""

import json
import time
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import kerngen
from benchmarks.spaces import write
from kerngen.cli import app
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.selection.winners import read_winners
from kerngen.sweep.cover import covering
from kerngen.tuning import search
from kerngen.tuning.problem_tuner import ProblemTuner
from kerngen.tuning.spaces import subset_spaces
from tests.support import family, whole

DIGITS = {name: list(range(1, 11)) for name in "abcdefghi"}


@pytest.fixture(autouse=True)
def _quickly():
    start = time.process_time()
    yield
    assert time.process_time() - start < 20


def billion(folder, constraints=None, keys="", kernel="{block: 1, grid: 1}"):
    keys = f"args: {{n: int64}}\ntunables: {DIGITS}\nconstraints: {constraints or {}}\n{keys}"
    return kerngen.load(family(folder, keys, "", kernel))


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def pairs(variants):
    return {pair for each in variants for pair in combinations(each.params.items(), 2)}


@pytest.mark.parametrize("space", ["3 million", "3 billion, tight", "30 tunables"])
def test_lookups_work_and_a_full_listing_is_refused(tmp_path, space):
    matrix = kerngen.load(write(tmp_path, space))
    variant = matrix.get("probe", TILE_M=64, VECTOR_N=2)
    assert not variant.pruned_by and (variant.params["TILE_M"], variant.params["VECTOR_N"]) == (64, 2)
    assert matrix.variants(variant.name) == [matrix[variant.name]] == [variant]
    with pytest.raises(kerngen.VariantError, match=f"Did you mean '{variant.name}'"):
        matrix[variant.name + "x"]
    with pytest.raises(kerngen.VariantError, match=r"no variant with TILE_M=16 VECTOR_M=4: whole rows\.$"):
        matrix.get("probe", TILE_M=16, VECTOR_M=4)
    for listing in matrix.variants, matrix.pruned:
        with pytest.raises(kerngen.VariantError, match=r"combinations here.*Narrow them"):
            listing()
    assert "combinations before pruning" in matrix.subset(None, {}).survey()[1]


def test_what_constraints_and_patterns_leave_is_listed_in_order(tmp_path):
    matrix = billion(
        tmp_path, {f"{a} over {b}": f"{a} > {b}" for a, b in zip("abcdefgh", "bcdefghi", strict=True)}
    )
    assert [each.values for each in matrix] == sorted(combinations(range(10, 0, -1), 9))
    matrix = billion(tmp_path)
    found = matrix.variants("probe_a2_b?_*_d10_e1_f1_*h[34]_i7", g=5)
    assert [each.values for each in found] == list(
        product([2], range(1, 10), range(1, 11), [10], [1], [1], [5], [3, 4], [7])
    )


@pytest.mark.parametrize(
    ("test", "first"),
    [
        (f"{'+'.join(DIGITS)} == 85", (5, *[10] * 8)),
        (f"{'*'.join(DIGITS)} % 7**6 == 0", (1, 1, 1, *[7] * 6)),
        ("a * i == 100", (10, *[1] * 7, 10)),
    ],
)
def test_the_first_of_very_few_is_found(tmp_path, test, first):
    assert billion(tmp_path, {"rule": test}).get("probe").values == first


def test_constraints_that_leave_nothing_are_named(tmp_path):
    total = "a + e + i"
    matrix = billion(
        tmp_path, {"even": f"({total}) % 2 == 0", "other": "a < b", "odd": f"({total}) % 2 == 1"}
    )
    with pytest.raises(kerngen.VariantError, match=r"No variant matches: even; odd\.$"):
        matrix.require(None, {})


def test_a_cover_holds_every_pair_that_any_variant_has(tmp_path):
    matrix = billion(tmp_path, {"one": "a % b == 0", "two": "b * c <= i"})
    chosen = covering(matrix.subset(None, {}), "pairs")
    linked = [(a, b, c, i) for a, b, c, i in product(range(1, 11), repeat=4) if a % b == 0 and b * c <= i]
    settings = [list(zip("abci", values, strict=True)) for values in linked]
    free = list(product("defgh", range(1, 11)))
    expected = {pair for each in settings for pair in combinations(each, 2)}
    expected |= {tuple(sorted(pair)) for pair in product(set().union(*settings), free)}
    expected |= {pair for pair in combinations(free, 2) if pair[0][0] != pair[1][0]}
    assert pairs(chosen) == expected
    assert len(chosen) < 250 and not any(each.pruned_by for each in chosen)


def test_a_cover_that_would_be_too_large_is_refused(tmp_path):
    keys = "args: {n: int64}\ntunables: {a: &a [1, 2, 3, ... 1000], b: *a, c: *a}"
    with pytest.raises(kerngen.VariantError, match="3,000,000 pairs of values"):
        covering(kerngen.load(family(tmp_path, keys, "")).subset(None, {}), "pairs")


def test_selection_passes_over_all_that_refuse_alike(tmp_path):
    keys = "accepts: {whole: n % (a + 1) == 0, last: n % (i + 90) == 0}\nprefers: [{use: {b: 10, c: 10}}]"
    kernel = "{block: 128 * b, grid: 1, shared: {s: {type: float32, shape: [8192 * c]}}}"
    registry = kerngen.Registry(billion(tmp_path, None, keys, kernel), backend="emulator")
    assert registry.select("probe", n=95).variant.values == (4, 1, 1, 1, 1, 1, 1, 1, 5)
    with pytest.raises(kerngen.NotAcceptedError, match="last"):
        registry.select("probe", n=2)
    assert not registry.explain("probe", n=95).is_complete


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("let: {most: n // 2}\naccepts: {fits: PRODUCT <= most}", (10, 6)),
        ("requires: {fits: PRODUCT <= device.capability}", (10, 9)),
    ],
)
def test_selection_foresees_a_test_that_fails_often(tmp_path, keys, expected):
    keys = keys.replace("PRODUCT", " * ".join(DIGITS))
    downwards = f"prefers: [{{use: { ({name: values[::-1] for name, values in DIGITS.items()}) }}}]"
    registry = kerngen.Registry(billion(tmp_path, None, f"{keys}\n{downwards}"), backend="emulator:sm_90")
    assert registry.select("probe", n=128).variant.values == (*expected, *[1] * 7)


def test_a_call_of_new_sizes_is_right_after_many_refusals(tmp_path):
    keys = f"args: {{n: int64, y: {{out: int32, shape: [n]}}}}\ntunables: {DIGITS}\n"
    keys += f"accepts: {{enough: {' + '.join(DIGITS)} >= n}}"
    registry = kerngen.Registry(family(tmp_path, keys, "y[0] = {{ h }};"), backend="emulator")
    assert [registry.call("probe", y=np.zeros(n, "int32"))[0] for n in (24, 24, 25, 23)] == [7, 7, 8, 6]


def test_names_of_30_tunables_serve_as_symbols_and_files(tmp_path, backend):
    folder = write(tmp_path, "30 tunables")
    registry, x = kerngen.Registry(folder, backend=backend), whole(96, dtype="float32")
    name = registry.select("probe", x=x, y=x.copy()).variant.name
    assert len(name) > 255
    np.testing.assert_array_equal(registry.call("probe", x=x, y=x.copy()), 2 * x)

    run("generate", name[:-1] + "?", "-f", folder, "-o", tmp_path / "out")
    index = json.loads((tmp_path / "out/index.json").read_text())
    assert len({record["file"] for record in index}) == 3
    assert all(f"{each['name']}_run(" in (tmp_path / "out" / each["file"]).read_text() for each in index)


def tuner(matrix, pattern, where, sizes=()):
    device = kerngen.Registry(matrix, backend="emulator").device
    (space,) = subset_spaces(matrix.subset(pattern, where), sizes, 0)(device)
    selector, ledger = Selector(matrix, Compiling(None)), SimpleNamespace(passes=lambda key: {})
    return ProblemTuner(selector, space, SimpleNamespace(device=device), ledger, 0)


def test_tuning_goes_straight_to_its_few_candidates(tmp_path):
    keys = "check: {reference: 'r.py:f'}\nalgorithms: {safe: {label: ''}, risky: {pinned_only: true}}"
    matrix = billion(tmp_path, None, keys)
    pattern = "probe_a[19]_b[19]_c[19]_d[19]_e[19]_f[19]_g1_h1_i1"
    assert tuner(matrix, pattern, {}).propose() == matrix.variants(pattern)[:48]
    with pytest.raises(kerngen.NotAcceptedError, match="may be selected"):
        tuner(matrix, None, {"algorithm": "risky"})


def test_a_pattern_picks_what_is_tuned_at_an_unlisted_size(tmp_path):
    matrix = billion(tmp_path, None, "check: {reference: 'r.py:f'}\nspecialise: {n: [3, 5]}")
    _, *proposed = tuner(matrix, "probe_n5_a2_*", {"b": 7}, [{"n": 4}]).propose()
    assert {each.name[:14] for each in proposed} == {"probe_n4_a2_b7"}


@pytest.mark.usefixtures("any_device")
def test_tuning_searches_within_a_pattern(tmp_path, monkeypatch):
    for name in "EXHAUSTIVE", "PATIENCE", "_SAMPLED_SESSION_SIZE":
        monkeypatch.setattr(search, name, 2)
    monkeypatch.setattr(search.Search, "_around_best", lambda *_: [])
    folder = write(tmp_path, "30 tunables")
    options = "--where", "TILE_K=16", "--size", "n=1024", "--backend", "emulator", "--budget", 4, "--jobs", 1
    records = json.loads(run("tune", "*_CACHEHINTK2", "-f", folder, *options, "--json"))
    narrowed = [
        each for each in records if (each["params"]["TILE_K"], each["params"]["CACHE_HINT_K"]) == (16, 2)
    ]
    assert len(narrowed) == len(records) - 1 > 0  # what selection gave before runs too
    (record,) = read_winners(folder / "variants.winners.jsonl")
    x = np.ones(1024, "float32")
    assert (
        kerngen.Registry(folder, backend="emulator").select("probe", x=x, y=x.copy()).variant.tunables
        == record.ranking[0].tunables
    )
