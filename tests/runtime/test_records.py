"""A replayed call does what a newly recorded one would, and the records stay bounded."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import kerngen
from kerngen.runtime import record_cache
from tests.devices import DeviceArray, DraftedArray, aligned, on_separate_device
from tests.support import EXAMPLES, family, whole

SIDE = 4


def place(memory, offset, style, wrap, shape):
    """A view of some shared memory."""
    flat = memory[offset:][:: 2 if style == "strided" else 1][: np.prod(shape)]
    view = (
        flat[::-1].reshape(shape)
        if style == "reversed"
        else flat.reshape(shape, order="F" if style == "f" else "C")
    )
    view.flags.writeable = style != "locked"
    return wrap(view)


places = st.tuples(
    st.sampled_from([0, 0, 128, 256, 256, 384, 1, 132]),
    st.sampled_from(["c", "c", "c", "f", "strided", "reversed", "locked"]),
)
numbers = st.sampled_from([1, 0, 2.0, -0.0, np.float32(3), np.array(2), 1e39, 1j, True, None, "1"])
calls = st.one_of(
    st.tuples(
        st.just(kerngen.gemm),
        st.fixed_dictionaries({"a": places, "b": places}, optional={"c": places}),
        st.fixed_dictionaries(
            {}, optional={"alpha": numbers, "beta": numbers, "op_a": st.sampled_from("NTx")}
        ),
    ),
    st.tuples(
        st.just(kerngen.scan),
        st.fixed_dictionaries({"x": places}, optional={"out": places}),
        st.fixed_dictionaries({}, optional={"axis": st.sampled_from([0, 1, 1.0, True, np.int64(1), 2])}),
    ),
)


def outcome(registry, wrap, operation, arrays, options, moved):
    memory = aligned(whole(1024, dtype="float32"))
    given = {
        name: place(memory, at + moved.get(name, 0), style, wrap, (SIDE, SIDE))
        for name, (at, style) in arrays.items()
    }
    try:
        result = operation(**given, **options, registry=registry)
    except kerngen.ArgumentError as error:
        return str(error), memory.tobytes()
    names = [name for name, array in given.items() if array is result]
    return names, type(result), getattr(result, "values", result).tobytes(), memory.tobytes()


@pytest.fixture(scope="module", params=["host", "host beside a device", "device"])
def registries(request):
    make = partial(kerngen.Registry, backend="emulator") if request.param == "host" else on_separate_device
    forgetting = make()
    forgetting.dispatcher._maker.cache.add = lambda *_, **__: None
    forgetting.dispatcher._maker.traces.find = lambda *_: (None, None)
    return make(), forgetting, DeviceArray if request.param == "device" else np.asarray


@settings(max_examples=300)
@given(calls, st.dictionaries(st.sampled_from(["a", "c", "out"]), st.sampled_from([128, 256])))
def test_a_remembered_call_equals_a_new_one(registries, call, moved):
    """The second time, the arrays have the same layouts and may overlap otherwise."""
    remembering, forgetting, wrap = registries
    for shifts in {}, moved:
        assert outcome(remembering, wrap, *call, shifts) == outcome(forgetting, wrap, *call, shifts)


def test_an_option_that_changes_in_place_is_read_again():
    registry, x = kerngen.Registry(backend="emulator"), aligned(whole(1, 1, 6, 6, dtype="float32"))
    stride, edges, pins = [1, 1], np.array([-9.0, 0, 9]), {"tile": 16}
    for step in 1, 2, 1:
        stride[0], edges[1] = step, step
        assert kerngen.im2col(x, 2, stride=stride, registry=registry).shape[-1] == 5 * (5 if step == 1 else 3)
        assert (kerngen.histogram(x, edges, registry=registry)[0] == np.histogram(x, edges)[0]).all()
    kerngen.gemm(x[0, 0], x[0, 0], variant=pins, registry=registry)
    pins["full_tile"] = True
    with pytest.raises(kerngen.NotAcceptedError):
        kerngen.gemm(x[0, 0], x[0, 0], variant=pins, registry=registry)


def test_a_zeros_sign_is_not_forgotten():
    registry, x = kerngen.Registry(backend="emulator"), aligned(np.ones(3))
    for last in 0.0, -0.0:
        assert np.signbit(kerngen.histogram(x, 2, (-1.0, last), registry=registry)[1][-1]) == np.signbit(last)


def test_the_oldest_records_make_room_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(record_cache, "SHORT_WEIGHT", 500)
    monkeypatch.setattr(record_cache, "LONG_WEIGHT", 2000)
    keys = "args: {n: int64, y: {out: int64, shape: []}}\naccepts: {it decides: n >= 0}"
    registry = kerngen.Registry(family(tmp_path, keys, "*y = 2 * n;"), backend="emulator")
    y, counts, sizes = aligned(np.int64(0)), set(), []
    tracemalloc.start()
    for n in range(2500):
        assert registry.call("probe", n=n, y=y) == 2 * n
        counts |= {len(registry.dispatcher._known)} if n >= 100 else set()
        sizes += [tracemalloc.get_traced_memory()[0]] if n in (999, 2499) else []
    tracemalloc.stop()
    assert counts == {100}
    assert sizes[1] - sizes[0] < 50_000


def test_only_calls_that_come_back_are_kept_in_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(record_cache, "SHORT_WEIGHT", 50)
    monkeypatch.setattr(record_cache, "LONG_WEIGHT", 1000)
    registry = kerngen.Registry(
        family(tmp_path, "args: {y: {out: int64, shape: []}}", ""), backend="emulator"
    )
    recorded = []

    @kerngen.operation(arrays=[], registry=registry)
    def noted(recorder, n):
        recorded.append(n)
        return recorder.call("probe")

    def misses(numbers):
        recorded.clear()
        for n in numbers:
            noted(n)
        return len(recorded)

    assert [misses(range(10)) for _ in range(2)] == [10, 0]
    assert [misses(range(100, 200)) for _ in range(3)] == [100, 90, 0]
    assert misses(range(1000, 2000)) == 1000
    assert misses(range(100, 190)) == 0
    assert len(registry.dispatcher._known) == 100

    for start in range(2000, 3000, 100):
        misses([*range(start, start + 100)] * 2)
    assert len(registry.dispatcher._known) == 210


WORKS = {
    "gemm": (lambda x, **keys: kerngen.gemm(x[0, 0], x[1, 1], **keys), lambda x: x[0, 0] @ x[1, 1]),
    "copied gemm": (
        lambda x, **keys: kerngen.gemm(x[:, :, 0, 0], x[:, :, 1, 1], **keys),
        lambda x: x[:, :, 0, 0] @ x[:, :, 1, 1],
    ),
    "dot": (
        lambda x, **keys: kerngen.dotu(x[0, 0, 0], x[:, 1, 1, 1], **keys),
        lambda x: x[0, 0, 0] @ x[:, 1, 1, 1],
    ),
    "scan of many axes": (
        lambda x, **keys: kerngen.scan(x[:3, :3, :3, :3], axis=1, **keys),
        lambda x: x[:3, :3, :3, :3].cumsum(1),
    ),
    "histogram": (
        lambda x, **keys: kerngen.histogram(x[:3, :3], 5, (-9, 9), **keys),
        lambda x: np.histogram(x[:3, :3], 5, (-9, 9)),
    ),
    "histogram with no range": (
        lambda x, **keys: kerngen.histogram(x[::-1], 7, **keys),
        lambda x: np.histogram(x, 7),
    ),
    "listed edges": (
        lambda x, **keys: kerngen.histogram(x, [-2, 0, 0.5], **keys),
        lambda x: np.histogram(x, [-2, 0, 0.5]),
    ),
}


@pytest.mark.parametrize("name", WORKS)
@pytest.mark.parametrize("kind", [DeviceArray, DraftedArray])
def test_device_arrays_are_held_and_all_work_is_on_their_stream(kind, name):
    registry, (run, expected) = on_separate_device(), WORKS[name]
    device = registry.target.backend
    for stream in 5, 6:
        x = kind(aligned(whole(4, 4, 4, 4, dtype="float32", seed=stream)), stream)
        device.streams.clear()
        results, wanted = run(x, registry=registry), expected(x.values)
        for result, values in zip(
            *[(each if "hist" in name or "edges" in name else [each]) for each in (results, wanted)],
            strict=True,
        ):
            assert (type(result), result.stream) == (kind, stream)
            np.testing.assert_array_equal(result.values, values)
        assert {tuple(each) for each in device.streams if each} == {(stream,)}
        assert any(np.shares_memory(getattr(each, "values", 0), x.values) for each in device.held)


def test_device_edges_residents_and_columns():
    registry, values = on_separate_device(), whole(6, 3, dtype="float32")
    x, edges = DeviceArray(aligned(values)), DeviceArray(aligned([9.0, 7, 1, 0, -4]))[::-2]
    assert (
        kerngen.histogram(x, edges, registry=registry)[0].values == np.histogram(values, [-4, 1, 9])[0]
    ).all()
    for seed in range(2):
        dense = np.triu(whole(6, 6, dtype="float32", seed=seed) + 100)
        matrix = kerngen.SparseMatrix(sparse.csr_array(dense), "csr", registry=registry)
        np.testing.assert_array_equal((matrix @ x).values, dense @ values)
        np.testing.assert_array_equal(values.T @ matrix, values.T @ dense)


def test_a_bound_launch_makes_a_new_result_where_its_library_cannot_write_one_again():
    kernel = on_separate_device(EXAMPLES / "transpose").get("transpose", dtype="float32", conj=False)
    launch = kernel.bind(x=(x := DraftedArray(aligned(np.ones((2, 3), "float32")))))
    first = launch()
    x.values += 1
    assert (launch(stream=4).stream, launch().values.sum(), first.values.sum()) == (4, 12, 6)


def test_a_range_that_follows_the_data_needs_no_new_record():
    registry, counts = on_separate_device(), set()
    for top in range(1, 40):
        values = np.array([1, 1.5, 1 + top / 7])
        found = kerngen.histogram(DeviceArray(aligned(values)), 4, registry=registry)
        for ours, numpys in zip(found, np.histogram(values, 4), strict=True):
            np.testing.assert_array_equal(ours.values, numpys)
        counts.add(len(registry.dispatcher._known))
    assert max(counts) <= 8  # the extremes, and each alignment of the edges


def test_a_result_that_does_not_fit_is_not_blamed_on_scratch():
    with pytest.raises(kerngen.DeviceMemoryError, match="no room for a result"):
        kerngen.scan(np.broadcast_to(np.float32(1), 2**46), registry=kerngen.Registry(backend="emulator"))


def test_a_long_option_is_not_kept_and_a_tuples_subclass_is():
    registry, x = kerngen.Registry(backend="emulator"), aligned(np.ones((1, 3, 3), "float32"))
    kerngen.histogram(x, list(range(300)), registry=registry)
    assert not registry.dispatcher._known
    kerngen.im2col(x, type("Size", (tuple,), {})([2, 2]), registry=registry)
    assert registry.dispatcher._known
