import gc
import pickle
from functools import partial

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import linalg

import kerngen
from tests.support import DTYPES, ROOT, normal, whole

FORMATS = ["csr", "ell", "coo", "jds", "jds_t", "dia", "panels", "csr64", "auto"]
REAL_MATRICES = sorted((ROOT.parent / "shared/matrices").glob("*.mtx.gz"))


@pytest.fixture(params=FORMATS)
def convert(request, builtins):
    return partial(kerngen.SparseMatrix, format=request.param, registry=builtins)


def thinned(m, n, dtype="float64"):
    return whole(m, n, dtype=dtype) * (normal(m, n, dtype="float32", seed=1) > 1)


def banded(n, offsets, dtype="float32"):
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n), dtype=dtype)


def scattered(lengths):
    rows = np.repeat(np.arange(len(lengths)), lengths)
    columns = np.random.default_rng(0).integers(len(lengths), size=rows.size)
    return sparse.coo_array((np.ones(rows.size, "float32"), (rows, columns)), shape=[len(lengths)] * 2)


def test_duplicate_and_unsorted_entries(convert):
    source = sparse.coo_array(([1, 2, 3, 4], ([1, 0, 1, 1], [0, 0, 1, 0])))
    assert (convert(source) @ np.ones(2)).tolist() == [2, 8]
    assert (source.data.tolist(), source.col.tolist()) == ([1, 2, 3, 4], [0, 0, 1, 0])

    source = sparse.csr_array((np.int8([100, 3, 100]), [1, 0, 1], [0, 3]))
    assert (convert(source) @ np.array([1.0, 10])).tolist() == [2003]
    assert (source.data.tolist(), source.indices.tolist()) == ([100, 3, 100], [1, 0, 1])


@pytest.mark.parametrize("shape", [(2, 2), (0, 3), (3, 0), (0, 0)])
def test_no_entries(convert, shape):
    matrix = convert(sparse.csr_array(shape))
    assert_array_equal(matrix @ np.full(shape[1], np.inf), np.zeros(shape[0]), strict=True)
    assert kerngen.spmv(matrix, np.ones(shape[1]), np.full(shape[0], 3.0), beta=2).tolist() == [6] * shape[0]
    assert matrix.to_scipy().shape == shape


def test_inf_reaches_a_row_through_its_entries_and_not_its_padding(convert):
    source = sparse.csr_array(([1, 1, 1, 2, 0.0, -0.0], [0, 1, 2, 1, 0, 2], [0, 3, 4, 4, 5, 6]))
    matrix = convert(source)
    assert_array_equal(matrix @ np.array([np.inf, 1, np.inf]), [np.inf, 2, 0, np.nan, np.nan])
    assert matrix.nnz == matrix.to_scipy().nnz == 6


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalars_views_and_the_way_back(convert, dtype):
    dense, x, y = thinned(37, 50, dtype), whole(100, dtype=dtype)[::-2], whole(37, dtype=dtype)
    matrix, expected = convert(dense), 2 * dense @ x - 3 * y
    assert kerngen.spmv(matrix, x, y, alpha=2, beta=-3) is y
    assert_array_equal(y, expected)
    assert_array_equal(kerngen.spmv(matrix, x * np.nan, y, alpha=0, beta=1), expected)
    assert_array_equal(kerngen.spmv(matrix, x, y * np.nan), dense @ x)
    assert_array_equal(matrix.to_scipy().toarray(), dense, strict=True)


def test_y_may_be_x(convert):
    dense, x = thinned(300, 300), whole(300, dtype="float64")
    expected = dense @ x + x
    assert_array_equal(kerngen.spmv(convert(dense), x, x, beta=1), expected)


def test_matrices_of_one_layout_do_not_share_their_values(convert):
    assert [(convert(np.eye(3) * scale) @ np.ones(3))[0] for scale in (1, 2, 3)] == [1, 2, 3]


@pytest.mark.skipif(not REAL_MATRICES, reason="needs SuiteSparse matrices in ../shared/matrices")
def test_real_matrices(convert):
    for file in REAL_MATRICES:
        matrix, source = convert(file), sparse.csr_array(scipy.io.mmread(file))
        x = normal(source.shape[1], dtype=matrix.dtype)
        assert (abs(matrix @ x - source @ x) <= 1e-14 * (abs(source) @ abs(x))).all(), file.name
        assert (matrix.to_scipy() != source).nnz == 0


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_scipy_class_is_copied(format, kind):
    dense = thinned(6, 8).astype("int16")
    source = getattr(sparse, f"{format}_{kind}")(dense)
    matrix = kerngen.SparseMatrix(source)
    source *= 2
    assert_array_equal(matrix.to_scipy().toarray(), dense.astype(float), strict=True)


