import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerngen
from kerngen.compiler.cache import Cache
from kerngen.device import Device
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.planning.plan import make_plan
from kerngen.runtime.selection import candidates
from kerngen.runtime.selection.candidates import dense_problem
from tests.support import EXAMPLES, edit, family, whole


@pytest.fixture
def registry(axpy, backend):
    return kerngen.Registry(axpy, backend=backend)


def selected(registry, n, **pins):
    return registry.select("axpy", alpha=1, x=np.ones(n), y=np.ones(n), **pins).variant.name


def test_every_lookup_gives_the_same_kernel(registry):
    kernel = registry.get("axpy", dtype=np.float64, threads=128, full_tile=False)
    assert registry["axpy_float64_threads128"] is kernel
    assert registry.select("axpy", alpha=1, x=np.ones(3), y=np.ones(3), threads=128) is kernel
    assert registry.get("axpy", dtype="float32").variant.name == "axpy_float32_threads256_fulltile"
    assert "axpy_float64_threads128" in registry
    assert "axpy_float64_threads64" not in registry
    assert list(kernel.functions) == ["update"]


def test_selection_takes_the_first_variant_that_accepts(registry):
    assert selected(registry, 512) == "axpy_float64_threads256_fulltile"
    assert selected(registry, 128) == "axpy_float64_threads256"
    assert selected(registry, 128, full_tile=True) == "axpy_float64_threads128_fulltile"
    with pytest.raises(kerngen.NotAcceptedError, match="full tiles need a multiple of the block"):
        selected(registry, 100, full_tile=True)


def test_earlier_preferences_outrank_later_ones(axpy):
    rules = "[{when: n > 1000, use: {threads: 128}}, {when: n > 500, use: {threads: 256, full_tile: false}}]"
    edit(axpy / "variants.yaml", "    kernels:", f"    prefers: {rules}\n    kernels:")
    registry = kerngen.Registry(axpy, backend="emulator")
    assert selected(registry, 256) == "axpy_float64_threads256_fulltile"
    assert selected(registry, 512) == "axpy_float64_threads256"
    assert selected(registry, 1024) == "axpy_float64_threads128"
    assert selected(registry, 1024, threads=256) == "axpy_float64_threads256"


def test_algorithms_that_cannot_or_may_not_run_are_passed_over(tmp_path, backend):
    keys = """
        args: {y: {out: int32, shape: []}}
        algorithms:
          risky: {pinned_only: true}
          future: {requires: {needs a later GPU: device.capability > 999}}
          greedy: {kernels: {run: {block: 1, grid: 1, shared: {all: {type: int8, shape: [10**6]}}}}}
          crowded: {kernels: {run: {block: 2048, grid: 1}}}
          tall: {kernels: {run: {block: 1, grid: [1, 70000]}}}
          plain: {}"""
    registry = kerngen.Registry(family(tmp_path, keys, "*y = {{ algorithm | length }};"), backend=backend)
    assert registry.select("probe").variant.name == "probe_plain"
    assert registry.call("probe", algorithm="risky") == len("risky")
    for algorithm, reason in {
        "future": "later GPU",
        "greedy": "shared",
        "crowded": "1024",
        "tall": "grid",
    }.items():
        with pytest.raises(kerngen.NotAcceptedError, match=reason):
            registry[f"probe_{algorithm}"]()


def test_selection_skips_all_that_would_fail_for_the_same_reason(tmp_path, monkeypatch):
    flags = ", ".join(f"{name}: {list(range(1, 11))}" for name in "abcde")
    keys = f"""
        args: {{n: int64}}
        tunables: {{{flags}}}
        derived: {{twice: 2 * a}}
        let: {{room: twice - n}}
        constraints: {{not this: b > 8}}
        accepts: {{enough room: room > 0, the last: e == 10}}"""
    registry = kerngen.Registry(family(tmp_path, keys, ""), backend="emulator")
    tried, make_plan = [], candidates.make_plan
    monkeypatch.setattr(candidates, "make_plan", lambda *both: tried.append(1) or make_plan(*both))
    assert registry.select("probe", n=17).variant.name == "probe_a9_b9_c1_d1_e10"
    with pytest.raises(kerngen.NotAcceptedError, match="enough room"):
        registry.select("probe", n=20)
    assert len(tried) < 50


def test_a_bound_launch_sees_the_arrays_as_they_are_now(registry):
    x, y = np.ones(6), np.zeros(3)
    launch = registry["axpy_float64_threads128"].bind(alpha=2, x=x[::2], y=y)
    assert not y.any()
    launch()
    x[:] = 10
    assert launch() is y
    assert y.tolist() == [22, 22, 22]


def test_threads_that_race_to_one_variant_compile_it_once(registry, empty_cache, monkeypatch):
    context = type(registry.target.backend.context(None))
    loads, load, gate = [], context.load, threading.Barrier(4)
    monkeypatch.setattr(context, "load", lambda *arguments: loads.append(1) or load(*arguments))

    compiles, compile_once = [], Compiling.code
    monkeypatch.setattr(Compiling, "code", lambda *arguments: compiles.append(1) or compile_once(*arguments))

    def work(alpha):
        gate.wait()
        return registry["axpy_float64_threads128"](alpha=alpha, x=np.ones(5000), y=np.ones(5000)).sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [5000, 10_000, 15_000, 20_000]
    assert len(loads) == len(compiles) == 1


