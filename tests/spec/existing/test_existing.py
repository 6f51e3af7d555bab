"""Existing .cu files as families: their macros, branches and headers."""

import re
import shutil

import numpy as np
import pytest

import kerngen
from kerngen.runtime.binaries.compilation import compile_for
from kerngen.spec.existing.conditions import holds
from tests.support import EXAMPLES, edit, existing, sweep

NAME = "scale_float32_threads128"


def test_the_macros_example_sweeps_clean_until_its_header_has_a_bug(macros, backend):
    assert {result.status for result in sweep(macros, backend=backend).values()} == {"passed"}
    edit(macros / "scale_body.h", "i >= p.n", "i > p.n")
    for result in sweep(macros, backend=backend).values():
        assert result.status == ("passed" if result.params["full_tile"] else "failed")
        assert backend == "cuda" or result.params["full_tile"] or "scale_body.h:5" in result.detail


def test_a_bug_in_the_classic_product_is_pinned_on_its_macro(tmp_path, backend):
    folder = shutil.copytree(EXAMPLES / "classic", tmp_path / "classic")
    edit(folder / "gemm_body.h", "#if CONJGB", "#if CONJGB && !defined(USE_TEX)")
    results = sweep(folder, "classic_n_?_tile16*_fulltile_hw_i24", backend)
    assert [name for name in results if results[name].is_bad] == [
        "classic_n_c_tile16_texture_fulltile_hw_i24"
    ]


def test_lookup_and_views(backend):
    x, registry = np.arange(600.0), kerngen.Registry(EXAMPLES / "macros", backend=backend)
    registry.call("scale", factor=3, x=x[::2])
    assert x[:4].tolist() == [0, 1, 6, 3]

    # A texture with no offset must start at its array, so this view is copied.
    a = np.arange(20, dtype="complex64")[3:-1].reshape(4, 4).T[::-1, ::-1]
    arguments = {"alpha": 1, "a": a, "b": a, "beta": 0, "c": np.zeros((4, 4), "complex64")}
    classic = kerngen.Registry(EXAMPLES / "classic", backend=backend)
    assert (classic.call("classic", op_a="n", op_b="t", texture=True, **arguments) == a @ a.T).all()


def test_the_source_is_the_file_under_its_macros_and_can_be_resolved(macros):
    variant = kerngen.load(macros)[NAME]
    opening = "#define USE_DOUBLE 0\n#define BLOCK_SIZE 128\n#define FULL_TILES_ONLY 0\n\n"
    assert variant.source.endswith(opening + (macros / "scale.cu").read_text())
    resolved = variant.resolved_source
    assert "typedef float real;" in resolved
    assert "if (i >= p.n) return;" in resolved
    assert re.findall(r"#(?!define).*|double", resolved) == ["#include <stdlib.h>"]


def test_what_only_the_compiler_can_decide_stays(tmp_path):
    text = "#if !ON\na\n#elif __CUDA_ARCH__ >= 800\nb\n#else\nc\n#endif\n#if ON || DEBUG\nd\n#endif\n"
    variant = kerngen.load(existing(tmp_path, text, "defines: {'ON': true}"))["probe"]
    assert variant.resolved_source.endswith("\n#if __CUDA_ARCH__ >= 800\nb\n#else\nc\n#endif\nd\n")


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        *(("A == 2 && defined(A)", True), ("defined NO || NO", False), ("B * 2 == 4", True)),
        *(("-7 / 2 == -3 && -7 % 2 == -1", True), ("0x10 == 020 && 1UL << 4 == 16", True), ("!A + 1", True)),
        *(("OTHER && 0", False), ("OTHER && 1", None), ("F(1)", None), ("1 / 0", None), ("A ? 1 : 0", None)),
        *(("LOOP", None), ("(", None), ("", None)),
    ],
)
def test_conditions(condition, verdict):
    assert holds(condition, {"A": "2", "B": "A + 1", "NO": None, "LOOP": "LOOP LOOP"}) is verdict