def test_the_other_products_and_a_pickle(builtins):
    dense = thinned(5, 7, "complex128")
    matrix, right, left = kerngen.SparseMatrix(dense, registry=builtins), *whole(2, 7, 5, dtype="complex128")
    assert_array_equal(matrix @ right, dense @ right)
    assert_array_equal(left @ matrix, left @ dense)
    assert_array_equal(matrix.H @ left[0], dense.conj().T @ left[0])
    copy = pickle.loads(pickle.dumps(kerngen.SparseMatrix(dense, "jds_t")))
    assert_array_equal(kerngen.spmv(copy, right[:, 0], registry=builtins), dense @ right[:, 0])


def test_scipys_solvers_take_it(builtins):
    source = banded(30, [-1, 0, 1], "float64") + 3 * sparse.eye_array(30)
    matrix, b = kerngen.SparseMatrix(source, registry=builtins), normal(30, dtype="float64")
    for solver in linalg.cg, linalg.gmres, linalg.bicg, linalg.minres, linalg.lsqr:
        assert_allclose(source @ solver(matrix, b)[0], b, atol=1e-3)
    assert_allclose(linalg.eigsh(matrix, 2)[0], np.linalg.eigvalsh(source.toarray())[-2:])


@pytest.mark.parametrize(
    ("own", "other"), [("float32", "float64"), ("complex64", "float32"), ("float64", "complex64")]
)
def test_as_an_operator_it_widens_as_scipy_does(builtins, own, other):
    dense, x = thinned(9, 9, own), whole(9, dtype=other)
    operator = linalg.aslinearoperator(kerngen.SparseMatrix(dense, registry=builtins))
    assert_array_equal(operator @ x, dense @ x, strict=True)
    assert_array_equal(operator.H @ x, dense.conj().T @ x, strict=True)


@pytest.mark.parametrize(
    ("format", "damage"),
    [
        ("dia", lambda a: setattr(a, "offsets", a.offsets[:1])),
        ("coo", lambda a: setattr(a, "data", a.data[:2])),
        ("lil", lambda a: a.data[2].extend([1.0] * 100_000)),
        ("lil", lambda a: a.rows[0].append(1)),
        ("lil", lambda a: a.rows[0].__setitem__(1, 2**40)),
    ],
)
def test_arrays_that_disagree_are_refused(format, damage):
    damage(source := sparse.coo_array(np.ones((3, 3))).asformat(format))
    with pytest.raises(kerngen.ArgumentError, match="arrays that disagree"):
        kerngen.SparseMatrix(source)


@pytest.mark.parametrize(
    ("make", "format", "reason"),
    [
        (lambda: banded(5000, [-70, -1, 0, 1, 70]), "dia", "few diagonals"),
        (lambda: scattered(np.full(40_000, 12)), "ell", "much alike"),
        (lambda: scattered(np.full(300, 50)), "csr", "too few rows"),
        (lambda: scattered(np.r_[5000, np.ones(9999, int)]), "csr", "uneven"),
        (lambda: scattered(np.full(300_000, 30)), "panels", "scattered"),
        (lambda: sparse.coo_array(([1.0, 1], ([0, 10**5], [2**31 - 2, 0]))), "csr", "uneven"),
    ],
)
def test_auto_says_why_and_stays_within_twice_csr(make, format, reason):
    matrix, plain = kerngen.SparseMatrix(source := make()), kerngen.SparseMatrix(source, "csr")
    assert matrix.format == format
    assert reason in matrix.reason
    assert matrix.nbytes <= 2 * plain.nbytes
    assert (matrix.to_scipy() != plain.to_scipy()).nnz == 0


@pytest.mark.parametrize("format", ["ell", "dia"])
def test_too_much_padding_is_refused(format):
    with pytest.raises(kerngen.ArgumentError, match=f"{format} would pad 1,000,000 rows.*format='csr'"):
        kerngen.SparseMatrix(scattered(np.r_[10**6, np.ones(10**6 - 1, int)]), format)


