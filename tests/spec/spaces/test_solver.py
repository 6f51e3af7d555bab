"""On spaces that are small enough to go through, the solver gives what going through them gives."""

import json
import random
from fnmatch import fnmatchcase
from itertools import combinations

import pytest

import kerngen
from kerngen.spec.spaces import outcomes, space
from kerngen.spec.walk import Walk, allowed
from kerngen.sweep import cover

NUMBERS = ["a", "b", "c", "size", "other", "gain", "on", "dtype.size", "sum", "2", "3", "0"]
OPERATIONS = [
    *(f"(# {operator} #)" for operator in ("+", "-", "*", "*", "%", "//", "/", "and", "or")),
    *("min(#, #)", "max(#, #, #)", "max([#, #])", "ceil_div(#, #)", "round_up(#, #)", "(-#)", "abs(#)"),
    *("(# if # > # else #)", "[#, #][on]", "(# < #)"),
]
TESTS = [
    *(f"# {operator} #" for operator in ("<", "<=", ">", "==", "!=")),
    *("# <= # < #", "# in [#, 1, 2]", "mode == 'row' or # > #", "not on or # < #", "# >= # and # != #"),
    "dtype == float32 or algorithm == 'two' and # > 0",
]
GLOBS = [
    "*",
    "*_a2_*",
    "?probe_*_on",
    "*[!2]_c?_*",
    "*1*1*1*",
    "dprobe_row_two_size3*",
    "*_on*",
    "*[",
    "s*[]0-2]",
]


def filled(rng, pattern, depth):
    first, *rest = pattern.split("#")
    for text in rest:
        is_leaf = not depth or rng.random() < 0.3
        first += (rng.choice(NUMBERS) if is_leaf else filled(rng, rng.choice(OPERATIONS), depth - 1)) + text
    return first


def random_matrix(folder, rng):
    family = {
        "template": "t",
        "stem": "dtype.blas + 'probe'",
        "args": {"n": "int64", "size": "int8"},
        "kernels": {"run": {"block": 1, "grid": 1}},
        "axes": {"mode": ["row", "column"], "dtype": ["float32", "float64"]},
        "specialise": [{"size": [3, 1, 300], "other": [-1, 2, 2]}],
        "tunables": {
            "a": [2, 1, 12],
            "b": {"values": [0, 4], "default": 0},
            "c": [1, -3],
            "on": [True, False],
        },
        "derived": {"sum": "a + b * c"},
        "constraints": {f"rule {at}": filled(rng, rng.choice(TESTS), 2) for at in range(rng.randint(1, 3))},
        "algorithms": {"one": {"label": "", "derived": {"gain": 1}}, "two": {"tunables": {"gain": [0.5, 2]}}},
    }
    (folder / "variants.yaml").write_text(json.dumps({"families": {"probe": family}}))
    return kerngen.load(folder)


def may_pass(variant):
    """None where a constraint cannot be worked out."""
    try:
        return not variant.pruned_by
    except kerngen.MatrixError:
        return None


def pairs(variants):
    return {(each.algorithm, pair) for each in variants for pair in combinations(each.params.items(), 2)}


def with_refusals(matrix, seed):
    """Some variants are refused for some of their values, as selection does."""
    rng, met = random.Random(seed), []
    walk = matrix.walk(
        matrix.family("probe"), {"mode": "row", "dtype": "float64"}, {"a": [12], "on": [False]}
    )
    for variant in allowed(walk):
        met.append(variant)
        if rng.random() < 0.4:
            walk.rule_out(variant, rng.sample(["a", "b", "c", "on", "sum"], rng.randint(1, 4)))
    return met


@pytest.mark.filterwarnings("ignore::kerngen.KerngenWarning")
@pytest.mark.parametrize("seed", range(40))
def test_random_constraints(tmp_path, monkeypatch, seed):
    matrix = random_matrix(tmp_path, rng := random.Random(seed))
    verdicts = {each: may_pass(each) for each in Walk(matrix.family("probe"), matrix.renderer, {})}
    valid, glob = [each for each, passes in verdicts.items() if passes], rng.choice(GLOBS)
    is_sound = None not in verdicts.values()
    has_row = any(each.axes == {"mode": "row", "dtype": "float64"} for each in valid)
    met = with_refusals(matrix, seed) if is_sound and has_row else None

    monkeypatch.setattr(space, "FEW", 0)
    monkeypatch.setattr(cover, "_MAX_COMPARED_PAIRS", 0)
    monkeypatch.setattr(outcomes, "_MANY", rng.choice([2, 1024]))
    spaces = list(matrix.subset(None, {}).spaces())
    found = [variant for each in spaces for variant in each.promising()]
    assert [each for each in found if verdicts[each] is not None] == valid
    assert sum(each.count(10**6) for each in spaces) == len(found)
    if is_sound:
        assert matrix.variants(glob) == [each for each in valid if fnmatchcase(each.name, glob)]
        assert matrix.pruned(glob) == [v for v in verdicts if not verdicts[v] and fnmatchcase(v.name, glob)]
    if met:
        assert with_refusals(matrix, seed) == met
        chosen = cover.covering(matrix.subset(None, {}), "pairs")
        assert pairs(chosen) == pairs(valid)
        assert chosen == list(filter(set(chosen).__contains__, valid))
