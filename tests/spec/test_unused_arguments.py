"""An argument that a variant's flags leave unused may be left out of a call."""

import numpy as np
import pytest

import kerngen
from tests.support import edit, family, invoke

KEYS = """
tunables: {way: [table, sum]}
args:
  shift: int32
  table: {in: int32, shape: [1 if way == 'table' else 0]}
  y: {out: int32, shape: [1]}
"""
BODY = '{{ "y[0] = table[0];" if way == "table" else "y[0] = 1 + shift;" }}'
TABLE = np.array([7], "int32")


def test_each_variant_needs_only_its_own(tmp_path, backend):
    registry = kerngen.Registry(family(tmp_path, KEYS, BODY), backend=backend)
    for _ in range(2):
        assert registry.call("probe", table=TABLE) == [7]
        assert registry.call("probe", shift=2) == [3]
        assert registry["probe_sum"](shift=4, table=TABLE[:0]) == [5]
        with pytest.raises(kerngen.ArgumentError, match="needs the array 'table'"):
            registry["probe_table"](shift=2)
        with pytest.raises(kerngen.ArgumentError, match="needs the argument 'shift'"):
            registry["probe_sum"]()


@pytest.mark.parametrize(
    ("opening", "keys"),
    [
        ('#include "first.h"', ""),
        ("#define FIRST shi ## ft", ""),
        ("#define FIRST shift", ""),
        ("", "options: -DFIRST=shift"),
    ],
)
def test_a_scalar_that_a_macro_may_use_is_needed(tmp_path, opening, keys):
    (tmp_path / "first.h").write_text("#define FIRST shift")
    edit(family(tmp_path, KEYS + keys, "y[0] = FIRST;") / "probe.cu.j2", "{% call", f"{opening}\n{{% call")
    with pytest.raises(kerngen.ArgumentError, match="needs the argument 'shift'"):
        kerngen.Registry(tmp_path, backend="emulator").call("probe", table=TABLE)


def test_bincount_runs_from_a_bundle(tmp_path):
    run = invoke("build", "histogram_uint8_lanes", "--arch", "emulator", "-o", tmp_path / "a.zip")
    assert run.returncode == 0, run.stderr
    registry = kerngen.Registry(tmp_path / "a.zip", backend="emulator")
    assert kerngen.bincount(np.array([2, 0, 2], "uint8"), registry=registry).tolist() == [1, 0, 2]


def test_a_call_without_them_can_be_tuned(tmp_path, any_device):
    registry = kerngen.Registry(backend="emulator", winners=tmp_path / "winners.jsonl")
    matrix = kerngen.SparseMatrix(np.eye(40, dtype="float32"), "jds")
    assert {"places", "members", "bounds"}.isdisjoint(matrix.arguments)
    x = np.ones(40, "float32")
    for name, given in (
        ("spmv", {"alpha": 1, "x": x, "beta": 0, "y": x.copy(), **matrix.arguments}),
        ("histogram", {"x": np.arange(99, dtype="int32"), "bins": 50}),
    ):
        assert registry.tune(name, **given, jobs=1).winner == registry.select(name, **given).variant