def test_a_false_macro_that_is_only_tested_stays_undefined_and_defaults_give_way(tmp_path, backend):
    text = """
        #ifndef SIZE
        #define SIZE 1
        #endif
        __global__ void run(int* y) {
            *y = SIZE;
        #ifdef TWICE
            *y *= 2;
        #endif
        }"""
    keys = "tunables: {twice: [false, true]}\ndefines: {SIZE: 7, TWICE: twice}"
    registry = kerngen.Registry(existing(tmp_path, text, keys), backend=backend)
    assert [registry[name]() for name in registry] == [7, 14]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("variants.yaml", "BLOCK_SIZE:", "BLOCKSIZE:", r"yaml:12: .*never reads .*Did you mean 'BLOCK_SIZE'"),
        ("scale_body.h", "* BLOCK_SIZE", "* 64 /* BLOCK_SIZE */", "never reads the macro BLOCK_SIZE"),
        ("scale.cu", "#if USE", "#define BLOCK_SIZE 64\n#if USE", r"scale\.cu:3: this redefines BLOCK_SIZE"),
        (
            "scale_body.h",
            "#if !",
            "#undef FULL_TILES_ONLY\n#if !",
            r"body\.h:2: this redefines FULL_TILES_ONLY",
        ),
        ("variants.yaml", "scale.cu", "scael.cu", "there is no file .*Did you mean 'scale.cu'"),
        ("variants.yaml", "source:", "template:", "'defines' is for an existing file"),
        ("variants.yaml", "block: t", "shared: {}\n        block: t", "'shared' applies only to a template"),
        ("variants.yaml", "factor, x]", "factor, x: int64]", "'x' has its type already"),
    ],
)
def test_mistakes_need_no_compiler(macros, file, old, new, message):
    edit(macros / file, old, new)
    with pytest.raises(kerngen.MatrixError, match=message):
        _ = kerngen.load(macros)[NAME].source


def test_a_texture_reference_matters_only_to_the_kernel_that_reads_it(tmp_path):
    text = """texture<float, 1> old;
        __global__ void other(int* y) { *y = tex1Dfetch(old, 0); }
        __global__ void run(int* y) { *y = 1; }"""
    assert compile_for(kerngen.load(existing(tmp_path, text))["probe"], "sm_90a")
    with pytest.raises(kerngen.MatrixError, match=r"(?s)probe\.cu:1: .*\+ +tex1Dfetch<float>\(old, i"):
        compile_for(
            kerngen.load(existing(tmp_path, text, kernels="other: {block: 1, grid: 1}"))["probe"], "sm_90a"
        )


def test_a_texture_reference_in_a_template_or_in_a_dead_branch(axpy, macros):
    edit(axpy / "axpy.cu.j2", "{% call", "texture<{{ dtype }}> old;\n{% call")
    with pytest.raises(kerngen.MatrixError, match=r"axpy\.cu\.j2:1: old is a texture reference"):
        _ = kerngen.load(axpy)["axpy_float32_threads128"].source
    edit(macros / "scale.cu", "typedef double real;", "texture<float> old;")
    assert "texture" not in kerngen.load(macros)[NAME].resolved_source


def test_nvrtc_passes_over_host_functions_but_not_over_a_macro_for_device(tmp_path, nvrtc):
    assert compile_for(
        kerngen.load(EXAMPLES / "classic")["classic_c_t_tile16_texture_sw_i24"], "sm_90a", "nvrtc"
    )
    text = """
        #define DEVICE __device__
        DEVICE int one() { return 1; }
        __global__ void run(int* y) { *y = one(); }
        template <class TYPE> void launch(TYPE* y) { run<<<1, 1>>>(y); /* } */ puts("{ "); }"""
    assert compile_for(kerngen.load(existing(tmp_path, text))["probe"], "sm_90a", "nvrtc")


def test_options_and_include_dirs_reach_the_compiler_from_a_base_too(tmp_path, backend):
    (tmp_path / "base/headers").mkdir(parents=True)
    (tmp_path / "base/headers/tens.h").write_text("const int tens = TENS;")
    text = "#include <tens.h>\n__global__ void run(int* y) { *y = tens + UNITS; }"
    existing(tmp_path / "base", text, "tunables: {t: 20}\noptions: -DTENS={{ t }}\ninclude_dirs: headers")
    (tmp_path / "variants.yaml").write_text(
        "families: {mine: {extends: 'base/variants.yaml:probe', options: -DUNITS=3}}"
    )
    assert kerngen.Registry(tmp_path, backend=backend)["mine_t20"]() == 23