@pytest.mark.parametrize("wrong", [-1, 3, 2**31 - 1])
@pytest.mark.parametrize(
    ("format", "array"),
    [("csr", "indices"), ("csc", "indices"), ("bsr", "indices"), ("coo", "row"), ("csr", "indptr")],
)
def test_an_index_out_of_range_is_refused(format, array, wrong):
    source = sparse.coo_array(np.eye(3)).asformat(format)
    getattr(source, array)[1] = wrong
    with pytest.raises(kerngen.ArgumentError, match="out of range"):
        kerngen.SparseMatrix(source)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a @ np.ones(2), r"so x must have \(3,\), not \(2,\)"),
        (lambda a: a @ np.ones(3, "float32"), "A is float64, but x is float32"),
        (lambda a: np.ones(3) @ a, r"cannot multiply A of shape \(2, 3\)"),
        (lambda a: a @ [1, 2, 3], "x must be a NumPy or device array"),
        (lambda a: kerngen.spmv(a, np.ones(3), np.ones(3)), r"so y must have \(2,\)"),
        (lambda a: kerngen.spmv(a, np.ones(3), beta=1), "needs a y"),
        (lambda a: kerngen.spmv(a.to_scipy(), np.ones(3)), "must be a kerngen.SparseMatrix"),
        (lambda a: kerngen.spmv(a, np.ones(3), variant="dspmv_ell_thread"), "this call needs csr"),
        (lambda a: kerngen.SparseMatrix(a, "jdst"), "jds_t"),
        (lambda a: kerngen.SparseMatrix(a, dtype=int), "cannot be int64"),
        (lambda a: kerngen.SparseMatrix(np.eye(2) * 1j, dtype="float32"), "imaginary"),
        (lambda a: kerngen.SparseMatrix(np.ones(3)), "two axes"),
        (lambda a: kerngen.SparseMatrix(sparse.coo_array((2, 2**31)), "csr"), "under 2,147,483,648.*csr64"),
        (lambda a: kerngen.SparseMatrix(sparse.coo_array((2**45, 2))), "half of this machine's memory"),
        (lambda a: kerngen.SparseMatrix({}), "not dict"),
    ],
)
def test_mistakes_are_refused(builtins, call, message):
    with pytest.raises(kerngen.KerngenError, match=message):
        call(kerngen.SparseMatrix(np.ones((2, 3)), "csr", registry=builtins))


@pytest.mark.gpu
@pytest.mark.parametrize("format", ["csr", "coo", "jds", "jds_t", "panels"])
def test_a_large_uneven_product_is_right_and_repeatable(torch, format):
    source = scattered(np.random.default_rng(0).zipf(2, 500_000).clip(max=50_000) - 1).tocsr()
    matrix, x = kerngen.SparseMatrix(source, format), normal(500_000, dtype="float32")
    first = matrix @ (on_device := torch.as_tensor(x).cuda())
    assert (abs(first.cpu().numpy() - source @ x.astype(float)) <= 2.0**-19 * (source @ abs(x))).all()
    assert all(torch.equal(matrix @ on_device, first) for _ in range(10))


@pytest.mark.gpu
def test_it_stays_on_the_device_until_it_is_dropped_and_its_work_is_done(torch):
    matrix, x = kerngen.SparseMatrix(banded(10**6, [0, 5]), "csr"), torch.ones(10**6, device="cuda")
    matrix @ x
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # which an upload would spoil
        y = matrix @ x
    x.fill_(2)
    graph.replay()
    assert y.sum().item() == 4 * 10**6 - 10

    from cuda.bindings import driver

    address = matrix.arguments["values"].address_in(kerngen.Registry().target.backend.context(None))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        z = matrix @ x
        del matrix
        gc.collect()
        assert driver.cuMemGetAddressRange(address)[0] != driver.CUresult.CUDA_SUCCESS
        assert torch.equal(z, y)


@pytest.mark.gpu
def test_a_matrix_can_be_tuned_for(tmp_path):
    registry, matrix = (
        kerngen.Registry(winners=tmp_path / "w.jsonl"),
        kerngen.SparseMatrix(thinned(200, 300), "csr"),
    )
    given = {"alpha": 1, "x": np.ones(300), "beta": 0, "y": np.ones(200), **matrix.arguments}
    winner = registry.tune("spmv", **given, jobs=2).winner
    assert registry.select("spmv", **given).variant == winner


def test_auto_takes_64_bit_indices_where_it_must():
    matrix = kerngen.SparseMatrix(sparse.coo_array(([1.0, 2], ([0, 99], [2**33, 0]))))
    assert (matrix.format, matrix.to_scipy().indices.tolist()) == ("csr64", [2**33, 0])
