"""A call with new sizes may get its record from a trace, and must still do what a recorded one would."""

import itertools
import random
import tracemalloc
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import kerngen
from kerngen.arrays import libraries
from kerngen.arrays.libraries.base import Library
from kerngen.arrays.views import View, describe_dtype
from kerngen.backends.protocol import Constant, Program
from kerngen.device import Device
from kerngen.runtime import call_maker, trace_cache
from tests.devices import DeviceArray, SeparateDevice, aligned, on_separate_device
from tests.support import EXAMPLES, family, whole


@pytest.fixture
def recordings(monkeypatch):
    """One item for each time that an operation's function runs."""
    runs, run = [], call_maker.CallMaker._record
    monkeypatch.setattr(call_maker.CallMaker, "_record", lambda *given: runs.append(1) or run(*given))
    return runs


class Sketch(View):
    """An array of any size, with no memory."""

    __cuda_array_interface__ = None


class Sketches(Library):
    def view(self, name, array):
        return View(array.address, array.layout, array)

    def maker(self, like, allocation, context):
        return lambda *_: Sketch(1 << 60, allocation.layout(on_host=False), None)


libraries._LIBRARIES.insert(0, (__name__, "Sketch", Sketches()))


def sketch(*shape, dtype="float32", order="C", at=1, step=1):
    layout = kerngen.arrays.views.Allocation(shape, describe_dtype(dtype)[0], order).layout(on_host=False)
    return Sketch(at << 50, layout._replace(strides=tuple(step * each for each in layout.strides)), None)


class Logbook(SeparateDevice):
    """A Hopper GPU that runs nothing, and notes all that it is asked to do."""

    def __init__(self):
        super().__init__()
        self.device, self.log = Device("NVIDIA H200", 90, 132, 232448, 2**27), []

    def queue(self, streams):
        def noted(name):
            return lambda *given: self.log.append((name, *(n for n in given if type(n) is int))) or 1 << 61

        others = {name: noted(name) for name in ("allocate", "clear", "texture", "fill")}
        return nullcontext(SimpleNamespace(launch=lambda launch, arguments: launch(0, arguments), **others))

    def launcher(self, *geometry):
        return lambda stream, arguments: self.log.append((geometry, arguments))


def on_logbook():
    registry = kerngen.Registry(backend="emulator")
    vars(registry.target)["backend"] = Logbook()
    loader = registry.dispatcher.selector.loader
    loader.program = lambda variant, *_: Program(
        None, {each.symbol: each.symbol for each in variant.interface.entries.values()}, defaultdict(Constant)
    )
    loader.helper = lambda file, context: file.name
    return registry


# From a source of sizes to an operation and its arguments.
WORKS = {
    "gemm": lambda n: (
        kerngen.gemm,
        sketch(n(), 256, dtype="complex64"),
        sketch(256, 256, dtype="complex64"),
    ),
    "gemm in place": lambda n: (
        lambda *arrays, **keys: kerngen.gemm(*arrays, op_a="T", alpha=2, beta=3, **keys),
        *(sketch(k := n(), 192), sketch(k, 64, order="F", at=2), sketch(192, 64, at=3)),
    ),
    "gemm of copies": lambda n: (kerngen.gemm, sketch(n(), 96, step=2), sketch(96, 80, step=3)),
    "gemm with textures": lambda n: (
        lambda *arrays, **keys: kerngen.gemm(*arrays, variant={"texture": True}, **keys),
        *(sketch(n(), 64, dtype="complex64"), sketch(64, 64, dtype="complex64")),
    ),
    "gemm of a batch": lambda n: (kerngen.gemm, sketch(count := n(), 3, 40, 50), sketch(count, 1, 50, 4)),
    "gemm of a stack": lambda n: (kerngen.gemm, sketch(n(), 7, 64), sketch(64, 64)),
    "symm": lambda n: (kerngen.symm, sketch(512, 512), sketch(512, n())),
    "dot": lambda n: (kerngen.dotu, sketch(size := n() ** 2), sketch(size, step=2)),
    "scan": lambda n: (kerngen.scan, sketch(n(), n())),
    "histogram": lambda n: (kerngen.histogram, sketch(n(), 999), 10, (0, 1)),
    "conv2d": lambda n: (kerngen.conv2d, sketch(n(), 64, 14, 14), sketch(64, 64, 3, 3)),
    "conv2d of mixed filters": lambda n: (
        kerngen.conv2d,
        *(sketch(n(), 64, 14, 14), sketch(64, 64, taps := 1 + n() % 2 * 2, taps)),
    ),
    "im2col": lambda n: (kerngen.im2col, sketch(3, 2 + n(), 2 + n()), 3),
}


@pytest.mark.parametrize("name", WORKS)
def test_traced_calls_launch_the_same_bytes_on_the_same_grids(name, recordings):
    logs, counts = [], []
    for is_traced in False, True:
        registry, source = on_logbook(), random.Random(0)
        registry.dispatcher._maker.cache.add = lambda *_, **__: None
        if not is_traced:
            registry.dispatcher._maker.traces.find = lambda kind, sizes: (None, None)
        recordings.clear()
        for _ in range(1200):
            operation, *arguments = WORKS[name](lambda: int(30000 ** source.random()))  # noqa: B023
            registry.target.backend.log.append(operation(*arguments, registry=registry))
        logs.append(registry.target.backend.log)
        counts.append(len(recordings))
    assert logs[0] == logs[1]
    assert counts[0] == 1200 > 2 * counts[1]


