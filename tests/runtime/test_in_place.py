"""An output that may be its input."""

import numpy as np
import pytest

import kerngen
from tests.support import copied, family, sweep

KEYS = """
    tunables: {careful: [true, false]}
    args:
      x: {in: float32, shape: [2], strides: [x_step]}
      y: {out: float32, shape: [2], strides: [y_step], in_place: x}
    check: {reference: "reference.py:swap"}
"""
SWAP = """
    const float first = x[0];
    y[0] = x[x_step];
    y[y_step] = {{ "first" if careful else "x[0]" }};
"""


@pytest.fixture
def swap(tmp_path):
    (tmp_path / "reference.py").write_text("def swap(x): return x[::-1]")
    return family(tmp_path, KEYS, SWAP)


def test_only_the_very_same_view_goes_without_a_temporary(swap):
    kernel = kerngen.Registry(swap, backend="emulator")["probe_careful"]
    assert "__restrict__" not in kernel.variant.source
    for target, expected, is_copied in (
        (np.s_[:2], [1, 0, 2], False),
        (np.s_[1:], [0, 1, 0], True),
        (np.s_[::2], [1, 1, 0], True),
    ):
        data = np.arange(3, dtype="float32")
        assert bool(copied(kernel.bind(x=data[:2], y=data[target]))) == is_copied
        kernel(x=data[:2], y=data[target])
        assert data.tolist() == expected


def test_a_sweep_finds_a_kernel_that_is_wrong_only_in_place(swap, backend):
    results = sweep(swap, backend=backend)
    assert (results["probe_careful"].status, results["probe"].status) == ("passed", "failed")
    assert "in-place arrays" in results["probe"].detail


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("in_place: x", "in_place: z", "must name an 'in' array"),
        ("[x_step]", "[x_step], texture: true", "with no texture"),
        ("in_place: x", "in_place: x, zero: true", "would overwrite the input"),
        ("out: float32", "inout: float32", "only to an 'out' array"),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(tmp_path, old, new, message):
    with pytest.raises(kerngen.MatrixError, match=message):
        kerngen.load(family(tmp_path, KEYS.replace(old, new), SWAP))