@pytest.mark.parametrize(
    "opening", ["#ifndef _CONFIG_H_\n#define _CONFIG_H_", "#if __CUDA_ARCH__ > 200", "#ifndef MINE"]
)
@pytest.mark.parametrize("macro", ["REAL int", "TWICE"])
def test_a_redefinition_is_found_under_any_condition_and_for_any_value(tmp_path, build, opening, macro):
    (tmp_path / "config.h").write_text(f"{opening}\n#undef {macro.split()[0]}\n#define {macro}\n#endif")
    text = (
        '#include "config.h"\n__global__ void run(int* y) {\n#ifdef TWICE\n*y = 2;\n#endif\n*y += REAL(1); }'
    )
    with pytest.raises(kerngen.MatrixError, match=f"redefines {macro.split()[0]}"):
        build(existing(tmp_path, text, "defines: {REAL: float32, TWICE: false}"))


@pytest.mark.parametrize(
    ("value", "more"), [("false", "#if defined(ON) && ON\n#endif"), ("false", "#if ON\n#endif"), (0, "")]
)
def test_off_never_takes_an_ifdef(tmp_path, value, more):
    text = f"{more}\n__global__ void run(int* y) {{\n*y = 1;\n#ifdef ON\n*y = 2;\n#endif\n}}"
    assert (
        kerngen.Registry(existing(tmp_path, text, f"defines: {{'ON': {value}}}"), backend="emulator")[
            "probe"
        ]()
        == 1
    )


def test_version_macros_are_defined(tmp_path, build):
    test = "CUDART_VERSION < 12000 || CUDA_VERSION < 12000 || __CUDACC_VER_MAJOR__ < 12"
    assert build(
        existing(tmp_path, f"#include <cuda.h>\n#if {test}\n#error\n#endif\n__global__ void run(int* y) {{}}")
    )


def test_a_missing_header_is_the_compilers_to_report(macros):
    edit(macros / "scale.cu", "scale_body.h", "scale_bdy.h")
    with pytest.raises(kerngen.CompileError, match=r"scale_bdy\.h"):
        _ = kerngen.Registry(macros, backend="emulator")[NAME].module


def test_an_extension_may_bring_its_own_file(macros):
    (macros / "other.cu").write_text("__global__ void other(float* x) { *x = BLOCK_SIZE; }")
    with (macros / "variants.yaml").open("a") as file:
        file.write("  mine:\n    extends: scale\n    source: other.cu\n")
        file.write("    defines: {USE_DOUBLE: null, FULL_TILES_ONLY: null}\n")
        file.write("    kernels: {other: {args: [x], block: 1, grid: 1}}\n")
    kernel = kerngen.Registry(macros, backend="emulator")["mine_float32_threads64"]
    assert kernel(factor=1, x=np.ones(1, "float32")) == 64


def test_a_file_from_windows_with_an_old_comment_and_an_error_at_its_own_line(macros, backend):
    text = (macros / "scale.cu").read_text().replace("struct", "/* caf\xe9 */ struct").replace("\n", "\r\n")
    (macros / "scale.cu").write_bytes(text.encode("latin-1").rstrip())
    assert kerngen.Registry(macros, backend=backend)[NAME](factor=2, x=np.ones(1, "float32")) == 2
    (macros / "scale.cu").write_bytes(text.replace("int n;", "nit n;").encode("utf-8-sig"))
    with pytest.raises(kerngen.CompileError, match=r"scale\.cu:10:\n    nit n;"):
        _ = kerngen.Registry(macros, backend=backend)[NAME].module


def test_includes_that_never_end_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("kerngen.spec.existing.preprocess.MAX_LINES", 20_000)
    for level in range(30):
        (tmp_path / f"h{level}.h").write_text(f'#include "h{level + 1}.h"\n' * 2)
    with pytest.raises(kerngen.MatrixError, match="over the limit"):
        _ = kerngen.load(existing(tmp_path, '#include "h0.h"'))["probe"].source
