"""Streams, graphs, contexts and memory, beside the libraries that callers use."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

import kerngen
from tests.support import EXAMPLES, PLAIN_AXES, script, whole

pytestmark = pytest.mark.gpu

SPLIT, TEXTURE = {"algorithm": "split"}, {"texture": True}
SLEEP_CYCLES = 100_000_000


def on_gpu(torch, n, seed=0):
    return torch.from_numpy(whole(n, n, seed=seed)).cuda()


@pytest.mark.parametrize("variant", [None, TEXTURE, SPLIT])
@pytest.mark.parametrize("explicit", [False, True])
def test_work_is_ordered_on_the_callers_stream_and_the_host_does_not_wait(torch, variant, explicit):
    a, b, stream = (
        torch.zeros(256, 256, dtype=torch.complex64, device="cuda"),
        on_gpu(torch, 256),
        torch.cuda.Stream(),
    )
    for _ in range(2):  # the first pass loads every kernel, which may wait
        a.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(5 * SLEEP_CYCLES)
            a.fill_(1)
        with torch.cuda.stream(None if explicit else stream):
            c = kerngen.gemm(a, b, variant=variant, stream=stream if explicit else None)
        with torch.cuda.stream(stream):
            doubled = 2 * c
        busy = not stream.query()
        stream.synchronize()
        assert torch.equal(doubled, 2 * b.sum(0).expand(256, 256))
    assert busy


def test_two_streams_do_not_share_scratch(torch):
    streams, inputs = [torch.cuda.Stream() for _ in range(2)], [on_gpu(torch, 512, seed) for seed in range(2)]
    kerngen.gemm(inputs[0], inputs[0], variant=SPLIT)
    results = [[], []]
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(SLEEP_CYCLES)  # so that both queues fill, and then run side by side
    for _ in range(30):
        for stream, a, kept in zip(streams, inputs, results, strict=True):
            with torch.cuda.stream(stream):
                kept.append(kerngen.gemm(a, a, variant=SPLIT))
    torch.cuda.synchronize()
    for a, kept in zip(inputs, results, strict=True):
        assert all(torch.equal(c, a @ a) for c in kept)


def test_one_stream_does_not_hold_up_another(torch):
    slow, quick, a = torch.cuda.Stream(), torch.cuda.Stream(), on_gpu(torch, 256)
    c, d = torch.empty_like(a), torch.empty_like(a)
    for stream in slow, quick:
        kerngen.gemm(a, a, c, stream=stream)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(slow):
        torch.cuda._sleep(20 * SLEEP_CYCLES)
        kerngen.gemm(a, a, c)
    kerngen.gemm(a, a, d, stream=quick)
    quick.synchronize()
    assert not slow.query()
    slow.synchronize()


@pytest.mark.parametrize("variant", [None, TEXTURE, SPLIT])
def test_a_captured_graph_replays_on_new_data(torch, variant):
    wide, b = on_gpu(torch, 512), on_gpu(torch, 256, 1)
    a = wide[::2, ::2]  # needs a temporary
    kerngen.gemm(a, b, variant=variant)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = kerngen.gemm(a, b, variant=variant)
    for seed in range(2, 5):
        wide.copy_(on_gpu(torch, 512, seed))
        graph.replay()
        other = kerngen.gemm(b, b, variant=variant)
        assert torch.equal(c, a @ b)
        assert torch.equal(other, b @ b)


def test_a_bound_launch_follows_the_current_stream_into_a_graph(torch):
    x, y = torch.ones(100, device="cuda"), torch.zeros(100, device="cuda")
    launch = kerngen.Registry(EXAMPLES / "axpy")["axpy_float32_threads128"].bind(alpha=1, x=x, y=y)
    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    graph.replay(), graph.replay()
    assert y.tolist() == [3] * 100


def test_a_call_on_one_thread_does_not_spoil_a_capture_on_another(torch):
    a, graph, side = on_gpu(torch, 256), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    c, d = torch.zeros_like(a), torch.zeros_like(a)

    def work():
        for variant in SPLIT, TEXTURE:
            kerngen.gemm(a, a, d, variant=variant, stream=side)

    torch.cuda.synchronize()
    work()
    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        pool.submit(work).result()
        kerngen.gemm(a, a, c, variant=SPLIT)
    graph.replay()
    torch.cuda.synchronize()
    assert torch.equal(c, a @ a)
    assert torch.equal(d, c)


def test_threads_with_their_own_streams(torch):
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            a = on_gpu(torch, 256, seed)
            return all(torch.equal(kerngen.gemm(a, a, variant=v), a @ a) for v in [SPLIT, TEXTURE, None] * 10)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_lazy_conjugates_and_grad(torch):
    a, b, c = (on_gpu(torch, 40, seed) for seed in range(3))
    assert torch.equal(kerngen.gemm(a.conj(), b.mH), a.conj() @ b.mH)
    assert torch.equal(kerngen.gemm(a.conj().imag, b.real), a.conj().imag @ b.real)
    expected = a @ b + 1j * c.conj()
    assert torch.equal(kerngen.gemm(a, b, c.conj(), beta=1j), expected)
    with pytest.raises(kerngen.ArgumentError, match="requires grad"):
        kerngen.gemm(a.requires_grad_(), b)


def test_cupy_arrays_views_and_streams(cupy):
    a, b = cupy.asarray(whole(70, 90)), cupy.asarray(whole(90, 50))
    expected, stream = (a[::-1, 1:] @ b[:0:-1]).get(), cupy.cuda.Stream(non_blocking=True)
    for variant in None, TEXTURE, SPLIT:
        explicit = kerngen.gemm(a[::-1, 1:], b[:0:-1], variant=variant, stream=stream)
        with stream:
            for c in explicit, kerngen.gemm(a[::-1, 1:], b[:0:-1], variant=variant):
                assert isinstance(c, cupy.ndarray)
                np.testing.assert_array_equal(c.get(), expected)
    np.testing.assert_array_equal(kerngen.gemm(a.get(), b).get(), (a @ b).get())


@pytest.mark.parametrize("imports", ["kerngen, torch, cupy", "cupy, torch, kerngen"])
def test_calls_alternate_between_libraries_and_the_process_exits_cleanly(torch, cupy, imports):
    run = script(f"""
        import {imports}, numpy, threading
        def work():
            for ones in [numpy.ones, cupy.ones, lambda shape: torch.ones(shape, device="cuda")] * 2:
                a = ones((3, 3))
                assert type(c := kerngen.gemm(a, a)) is type(a) and (c == a @ a).all()
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        work()
    """)
    assert run.stderr == ""


@pytest.mark.parametrize("imports", ["pycuda.autoinit, kerngen", "kerngen, pycuda.autoinit"])
def test_pycudas_own_context_array_and_stream(imports):
    run = script(f"""
        import {imports}, numpy
        from pycuda import driver, gpuarray
        a, stream = gpuarray.to_gpu(numpy.ones((3, 3), "complex64")), driver.Stream()
        for variant in None, {SPLIT}, {TEXTURE}:
            c = kerngen.gemm(a, a, stream=stream, variant=variant)
            stream.synchronize()
            assert isinstance(c, gpuarray.GPUArray) and (c.get() == 3).all()
        assert driver.Context.get_current() == pycuda.autoinit.context
        kernel = kerngen.Registry()["cgemm_nn_tile16_hw"]
        assert isinstance(kernel.module, driver.Module) and kernel.functions["product"].num_regs > 0
    """)
    assert run.stderr == ""


def test_the_current_context_is_used_and_left_as_it_was():
    run = script("""
        import kerngen, numpy
        from cuda.bindings import driver
        OLD = driver.CUDA_VERSION < 13000
        def check(expected):
            assert (kerngen.gemm(numpy.ones((3, 3)), numpy.ones((3, 3))) == 3).all()
            assert int(driver.cuCtxGetCurrent()[1]) == expected
        check(0)
        for _ in range(2):
            _, context = driver.cuCtxCreate(0, 0) if OLD else driver.cuCtxCreate(None, 0, 0)
            check(int(context))
            driver.cuCtxDestroy(context)
        check(0)
    """)
    assert run.stderr == ""


def test_fork_works_after_listing_and_is_explained_after_a_launch():
    script("""
        import os, kerngen, numpy
        def child_says():
            if pid := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            try:
                os._exit(int(kerngen.gemm(numpy.eye(2), numpy.eye(2)).trace()))
            except kerngen.BackendError as error:
                os._exit(7 if "spawn" in str(error) else 1)
        kerngen.Registry().matrix.variants()
        assert child_says() == 2
        kerngen.gemm(numpy.eye(2), numpy.eye(2))
        assert child_says() == 7
    """)


def test_when_the_pool_is_exhausted_another_runs_and_the_program_goes_on(torch, monkeypatch):
    from cuda.bindings import driver

    registry, a = kerngen.Registry(), on_gpu(torch, 4096)
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.maxSize = 32 << 20
    with monkeypatch.context() as patch:
        patch.setattr(
            registry.target.backend.context(0).resources.scratch,
            "pool",
            driver.cuMemPoolCreate(properties)[1],
        )
        with pytest.warns(kerngen.KerngenWarning, match=r"cgemm_nn_(mma_)?tile.* runs instead"):
            c = kerngen.gemm(a, a, registry=registry)
    assert torch.equal(c, a @ a)
    assert torch.equal(kerngen.gemm(a, a, registry=registry), c)


def test_scratch_and_textures_are_given_back(torch):
    from cuda.bindings import driver

    registry, a = kerngen.Registry(), on_gpu(torch, 128)
    context, c = registry.target.backend.context(0), torch.empty_like(a)
    launches = [registry.get("gemm", dtype="complex64", **PLAIN_AXES, **pins) for pins in (SPLIT, TEXTURE)]
    launches = [kernel.bind(alpha=1, a=a, b=a, beta=0, c=c) for kernel in launches]

    def in_use(calls):
        for launch in launches * calls:
            launch()
        torch.cuda.synchronize()
        time.sleep(0.05)
        launches[1]()
        torch.cuda.synchronize()
        used = driver.cuMemPoolGetAttribute(
            context.resources.scratch.pool, driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
        )
        return int(used[1]), len(context.resources.pending) <= 1

    assert in_use(1) == in_use(5000) == (0, True)


def test_offsets_past_2_to_the_32(torch, much_memory):
    a = torch.empty(2**32 + 2**20, device="cuda").as_strided((64, 3), (1, 2**31 + 64))
    a.copy_(torch.from_numpy(whole(64, 3, dtype="float32")))
    b = torch.from_numpy(whole(3, 5, dtype="float32")).cuda()
    assert torch.equal(kerngen.gemm(a, b), a.contiguous() @ b)
    with pytest.raises(kerngen.NotAcceptedError, match="32-bit indices"):
        kerngen.gemm(a, b, variant="sgemm_nn_tile32_hw")


def test_a_first_launch_does_not_disturb_a_thread_that_waits_for_the_device(torch):
    """It would if a function's handle were learnt from a capture."""
    a, done = on_gpu(torch, 8), Event()
    kerngen.gemm(a, a)

    def wait_often():
        while not done.wait(1e-4):
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        waiter, registry = pool.submit(wait_often), kerngen.Registry(EXAMPLES / "axpy")
        x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
        try:
            for _ in range(100):
                registry.reload()
                registry.call("axpy", alpha=1, x=x, y=y)
        finally:
            done.set()
        waiter.result()
    assert y.tolist() == [100] * 4


