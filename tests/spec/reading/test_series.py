"""Dots in a list of values."""

import time

import numpy as np
import pytest

import kerngen
from kerngen.cli.options import open_matrix
from tests.support import family

STEPS, DOUBLINGS = list(range(16, 257, 16)), [16, 32, 64, 128, 256]


def values(folder, text, **overrides):
    matrix = kerngen.load(
        family(folder, f"args: {{n: int64}}\ntunables:\n  a: {text}", ""), overrides=overrides
    )
    return list(matrix.family("probe").flags["a"].values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (f"[16, 32, 48{dots}256]", STEPS)
            for dots in (", ... ", ", ..., ", ",...,", "...", " .. ", ", … ")
        ),
        *((f"16, 32, 64{dots}256", DOUBLINGS) for dots in (", ... ", ", …, ", ", . . . , ")),
        ("{values: [16, 32, 64, ... 256], default: 128}", DOUBLINGS),
        ("\n  - 16\n  - 32\n  - 64\n  - ...\n  - 256", DOUBLINGS),
        ("[16, 32, ... 96]", STEPS[:6]),
        ("[256, 128, ... 16]", DOUBLINGS[::-1]),
        ("[16, 32, ..., 128, 256]", DOUBLINGS),
        ("[16, 32, ..., 240, 256]", STEPS),
        ("[0, 1, 2, 4, ... 16, 32, 48, ... 80, 1000]", [0, 1, 2, 4, 8, 16, 32, 48, 64, 80, 1000]),
        ("[-2, -1, ... 2]", [-2, -1, 0, 1, 2]),
        ("[0.1, 0.2, ... 0.5]", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("[1e-3, 1e-2, 1e-1, ... 1e1]", [0.001, 0.01, 0.1, 1.0, 10.0]),
        ("[1, 2, ... 3]", [1, 2, 3]),
        ("[a, '...', ../b]", ["a", "...", "../b"]),
    ],
)
def test_dots_stand_for_values(tmp_path, text, expected):
    assert repr(values(tmp_path, text)) == repr(expected)


@pytest.mark.parametrize("text", ["[16, 32, ... 256]", "16, 32, ... 256"])
def test_where_both_fit_it_takes_steps_and_says_so_every_time(tmp_path, text):
    advice = r"yaml:8: 'a' goes in steps of 16.*16, 32, 48, \.\.\. 256 or 16, 32, 64, \.\.\. 256"
    for _ in range(2):
        with pytest.warns(kerngen.KerngenWarning, match=advice):
            assert values(tmp_path, text) == STEPS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "two or three numbers") for text in ("[16, ... 256]", "[1, 2, ...]", "[a, b, ... z]")),
        ("[1, 2, ..., ..., 9]", "two or three numbers"),
        ("[1, 2, ... 1e999]", "two or three numbers"),
        *((text, "no common step or ratio") for text in ("[1, 2, 5, ... 50]", "[2, 2, ... 2]")),
        *((f"[16, 32, ... {end}]", f"never comes to {end} ") for end in (250, 8, 32)),
        ("[9, 6, 4, ... 0]", "never comes to 0 "),
        ("[1, 2, 3, ... 1000000000000]", "limit of 50,000"),
        ("&a [1, 2, 3, ... 30000]\n  b: *a", "limit of 50,000"),
    ],
)
def test_dots_that_stand_for_nothing_are_refused(tmp_path, text, message):
    start = time.process_time()
    with pytest.raises(kerngen.MatrixError, match=message):
        values(tmp_path, text)
    assert time.process_time() - start < 5


def test_every_list_of_values_takes_them(tmp_path):
    (tmp_path / "own.yaml").write_text("tunables: {c: [0, 2, ... 6]}")
    keys = """
        args: {n: int64}
        axes: {a: [0, 1, ... 3]}
        specialise: [{rows: [1, 3, ... 7], columns: [1, 2, 4, ... 8]}]
        algorithms: {one: {tunables: {b: [0, 1, ... 4]}}, two: own.yaml}
        prefers: [{use: {c: [6, 4, ... 0]}}]"""
    matrix = kerngen.load(family(tmp_path, keys, ""))
    assert len(matrix.variants()) == 4 * 4 * (5 + 4)
    assert matrix.family("probe").prefers[0].use == {"c": (6, 4, 2, 0)}


def test_overrides_take_them(tmp_path):
    for given in [16, 32, 64, ..., 256], [np.int32(16), 32, 64, "...", 256], "16, 32, 64, … 256":
        assert values(tmp_path, "1", a=given) == DOUBLINGS
    for text in "16,32,48,...256", "[16, 32, 48, ..., 256]", "16,32,48…256":
        assert open_matrix(tmp_path, [f"a={text}"]).overrides == {"a": STEPS}
    with pytest.warns(kerngen.KerngenWarning, match="a goes in steps of 16"):
        assert open_matrix(tmp_path, ["a=16,32,...256"]).overrides == {"a": STEPS}
    with pytest.raises(kerngen.VariantError, match="a never comes to 250"):
        open_matrix(tmp_path, ["a=16,32,...250"])
