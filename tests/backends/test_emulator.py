import re
import shutil

import numpy as np
import pytest

import kerngen
from kerngen.backends.cuda.driver import gpu_count
from tests.support import EXAMPLES, ROOT, family, script

ONE_INT = "args: {y: {out: int32, shape: []}}"


def test_a_stuck_block_is_an_error_and_the_next_launch_works(tmp_path):
    body = "if (stuck && threadIdx.x == 0) __syncwarp();\n__syncthreads();\n*y = 5;"
    family(tmp_path, "args: {stuck: bool, y: {out: int32, shape: []}}", body, "{block: 32, grid: 1}")
    kernel = kerngen.Registry(tmp_path, backend="emulator")["probe"]
    with pytest.raises(kerngen.BackendError, match="wait for each other"):
        kernel(stuck=True)
    assert kernel(stuck=False) == 5


def test_inline_ptx_is_named(tmp_path):
    family(tmp_path, ONE_INT, '// asm in a comment is fine\nasm("mov.u32 %0, %%laneid;" : "=r"(*y));')
    with pytest.raises(kerngen.CompileError, match=r"(?s)probe\.cu\.j2:3.*cannot run inline PTX"):
        kerngen.Registry(tmp_path, backend="emulator")["probe"]()


def test_what_the_emulator_lacks_is_a_compile_error_that_says_so(tmp_path):
    family(tmp_path, ONE_INT, "*y = mine();")
    with pytest.raises(kerngen.CompileError, match=r"(?s)probe does not compile.*mine.*only part of CUDA"):
        kerngen.Registry(tmp_path, backend="emulator")["probe"]()


def test_an_extern_shared_array_needs_a_size(tmp_path):
    family(tmp_path, ONE_INT, "extern __shared__ int mine[];\n*y = mine[0];")
    with pytest.raises(kerngen.CompileError, match="dynamic_shared"):
        kerngen.Registry(tmp_path, backend="emulator")["probe"]()


def test_every_ptx_wrapper_has_a_twin_so_no_kernel_is_skipped():
    def functions(file):
        return set(re.findall(r"^\w.*? (\w+)\(", (ROOT / file).read_text(), re.M))

    wrappers = functions("templates/lib/hopper.cu.j2") | functions("templates/lib/prefetch.cu.j2")
    assert {"mma", "prefetch"} <= wrappers
    assert wrappers <= functions("kerngen/backends/emulator/include/kerngen_ptx.h")


def test_the_half_precision_twins_round_as_numpy_does(tmp_path):
    keys = "args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}"
    body = "for (int i = 0; i < n; ++i) y[i] = ptx::from_half(ptx::to_half(x[i]));"
    template = family(tmp_path, keys, body) / "probe.cu.j2"
    template.write_text(
        '{% import "lib/hopper.cu.j2" as h %}\n{{ h.instructions() }}\n' + template.read_text()
    )
    x = (
        np.arange(0, 2**32, 2**12, dtype=np.uint64).astype(np.uint32).view(np.float32)
    )  # every tie is among them
    x = np.concatenate([x, np.nextafter(x[np.isfinite(x)], np.float32(0))])
    with np.errstate(over="ignore", invalid="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(kerngen.Registry(tmp_path, backend="emulator")["probe"](x=x), expected)


def test_the_portable_fibers_work_too(monkeypatch):
    monkeypatch.setenv("CXX", "c++ -DKERNGEN_PORTABLE_FIBERS")
    kernel = kerngen.Registry(EXAMPLES / "total", backend="emulator")["total_float64_threads64"]
    assert kernel(x=np.arange(1000.0)) == 499_500


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_thread_sees_what_others_wrote_to_global_memory_while_it_waited(tmp_path, monkeypatch, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CXX", compiler)
    body = "*y = 0;\n__syncthreads();\natomicAdd(y, 1);"
    family(tmp_path, ONE_INT, body, "{block: 64, grid: 1}")
    assert kerngen.Registry(tmp_path, backend="emulator")["probe"]() == 64


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(kerngen.BackendError, match=r"needs a C\+\+ compiler: 'no-such-compiler'"):
        kerngen.Registry(family(tmp_path, ONE_INT, ""), backend="emulator")["probe"]()


def test_without_a_gpu_the_emulator_runs_and_says_so_once():
    run = script(
        """
        import kerngen, numpy
        for _ in range(2):
            assert kerngen.gemm(numpy.eye(2), numpy.eye(2), registry=kerngen.Registry()).trace() == 2
    """,
        CUDA_VISIBLE_DEVICES="",
    )
    assert run.stderr.count("CPU emulator") == 1


def test_a_gpu_without_pycuda_is_an_error():
    script("""
        import sys, numpy, pytest, kerngen, kerngen.backends.cuda.driver as driver
        driver.gpu_count, sys.modules["pycuda"] = lambda: 1, None
        with pytest.raises(kerngen.BackendError, match="pip install"):
            kerngen.gemm(numpy.eye(2), numpy.eye(2))
    """)


def test_settings_are_checked(monkeypatch):
    monkeypatch.setenv("KERNGEN_BACKEND", "emulater")
    with pytest.raises(kerngen.BackendError, match=r"in KERNGEN_BACKEND\. Did you mean 'emulator'"):
        kerngen.Registry()
    assert kerngen.Registry(backend="emulator").backend == "emulator"
    monkeypatch.delenv("KERNGEN_BACKEND")
    assert kerngen.Registry().backend == ("cuda" if gpu_count() else "emulator")
