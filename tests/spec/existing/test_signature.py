"""The kernels of an existing file: their parameters and their names."""

import re
from contextlib import nullcontext

import pytest

import kerngen
from kerngen.compiler.symbols import binary_symbols
from kerngen.runtime.binaries.compilation import compile_for, exports_of
from tests.support import edit, existing


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "scale.cu",
            "int n;",
            "long long n;",
            "member 1 of the struct .* is `long long`, but `n` is declared",
        ),
        ("scale.cu", "int n;", "unsigned n;", "member 1 .* Declare it as uint32"),
        ("scale.cu", "real factor;", "double factor;", "member 2 .* is `double`"),
        ("scale.cu", "real *x;", "int *x;", "member 3 .* is `int\\*`, but `x` is declared as float32"),
        ("scale.cu", "real *x;", "real *x;\n    int more;", "is not a struct of n, factor, x"),
        (
            "scale.cu",
            "struct Scale",
            "struct __align__(32) Scale",
            "with the usual padding, which has 16 bytes",
        ),
        ("scale.cu", "Params p)", "Params p, int more)", r"does not take 1 parameter\(s\)"),
        ("scale.cu", "void scale(", "void rescale(", "has no single kernel scale"),
        ("variants.yaml", "- struct: [n, factor, x]", "[n, factor, x]", r"does not take 3 parameter\(s\)"),
        (
            "variants.yaml",
            "[n, factor, x]",
            "[factor, n, x]",
            r"takes \(n, factor, x\), but 'args' gives \(factor",
        ),
        (
            "scale.cu",
            "#if USE",
            "#ifndef Q\n#undef BLOCK_SIZE\n#define BLOCK_SIZE 3\n#endif\n#if USE",
            "redefines",
        ),
    ],
)
def test_a_struct_or_signature_that_disagrees_is_refused(macros, build, file, old, new, message):
    edit(macros / file, old, new)
    with pytest.raises(kerngen.MatrixError, match=rf"variants\.yaml:\d+: .*{message}"):
        build(macros)


ARGS = "args: {m: int32, n: int32, z: complex64, x: {in: float32, shape: [m, n], strides: [1, ld], align: 8}}"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("int m, const int n, cuComplex z, const float* __restrict__ x, long long ld", None),
        ("Size rows, int columns, float2 z, volatile float2* const x, int64_t ld", None),
        ("int m, int n, float2 z, void* x, long ld", None),
        ("int n, int m, float2 z, float* x, long ld", r"takes \(n, m, z, x, ld\)"),
        ("int N, int M, float2 z, float* x, long ld", r"takes \(N, M, z, x, ld\)"),
        ("int m, int n, float2 z, Mixed* x, long ld", "parameter 4 .* or uint8 if they differ"),
        ("int m, int n, float2 z, float* x, int ld", "parameter 5 .* List it as 'ld: int32'"),
        ("int m, int n, double z, float* x, long ld", "parameter 3 of run is `double`, but `z` is declared"),
        ("int m, int n, int2 z, float* x, long ld", r"List it as 'int2: \[x, y\]'"),
        ("int m, int n, float2 z, float4* x, long ld", "parameter 4 .* alignment of 8. Give it 'align: 16'"),
        ("int m, int n, float2 z, double* x, long ld", "parameter 4 .* Declare it as float64"),
        ("int m, int n, float2 z, size_t x, long ld", "parameter 4 .* but `x` is an array"),
    ],
)
def test_parameter_types(tmp_path, build, parameters, message):
    opening = "#include <cuComplex.h>\n#include <stdint.h>\nenum Size { Few };\n"
    opening += "struct Mixed { float x; int y; };\n"
    existing(tmp_path, f"{opening}__global__ void run({parameters}) {{}}", args=ARGS)
    if message is None:
        assert build(tmp_path) is not None
    else:
        with pytest.raises(kerngen.MatrixError, match=message):
            build(tmp_path)


NARROW = """
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    #include <cuda_fp8.h>
    struct Node { float place[2]; float4 colour; struct { float weight; } more; };
    struct Block { half scale; signed char values[30]; };
    typedef double real;
    __constant__ float dt;
"""
NARROW_ARGS = """args:
  h: float16
  b: bfloat16
  e: float8_e5m2
  hs: {in: float16, shape: [8], align: 16}
  bs: {in: bfloat16, shape: [8], align: 4}
  es: {in: float8_e4m3fn, shape: [8], align: 2}
  fs: {in: float32, shape: [8], align: 16}
  raw: {in: uint8, shape: [8], align: 2}
  x: {in: uint16, shape: [8]}"""


