"""kerngen new --from: a family that is drafted from an existing file."""

import re

import pytest
import yaml

import kerngen
from kerngen.cli.new import new
from tests.support import edit, invoke, sweep

SCALE = """
#include <cublas_v2.h>
#ifndef ITEMS
#define ITEMS (4 / 2)
#endif
#define WARP 32
#define N 5
#ifdef USE_DOUBLE
typedef double real;
#else
typedef float real;
#endif
struct Extent { int n; real factor; };

__global__ void other(float* y) { *y = N; }

namespace blas {
template <typename T, int THREADS>
__global__ void scale(Extent extent, const T* __restrict__ in, T* out, int offset = 0) {
    for (int item = 0; item < ITEMS; ++item) {
        const int i = (blockIdx.x * ITEMS + item) * THREADS + threadIdx.x + offset * WARP;
        if (i < extent.n) out[i] = in[i] * T(extent.factor) + SHIFT;
    }
}
}
void launch(Extent extent, float* x) {
    const int threads = 64;
    blas::scale<float, threads><<<(extent.n + 127) / 128, threads>>>(extent, x, x);
}
"""


def drafted(folder, text, **options):
    (folder / "file.cu").write_text(text)
    new(folder / "mine", [*options.pop("headers", []), str(folder / "file.cu")], **options)
    return yaml.safe_load((folder / "mine/variants.yaml").read_text())["families"]["mine"]


def test_a_draft_says_what_it_lacks_and_then_sweeps_clean(tmp_path, backend):
    family, folder = drafted(tmp_path, SCALE, kernel="scale"), tmp_path / "mine"
    assert family["source"] == "../file.cu"
    assert family["axes"] == {"dtype": ["float32"], "use_double": [False, True]}
    assert family["tunables"] == {"threads": [64], "items": [2], "shift": "FILL_IN"}
    assert family["args"] == {
        "n": "int32",
        "factor": "float64 if use_double else float32",
        "in_": {"in": "dtype", "shape": "FILL_IN"},
        "out": {"out": "dtype", "shape": "FILL_IN"},
    }
    assert "The file fixes WARP=32." in (folder / "variants.yaml").read_text()

    with pytest.raises(kerngen.MatrixError, match="FILL_IN in 6 place") as caught:
        kerngen.load(folder)
    wanted = [
        "values of shift",
        "extents of in_",
        "extents of out",
        "threads in a block",
        "blocks in",
        "value of n",
    ]
    assert [
        words in line for words, line in zip(wanted, str(caught.value).splitlines()[1:], strict=True)
    ] == [True] * 6

    filled = {
        "shift": "[3]",
        "shape": "[n]",
        "block": "threads",
        "grid": "ceil_div(n, threads * items)",
        "n": "300",
    }
    for key, value in filled.items():
        edit(folder / "variants.yaml", f"{key}: FILL_IN", f"{key}: {value}")
    (result,) = sweep(folder, "*usedouble*", backend, jobs=1).values()
    assert result.is_bad
    assert "compute with NumPy what scale should give, and return it as {'out': ...}" in result.detail

    (folder / "reference.py").write_text("def reference(factor, in_):\n    return in_ * factor + 3\n")
    assert [each.status for each in sweep(folder, "*usedouble*", backend, jobs=1).values()] == ["passed"]


def test_every_kind_of_parameter_is_drafted_so_that_the_compiler_agrees(tmp_path):
    (tmp_path / "types.h").write_text("typedef unsigned short index_t;\nenum Mode { Sum };\n")
    text = """
        #include <cuda_bf16.h>
        #include <cuComplex.h>
        typedef struct { int start, count; } Node;
        struct Mixed { double weight; int label; };
        struct Outer { Mode mode; struct Inner { float w[2]; } inner; static const int ignored = 1; };
        using Pair = __nv_bfloat162;
        __constant__ float taps[3][3];
        __constant__ int radius;
        __constant__ int given = 1;
        extern "C" __global__ void __launch_bounds__(64) run(
            const Pair* pairs, const float4* quads, const Node nodes[], const Mixed* mixed, REAL* sums,
            const float* const* batch, cuDoubleComplex z, dim3 extent, index_t device, size_t, bool on,
            Outer outer, cudaTextureObject_t image) {
            extern __shared__ float tile[];
            sums[0] += taps[1][1] * radius * given + tex2D<float>(image, 0, 0);
        }"""
    family = drafted(tmp_path, text, headers=[str(tmp_path / "types.h")])
    arguments = {
        name: each
        if isinstance(each, str)
        else " ".join(f"{key}={value}" for key, value in each.items() if key != "shape")
        for name, each in family["args"].items()
    }
    assert arguments == {
        **{"pairs": "in=bfloat16 align=4", "quads": "in=float32 align=16", "nodes": "in=int32"},
        **{"mixed": "in=uint8 align=8", "sums": "inout=dtype", "batch": "in=float32", "z": "complex128"},
        **{f"extent_{lane}": "uint32" for lane in "xyz"},
        **{"device_": "uint16", "parameter10": "uint64", "on_": "bool", "mode": "int32"},
        **{"w0": "float32", "w1": "float32", "image": "in=float32 texture={'filter': 'point'}"},
        **{"taps": "in=float32 constant=9", "radius": "int32"},
    }
    assert family["kernels"]["run"]["dynamic_shared"] == "FILL_IN"

    matrix = tmp_path / "mine/variants.yaml"
    matrix.write_text(
        matrix.read_text().replace("shape: FILL_IN", "shape: [3, 3]").replace(": FILL_IN", ": 1")
    )
    run = invoke("inspect", "-f", matrix)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("text", "kernel", "message"),
    [
        (SCALE, None, r"has 2 kernels. Choose one with --kernel:\n    other\n    blas::scale$"),
        (SCALE, "scael", r"no kernel scael\. .*\n    other\n    blas::scale$"),
        ('#include "kernels.h"', None, r"no __global__ function.*not found: kernels\.h"),
        ("__global__ void run(int) {}\n__global__ void run(float) {}", None, "run is overloaded"),
        ("__global__ void run(real* x) {}", None, r'(?s)type of x .*"real" is undefined.*--from HEADER'),
    ],
)
def test_what_cannot_be_drafted_is_explained_and_nothing_is_written(tmp_path, text, kernel, message):
    with pytest.raises(kerngen.KerngenError, match=message):
        drafted(tmp_path, text, kernel=kernel)
    assert not (tmp_path / "mine").exists()


def test_the_users_files_are_never_overwritten(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/reference.py").write_text("precious")
    run = invoke("new", tmp_path / "mine", "--from", __file__, "--kernel", "run", "-I", tmp_path)
    assert re.search("reference.py exists, so nothing was written", run.stderr)
    assert (tmp_path / "mine/reference.py").read_text() == "precious"
