from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_array_equal

import kerngen
from kerngen.backends.emulator.backend import Emulator
from tests.support import normal, whole

ALGORITHMS = ["lookback", "rows", "columns", "segments", "kogge_stone", "brent_kung"]
UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


@pytest.fixture
def scan(builtins):
    return partial(kerngen.scan, registry=builtins)


@pytest.fixture(params=ALGORITHMS)
def each_scan(request, scan):
    return partial(scan, variant={"algorithm": request.param})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [3, 4, 8, 9]),
        ({"exclusive": True}, [0, 3, 4, 8]),
        ({"reverse": True}, [9, 6, 5, 1]),
        ({"exclusive": True, "reverse": True}, [6, 5, 1, 0]),
        ({"op": "min", "exclusive": True}, [2**31 - 1, 3, 1, 1]),
        ({"op": "max", "exclusive": True, "reverse": True}, [4, 4, 1, -(2**31)]),
    ],
)
def test_what_the_options_mean(scan, options, expected):
    assert_array_equal(scan(np.int32([3, 1, 4, 1]), **options), np.int32(expected), strict=True)


@pytest.mark.parametrize("op", UFUNCS)
def test_nan_and_inf_spread_as_in_numpy(each_scan, op):
    x = whole(3, 9000, dtype="float32")
    x[0, 8500], x[1, 3], x[1, 8300], x[2, 0] = np.nan, np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_array_equal(each_scan(x, op=op), UFUNCS[op].accumulate(x, axis=1), strict=True)


def test_integers_wrap_and_zero_keeps_its_sign(scan):
    assert scan(np.int64([2**63 - 1, 1])).tolist() == [2**63 - 1, -(2**63)]
    assert np.signbit(scan(np.float32([-0.0, -0.0]))).all()
    assert not np.signbit(scan(np.float32([-1, -1]), exclusive=True)[0])


@pytest.mark.parametrize(("algorithm", "n"), [("lookback", 300 * 2048 + 1), ("brent_kung", 512 * 513 + 1)])
def test_totals_of_totals(scan, algorithm, n):
    x, pins = np.arange(n), {"algorithm": algorithm} | ({"loads": 4} if algorithm == "lookback" else {})
    assert_array_equal(scan(x, reverse=True, variant=pins), np.cumsum(x[::-1])[::-1])