def compile_narrow(folder, compiler, parameters, args):
    kernel = f"run: {{block: 1, grid: 1, args: [{args}]}}"
    existing(folder, f"{NARROW}    __global__ void run({parameters}) {{}}", "", kernel, NARROW_ARGS)
    return compile_for(kerngen.load(folder)["probe"], "sm_90a", compiler)


@pytest.mark.parametrize("compiler", [None, "nvrtc"])
def test_narrow_floats_and_what_else_a_pointer_may_point_to(tmp_path, compiler):
    pairs = {
        "h": ["half", "unsigned short"],
        "b": ["const __nv_bfloat16"],
        "e": ["__nv_fp8_e5m2"],
        "half2: [h, 1]": ["half2"],
        "hs": ["const __half* __restrict__", "half2*", "uint4*", "unsigned short*", "const char*"],
        "bs": ["nv_bfloat16*", "__nv_bfloat162*"],
        "es": ["__nv_fp8_e4m3*", "__nv_fp8x2_e4m3*", "__nv_fp8_storage_t*"],
        "fs": ["const Node*"],
        "raw": ["Block*"],
    }
    parameters, args = zip(*((kind, name) for name, kinds in pairs.items() for kind in kinds), strict=True)
    assert compile_narrow(tmp_path, compiler, ", ".join(parameters), ", ".join(args))
    said = "parameter 1 of run is `const __half*`, but `x` is declared as uint16. Declare it as float16."
    with pytest.raises(kerngen.MatrixError, match=re.escape(said)):
        compile_narrow(tmp_path, compiler, "const __half* __restrict__ x", "x")


@pytest.mark.parametrize(
    ("parameters", "args", "message"),
    [
        (
            "nv_bfloat162* p",
            "hs",
            "is `nv_bfloat162*`, but `hs` is declared as float16. Declare it as bfloat16",
        ),
        ("__nv_fp8x4_e4m3* p", "es", "Give it 'align: 4'"),
        ("__nv_fp8_e4m3 p", "e", "Declare it as float8_e4m3fn"),
        ("Block* p", "hs", "or uint8 if they differ"),
        ("double p", "0.5", "`0.5` is passed as float32. List it as '0.5: float64'"),
        ("const float* const* p", "fs", "List it as 'pointers: fs'"),
        ("uint3 p", "int3: [1, 2, 3]", "is `uint3`, but 'args' gives int3. List it as 'uint3: [x, y, z]'"),
        ("real p", "1", "`1` is passed as int32. List it as '1: float64'"),
        ("const real* p", "fs", "Declare it as float64"),
        ("struct CUtensorMap_st* p", "hs", "cannot make a tensor map"),
        ("int p", "null", "is `int`, but 'args' gives a null pointer"),
        ("int p, float* q, int r = 1", "1", "does not take 1 parameter(s): 1. It takes (int, float*, int)"),
        ("half p = __float2half(1)", "", "__float2half(1), is not known when compiling"),
        ("", "constant: {dt: 1}", "the __constant__ variable dt is `float`, but `1` is passed as int32"),
        ("", "constant: {dx: 1}", "declares no __constant__ variable dx"),
    ],
)
def test_an_error_says_what_the_parameter_is(tmp_path, parameters, args, message):
    with pytest.raises(kerngen.MatrixError, match=re.escape(message)):
        compile_narrow(tmp_path, "nvrtc", parameters, args)


def test_a_narrow_type_brings_its_header(tmp_path):
    text = "template <class T> __global__ void run(T* y) { *y = T(1.0f); }"
    kernel, args = "run: {block: 1, grid: 1, entry: 'run<{{ dtype }}>'}", "args: {y: {out: dtype, shape: []}}"
    existing(tmp_path, text, "axes: {dtype: float16}", kernel, args)
    assert kerngen.Registry(tmp_path, backend="emulator").get("probe")() == 1


