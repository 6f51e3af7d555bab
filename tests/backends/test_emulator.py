import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerngen
from kerngen.backends.cuda.driver import gpu_count
from tests.support import PLAIN_AXES, cases, existing, family, script, sweep

ONE_INT = "args: {y: {out: int32, shape: []}}"


def test_a_stuck_block_is_an_error_and_the_next_launch_works(tmp_path):
    body = "if (stuck && threadIdx.x == 0) __syncwarp();\n__syncthreads();\n*y = 5;"
    family(tmp_path, "args: {stuck: bool, y: {out: int32, shape: []}}", body, "{block: 32, grid: 1}")
    kernel = kerngen.Registry(tmp_path, backend="emulator")["probe"]
    with pytest.raises(kerngen.BackendError, match="wait for each other"):
        kernel(stuck=True)
    assert kernel(stuck=False) == 5


def test_all_that_the_emulator_lacks_is_named_at_once_with_its_lines(tmp_path):
    bodies = {
        "lacking": 'y[t] = *(float*)malloc(4);\nasm volatile("pmevent 1;");\nasm volatile("pmevent 2;");',
        "unknown": 'asm volatile("frobnicate.u32 1;");',
        "too_new": 'asm volatile("tcgen05.fence::before_thread_sync;");',
    }
    results = sweep(cases(tmp_path, bodies))
    lacking = results["probe_lacking"]
    assert lacking.status == "skipped"
    assert "cannot run malloc(), pmevent. Use a GPU." in lacking.detail
    assert re.findall(r"probe\.cu\.j2:(\d+)", lacking.detail) == ["4", "5", "6"]
    for name in "unknown", "too_new":
        assert results[f"probe_{name}"].status == "compile_error"
        assert re.search(
            r"(?s)probe\.cu\.j2:\d+:\s+asm volatile.*error in its PTX", results[f"probe_{name}"].detail
        )


def test_a_kernel_of_an_existing_file_cannot_call_a_host_function(tmp_path):
    existing(tmp_path, "int one() { return 1; }\n__global__ void run(int* y) { *y = one(); }")
    with pytest.raises(kerngen.CompileError, match="__host__ function"):
        kerngen.Registry(tmp_path, backend="emulator")["probe"]()


def test_what_cuda_refuses_is_a_compile_error(tmp_path):
    bodies = {
        "long_long": "atomicAdd((long long*)y, 1ll);",
        "float_maximum": "atomicMax(y, 1.f);",
        "variable_length": "float own[t + 1];\nown[0] = x[t];\ny[t] = own[0];",
    }
    assert {result.status for result in sweep(cases(tmp_path, bodies)).values()} == {"compile_error"}


WILD = """
float* const wild = (float*)address;
if (case_number == 0) y[0] = *wild;
if (case_number == 1) *wild = 1;
if (case_number == 2) y[1] = 1;
if (case_number == 3) { __shared__ float s[4]; s[address] = 1; __syncthreads(); y[0] = s[0]; }
if (case_number == 4) { float own[4] = {}; own[address] = 1; y[0] = own[address / 2]; }
if (case_number == 5) ((void (*)())address)();
if (case_number == 6) atomicAdd(wild, 1);
if (case_number == 7) assert(address == 0);
if (case_number == 8) __trap();
if (case_number == 9) y[0] = tex1Dfetch<float>(address, 0);
if (case_number == 10) { extern __shared__ float unsized[]; y[0] = unsized[0]; }
if (case_number == 11) y[0] = 5;"""


def test_a_wild_pointer_in_a_plain_call_is_an_error_and_harms_nothing(tmp_path):
    keys = "args: {case_number: int32, address: uint64, y: {out: float32, shape: [1]}}"
    kernel = kerngen.Registry(family(tmp_path, keys, WILD), backend="emulator")["probe"]
    # A message names an address by any array that is near, so this one lies far from all.
    other, memory = np.zeros(1 << 16, "float32"), np.zeros(2, "float32")
    complaints = [
        *("Out of bounds: thread 0 reads the address", "Out of bounds: thread 0 writes", "Out of bounds"),
        *("Out of bounds.*shared memory", "Out of bounds.*local memory", "Bad call", "Out of bounds"),
        *("finds that 'address == 0' is false", "Trap", "Wrong texture", "'dynamic_shared'"),
    ]
    for number, complaint in enumerate(complaints):
        address = 1 << 20 if number in (3, 4) else other[1 << 15 :].ctypes.data
        with pytest.raises(kerngen.BackendError, match=complaint):
            kernel(case_number=number, address=address, y=memory[:1])
    assert not other.any()
    assert not memory.any()
    assert kernel(case_number=11, address=0) == 5