def test_a_device_without_memory_pools(torch):
    script("""
        import torch, kerngen
        from cuda.bindings import driver
        from tests.programs.work import WORKS
        ask = driver.cuDeviceGetAttribute
        pools = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        driver.cuDeviceGetAttribute = lambda key, device: (0, 0) if key == pools else ask(key, device)
        unsupported = lambda *_: (driver.CUresult.CUDA_ERROR_NOT_SUPPORTED, None)
        driver.cuMemPoolCreate = driver.cuMemAllocFromPoolAsync = driver.cuMemAllocAsync = unsupported

        streams = torch.cuda.Stream(), torch.cuda.Stream()
        for work in (WORKS[name] for name in ("gemm", "dotu", "scan", "histogram", "conv2d-im2col")):
            inputs = [work.inputs(seed) for seed in range(2)]
            assert (work.run(*inputs[0]) == work.expected(*inputs[0])).all()
            arrays = [[torch.from_numpy(each).cuda() for each in own] for own in inputs]
            for stream, own in zip(streams, arrays):
                work.run(*own, stream=stream)
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                captured = work.run(*arrays[0])
            for stream in streams:
                with torch.cuda.stream(stream):
                    torch.cuda._sleep(100_000_000)
            results = []
            for at in [0, 1] * 20:
                results.append((at, work.run(*arrays[at], stream=streams[at])))
                graph.replay()
            torch.cuda.synchronize()
            for at, result in (*results, (0, captured)):
                assert (result.cpu().numpy() == work.expected(*inputs[at])).all()

        scratch = kerngen.Registry().target.backend.context(0).resources.scratch
        assert len(scratch._in_use) <= 5 and len(scratch._idle) <= 15
    """)