@pytest.mark.parametrize("place", ["host", "host beside a device", "device"])
def test_traced_calls_give_the_right_values(place, recordings):
    registry = kerngen.Registry(backend="emulator") if place == "host" else on_separate_device()
    wrap = (lambda values: DeviceArray(aligned(values))) if place == "device" else aligned
    b = whole(5, 6)
    for m in [*range(2, 60), 1, 0, 60]:
        a = whole(m, 5, seed=m)
        c = kerngen.gemm(wrap(a), wrap(b), alpha=m + 1, registry=registry)
        np.testing.assert_array_equal(getattr(c, "values", c), (m + 1) * a @ b)
    assert len(recordings) < 40


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_traced_calls_on_a_gpu(library, recordings, torch):
    put = (lambda x: torch.from_numpy(x).cuda()) if library == "torch" else pytest.importorskip("cupy").array
    a, b = whole(2600, 256), whole(256, 256, seed=1)
    registry, left, right, product = kerngen.Registry(), put(a), put(b), put(a @ b)
    for m in range(1, 2600, 3):
        assert (kerngen.gemm(left[:m], right, registry=registry) == product[:m]).all()
    assert len(recordings) < 400


def test_a_traced_call_refuses_what_a_recorded_one_would(recordings):
    registry, memory = kerngen.Registry(backend="emulator"), aligned(whole(4096, dtype="float32"))

    def product(m, k=4, at=2048, **keywords):
        a, c = memory[: 4 * m].reshape(m, 4), memory[at : at + 4 * m].reshape(m, 4)
        b = aligned(whole(k, 4, dtype="float32"))
        expected = a @ b if k == 4 else None
        np.testing.assert_array_equal(kerngen.gemm(a, b, c, registry=registry, **keywords), expected)

    for m in range(33, 64):
        product(m, alpha=1)
    assert len(recordings) < 20
    with pytest.raises(kerngen.ArgumentError, match="must agree"):
        product(65, k=5, alpha=1)
    with pytest.raises(kerngen.ArgumentError, match="range of float32"):
        product(66, alpha=1e39)
    recordings.clear()
    product(67, at=128, alpha=1)
    assert len(recordings) == 1


def test_a_users_conditions_hold_for_traced_calls(tmp_path, recordings):
    keys = """\
args: {n: int64, x: {in: int32, shape: [n]}, y: {out: int64, shape: []}}
let: {share: 1000 // (n - 50), small: n * n * n}
accepts: {not sixty: n != 60}"""
    launch = "{args: [share, small: int16, y], block: 1, grid: 1}"
    registry = kerngen.Registry(family(tmp_path, keys, "*y = share + small;", launch), backend="emulator")
    for n in range(2, 32):
        assert registry.call("probe", x=aligned(np.zeros(n, np.int32))) == 1000 // (n - 50) + n**3
    assert len(recordings) < 12
    for n, message in (32, "does not fit int16"), (50, "by zero"), (60, "not sixty"):
        with pytest.raises(kerngen.KerngenError, match=message):
            registry.call("probe", x=aligned(np.zeros(n, np.int32)))


@pytest.mark.parametrize(
    ("half", "is_traced"),
    [
        (lambda n: n // 2, True),
        (lambda n: int(n / 2), False),
        (lambda n: len(str(n)), False),
        (lambda n: n // 2 if type(n) is int else 1, False),
        (lambda n: n // 2 if isinstance(n * 0.5, float) else 1, True),
        (lambda n: int(np.prod([n])) // 2, False),
    ],
)
def test_an_operation_may_do_anything_with_its_sizes(half, is_traced, recordings):
    @kerngen.operation(arrays=["x"], registry=kerngen.Registry(EXAMPLES / "axpy", backend="emulator"))
    def ends(recorder, x):
        result = recorder.copy(x[: half(x.size)])
        recorder.call("axpy", alpha=1, x=x[::-1][: result.size], y=result)
        return result

    for n in range(5, 205, 2):
        x = aligned(np.arange(n, dtype=np.float32))
        assert ends(x).tolist() == [n - 1] * half(n)
    assert (len(recordings) < 50) == is_traced


def test_traces_are_bounded(monkeypatch):
    monkeypatch.setattr(trace_cache, "MAX_TRACES", 8)
    registry = kerngen.Registry(backend="emulator")

    @kerngen.operation(arrays=["x"], registry=registry)
    def stepped(recorder, x, kind):
        return recorder.empty([sum(x.size > step for step in range(0, 1000, 50))], x.dtype)

    def traces(branch):
        return bool(branch.traced) + sum(map(traces, branch.exits.values()))

    x = np.zeros(1000)
    for kind, n in itertools.product(range(5), range(1, 1000)):
        assert stepped(x[:n], kind).size == -(-n // 50)
    assert 0 < sum(map(traces, registry.dispatcher._maker.traces._roots.values())) <= 8


def test_traces_keep_few_constants():
    registry, x = kerngen.Registry(backend="emulator"), aligned(np.zeros(20))

    @kerngen.operation(arrays=["x"], registry=registry)
    def table(recorder, x, kind):
        return recorder.copy(recorder.constant(np.full(2**19, kind))[: x.size])

    tracemalloc.start()
    for kind, n in itertools.product(range(30), range(2, 12)):
        assert table(x[:n], kind).tolist() == [kind] * n
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 60 * 2**20
