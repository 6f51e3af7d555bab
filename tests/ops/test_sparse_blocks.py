"""A sparse matrix times a block of vectors."""

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

import kerngen
from kerngen.runtime.records.recorder import Recorder
from tests.ops.test_sparse import FORMATS, REAL_MATRICES, banded, scattered, thinned
from tests.support import invoke, normal, whole

LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x[::-1], 2, 0), 3, 1)[::-2, ::3],
    "misaligned": lambda x: np.pad(x, [(0, 0), (1, 3)])[:, 1:-3],
}


@pytest.fixture
def registry(backend):
    """One with no records yet."""
    return kerngen.Registry(backend=backend)


@pytest.fixture
def steps(monkeypatch):
    """The variant and kernels of each step that is recorded."""
    noted, add = [], Recorder._add

    def note(recorder, variant, plan, call):
        noted.append((variant, [each.entry.name for each in plan.launches]))
        return add(recorder, variant, plan, call)

    monkeypatch.setattr(Recorder, "_add", note)
    return noted


def families(steps):
    return [variant.family for variant, _ in steps]


def with_whole_values(pattern):
    matrix = sparse.csr_array(pattern)
    matrix.data[:] = whole(matrix.nnz, dtype="float32")
    return matrix


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_each_format_takes_one_step(registry, steps, format):
    source = with_whole_values(scattered(np.r_[0, 0, 300, np.arange(297) % 4]))
    x = whole(300, 5, dtype="float32")
    assert_array_equal(kerngen.SparseMatrix(source, format, registry=registry) @ x, source @ x, strict=True)
    assert families(steps) == ["spmm"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("algorithm", ["rows", "balanced"])
def test_any_layout_and_number_of_columns(builtins, algorithm, layout):
    dense = thinned(23, 40, "float32")
    matrix = kerngen.SparseMatrix(dense, "csr", registry=builtins)
    for k in 0, 1, 2, 5, 32, 1000:
        x = LAYOUTS[layout](whole(40, k, dtype="float32"))
        assert_array_equal(kerngen.spmv(matrix, x, variant={"algorithm": algorithm}), dense @ x, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("format", ["csr", "panels"])
def test_a_new_result_is_in_the_order_of_x(builtins, format, order):
    dense = thinned(9, 9, "float32")
    matrix = kerngen.SparseMatrix(dense, format, registry=builtins)
    right, left = (np.array(whole(*shape, dtype="float32"), order=order) for shape in [(9, 3), (3, 9)])
    pairs = (matrix @ right, dense @ right), (kerngen.spmv(matrix, right), dense @ right)
    for result, expected in *pairs, (left @ matrix, left @ dense):
        assert_array_equal(result, expected)
        assert result.flags[order]


@pytest.mark.parametrize(
    ("format", "dtype"),
    [("dia", "float32"), ("ell", "complex64"), ("coo", "float64"), ("panels", "complex128")],
)
def test_scalars_and_a_given_y(builtins, format, dtype):
    dense, x = thinned(30, 30, dtype), whole(30, 6, dtype=dtype)
    matrix = kerngen.SparseMatrix(dense, format, registry=builtins)
    for layout in LAYOUTS.values():
        y = layout(whole(30, 6, dtype=dtype, seed=1))
        expected = 2 * dense @ x - 3 * y
        assert kerngen.spmv(matrix, x, y, alpha=2, beta=-3) is y
        assert_array_equal(y, expected)
    assert_array_equal(kerngen.spmv(matrix, x * np.nan, y, alpha=0, beta=1), expected)
    assert_array_equal(kerngen.spmv(matrix, x, y * np.nan), dense @ x)
    expected = dense @ x + x
    assert_array_equal(kerngen.spmv(matrix, x, x, beta=1), expected)


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_inf_reaches_a_result_through_its_entries_and_its_column_alone(builtins, format):
    source = sparse.csr_array(([1, 1, 1, 2, 0.0, -0.0], [0, 1, 2, 1, 0, 2], [0, 3, 4, 4, 5, 6]))
    x = np.array([[np.inf, 1, np.nan], [1, 1, 1], [np.inf, 1, 1]])
    expected = [[np.inf, 3, np.nan], [2, 2, 2], [0, 0, 0], [np.nan, 0, np.nan], [np.nan, 0, 0]]
    assert_array_equal(kerngen.SparseMatrix(source, format, registry=builtins) @ x, expected)


@pytest.mark.parametrize("shape", [(2, 2), (0, 3), (3, 0), (0, 0)])
@pytest.mark.parametrize("format", ["csr", "dia", "coo", "panels"])
def test_no_entries(builtins, format, shape):
    matrix = kerngen.SparseMatrix(sparse.csr_array(shape), format, registry=builtins)
    assert_array_equal(matrix @ np.full((shape[1], 3), np.inf), np.zeros((shape[0], 3)), strict=True)


@pytest.mark.parametrize(
    ("kind", "k", "order", "chosen", "kernels"),
    [
        ("stencil", 32, "C", "dia_rows_depth5_vector", "product"),
        ("stencil", 5, "C", "dia_rows_depth5_single", "product"),
        ("stencil", 32, "F", "dia_rows_depth5_spread", "product"),
        ("even", 5, "F", "ell_rows_depth5_vector", "pack product unpack"),
        ("even", 2, "F", "ell_rows_depth5_single", "pack product unpack"),
        ("uneven", 8, "C", "csr_balanced_vector", "product mend"),
        ("uneven", 2, "F", "csr_balanced_single", "pack product mend unpack"),
    ],
)
def test_a_large_block_is_copied_only_where_that_pays(steps, kind, k, order, chosen, kernels):
    """Thresholds go by the number of multiprocessors, of which the emulator has few."""
    patterns = {
        "stencil": banded(4000, [-60, -1, 0, 1, 60]),
        "even": scattered(np.full(4000, 5)),
        "uneven": scattered(np.r_[900, np.arange(3999) % 9]),
    }
    source, x = with_whole_values(patterns[kind]), np.array(whole(4000, k, dtype="float32"), order=order)
    matrix = kerngen.SparseMatrix(source, registry=kerngen.Registry(backend="emulator"))
    assert_array_equal(matrix @ x, source @ x)
    assert [(variant.name, names) for variant, names in steps] == [(f"sspmm_{chosen}", kernels.split())]


def test_huge_rows_are_shared_out_and_summed_accurately(registry, steps):
    """All terms are positive, so that a sequential sum would be off by far more."""
    lengths = np.r_[3, 100_000, np.zeros(3000, int), 70_001, 1]
    columns = np.concatenate([np.arange(length) for length in lengths])
    source = sparse.csr_array((np.full(columns.size, 0.1, "float32"), columns, np.r_[0, lengths.cumsum()]))
    x = 1 + abs(normal(100_000, 4, dtype="float32"))
    exact = source.astype(float) @ x
    assert (abs(kerngen.SparseMatrix(source, registry=registry) @ x - exact) <= 2.0**-22 * exact).all()
    assert [names for _, names in steps] == [["product", "fold", "mend"]]


def test_more_columns_than_one_axis_of_a_grid_holds(builtins):
    dense, x = whole(3, 3, dtype="float32"), whole(2**20 + 40, 3, dtype="float32")
    assert_array_equal(x @ kerngen.SparseMatrix(dense, "dia", registry=builtins), x @ dense)


def test_the_number_of_columns_causes_few_compiles(registry, steps):
    matrix = kerngen.SparseMatrix(banded(20, [-3, -1, 0, 1, 3]), registry=registry)
    for k in range(2, 70):
        assert (matrix @ np.ones((20, k), "float32"))[10].tolist() == [5] * k
    assert len({variant.name for variant, _ in steps}) == 3


@pytest.mark.parametrize(
    ("format", "k", "expected"), [("csr", 1, ["spmv"]), ("panels", 4, ["spmv"] * 4), ("panels", 5, ["spmm"])]
)
def test_spmv_keeps_the_blocks_that_suit_it(registry, steps, format, k, expected):
    dense, x = thinned(9, 9, "float32"), whole(k, 9, dtype="float32").T
    assert_array_equal(kerngen.SparseMatrix(dense, format, registry=registry) @ x, dense @ x)
    assert families(steps) == expected


@pytest.mark.parametrize("kind", ["matrix file", "bundle"])
def test_a_registry_with_only_spmv_takes_each_column_in_turn(backend, builtins, tmp_path, steps, kind):
    if kind == "bundle":
        arch = "emulator" if backend == "emulator" else f"sm_{builtins.device.capability}"
        assert not invoke(
            "build", "dspmv_ell_thread", "--arch", arch, "-o", path := tmp_path / "a.zip"
        ).returncode
    else:
        (path := tmp_path / "variants.yaml").write_text("families: {spmv: {extends: spmv}}")
    dense, x, y = thinned(7, 9), whole(9, 3, dtype="float64"), whole(7, 3, dtype="float64")
    matrix, expected = (
        kerngen.SparseMatrix(dense, "ell", registry=kerngen.Registry(path, backend=backend)),
        dense @ x,
    )
    assert_array_equal(matrix @ x, expected)
    expected = 2 * expected - y
    assert_array_equal(kerngen.spmv(matrix, x, y, alpha=2, beta=-1), expected)
    assert families(steps) == ["spmv"] * 6


@pytest.mark.skipif(not REAL_MATRICES, reason="needs SuiteSparse matrices in ../shared/matrices")
@pytest.mark.parametrize("format", ["auto", "jds_t", "panels"])
def test_real_matrices(builtins, format):
    for file in REAL_MATRICES:
        matrix = kerngen.SparseMatrix(file, format, registry=builtins)
        source = sparse.csr_array(scipy.io.mmread(file))
        x = normal(source.shape[1], 3, dtype=matrix.dtype)
        assert (abs(matrix @ x - source @ x) <= 1e-14 * (abs(source) @ abs(x))).all(), file.name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones((2, 4))}, r"so x must have \(3, 4\), not \(2, 4\)"),
        ({"x": np.ones((3, 4, 1))}, r"so x must have \(3,\), not \(3, 4, 1\)"),
        ({"y": np.ones((2, 5))}, r"so y must have \(2, 4\), not \(2, 5\)"),
        ({"y": np.ones(2)}, r"so y must have \(2, 4\), not \(2,\)"),
        ({"variant": "dspmv_csr_thread"}, "is a spmv variant, not a spmm one"),
        ({"variant": "dspmm_coo_balanced_single"}, "this call needs csr"),
    ],
)
def test_mistakes_are_refused(builtins, arguments, message):
    matrix = kerngen.SparseMatrix(np.ones((2, 3)), "csr", registry=builtins)
    with pytest.raises(kerngen.KerngenError, match=message):
        kerngen.spmv(matrix, **{"x": np.ones((3, 4))} | arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("format", ["csr", "coo", "jds", "jds_t", "panels", "csr64"])
def test_a_large_uneven_product_is_right_repeatable_and_can_be_captured(torch, format):
    source = scattered(np.random.default_rng(0).zipf(2, 300_000).clip(max=50_000) - 1).tocsr()
    matrix = kerngen.SparseMatrix(source, format)
    for k, order in (5, "C"), (32, "C"), (33, "F"):
        x = np.array(normal(300_000, k, dtype="float32"), order=order)
        first = matrix @ (on_device := torch.as_tensor(x).cuda())
        assert (abs(first.cpu().numpy() - source @ x.astype(float)) <= 2.0**-19 * (source @ abs(x))).all()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = matrix @ on_device
        for _ in range(5):
            y.zero_()
            graph.replay()
            assert torch.equal(y, first)


@pytest.mark.gpu
@pytest.mark.parametrize("is_column_major", [False, True])
@pytest.mark.parametrize("algorithm", ["rows", "balanced"])
def test_blocks_of_over_2_to_the_31_elements(much_memory, torch, algorithm, is_column_major):
    n, k = 2**21 + 3, 1024
    matrix = kerngen.SparseMatrix(banded(n, [0, 1]), "csr")
    x = torch.ones((k, n) if is_column_major else (n, k), device="cuda")
    x = x.T if is_column_major else x
    x[-1, -1] = 5
    y = kerngen.spmv(matrix, x, variant={"algorithm": algorithm})
    assert y[-2:, -2:].tolist() == [[2, 6], [1, 5]]
    assert y[:-2].min() == y[:-2].max() == 2
