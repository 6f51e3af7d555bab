"""`source` as a list, and `defines` as one."""

import re

import pytest

import kerngen
from tests.support import edit, existing

TEXT = "template <int BY> __global__ void run(int* y) { *y = TILE + depth + WIDTH + TRANS + BY + threads; }"
FLAGS = "axes: {trans: true}\ntunables: {tile: 1, depth: 2, WIDTH: 3, by: 4, threads: 5, blocks: 6}\n"
KERNEL = "run: {block: threads, grid: blocks, entry: 'run<{{ by }}>'}"


def macros_of(folder, keys, text=TEXT):
    (variant,) = kerngen.load(existing(folder, text, FLAGS + keys, KERNEL))
    return dict(re.findall(r"#define (\w+) (\w+)", variant.source))


@pytest.mark.parametrize(
    ("defines", "expected"),
    [
        ("auto", {"TILE": "1", "depth": "2", "WIDTH": "3", "threads": "5"}),
        ("[auto, TRANS, threads: null, depth: 2 * tile]", {"WIDTH": "3", "TRANS": "1", "depth": "2"}),
        ("[TILE, WIDTH]", {"TILE": "1", "WIDTH": "3"}),
    ],
)
def test_macros_take_the_values_of_their_own_names(tmp_path, defines, expected):
    assert macros_of(tmp_path, f"defines: {defines}") == expected


def test_a_tunable_with_no_effect_is_a_mistake(tmp_path):
    with pytest.raises(kerngen.MatrixError, match="never reads the macro tile"):
        macros_of(tmp_path, "defines: auto", TEXT.replace("TILE", "TILES"))


def test_lists_and_mappings_of_macros_merge(tmp_path):
    existing(tmp_path, TEXT, f"{FLAGS}defines: [TILE, WIDTH]", KERNEL)
    with (tmp_path / "variants.yaml").open("a") as file:
        file.write("\n  more: {extends: probe, defines: {WIDTH: null, TRANS: 7}}\n")
    source = kerngen.load(tmp_path).get("more").source
    assert re.findall("#define (.*)", source) == ["TILE 1", "TRANS 7"]


def test_headers_come_before_the_file(tmp_path, backend):
    existing(tmp_path, "__global__ void run(Number* y) { *y = Seven; }")
    (tmp_path / "first.h").write_text("typedef int32_t Number;\n")
    (tmp_path / "second.h").write_text("constexpr Number Seven = 7;\n")
    edit(tmp_path / "variants.yaml", "probe.cu", "[<stdint.h>, first.h, second.h, probe.cu]")
    assert kerngen.Registry(tmp_path, backend=backend)["probe"]() == 7


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("probe.cu", "[probe.cu, <math.h>]", "the last item of 'source' is the file"),
        ("probe.cu", "['a\".h', probe.cu]", "is not a header"),
        ("probe.cu", "[]", "a list of headers and then the file"),
        ("probe.cu", "probe.cu\n    defines: [A, A]", "'A' is given twice"),
        ("probe.cu", "probe.cu\n    defines: [A]", "unknown name 'A'"),
        ("probe.cu", "probe.cu\n    defines: A, B", "must be auto, a macro's name"),
        ("probe.cu", "probe.cu\n    defines: {auto: 1}", "'auto' takes no value"),
    ],
)
def test_mistakes(tmp_path, old, new, message):
    edit(existing(tmp_path, "") / "variants.yaml", old, new)
    with pytest.raises(kerngen.MatrixError, match=message):
        kerngen.load(tmp_path)
