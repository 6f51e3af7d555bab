"""Any view gives the answer for the array as indexed, and nothing around it is written."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kerngen
from kerngen.arrays.libraries import view_of
from kerngen.backends.emulator.backend import Emulator
from kerngen.runtime.records import transfer
from tests.support import EXAMPLES, family, whole

COPIED = ["uint8", "float16", "float32", "float64", "complex64", "complex128"]


class Exported:
    def __init__(self, view, address):
        self.__cuda_array_interface__ = view.__array_interface__ | {"data": (address, False)}


@pytest.fixture(params=["numpy", "device"])
def call(request, backend, monkeypatch):
    """Calls a function on views of one buffer, as they are or as device arrays of the same layout."""

    def on_device(function, buffer, start, views):
        function(
            **{name: Exported(v, v.ctypes.data - buffer.ctypes.data + start) for name, v in views.items()}
        )

    def run(function, buffer, **views):
        if request.param == "numpy":
            function(**views)
        elif backend == "emulator":
            monkeypatch.setattr(Emulator, "locate", lambda self, address, known: 0)
            on_device(function, buffer, buffer.ctypes.data, views)
        else:
            from pycuda import driver

            with kerngen.Registry().target.backend.context(0).current():
                memory = driver.to_device(buffer)
                on_device(function, buffer, int(memory), views)
                driver.memcpy_dtoh(buffer, memory)
                memory.free()

    return run


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.s_[:200:2], np.s_[:199:-1]),
        (np.s_[:100], np.s_[1:101]),
        (np.s_[99::-1], np.s_[:100]),
        (np.s_[:9], np.s_[:9]),
    ],
    ids=["strided", "overlapping", "mirrored", "same"],
)
@pytest.mark.parametrize("dtype", ["<f8", ">f8", ">f4"])
def test_axpy_on_views(call, backend, x, y, dtype):
    buffer, registry = np.arange(300).astype(dtype), kerngen.Registry(EXAMPLES / "axpy", backend=backend)
    expected = buffer.copy()
    expected[y] += 2 * buffer[x]
    call(lambda x, y: registry.call("axpy", alpha=2, x=x, y=y), buffer, x=buffer[x], y=buffer[y])
    np.testing.assert_array_equal(buffer, expected)


def test_a_field_of_a_packed_record(call, backend):
    buffer, registry = np.zeros(50, "u1,f8,f8"), kerngen.Registry(EXAMPLES / "axpy", backend=backend)
    buffer["f0"], buffer["f1"], buffer["f2"] = 9, np.arange(50), 1
    call(lambda x, y: registry.call("axpy", alpha=2, x=x, y=y), buffer, x=buffer["f1"], y=buffer["f2"])
    assert buffer.tolist() == [(9, i, 2 * i + 1) for i in range(50)]


def test_a_reversed_complex128_view_through_a_texture(call, backend):
    buffer = whole(2, 70, 70, dtype="complex128")
    x, y = buffer[0, ::-1, :0:-2], buffer[1, :35]
    registry = kerngen.Registry(EXAMPLES / "transpose", backend=backend)
    call(registry.get("transpose", dtype="complex128", conj=True, texture=True), buffer, x=x, y=y)
    np.testing.assert_array_equal(y, x.conj().T)


@pytest.mark.parametrize(
    "variant", [None, "cgemm_nn_tile32_fulltile_hw", "cgemm_tc_tile32_tex_hw", "cgemm_rt_split"]
)
def test_views_that_start_one_element_in(call, builtins, variant):
    buffer = whole(1 + 3 * 64 * 64)
    a, b, c = (block.T for block in buffer[1:].reshape(3, 64, 64))
    call(lambda **views: kerngen.gemm(**views, registry=builtins, variant=variant), buffer, a=a, b=b, c=c)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("variant", [{"tile": 64}, "sgemm_nn_tile64_fulltile_hw"])
def test_a_sliding_window_is_not_read_with_vector_loads(call, builtins, variant):
    buffer = whole(256 + 2 * 128 * 128, dtype="float32")
    a = np.lib.stride_tricks.sliding_window_view(buffer[:255], 128)
    b, c = (block.T for block in buffer[256:].reshape(2, 128, 128))
    call(lambda **views: kerngen.gemm(**views, registry=builtins, variant=variant), buffer, a=a, b=b, c=c)
    np.testing.assert_array_equal(c, a @ b)
    assert view_of("a", a).layout.facts.alignment == 4


def test_an_output_that_is_also_an_input(call, builtins):
    buffer = whole(2, 70, 70)
    a, b = buffer
    expected = a @ b + 2 * a
    call(lambda **views: kerngen.gemm(**views, beta=2, registry=builtins), buffer, a=a, b=b, c=a)
    np.testing.assert_array_equal(a, expected)


@st.composite
def views_of(draw, square, rows, columns):
    square = square.T if draw(st.booleans()) else square
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in range(2)]
    return square[:: steps[0], :: steps[1]][draw(st.integers(0, 2)) :, draw(st.integers(0, 2)) :][
        :rows, :columns
    ]


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_gemm_on_random_views(call, builtins, data):
    m, n, k = (data.draw(st.sampled_from([0, 1, 2, 16, 19])) for _ in range(3))
    buffer = whole(3, 64, 64, dtype="float32").astype(data.draw(st.sampled_from(["<f4", "<f4", ">f4"])))
    a, b = data.draw(views_of(buffer[0], m, k)), data.draw(views_of(buffer[1], k, n))
    if m and data.draw(st.booleans()):
        a = np.broadcast_to(a[:1], a.shape)
    c = data.draw(views_of(buffer[data.draw(st.sampled_from([2, 2, 0]))], m, n))

    before = buffer.copy()
    c[...] = a @ b - c
    expected, buffer[...] = buffer.copy(), before
    call(lambda **views: kerngen.gemm(**views, beta=-1, registry=builtins), buffer, a=a, b=b, c=c)
    np.testing.assert_array_equal(buffer, expected)


def test_the_emulator_refuses_device_arrays():
    a = Exported(np.ones((2, 2)), 4096)
    with pytest.raises(kerngen.ArgumentError, match="cannot reach device arrays"):
        kerngen.gemm(a, a, registry=kerngen.Registry(backend="emulator"))


@pytest.fixture(scope="module")
def copy(tmp_path_factory, backend):
    """Its kernel takes only dense arrays, so x is copied to one temporary and y from another."""
    shape = "shape: [a, b, c, d, e]"
    keys = f"""
        axes: {{dtype: [{", ".join(COPIED)}]}}
        args: {{a: int32, b: int32, c: int32, d: int32, e: int32,
               x: {{in: dtype, {shape}}}, y: {{out: dtype, {shape}}}}}
    """
    body = "for (int i = threadIdx.x; i < a * b * c * d * e; i += 256) y[i] = x[i];"
    folder = family(tmp_path_factory.mktemp("copy"), keys, body, "{block: 256, grid: 1}")

    @kerngen.operation(arrays=["x", "y"], registry=kerngen.Registry(folder, backend=backend))
    def copy(recorder, x, y, conjugate):
        axes = (None,) * (5 - x.ndim)
        recorder.call("probe", x=(x.conj() if conjugate else x)[axes], y=y[axes])

    return copy


def permuted_view(rng, memory, shape):
    """With its axes in any order in memory, some of them reversed or with gaps."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    stored = [abs(steps[at]) * shape[at] for at in order]
    base = memory[: np.prod(stored)].reshape(stored).transpose(np.argsort(order))
    return base[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("dtype", COPIED)
@pytest.mark.parametrize(
    "shape", [(4099,), (33, 70), (2, 1100), (5, 900), (2, 3, 17, 31), (2, 40, 5, 9), (2, 3, 2, 2, 5)]
)
def test_a_copy_between_any_two_layouts(call, copy, dtype, shape):
    rng, size = np.random.default_rng(shape), np.prod(shape) * 2 ** len(shape)
    for _ in range(6):
        buffer = abs(whole(2, size)).astype(dtype) if dtype == "uint8" else whole(2, size, dtype=dtype)
        x, y = (permuted_view(rng, half, shape) for half in buffer)
        x = np.broadcast_to(x[:1], shape) if rng.random() < 0.2 else x
        conjugate, before = bool(rng.integers(2)), buffer.copy()
        y[...] = x.conj() if conjugate else x
        expected, buffer[...] = buffer.copy(), before
        call(lambda x, y, conjugate=conjugate: copy(x, y, conjugate), buffer, x=x, y=y)
        np.testing.assert_array_equal(buffer, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 2**29 + 2**28), (2**16 + 1, 2**15 + 3), (2**28 + 5, 3, 3)])
def test_a_copy_of_over_two_billion_elements(torch, shape):
    x = torch.randint(256, shape, dtype=torch.uint8, device="cuda")
    dense = kerngen.operation(arrays=["x"])(lambda recorder, x: recorder.copy(x))
    for view in x.mT, x[..., 1:], x[:: shape[0] - 1]:
        assert torch.equal(dense(view), view)


def test_a_copy_merges_the_axes_that_it_can():
    buffer = np.arange(2**19, dtype="float32")
    x, y = buffer.reshape(2, *[2] * 18)
    x = np.moveaxis(x, 4, 0)
    layouts = [view_of("x", each).layout for each in (x, y)]
    assert transfer._axes(*layouts) == [(2**13, 4, 4), (2, 2**19, 2**15), (2**4, 2**15, 2**16)]