def test_scratch_may_be_const_in_the_kernel_that_reads_it(tmp_path):
    text = "__global__ void put(int* s) { *s = 4; }\n__global__ void get(const int* s, int* y) { *y = *s; }"
    kernels = "put: {block: 1, grid: 1, args: [s]}\nget: {block: 1, grid: 1, args: [s, y]}"
    existing(tmp_path, text, "scratch: {s: {type: int32, shape: 1}}", kernels)
    assert kerngen.Registry(tmp_path, backend="emulator")["probe"]() == 4


def test_an_unused_overload_that_clashes_with_one_of_cudas_is_left_out(tmp_path):
    text = "__device__ void atomicAdd(float2* a, float2 b) {}\n"
    text += "__global__ void run(int* y) { *y = 0; atomicAdd(y, 3); }"
    assert kerngen.Registry(existing(tmp_path, text), backend="emulator")["probe"]() == 3


def test_an_output_cannot_be_const(tmp_path, build):
    with pytest.raises(kerngen.MatrixError, match="needs a writable pointer"):
        build(existing(tmp_path, "__global__ void run(const int* y) {}"))


ENTRIES = """
    #define Type not a type
    #define count 1
    struct Box { int* y; };
    namespace outer { namespace {
    template <class U, int BY> __global__ void add(U* y, U* other) { *y += BY; }
    } }
    template <int BY> __global__ void unbox(Box box) { *box.y += BY; }
    template __global__ void unbox<1>(Box);
    static __global__ void clear(int* y) { *y = 0; }
    extern "C" __global__ void __launch_bounds__(32) twice(int* y) { *y *= 2; }
"""


KERNELS = """
    clear: {block: 1, grid: 1, args: [y]}
    one: {block: 1, grid: 1, args: [y, spare], entry: "outer::add<{{ dtype }}, 1>"}
    twice: {block: 1, grid: 1, args: [y]}
    ten: {block: 1, grid: 1, args: [y, spare], entry: "outer::add<int, 10>"}
    boxed: {block: 1, grid: 1, args: [struct: [y]], entry: unbox<100>}
"""


def entries(folder):
    return existing(
        folder, ENTRIES, "axes: {dtype: int32}\nscratch: {spare: {type: int32, shape: 1}}", KERNELS
    )


@pytest.mark.parametrize("compiler", [None, "nvrtc"])
def test_mangled_and_templated_entries(tmp_path, backend, compiler):
    kernel = kerngen.Registry(entries(tmp_path), backend=backend, compiler=compiler)["probe_int32"]
    assert kernel() == 112
    assert list(kernel.functions) == ["clear", "one", "twice", "ten", "boxed"]


def test_mangled_names_are_found_with_no_gpu(tmp_path, nvrtc):
    variant = kerngen.load(entries(tmp_path))["probe_int32"]
    symbols = binary_symbols(compile_for(variant, "sm_90a", "nvrtc"), exports_of(variant))
    assert symbols["probe_int32_twice"] == "twice"
    assert symbols["probe_int32_boxed"] == "_Z5unboxILi100EEv3Box"
    assert len(set(symbols.values())) == 5


@pytest.mark.parametrize(("rows", "fits"), [("[2][2]", True), ("[9]", True), ("[3][3]", False)])
def test_a_constant_arrays_rows_must_be_its_shapes(tmp_path, build, rows, fits):
    args = "args: {f: {in: float32, shape: [2, 2], constant: 4}}"
    existing(tmp_path, f"__constant__ float f{rows};\n__global__ void run() {{}}", args=args)
    with nullcontext() if fits else pytest.raises(kerngen.MatrixError, match="the rows of f"):
        assert build(tmp_path) is not None


def test_a_struct_is_padded_as_c_pads_it(tmp_path, backend):
    text = """
        struct Odd { char a; double b; short c; };
        __global__ void run(bool first, Odd odd, short last, int* y)
        { *y = first + odd.a + odd.b + odd.c + last; }"""
    args = "args: {first: bool, a: int8, b: float64, c: int16, last: int16, y: {out: int32, shape: []}}"
    existing(tmp_path, text, "", "run: {block: 1, grid: 1, args: [first, struct: [a, b, c], last, y]}", args)
    assert (
        kerngen.Registry(tmp_path, backend=backend)["probe"](first=True, a=10, b=100, c=1000, last=10000)
        == 11111
    )
