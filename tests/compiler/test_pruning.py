"""Only the launched kernel of an existing file counts."""

import re
import textwrap

import pytest

import kerngen
from kerngen.compiler.nvcc import Nvcc
from kerngen.compiler.nvrtc import Nvrtc
from kerngen.compiler.pruning.declarations import declarations, only_code
from kerngen.compiler.unit import Diagnostics, Unit
from kerngen.runtime.binaries.compilation import compile_for, unit_of
from tests.support import existing

HELPERS = """\
#pragma once
#include <host_library/api.h>
#if HOST_LIBRARY_VERSION < 8000
#error "too old"
#endif

template <class T> struct Scale { static constexpr int by = 1; };
template <> struct Scale<int> { static constexpr int by = 10; };
template <> struct Scale<at::Half> { static constexpr int by = 3; };

__device__ inline int widen(short x) { return x; }
__device__ inline int widen(c10::BFloat16 x) { return x.x; }
__device__ inline int widen(library_number x) { return 0; }
__device__ inline int widen(double x) { return library_round(x); }

struct Counter {
    int count;
    __device__ int next();
    void report(libraryHandle_t handle) { LIBRARY_CHECK(handle, count); }
};
int Counter::next() { return ++count; }  // line 21
"""
PROGRAM = """\
#include <torch/extension.h>
#include <cublas_v2.h>
#include "../elsewhere/logging.h"
#include <iostream>
#include <thrust/host_vector.h>
#include "helpers.h"
using namespace std;
using namespace torch::indexing;
C10_DIAGNOSTIC_PUSH("-Wall")

#define twice(x) twice(x + 1)
static cublasHandle_t handle;
static thrust::host_vector<int> counter;
__device__ int (twice)(int x) { return 2 * x; }

__global__ void needs_the_library(at::Half* x) { *x = library_half(); }
__global__ void needs_a_newer_card() {
#if __CUDA_ARCH__ < 2000
#error "a newer card"
#endif
    asm("no.such.instruction;");
}
template <int N> __global__ void unused() { static_assert(N < 0); }
template __global__ void unused<1>();

namespace project {
template <int STEPS> __global__ void run(int* y) {
    static_assert(STEPS == 2, "another instance is compiled");
    Counter counter{4};
    uint32_t handle = widen(short(twice(0))) + __half2int_rn(__float2half(1000.f));
#pragma unroll STEPS
    for (int step = 0; step < STEPS; ++step) handle += Scale<int>::by * counter.next();
    *y = handle;
}
void run(torch::Tensor y) {
    TORCH_CHECK(y.is_cuda(), "a brace { in a string");
    run<1><<<1, 1>>>(y.data_ptr<int>());
    run<3><<<1, 1>>>(y.data_ptr<int>());
}
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &project::run); }
int main() { MPI_Init(0, 0); std::cout << counter.size(); }
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "helpers.h").write_text(HELPERS)
    return existing(tmp_path, PROGRAM, kernels="run: {entry: 'project::run<2>', block: 1, grid: 1}")


def test_host_code_other_kernels_and_missing_libraries_make_no_difference(program, backend):
    assert kerngen.Registry(program, backend=backend)["probe"]() == 2 + 1000 + 50 + 60


def test_nor_do_they_under_nvrtc(program, nvrtc):
    assert compile_for(kerngen.load(program)["probe"], "sm_90a", "nvrtc").code.startswith(b"\x7fELF")


def test_with_no_host_compiler_nvrtc_still_passes_over_a_launcher(monkeypatch, nvrtc):
    monkeypatch.setenv("CXX", "no-such-compiler")
    text = "#define ON __device__\nON int one() { return 1; }\n__global__ void run(int* y) { *y = one(); }\n"
    assert (
        b".entry" in compiled(text + "void launch(int* y) { run<<<1, 1>>>(y); }", Nvrtc("sm_90", "ptx")).code
    )


def test_lines_keep_their_files_and_numbers_and_slow_headers_are_not_read(program, monkeypatch):
    sources, compile_whole = [], Nvcc._compile_whole
    monkeypatch.setattr(
        Nvcc, "_compile_whole", lambda self, unit: sources.append(unit.source) or compile_whole(self, unit)
    )
    variant, toolchain = kerngen.load(program)["probe"], Nvcc("compute_90a", "ptx")
    unit = unit_of(variant)
    ptx = toolchain.compile(
        Unit(unit.source, ("-G",), unit.include_dirs, True, unit.checks_from)
    ).code.decode()

    files = {number: name.rpartition("/")[2] for number, name in re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)}
    places = {(files[number], int(line)) for number, line in re.findall(r"\.loc\s+(\d+) (\d+)", ptx)}
    assert {
        ("helpers.h", 21),
        ("kernel.cu", variant.source.split("\n").index("    *y = handle;") + 1),
    } <= places
    assert len(sources) <= 2
    assert not re.search("iostream|thrust", sources[-1])


def test_an_old_definition_of_what_cuda_now_has_matters_only_if_it_is_called():
    text = "__device__ double atomicAdd(double* y, double x) { return 0; }\n"
    text += "__global__ void run(TYPE* y) { atomicAdd(y, TYPE(1)); }"
    assert b"add.f32" in compiled(text.replace("TYPE", "float")).code
    with pytest.raises(Diagnostics, match=r"^kernel.cu\(1\).*already been defined"):
        compiled(text.replace("TYPE", "double"))


def test_of_cub_only_the_primitives_that_are_named_are_compiled(nvrtc):
    text = """
        #include <cub/cub.cuh>  // which NVRTC refuses as a whole
        using WarpScan = cub::WarpScan<int>;
        __global__ void run(int* y) {
            __shared__ WarpScan::TempStorage space;
            WarpScan(space).InclusiveSum(*y, *y);
        }"""
    assert b"shfl.sync.up" in compiled(text, Nvrtc("compute_90", "ptx")).code


def test_a_header_may_have_the_name_that_compilers_know_the_source_by(tmp_path):
    (tmp_path / "kernel.cu").write_text("\n\n__global__ void run(int* y) { *y = oops; }")
    with pytest.raises(kerngen.CompileError, match=rf"It comes from .*\n.*\n{tmp_path}/kernel.cu\(3\).*oops"):
        compile_for(kerngen.load(existing(tmp_path, '#include "kernel.cu"'))["probe"], "sm_90a")


def compiled(text, toolchain=None):
    return (toolchain or Nvcc("compute_90a", "ptx")).compile(Unit(textwrap.dedent(text), has_host_code=True))


@pytest.mark.parametrize(
    ("text", "first_error"),
    [
        (  # the overload that is called
            """
            __device__ int f(at::Half x) { return 0; }
            __device__ int f(double x) { return 0; }
            __device__ int f(float x) { return library_round(x); }
            __global__ void run(int* y) { *y = f(1.f); }""",
            r'\(5\): error: identifier "library_round"',
        ),
        (  # which has a prototype
            """
            __device__ int f(float x); __device__ int f(double x) { return 0; }
            __device__ int f(float x) { return library_round(x); }
            __global__ void run(int* y) { *y = f(1.f); }""",
            r'\(4\): error: identifier "library_round"',
        ),
        (  # whose result has the missing type
            """
            __device__ int f(double x) { return 0; }
            __device__ library_int f(float x) { return 1; }
            __global__ void run(int* y) { *y = f(1.f); }""",
            r'\(4\): error: identifier "library_int"',
        ),
        (  # the specialisation that is used
            """
            template <class T> struct Size { static const int is = 1; };
            template <> struct Size<int> { library_int member; static const int is = 2; };
            __global__ void run(int* y) { *y = Size<int>::is; }""",
            r'\(4\): error: identifier "library_int"',
        ),
        (
            """
            typedef library_real real;
            __global__ void run(real* y) { *y = 1; }""",
            r'\(3\): error: identifier "library_real"',
        ),
        (
            """
            __global__ void run(int* y) {
            #include "library_body.h"
            }""",
            r":4:\d+: fatal error: library_body\.h",
        ),
    ],
)
def test_a_kernel_that_needs_the_missing_header_says_so(text, first_error):
    with pytest.raises(Diagnostics, match=rf"^kernel\.cu{first_error}") as caught:
        compiled(f"#include <other.h>\n#include <library.h>{textwrap.dedent(text)}")
    assert re.search(r"not found: (library|.*library_body)", caught.value.advice)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (
            "int host() { return 1; }\n__global__ void run(int* y) { *y = host(); }",
            "calling a __host__ function",
        ),
        ("int count;\n__global__ void run(int* y) { *y = count; }", "undefined in device code"),
        ("#include <gone.h>\nstatic_assert(sizeof(int) == 3);\n__global__ void run() {}", "assertion failed"),
        (
            "#include <gone.h>\n#define T 48\n#if T % 32\n#error tile\n#endif\n__global__ void run() {}",
            "#error tile",
        ),
        (
            "__device__ int f(double);\n__device__ void f(flaot) {}\n__global__ void run() { f(1.f); }",
            '"flaot" is undefined',
        ),
    ],
)
def test_real_errors_are_not_hidden(text, error):
    with pytest.raises(Diagnostics, match=error):
        compiled(text)


@pytest.mark.parametrize("compiler", [Nvcc, Nvrtc])
def test_branches_are_those_of_the_card_and_libraries_find_what_is_theirs(compiler):
    text = """
        #include <cuda/std/type_traits>
        #include <gone.h>
        struct Mine {};
        template <> struct cuda::std::rank<Mine> { static constexpr int value = 7; };
        #if defined(__CUDA_ARCH_FEAT_SM90_ALL) && __CUDA_ARCH__ == 900 && CUDA_VERSION >= 12000
        __global__ void run(int* y) { *y = 1230 + cuda::std::rank<Mine>::value; }
        #endif
        int main() { cudaDeviceSynchronize(); }"""
    assert b"1237" in compiled(text, compiler("compute_90a", "ptx")).code


@pytest.mark.parametrize(
    ("text", "kind", "names"),
    [
        (
            "template <int N, bool B = (N > 3), class = if_t<N < 3>> __device__ Vec<int> f() {}",
            "function",
            "f",
        ),
        ("__device__ auto f(int x) -> decltype(x) { return x; }", "function", "f"),
        ("__device__ bool operator<(A a, B<int> b) { return 1; }", "function", "operator"),
        ("__device__ A::A(int x) : a{x}, b(x), c{x} { }", "function", "A"),
        ('extern "C" __global__ void __launch_bounds__(256, 2) k(float* x) {}', "kernel", "k"),
        ("template __global__ void k<1>(float*);", "instantiation", ""),
        ("static std::vector<int> sizes(int n) { return {n}; }", "host function", "sizes"),
        ("struct timeval start, stop;", "host variable", "start stop"),
        ("typedef struct __align__(16) tag { int a; } name, *pointer;", "class", "tag name pointer"),
        ("template <class T> struct S<T*> final : B<T> { };", "class", "S"),
        ("enum class E : int { one = 1, two };", "other", "E one two"),
        ("typedef float (*op)(float);", "other", "op"),
        ("__device__ float (*table[2])(float) = {a, b};", "other", "table"),
        ("constexpr int A = f(1), B[2] = {1, 2}, C{3};", "other", "A B C"),
        ("template <class T> using V = Vec<T, 4>;", "other", "V"),
        ("namespace cg = cooperative_groups;", "other", "cg"),
        ("using detail::helper;", "other", "helper"),
        ("extern __shared__ float tile[];", "other", "tile"),
    ],
)
def test_declarations(text, kind, names):
    first, last = declarations(only_code(f"namespace a::b {{ {text} }} int last;"))
    assert (first.kind, " ".join(first.names), last.names) == (kind, names, ("last",))
