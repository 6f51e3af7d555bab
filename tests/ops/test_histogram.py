from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import kerngen

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
RNG = partial(np.random.default_rng, 0)


@pytest.fixture(params=["lanes", "private", "hashed", "global"])
def options(request, builtins):
    return {"registry": builtins, "variant": {"algorithm": request.param}}


def check(x, bins=10, range=None, **options):
    for ours, theirs in zip(
        kerngen.histogram(x, bins, range, **options), np.histogram(x, bins, range), strict=True
    ):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool", ">i4"])
def test_bincount_is_numpys(builtins, dtype):
    x = RNG().integers(100, size=5001).astype(dtype)
    for view, least in (
        (x, 0),
        (x[3:], 300),
        (x[::-2], 5),
        (x[:0], 0),
        (x[:0], 3),
        (np.broadcast_to(x[:1], 9), 0),
    ):
        expected = np.bincount(view.astype(int), minlength=least)
        assert_array_equal(kerngen.bincount(view, least, registry=builtins), expected, strict=True)


def test_more_bins_than_shared_memory_holds_with_any_skew(options):
    x = RNG().integers(70_000, size=20_000, dtype="int32")
    x[5000:] = 69_999
    assert_array_equal(kerngen.bincount(x, **options), np.bincount(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_on_and_beside_the_edges(options, dtype):
    for bins, ends in (
        (7, (0.1, 0.8)),
        (1000, (-3, 1e3)),
        (3, np.float64([0.1, 0.7])),
        (49, np.float32([1, 2])),
    ):
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, tuple(ends)).astype(dtype)
        x = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
        check(x, bins, **options)
        check(np.append(x, np.array([np.nan, np.inf, -np.inf], dtype)), bins, tuple(ends), **options)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_over_their_whole_range(builtins, dtype):
    limits = np.iinfo(dtype)
    x = np.append(
        RNG().integers(limits.min, limits.max, 999, dtype), np.array([limits.min, limits.max, 5], dtype)
    )
    for bins, ends in (
        (10, None),
        (256, (0, 256)),
        (7, (-0.5, 99.5)),
        (3, (5, 5)),
        ([-4, 5, 5, 90.5, np.inf], None),
    ):
        check(x, bins, ends, registry=builtins)


def test_ends_of_different_types(builtins):
    check(np.float32([0.3]), 2, (np.float64(0), 0.3), registry=builtins)
    check(np.array([0.7]), 2, (np.float32(0), 0.7), registry=builtins)
    check(np.array([0.1000000001]), np.array(2), (np.float32(0), 0.1), registry=builtins)
    check(np.array([2**63 - 1]), 1, (np.uint64(2**63), np.uint64(2**64 - 1)), registry=builtins)


def test_integers_that_float64_cannot_tell_apart(builtins):
    start = 1_700_000_000_000_000_000
    x = start + np.arange(-300, 9000)
    check(x, start + np.array([0, 1, 2, 500]), registry=builtins)
    check(x, 4, (start, start + 8192), registry=builtins)


@settings(max_examples=150)
@given(
    values=st.lists(st.floats(-1e6, 1e6, width=32), max_size=30),
    dtype=st.sampled_from(["float32", "float64", "int32"]),
    bins=st.integers(1, 300) | st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=9).map(sorted),
    ends=st.none() | st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2).map(sorted),
)
def test_any_histogram_is_numpys_or_refused_by_both(builtins, values, dtype, bins, ends):
    x = np.array(values).astype(dtype)
    try:
        np.histogram(x, bins, ends)
    except ValueError:
        with pytest.raises(kerngen.ArgumentError):
            kerngen.histogram(x, bins, ends, registry=builtins)
    else:
        check(x, bins, ends, registry=builtins)


