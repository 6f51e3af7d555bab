"""Work that is queued from within a computation of JAX's. Its CPU back end stands in for the GPU's."""

import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import kerngen
from kerngen.arrays.libraries import jax_computation
from kerngen.arrays.views import Allocation

NEW = Allocation((2, 3), "float64", "F"), Allocation((4,), "int64", "C")


@pytest.fixture
def enclose(jax):
    context = SimpleNamespace(restored=nullcontext, is_current=lambda: True)
    return jax_computation.JaxComputation(jax.devices()[0], context)


def call_back_by(monkeypatch, run):
    """In place of JAX's computation, with `run` to make the callback."""
    buffers = [SimpleNamespace(__cuda_array_interface__={"data": (each, False)}) for each in (256, 512)]

    def compute(*arrays):
        run(lambda: jax_computation._call_back(SimpleNamespace(stream=9), buffers, *arrays))
        return [np.zeros((3, 2)), np.zeros(4)]

    monkeypatch.setattr(jax_computation, "_computation", lambda *_: compute)


def test_the_work_gets_jaxs_stream_and_memory(enclose, monkeypatch):
    call_back_by(monkeypatch, lambda call_back: call_back())
    done = []
    results = enclose(lambda *given: done.append(given), [], NEW)
    assert done == [(9, [256, 512])]
    assert [each.shape for each in results] == [(2, 3), (4,)]


def test_an_error_of_the_work_keeps_its_type(enclose, monkeypatch):
    def work(*_):
        raise kerngen.DeviceMemoryError("no room")

    call_back_by(monkeypatch, lambda call_back: call_back())
    with pytest.raises(kerngen.DeviceMemoryError, match="no room"):
        enclose(work, [], NEW)


def test_it_declines_for_good_if_jax_calls_back_on_another_thread(enclose, monkeypatch):
    def elsewhere(call_back):
        threads.append(threading.Thread(target=call_back))
        threads[-1].start()
        threads[-1].join()

    threads, done = [], []
    call_back_by(monkeypatch, elsewhere)
    assert [enclose(lambda *_: done.append(1), [], NEW) for _ in range(2)] == [None, None]
    assert (len(threads), done) == (1, [])


def test_jax_makes_wide_results_and_none_without_an_address(jax):
    device = jax.devices()[0]
    with jax_computation.exactly():
        results = jax_computation._computation(NEW, device)(jax.numpy.ones(3))
    assert [(each.shape, each.dtype) for each in results] == [((3, 2), "float64"), ((4,), "int64")]
    for allocation in Allocation((0, 3), "float32", "C"), Allocation((3,), "bfloat16", "C"):
        assert jax_computation._computation((allocation,), device) is None


def test_the_callers_modes_are_set_aside(jax):
    with jax.debug_nans(True), jax.debug_infs(True), jax.disable_jit(), jax_computation.exactly():
        result = jax.jit(lambda x: x / 0 if isinstance(x, jax.core.Tracer) else None)(jax.numpy.arange(2.0))
    np.testing.assert_array_equal(result, [np.nan, np.inf])
