"""Work runs on the caller's stream, after its inputs' producers and before its results' readers.

Each case queues a slow kernel first. It runs twice, since loading a kernel may wait and so hide a fault.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import kerngen
from kerngen.arrays import dlpack
from tests.arrays.strangers import OnlyDlpack, only_interface
from tests.support import family, script

pytestmark = pytest.mark.gpu

CYCLES = 400_000_000
N = 1 << 16
RAMP = np.arange(1, N + 1)


def late_ones(torch, stream):
    """Zeros, until a slow kernel on this stream has ended."""
    x = torch.zeros(N, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        return x.fill_(1)


@cache
def slow_fill(jax):
    """Returns at once, with N copies of a value that take a while to compute."""
    square = jax.numpy.ones((4096, 4096))

    @jax.jit
    def fill(value, square):
        ones = jax.lax.fori_loop(0, 300, lambda _, product: product @ square / 4096, square)
        return value * ones.ravel()[:N]

    return lambda value: fill(value, square)


@pytest.mark.parametrize("named", [False, True])
def test_a_jax_array_that_is_still_being_computed(gpu_jax, torch, named):
    side, out = torch.cuda.Stream(), torch.zeros(N, device="cuda")
    for value in 1.0, 2.0, 3.0:
        torch.cuda.synchronize()
        kerngen.scan(x := slow_fill(gpu_jax)(value), out=out, stream=side if named else None)
        was_ready = x.is_ready()
        torch.cuda.synchronize()
        np.testing.assert_array_equal(out.cpu().numpy(), value * RAMP)
    assert not was_ready


def test_jax_waits_for_our_result_and_the_host_does_not(gpu_jax, torch):
    side = torch.cuda.Stream()
    for value in 1.0, 2.0, 3.0:  # the first loads the kernel, and the second may compile for JAX
        x = gpu_jax.numpy.full(N, value, "float32")
        with torch.cuda.stream(side):
            torch.cuda._sleep(CYCLES)
        y = kerngen.scan(x, stream=side)
        assert isinstance(y, gpu_jax.Array)
        was_busy = not side.query()
        np.testing.assert_array_equal(np.asarray(y + 1), value * RAMP + 1)
    assert was_busy


def test_a_call_on_jax_arrays_alone_is_one_of_jaxs_computations(gpu_jax, monkeypatch):
    monkeypatch.delattr(dlpack, "handshake")
    overwrite = gpu_jax.jit(lambda x: 7 * x, donate_argnums=0)
    for value in 1.0, 2.0, 3.0:
        y = kerngen.scan(x := slow_fill(gpu_jax)(value))
        was_ready = y.is_ready()
        overwrite(x)
        np.testing.assert_array_equal(np.asarray(y), value * RAMP)
    assert not was_ready


def test_jax_arrays_that_are_still_being_uploaded(gpu_jax, monkeypatch):
    x = np.ones(2**26, "float32")
    monkeypatch.delattr(dlpack, "handshake")  # which only the slower way needs
    for value in range(1, 6):
        factors = gpu_jax.numpy.asarray(x), gpu_jax.numpy.asarray(value * x)
        assert kerngen.dotu(*factors) == value * x.size


def test_jax_beside_pycudas_own_context(gpu_jax):
    script("""
        import jax, numpy as np, kerngen
        from cuda.bindings import driver
        from tests.arrays.test_streams import RAMP, slow_fill
        slow_fill(jax)(0.0).block_until_ready()
        import pycuda.autoinit
        from pycuda import gpuarray
        out = gpuarray.empty(RAMP.size, "float32")
        for value in 1.0, 2.0, 3.0:
            x = slow_fill(jax)(value)
            driver.cuCtxSetCurrent(pycuda.autoinit.context.handle)
            assert (kerngen.scan(x, out=out).get() == value * RAMP).all()
        square = jax.numpy.ones((3, 3))
        for _ in range(3):
            driver.cuCtxSetCurrent(pycuda.autoinit.context.handle)
            product = kerngen.gemm(square, square)
            assert int(driver.cuCtxGetCurrent()[1]) == pycuda.autoinit.context.handle
            assert (product == 3).all()
        driver.cuCtxSetCurrent(pycuda.autoinit.context.handle)
    """)


def test_a_pycuda_array_on_stream_0_with_a_tensor_on_a_side_stream(torch):
    script("""
        import torch, kerngen, pycuda.autoprimaryctx
        from pycuda import driver, gpuarray
        from tests.arrays.test_streams import CYCLES, N, late_ones
        side, x = torch.cuda.Stream(), gpuarray.empty(N, "float32")
        for slow_side in False, False, True:
            x.fill(0)
            y = late_ones(torch, side) if slow_side else torch.ones(N, device="cuda")
            if not slow_side:
                torch.cuda.synchronize()
                torch.cuda._sleep(CYCLES)
            x.fill(2)
            with torch.cuda.stream(side):
                theirs, ours = kerngen.dotu(y, x), kerngen.dotu(x, y)
                assert (ours.get(), theirs.item()) == (2 * N, 2 * N)

        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = kerngen.dotu(y, x)
        x.fill(3)
        graph.replay()
        assert result.item() == 3 * N
    """)


@pytest.mark.parametrize("reader", ["get", "call"])
def test_the_result_of_an_array_that_names_a_stream_is_ordered_for_its_reader(torch, reader):
    side, kept = torch.cuda.Stream(), []
    for value in 1, 2, 3:
        x = late_ones(torch, side)
        with torch.cuda.stream(side):
            x *= value
        kept.append(y := kerngen.scan(only_interface(x, side)))
        if reader == "get":
            np.testing.assert_array_equal(y.get(), value * RAMP)
        else:
            np.testing.assert_array_equal(kerngen.scan(y, op="max", out=np.empty(N, "float32")), value * RAMP)


def test_an_array_that_names_a_stream_is_waited_for_on_another(torch):
    own, other, out = torch.cuda.Stream(), torch.cuda.Stream(), torch.zeros(N, device="cuda")
    for _ in range(2):
        kerngen.scan(only_interface(late_ones(torch, own), own), out=out, stream=other)
        other.synchronize()
        np.testing.assert_array_equal(out.cpu().numpy(), RAMP)


def test_an_array_with_only_dlpack_is_read_and_written_in_order(torch):
    class OnItsOwnStream(OnlyDlpack):
        def __dlpack__(self, **options):
            with torch.cuda.stream(side):
                return super().__dlpack__(**options)

    side, other = torch.cuda.Stream(), torch.cuda.Stream()
    for stream in None, other, None, other:
        y = kerngen.scan(OnItsOwnStream(late_ones(torch, side)), stream=stream)
        with torch.cuda.stream(torch.cuda.Stream()):
            np.testing.assert_array_equal(torch.from_dlpack(y).cpu().numpy(), RAMP)
        x, out = torch.ones(N, device="cuda"), late_ones(torch, stream)
        kerngen.scan(OnItsOwnStream(x), out=out, stream=stream)
        with torch.cuda.stream(side):
            x.zero_()
        torch.cuda.synchronize()
        np.testing.assert_array_equal(out.cpu().numpy(), RAMP)
        out = torch.zeros(N, device="cuda")
        kerngen.scan(late_ones(torch, stream), out=OnItsOwnStream(out), stream=stream)
        with torch.cuda.stream(side):
            np.testing.assert_array_equal(out.cpu().numpy(), RAMP)


def test_listed_edges_are_waited_for(torch):
    side, x = torch.cuda.Stream(), torch.full((5,), 0.5, device="cuda")
    for _ in range(2):
        edges = torch.zeros(2, device="cuda")
        with torch.cuda.stream(side):
            edges[1:].copy_(late_ones(torch, side)[:1])
        assert kerngen.histogram(x, only_interface(edges, side))[0].tolist() == [5]


def test_a_kernel_has_its_streams_priority(torch):
    from cuda.bindings import driver

    urgent, x = torch.cuda.Stream(priority=-2), torch.ones(3, 3, device="cuda")
    c = kerngen.gemm(x, x, stream=urgent)
    driver.cuStreamBeginCapture(urgent.cuda_stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    kerngen.gemm(x, x, c, stream=urgent)
    _, graph = driver.cuStreamEndCapture(urgent.cuda_stream)
    node, key = (
        driver.cuGraphGetNodes(graph, 1)[1][0],
        driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY,
    )
    assert driver.cuGraphKernelNodeGetAttribute(node, driver.CUkernelNodeAttrID(int(key)))[1].priority == -2


def test_kernels_stay_on_a_green_contexts_multiprocessors(torch, tmp_path):
    if not hasattr(getattr(getattr(torch.cuda, "green_contexts", None), "GreenContext", None), "Stream"):
        pytest.skip("needs a PyTorch with green contexts' streams")
    body = 'unsigned id; asm("mov.u32 %0, %%smid;" : "=r"(id)); y[blockIdx.x] = id;'
    family(tmp_path, "args: {y: {out: int32, shape: [4096]}}", body, "{block: 1024, grid: 4096}")
    script(f"""
        import numpy as np, torch, kerngen
        from tests.programs.work import WORKS
        y = torch.zeros(4096, dtype=torch.int32, device="cuda")
        green = torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)
        stream = green.Stream()
        torch.cuda.synchronize()
        kerngen.Registry({str(tmp_path)!r})["probe"](y=y, stream=stream)
        stream.synchronize()
        assert 1 < y.unique().numel() <= 16, y.unique()

        # Blocks that wait for one another must do with few multiprocessors too.
        x, w = (torch.ones(shape, device="cuda") for shape in ((33, 64, 28, 28), (64, 64, 3, 3)))
        a, long = torch.ones(2048, 2048, device="cuda"), torch.ones(1 << 24, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            assert (kerngen.conv2d(x, w) == 576).all() and (kerngen.gemm(a, a) == 2048).all()
            assert kerngen.scan(long)[-1] == 1 << 24
    """)


def test_every_librarys_stream_is_accepted(torch, cupy, numba):
    from cuda.bindings import driver
    from cuda.core import Device

    Device().set_current()
    streams = [
        (
            general := torch.Stream("cuda"),
            torch.cuda.Stream(stream_id=general.stream_id, device_index=0, device_type=1),
        ),
    ]
    others = cupy.cuda.Stream(non_blocking=True), numba.stream(), Device().create_stream()
    streams += [(each, torch.cuda.ExternalStream(each.__cuda_stream__()[1])) for each in others[1:]]
    streams += [(others[0], torch.cuda.ExternalStream(others[0].ptr))]
    streams += [(driver.CUstream(streams[0][1].cuda_stream), streams[0][1])]
    for stream, same in streams:
        x = late_ones(torch, same)
        results = kerngen.scan(x, stream=stream), kerngen.scan(cupy.asarray(x), stream=stream)
        same.synchronize()
        np.testing.assert_array_equal([results[0].cpu().numpy(), results[1].get()], [RAMP, RAMP])
    np.testing.assert_array_equal(kerngen.scan(x, stream=numba.default_stream()).cpu().numpy(), RAMP)
    with pytest.raises(kerngen.ArgumentError, match="must be a CUDA stream"):
        kerngen.scan(x, stream=torch.Stream("cpu"))


def test_a_cupy_that_lacks_from_external(cupy, torch, monkeypatch):
    side = torch.cuda.Stream(priority=-1)
    x = cupy.asarray(late_ones(torch, side))
    with monkeypatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        patch.setattr(cupy.cuda, "Stream", type("Stream", (), {}))
        y = kerngen.scan(x, stream=side)
    side.synchronize()
    np.testing.assert_array_equal(y.get(), RAMP)


def test_a_result_of_numbas_is_ready_for_it_on_any_thread(numba, torch):
    def check(stream, named):
        own = torch.cuda.ExternalStream(int(stream.handle)) if stream else None
        x = numba.as_cuda_array(late_ones(torch, own)).bind(stream)
        if named is not None and not stream:  # a named stream does not wait for stream 0
            torch.cuda.synchronize()
        if isinstance(named, torch.Stream):
            with torch.cuda.stream(named):
                torch.cuda._sleep(CYCLES)
        y = kerngen.scan(x, stream=named)
        assert type(y) is type(x)
        np.testing.assert_array_equal(np.asarray(y) + 1, RAMP + 1)

    for stream in 0, numba.stream():
        for named in None, numba.stream(), torch.cuda.Stream():
            check(stream, named)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(check, stream, named).result()


@pytest.mark.parametrize("name", ["histogram", "scan", "conv2d-im2col"])
def test_a_graph_replays_with_pytorchs_asynchronous_allocator(torch, name):
    text = f"""
        import torch
        from tests.programs.work import WORKS
        work = WORKS[{name!r}]
        arrays = [torch.from_numpy(each).cuda() for each in work.inputs()]
        work.run(*arrays)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = work.run(*[array.clone() for array in arrays])
        for array, values in zip(arrays, work.inputs(1)):
            array.copy_(torch.from_numpy(values))
        graph.replay()
        assert (result.cpu().numpy() == work.expected(*work.inputs(1))).all()
    """
    script(text, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")


def test_an_array_that_a_graph_cannot_wait_for_is_refused_and_the_capture_goes_on(gpu_jax, torch):
    x, out = gpu_jax.numpy.ones(N), torch.zeros(N, device="cuda")
    shared = torch.from_dlpack(x)
    kerngen.scan(x, out=out), kerngen.scan(shared, out=out)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(kerngen.ArgumentError, match="cannot be captured"):
            kerngen.scan(x, out=out)
        kerngen.scan(shared, out=out)
    out.zero_()
    graph.replay()
    np.testing.assert_array_equal(out.cpu().numpy(), RAMP)
