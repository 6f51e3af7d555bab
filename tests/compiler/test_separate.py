"""A call compiles a large variant's kernels one by one, unless they may share something."""

import os
import shutil
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerngen
from kerngen.backends.protocol import Program
from kerngen.compiler import cuda
from kerngen.compiler.cuda import cuda_toolchain, pycuda_obstacle
from kerngen.compiler.reports import resources
from kerngen.compiler.unit import Unit
from kerngen.device import nominal_device
from kerngen.runtime.binaries.loader import Compiling
from tests.support import script

MATRIX = """
families:
  steps:
    template: steps.cu.j2
    args: {n: int64, y: {out: int32, shape: []}}
    kernels:
      first: {block: 1, grid: 1}
      second: {block: 1, grid: 1}
      rare: {block: 1, grid: 1, when: n > 5}
"""

# Each defines `cell(y)`, through which the first kernel hands a number to the second.
SHARING = {
    "variable": "__device__ int kept; __device__ int& cell(int* y) { return kept; }",
    "initialised": "__device__ int kept = 1; __device__ int& cell(int* y) { return kept; }",
    "static": "static __device__ int kept; __device__ int& cell(int* y) { return kept; }",
    "local": "__device__ int& cell(int* y) { static int kept; return kept; }",
    "template": "template <int> __device__ int kept; __device__ int& cell(int* y) { return kept<1>; }",
    "managed": "__managed__ int kept; __device__ int& cell(int* y) { return kept; }",
    "constant": "__constant__ int at; __device__ int& cell(int* y) { return y[at]; }",
    "pointer": """
        __device__ int twice(int x) { return 2 * x; }
        __device__ int& cell(int* y) { if (blockIdx.x) *(int (**)(int))y = twice; return *y; }""",
}
PRIVATE = """
    __device__ int& cell(int* y) {
        __shared__ volatile long long own;
        own = 7;
        if (blockIdx.x) printf("%lld", own / blockIdx.x);
        return *y;
    }"""


@pytest.fixture(autouse=True)
def nvcc_on_two_cores(monkeypatch):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    if pycuda_obstacle():
        monkeypatch.setattr(
            cuda, "_installed", lambda arch, _, output, prefers_nvcc: [cuda.Nvcc(arch, output)]
        )
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def steps(folder, cell=PRIVATE, padding=20_000, second="*y = cell(y) + 1;"):
    bodies = {"first": "cell(y) = 41;", "second": second, "rare": "*y *= 2;"}
    kernels = [f'{{% call kernel("{name}") %}}\n{body}\n{{% endcall %}}' for name, body in bodies.items()]
    (folder / "steps.cu.j2").write_text("\n".join([f"// {'x' * padding}", cell, *kernels]))
    (folder / "variants.yaml").write_text(MATRIX)
    return kerngen.load(folder)["steps"]


class Card:
    """Notes the kernels in each binary that it is given."""

    device = nominal_device("sm_90")

    def __init__(self):
        self.loaded = []

    def load(self, binary, exports):
        assert resources(binary).keys() == exports.dynamic_shared.keys()
        self.loaded.append(sorted(symbol.rpartition("_")[2] for symbol in exports.dynamic_shared))
        return Program(object(), dict.fromkeys(exports.dynamic_shared), {})


def loads(variant, *requests):
    loader, card = Compiling(None, separates=True), Card()
    for names in requests:
        symbols = (
            None if names is None else [variant.interface.entries[name].symbol for name in names.split()]
        )
        assert loader.program(variant, card, symbols).functions.keys() >= {*(symbols or ())}
    return card.loaded


WHOLE = ["first", "rare", "second"]


def test_each_kernel_is_loaded_when_it_is_first_launched(tmp_path, empty_cache):
    requests = "first second", "second", "", "first second rare", "rare"
    assert loads(steps(tmp_path), *requests) == [["first"], ["second"], ["rare"]]


def test_the_whole_is_loaded_for_its_module_and_then_serves_later_processes(tmp_path, empty_cache):
    variant = steps(tmp_path)
    assert loads(variant, "first", None, "second", None) == [["first"], WHOLE]
    assert loads(variant, "first") == [WHOLE]


def test_the_compilers_own_tables_and_routines_are_shared_by_no_one(tmp_path, empty_cache):
    cell = "#include <cassert>\n__device__ int& cell(int* y) { return *y; }"
    variant = steps(
        tmp_path, cell, second="assert(*y); *y = sinf(*y) + sin(double(*y)) + lgamma(double(*y));"
    )
    assert loads(variant, "second") == [["second"]]


def test_a_short_source_is_compiled_whole(tmp_path, empty_cache):
    assert loads(steps(tmp_path, padding=0), "first") == [WHOLE]


@pytest.mark.parametrize("kind", SHARING)
def test_kernels_that_may_share_something_stay_together(tmp_path, empty_cache, kind):
    assert loads(steps(tmp_path, SHARING[kind]), "first second") == [WHOLE]


def test_an_error_is_traced_to_the_template(tmp_path, empty_cache):
    with pytest.raises(kerngen.CompileError, match=r"steps\.cu\.j2:\d+:\n +\*y = oops;"):
        loads(steps(tmp_path, second="*y = oops;"), "first second")


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("cgemm_nn_split", "regather"), ("ssymm_lu_split", "pack")],
)
def test_the_large_builtins_can_be_separated(name, kernel, empty_cache):
    assert loads(kerngen.load()[name], kernel) == [[kernel]]


@pytest.mark.parametrize("cell", [PRIVATE, SHARING["variable"], SHARING["local"]])
def test_results_are_right_either_way(tmp_path, empty_cache, backend, cell):
    steps(tmp_path, cell)
    kernel = kerngen.Registry(tmp_path, backend=backend)["steps"]
    assert [kernel(n=n, y=np.zeros((), "int32")) for n in (1, 9)] == [42, 84]
    assert kernel.module is not None
    assert sorted(kernel.functions) == WHOLE


def test_threads_each_get_their_own_log_from_pycuda():
    if obstacle := pycuda_obstacle():
        pytest.skip(f"needs PyCUDA and nvcc: {obstacle}")
    toolchain, start = cuda_toolchain("sm_90a", "pycuda"), threading.Barrier(4)
    before = warnings.showwarning, [*warnings.filters]

    def compiled(name):
        start.wait(60)
        return [*resources(toolchain.compile(Unit(f'extern "C" __global__ void {name}() {{}}')))]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(compiled, "abcd")) == [["a"], ["b"], ["c"], ["d"]]
    assert (warnings.showwarning, warnings.filters) == before


def test_a_thread_that_outlives_the_main_one_can_compile(tmp_path, empty_cache):
    steps(tmp_path)
    program = f"""
        import threading, kerngen
        from kerngen.compiler import cuda
        from tests.compiler.test_separate import loads

        cuda._installed = lambda arch, _, output, prefers_nvcc: [cuda.Nvcc(arch, output)]

        def late():
            threading.main_thread().join()
            print(loads(kerngen.load({str(tmp_path)!r})["steps"], "first"))

        threading.Thread(target=late).start()
    """
    assert "first" in script(program).stdout
