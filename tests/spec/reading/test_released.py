"""The released variants.yaml, which users have copied, goes on working with today's templates."""

import re
import shutil

import numpy as np
import pytest

import kerngen
from kerngen.spec.reading.migration import MOVED_FUNCTIONS
from tests.support import ROOT, edit, family, sweep, whole

RELEASED = ROOT / "tests/samples/variants-1.yaml"


@pytest.fixture
def copied(tmp_path):
    shutil.copy(RELEASED, tmp_path / "variants.yaml")
    return tmp_path


def test_each_of_its_variants_is_still_a_built_in_one_by_name(copied):
    builtins, released = kerngen.load(), kerngen.load(copied).variants()
    assert len(released) == 2914
    assert [each.name for each in released if builtins[each.name].params != each.params] == []


def test_each_of_its_algorithms_still_renders(copied):
    last = {(each.family, each.algorithm.name): each for each in kerngen.load(copied).variants()}
    assert [each.name for each in last.values() if "__global__" not in each.source] == []


def test_it_runs(copied, backend):
    registry = kerngen.Registry(copied, backend=backend)
    a, b = whole(50, 70), whole(70, 9)
    for variant in None, {"algorithm": "sliced"}:
        assert (kerngen.gemm(a, b, registry=registry, variant=variant) == a @ b).all()


def test_its_tensor_core_algorithms_are_migrated_and_keep_their_edits(copied):
    edit(copied / "variants.yaml", "segment: 128 # panels", "segment: 100")
    registry, builtins = kerngen.Registry(copied, backend="emulator"), kerngen.load()
    implicit = "conv2d_float32_implicit_h3_w3_width16_bundle32_slide"
    for name in "cgemm_nn_split", "ssymm_ru_split_height64", implicit:
        stored, current = registry.matrix[name], builtins[name]
        assert stored.algorithm.arrays.keys() == current.algorithm.arrays.keys()
        assert stored.interface.entries.keys() == current.interface.entries.keys()
        assert ("SEGMENT = 100;" in stored.source) == (name != implicit)

    a, b = whole(50, 70, dtype="float32"), whole(70, 9, dtype="float32")
    a[:, 0], b[0] = 2.0**60, 0
    assert (kerngen.gemm(a, b, registry=registry, variant="sgemm_nn_split_height64_width64") == a @ b).all()


def test_operations_leave_out_the_arguments_that_it_does_not_use(copied, backend):
    registry, a = kerngen.Registry(copied, backend=backend), whole(9, 7, dtype="float32")
    assert kerngen.bincount(np.array([2, 0, 2], "int32"), registry=registry).tolist() == [1, 0, 2]
    assert (kerngen.SparseMatrix(a, "ell", registry=registry) @ a[0] == a @ a[0]).all()


def test_each_function_that_it_checks_with_has_a_new_place():
    named = set(re.findall(r"(?:reference|inputs): '?([\w.]+:\w+)", RELEASED.read_text()))
    assert named == MOVED_FUNCTIONS.keys()
    for file, name in (each.split(":") for each in MOVED_FUNCTIONS.values()):
        assert f"\ndef {name}(" in (ROOT / "templates" / file).read_text()


@pytest.mark.parametrize(
    "name",
    [
        "sgemm_nn_tile16_hw",
        "ssymm_lu_tile16_hw",
        "sdot_tree_threads128_unit",
        "scan_int32_rows_lanes8",
        "histogram_float32_edges_global",
        "extremes_int8",
        "linspace_float32",
        "sspmv_csr_thread",
        "conv2d_float32_direct_threads128",
        "conv2d_float64_im2col",
        "conv2d_float32_implicit_h1_w1_width16_bundle3",
        "im2col_float32_threads128",
    ],
)
def test_a_variant_of_each_family_passes_its_check(copied, name):
    (copied / "gemm").mkdir()
    (copied / "gemm/reference.py").write_text("raise ValueError('this file is for something else')")
    assert sweep(copied, name, sanitize=False)[name].status == "passed"


def test_names_that_have_gained_a_meaning_are_still_a_familys_to_take(tmp_path):
    keys = """
        tunables: {float16: [true], precision: [bfloat16, tf32]}
        derived: {ceil_log2: 3 if float16 else 4}
        args: {y: {out: int32, shape: []}}
    """
    family(tmp_path, keys, "*y = {{ ceil_log2 }};  // {{ precision }}")
    assert "*y = 3;  // bfloat16" in next(iter(kerngen.load(tmp_path))).source