def test_any_shape_and_view(builtins):
    x = RNG().normal(size=(6, 7, 8))
    for view in x, x.T, x[::2, 1:, ::-3], x[0, 0, :1].reshape(()), x[:0], x.astype(">f8"):
        check(view, registry=builtins)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (kerngen.bincount, [np.array([1, -2])], "negative value -2"),
        (kerngen.bincount, [np.int8([-1]), 256], "negative value -1"),
        (kerngen.bincount, [np.array([2**60])], "past the limit"),
        (kerngen.bincount, [np.ones(3)], "takes integers"),
        (kerngen.bincount, [np.ones((2, 2), int)], "must be a vector"),
        (kerngen.bincount, [np.ones(3, int), -1], "minlength must be"),
        (kerngen.histogram, [np.array([1, np.nan])], "not finite"),
        (kerngen.histogram, [np.array([1, np.inf])], "not finite"),
        (kerngen.histogram, [np.ones(3), 5, (0, np.inf)], "two finite numbers"),
        (kerngen.histogram, [np.ones(3), 5, (np.nan, 1)], "two finite numbers"),
        (kerngen.histogram, [np.ones(3), 5, (2, 1)], "the lower first"),
        (kerngen.histogram, [np.ones(3), 5, 7], "two numbers"),
        (kerngen.histogram, [np.ones(3), 5, (-1e308, 1e308)], "cannot have 5 equal bins"),
        (kerngen.histogram, [np.ones(3), 0], "bins must be a whole number"),
        (kerngen.histogram, [np.ones(3), 2.5], "bins must be a whole number"),
        (kerngen.histogram, [np.ones(3), 2**40], "bins must be a whole number"),
        (kerngen.histogram, [np.ones(3), [2, 1]], "must not fall"),
        (kerngen.histogram, [np.ones(3), [[1, 2]]], "a count or a list of edges"),
        (kerngen.histogram, [np.ones(3), "auto"], "is a rule"),
        (kerngen.histogram, [np.ones(3, complex)], "but histogram takes"),
    ],
)
def test_mistakes_are_refused(builtins, function, arguments, message):
    with pytest.raises(kerngen.ArgumentError, match=message):
        function(*arguments, registry=builtins)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64"])
def test_device_arrays_get_device_results(cupy, dtype):
    x = (50 * abs(RNG().normal(size=(300, 1001)))).astype(dtype)
    listed = cupy.asarray([0, 3, 3, 77])
    for bins, ends in (
        (10, None),
        (333, (0.1, 99.3)),
        (5, (7, 7)),
        (9, tuple(np.float32([0.1, 8]))),
        (listed, None),
    ):
        for view in np.s_[...], np.s_[::2, 1:]:
            expected = np.histogram(x[view], bins.get() if bins is listed else bins, ends)
            for ours, theirs in zip(
                kerngen.histogram(cupy.asarray(x)[view], bins, ends), expected, strict=True
            ):
                assert_array_equal(ours.get(), theirs, strict=True)


@pytest.mark.gpu
def test_the_range_of_a_device_array_is_checked(torch):
    x = torch.arange(10**6, device="cuda") % 1000
    assert torch.equal(kerngen.bincount(x), torch.bincount(x))
    x[777_777] = -3
    with pytest.raises(kerngen.ArgumentError, match="negative value -3"):
        kerngen.bincount(x)
    with pytest.raises(kerngen.ArgumentError, match="not finite"):
        kerngen.histogram(x.sqrt())


@pytest.mark.gpu
def test_with_a_known_range_it_never_waits_and_so_fits_in_a_graph(torch):
    x = torch.zeros(1000, dtype=torch.uint8, device="cuda")

    def both():
        return kerngen.bincount(x, 256), *kerngen.histogram(x, 4, (0, 8))

    both()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        counts, binned, edges = both()
    x.fill_(5)
    graph.replay()
    assert (counts[5].item(), binned.tolist(), edges.tolist()) == (1000, [0, 0, 1000, 0], [0, 2, 4, 6, 8])


@pytest.mark.gpu
def test_temporaries_follow_the_stream_that_an_array_names(torch):
    def results(x, stream):
        view = x[::2, ::2, ::2, ::2]
        named = SimpleNamespace(
            __cuda_array_interface__={**view.__cuda_array_interface__, "stream": stream.cuda_stream}
        )
        with torch.cuda.stream(stream):
            torch.cuda._sleep(300_000_000)
            x += 1
        made = kerngen.histogram(named, 4, (0, 4))[0], kerngen.scan(named)
        stream.synchronize()
        return made[0].get().tolist(), made[1].get()[-1, -1, -1].tolist()

    x = torch.zeros(3, 3, 3, 3, device="cuda")
    torch.cuda.synchronize()
    assert results(x, stream := torch.cuda.Stream()) == ([0, 16, 0, 0], [1, 2])
    assert results(x, stream) == ([0, 0, 16, 0], [2, 4])


@pytest.mark.gpu
def test_a_count_past_2_to_the_32(torch):
    x = torch.full((2**32 + 5,), 7, dtype=torch.uint8, device="cuda")
    assert kerngen.bincount(x).tolist() == [0] * 7 + [2**32 + 5]