def test_a_block_past_its_launch_bounds_fails(tmp_path):
    existing(
        tmp_path,
        "__global__ void __launch_bounds__(32) run(int* y) { *y = 1; }",
        "",
        "run: {block: 64, grid: 1}",
    )
    with pytest.raises(kerngen.BackendError, match="block of 64 threads, and its __launch_bounds__ allow 32"):
        kerngen.Registry(tmp_path, backend="emulator")["probe"]()


def test_it_poses_as_other_cards(tmp_path):
    keys = "args: {y: {out: int32, shape: []}}\ncheck: {reference: 'reference.py:probe'}"
    family(tmp_path, keys, "*y = __CUDA_ARCH__ + gridDim.x;", "{block: 1, grid: device.multiprocessors}")
    (tmp_path / "reference.py").write_text("def probe():\n    return 908\n")
    assert kerngen.Registry(tmp_path, backend="emulator:sm_75")["probe"]() == 754
    assert sweep(tmp_path, backend="emulator:sm_80x108")["probe"].status == "passed"
    failure = sweep(tmp_path, backend="emulator:sm_89")["probe"]
    assert (failure.device, failure.command.split()[-1]) == ("CPU emulator as sm_89", "emulator:sm_89")
    with pytest.raises(kerngen.BackendError, match="write emulator:sm_80"):
        kerngen.Registry(backend="emulator:a100")


@pytest.mark.parametrize(("card", "algorithm"), [("sm_80x108", "warp_mma"), ("sm_90x132", "split")])
def test_it_selects_what_the_card_would(card, algorithm):
    a = np.empty((1024, 1024), "complex64")
    registry = kerngen.Registry(backend=f"emulator:{card}")
    plain = {"alpha": 1, "beta": 0, "a": a, "b": a, "c": a.copy(), **PLAIN_AXES}
    assert registry.select("gemm", **plain).variant.algorithm.name == algorithm


def test_the_hosts_rounding_mode_changes_nothing(tmp_path):
    family(tmp_path, "args: {x: {in: float32, shape: []}, y: {out: float32, shape: []}}", "*y = *x * 0.5f;")
    script(f"""
        import ctypes, numpy, kerngen
        kernel = kerngen.Registry({str(tmp_path)!r}, backend="emulator")["probe"]
        ctypes.CDLL("libm.so.6").fesetround(0x800)
        assert kernel(x=numpy.array(5, "u4").view("f4")).view("u4") == 2
    """)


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


def test_a_write_to_read_only_memory_is_an_error(tmp_path):
    family(tmp_path, "args: {x: {in: int32, shape: [1]}, y: {out: int32, shape: []}}", "*(int*)x = *y = 1;")
    np.zeros(1, "int32").tofile(tmp_path / "x")
    with pytest.raises(kerngen.BackendError, match="in no writable array"):
        kerngen.Registry(tmp_path, backend="emulator")["probe"](x=np.memmap(tmp_path / "x", "int32", "r"))


def test_launches_from_several_threads_take_turns(tmp_path):
    keys = "args: {y: {inout: int32, shape: []}}"
    family(tmp_path, keys, "for (int i = 0; i < 2000; ++i) atomicAdd(y, 1);", "{block: 32, grid: 1}")
    kernel, y = kerngen.Registry(tmp_path, backend="emulator")["probe"], np.zeros((), "int32")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: kernel(y=y), range(40)))
    assert y == 40 * 32 * 2000


def test_a_fault_leaves_no_variable_halfway_and_recursion_has_a_limit(tmp_path):
    text = """
        __device__ int count = 5;
        __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + 2 * fibonacci(n - 2); }
        __global__ void run(int n, int* y) { count += 1; if (n < 0) __trap(); *y = count + fibonacci(n); }
    """
    existing(tmp_path, text, args="args: {n: int32, y: {out: int32, shape: []}}")
    kernel = kerngen.Registry(tmp_path, backend="emulator")["probe"]
    with pytest.raises(kerngen.BackendError, match="Trap"):
        kernel(n=-1)
    assert kernel(n=24) == 6 + (2**24 - 1) // 3
    with pytest.raises(kerngen.BackendError, match="Stack overflow"):
        kernel(n=10**6)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("__device__ int f();\n__global__ void run(int* y) { *y = f(); }", "not defined|Unresolved"),
        ("__global__ void __cluster_dims__(16) run(int* y) {}", "over 8 blocks in a cluster"),
        ("__global__ void run(int* y) { volatile int a[200000]; a[*y & 7] = 1; }", "512 KiB of local memory"),
    ],
)
def test_what_a_gpu_would_not_link_or_launch_is_refused(tmp_path, text, complaint):
    existing(tmp_path, text, "", "run: {block: 1, grid: 16}")
    with pytest.raises(kerngen.KerngenError, match=complaint) as caught:
        kerngen.Registry(tmp_path, backend="emulator")["probe"]()
    assert "Use a GPU" not in str(caught.value)