def test_a_first_call_compiles_only_what_it_launches(empty_cache, backend):
    kerngen.gemm(whole(5, 5), whole(5, 5), registry=kerngen.Registry(backend=backend))
    assert len(Cache(empty_cache).binaries()) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("compiler", ["pycuda", "nvrtc"])
def test_both_compilers_run(compiler):
    a = whole(130, 130)
    for variant in None, {"algorithm": "split"}:
        c = kerngen.gemm(a, a, registry=kerngen.Registry(compiler=compiler), variant=variant)
        np.testing.assert_array_equal(c, a @ a)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones(4, "float32")}, r"y has shape \(3,\), but must have \(4,\)"),
        ({"x": np.ones((3, 1), "float32")}, "x must have 1 dimension"),
        ({"x": np.ones(3, "float64")}, "x is float64, but y is float32"),
        ({"x": [1.0, 2.0, 3.0]}, "not list"),
        ({"x": np.ma.ones(3, "float32")}, "masked"),
        ({"x": None}, "needs the array 'x'"),
        ({"n": 2}, r"n=2 \(given\)"),
        ({"n": 3.0}, "n=3.0"),
        ({"alpha": None}, "needs the argument 'alpha'"),
        ({"alpha": 1j}, "is complex"),
        ({"alpha": 1e39}, "range of float32"),
        ({"alpha": 10**400}, "range of float32"),
        ({"alpha": 1e-60}, "range of float32"),
        ({"alpha": "2"}, "must be a number"),
        ({"alpah": 2}, "Did you mean 'alpha'"),
        ({"stream": "fast"}, "must be a CUDA stream"),
        ({"y": np.broadcast_to(np.float32(1), 3)}, "read-only"),
        ({"y": np.lib.stride_tricks.as_strided(np.ones(1, "float32"), (3,), (0,))}, "share memory"),
    ],
)
def test_wrong_arguments_are_refused_before_any_compile_or_launch(registry, empty_cache, change, message):
    arguments = {"alpha": 2, "x": np.ones(3, "float32"), "y": np.ones(3, "float32")} | change
    with pytest.raises(kerngen.ArgumentError, match=message):
        registry["axpy_float32_threads128"](**arguments)
    assert arguments["y"].tolist() == [1, 1, 1]
    assert not Cache(empty_cache).binaries()


def test_sizes_and_scalars_must_fit_their_types(tmp_path, backend):
    keys = "args: {n: int8, add: uint8, x: {in: int32, shape: [n]}, y: {out: int32, shape: []}}"
    kernel = kerngen.Registry(family(tmp_path, keys, "*y = n + add;"), backend=backend)["probe"]
    assert kernel(add=np.int64(255), x=np.ones(127, "int32")) == 382
    for add, n in (256, 1), (-1, 1), (1.5, 1), (0, 128):
        with pytest.raises(kerngen.ArgumentError, match="does not fit"):
            kernel(add=add, x=np.ones(n, "int32"))


def test_omitted_outputs_scratch_and_compiler_options(tmp_path, backend):
    keys = """
        tunables: {step: 5}
        options: -DSTEP={{ step }} -D Fiber=int -Dfibers
        include_dirs: headers
        args:
          n: int64
          table: {out: int32, shape: [n, n + 1], order: F}
          count: {out: int32, shape: [], zero: true}
        scratch:
          spare: {type: int32, shape: [n]}
          tally: {type: int32, shape: [], zero: true}"""
    body = """#include <base.h>
        for (int i = 0; i < n * (n + 1); ++i) table[i] = i;
        *tally += Fiber(STEP * fibers);  // names that the emulator uses too
        *count += *tally + BASE;"""
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/base.h").write_text("#define BASE 100\n")
    kernel = kerngen.Registry(family(tmp_path, keys, body), backend=backend)["probe_step5"]
    assert "// Compile with: -DSTEP=5" in kernel.variant.source
    for _ in range(2):
        result = kernel(n=2, count=np.array(7, "int32"))
        assert (result.table.tolist(), result[1]) == ([[0, 2, 4], [1, 3, 5]], 105)


def test_select_infers_only_the_dtype(backend):
    registry = kerngen.Registry(EXAMPLES / "transpose", backend=backend)
    assert registry.select("transpose", x=whole(2, 2), conj=True).variant.params["dtype"] == "complex64"
    with pytest.raises(kerngen.VariantError, match="axis 'conj'"):
        registry.select("transpose", x=whole(2, 2))
    with pytest.raises(kerngen.VariantError, match="only complex numbers have a conjugate"):
        registry.select("transpose", x=whole(2, 2, dtype="float32"), conj=True)
    with pytest.raises(kerngen.ArgumentError, match="x is int64, but transpose takes float32"):
        registry.select("transpose", x=np.ones((2, 2), "int64"), conj=False)


def test_a_cluster_needs_a_gpu_and_a_grid_that_it_divides(tmp_path):
    family(tmp_path, "args: {n: int64}", "", "{block: 1, grid: n, cluster: 2}")
    variant = kerngen.load(tmp_path)["probe"]
    assert "__cluster_dims__(2, 1, 1)" in variant.source
    with pytest.raises(kerngen.NotAcceptedError, match="needs a GPU"):
        kerngen.Registry(tmp_path, backend="emulator:sm_80")["probe"](n=4)
    hopper = Device("H200", 90, 132, 232_448, 2**29)
    assert make_plan(variant, dense_problem(variant, {"n": 4}, hopper)).launches
    with pytest.raises(kerngen.NotAcceptedError, match="not whole clusters of 2"):
        make_plan(variant, dense_problem(variant, {"n": 3}, hopper))