@pytest.mark.parametrize("columns", [2, 9, 70])
@pytest.mark.parametrize("reverse", [False, True])
def test_few_long_columns_are_cut_into_many_segments(backend, columns, reverse):
    registry = kerngen.Registry(backend="emulator:sm_90x132" if backend == "emulator" else backend)
    x, order = (
        whole(200_000 // columns + 1, columns, dtype="float64"),
        slice(None, None, -1 if reverse else 1),
    )
    expected, pins = np.cumsum(x[order], 0)[order], {"algorithm": "segments"}
    assert_array_equal(
        kerngen.scan(x, axis=0, reverse=reverse, out=x, variant=pins, registry=registry), expected
    )


def test_rounding_errors_do_not_grow_with_the_length(each_scan):
    x = np.full(200_000, 0.1, "float32")
    np.testing.assert_allclose(each_scan(x), np.cumsum(x, dtype=float), rtol=2.0**-20)


@st.composite
def views(draw, shape):
    """Of a larger array with its axes in any order, with steps and reversals."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    base = whole(*(abs(steps[at]) * shape[at] for at in order), dtype="float64")
    return base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


@settings(max_examples=150)
@given(shape=array_shapes(max_dims=5, min_side=0, max_side=5), data=st.data())
def test_any_axis_of_any_view(builtins, shape, data):
    x, axis = data.draw(views(shape)), data.draw(st.integers(-len(shape), len(shape) - 1))
    out, expected = data.draw(st.one_of(st.none(), st.just(x), views(shape))), np.cumsum(x, axis)
    result = kerngen.scan(x, axis=axis, out=out, registry=builtins)
    assert out is None or result is out
    assert_array_equal(result, expected, strict=True)


def test_a_host_view_that_needs_a_copy_is_also_uploaded(monkeypatch):
    monkeypatch.setattr(Emulator, "reads_host_memory", False)
    x = whole(3, 3, 3, 3, dtype="float64")[::2, ::2, ::2, ::2]
    assert_array_equal(kerngen.scan(x, registry=kerngen.Registry(backend="emulator")), x.cumsum(-1))


def test_in_place_and_with_overlap(each_scan):
    for shift in 0, 1, 0, -1:  # the later calls find a shortcut for their layouts
        x = whole(9002, dtype="float32")
        expected = np.cumsum(x[1:-1])
        assert_array_equal(each_scan(x[1:-1], out=x[1 + shift : 9001 + shift]), expected)
    square = whole(9, 9, dtype="float32")
    expected = np.cumsum(square, 1)
    assert_array_equal(each_scan(square, out=square.T), expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("shape", [(1, 2**20, 1), (256, 4097, 1), (1, 513, 2048)])
def test_scratch_is_under_a_hundredth_even_in_place(algorithm, shape):
    x, registry = np.zeros(shape, "float32"), kerngen.Registry(backend="emulator")
    kernel = registry.select("scan", x=x, y=x, algorithm=algorithm)
    assert kernel.bind(x=x, y=x).call.record.workspace_bytes < x.nbytes / 100


def test_selection_sees_whether_lines_lie_side_by_side():
    registry, x = kerngen.Registry(backend="emulator"), np.zeros((1, 5000, 100), "float32")
    for view, algorithm in (x, "columns"), (np.asfortranarray(x), "lookback"), (x[..., :9], "segments"):
        assert registry.select("scan", x=view).variant.params["algorithm"] == algorithm


def test_a_name_must_agree_with_the_call(scan):
    assert scan(np.ones(3), op="max", variant="scan_float64_max_brent_kung").tolist() == [1, 1, 1]
    with pytest.raises(kerngen.VariantError, match="variant has op=max, but this call needs sum"):
        scan(np.ones(3), variant="scan_float64_max_brent_kung")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones(3), {"op": "mean"}, 'op must be "sum"'),
        (np.ones(3), {"axis": 1}, "has no axis 1"),
        (np.ones(3), {"axis": None}, "axis must be a whole number"),
        (np.ones(3), {"exclusive": "no"}, "must be true or false"),
        (np.ones(()), {}, "has no axis -1"),
        (np.ones(3, "int8"), {}, "x is int8, but scan takes"),
        (np.ones(3), {"out": np.ones(3, "float32")}, "x is float64, but out is float32"),
        (np.ones(3), {"out": np.ones(4)}, r"out has shape \(4,\)"),
        (np.ones(3), {"out": np.broadcast_to(0.0, 3)}, "out is read-only"),
    ],
)
def test_mistakes_are_refused(scan, x, options, message):
    with pytest.raises(kerngen.ArgumentError, match=message):
        scan(x, **options)


@pytest.mark.gpu
def test_long_float_sums_are_repeatable_and_accurate(torch):
    x = torch.rand(2**26 + 3, device="cuda")
    first = kerngen.scan(x)
    assert all(torch.equal(kerngen.scan(x), first) for _ in range(20))
    assert torch.allclose(first.double(), x.cumsum(0, dtype=torch.float64), rtol=2.0**-20, atol=0)
    assert torch.equal(kerngen.scan(x, out=x), first)


@pytest.mark.gpu
def test_views_on_the_device(cupy):
    x = cupy.asarray(whole(4, 6, 8, 10, 12, dtype="float64"))[::2, ::2, ::-2, ::2, 1::3]
    for axis in range(5):
        assert (kerngen.scan(x, axis=axis) == x.cumsum(axis)).all()
    expected = x.cumsum(2)
    assert kerngen.scan(x, axis=2, out=x) is x
    assert (x == expected).all()
    host = normal(2, 3, 4, 5, dtype="float64").round()[:, ::2, ::3, ::2]
    assert_array_equal(kerngen.scan(host, out=cupy.empty(host.shape)).get(), host.cumsum(-1))


@pytest.mark.gpu
def test_it_follows_a_slow_fill_on_the_current_stream(torch):
    x = torch.zeros(4, device="cuda")
    kerngen.scan(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert kerngen.scan(x.fill_(1)).tolist() == [1, 2, 3, 4]


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", ["lookback", "brent_kung"])
def test_more_than_2_to_the_32_elements(torch, much_memory, algorithm):
    x = torch.ones(1, dtype=torch.int32, device="cuda").expand(2**32 + 5)
    y = kerngen.scan(x, variant={"algorithm": algorithm})
    assert (y[-3:].tolist(), y[2**31 - 2].item()) == ([3, 4, 5], 2**31 - 1)
    del y
    torch.cuda.empty_cache()
