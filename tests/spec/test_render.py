"""Templates give the C that their author meant, or an error. Never silently other code."""

import re

import pytest

import kerngen
from tests.support import ROOT, edit, family

KEYS = "args: {n: int64}\naxes: {dtype: float32}\ntunables: {tile: 32, fast: true, slow: false}"
GOLDEN = sorted((ROOT / "tests/golden").glob("*.cu"))


def render(folder, body, keys=KEYS, **more):
    return kerngen.load(family(folder, keys, body, **more)).variants()[0].source


@pytest.mark.parametrize(
    ("body", "emitted"),
    [
        ("bool b = {{ fast }}, c = {{ tile > 64 }};", "bool b = true, c = false;"),
        ('{{ "f<" ~ fast ~ ">();" }}', "f<true>();"),
        ("{{ dtype }} x[{{ tile // dtype.size }}];", "float x[8];"),
        ("double third = {{ 1.0 / 4 }};", "double third = 0.25;"),
        ("int a[1][2] = { {1, 2} };", "int a[1][2] = { {1, 2} };"),
        ('asm("mov.b64 {%0, %1}, %2;");', 'asm("mov.b64 {%0, %1}, %2;");'),
        ('{% raw %}asm("{%0, %1}"); int a = {{1}};{% endraw %}', 'asm("{%0, %1}"); int a = {{1}};'),
        ("// note{% if fast %}: fast{% endif %}\nrun();", "// note: fast\nrun();"),
        ("// note{% if slow %}: slow{% endif %}  \nrun();", "// note\nrun();"),
        ("{% if fast %}// fast{% endif %}\nrun();", "// fast\nrun();"),
        ('asm("{%r1, %r2}"); printf("{%d %d}");', 'asm("{%r1, %r2}"); printf("{%d %d}");'),
        ('f("a://b", {% if fast %}\n1{% endif %});', 'f("a://b",\n1);'),
        ("{{ [fast, slow] | join(', ') }} {{ fast | string }}", "true, false true"),
        ("// {{ tile // 2 }}:{% for i in (1, 2) %} {{ i }}{% endfor %}\nrun();", "// 16: 1 2\nrun();"),
        ("// note {# aside #}\nrun();", "// note\nrun();"),
        ("#define A{% if fast %} 1{% endif %}\nrun();", "#define A 1\nrun();"),
        ("a();\n    {% if fast %}\nb();\n    {% endif %}\nc();", "a();\nb();\nc();"),
    ],
)
def test_what_is_emitted(tmp_path, body, emitted):
    assert f"\n{emitted}\n" in render(tmp_path, body)


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        ("int a[1][2] = {{1, 2}};", "C initialiser"),
        ("int a[1][1] = {{0}};", "C initialiser"),
        ("int a[1][2] = {{n, tile}};", "C initialiser"),
        ("int a[2][2] = {{1, 2}, {3, 4}};", "C initialiser"),
        ("float a[1][2] = {{1.0f, 2.0f}};", "C initialiser"),
        ("int a = i / {{ tile / 8 }};", "Use //"),
        ("{{ tiel }}", "Did you mean 'tile'"),
        ("{% if fsat %}{% endif %}", "Did you mean 'fast'"),
        ("{{ dtype.sise }}", "Did you mean 'size'"),
        ("{{ n }}", "known only at the call"),
        ("{{ [tile, 2] }}", "|join"),
        ('{{ load("z", 0) }}', "no argument 'z'"),
        ('{% include "absent.cu.j2" %}', "no template 'absent.cu.j2'"),
        ("{{ tile.__class__.__mro__ }}", "unsafe"),
        ("{{ 9 ** (9 ** 9) }}", "limit"),
        ("// note {% if slow %}\nslow();\n{% endif %}\nrun();", "swallow"),
        ("{% for j in (1, 2) %}run(); // term {% endfor %}", "swallow"),
        ("{% if fast %}a(); // fast {% else %}\nb();\n{% endif %}\nnext();", "swallow"),
        ("{% if fast %}a(); // fast\n\n{%- endif %}\nnext();", "swallow"),
        ("{% macro m() %}a(); // note\n{% endmacro %}{{ m() | trim }} b();", "swallow"),
        ("#define NAME(x) {#x}\nrun();\n{# note #}", "Jinja reads '{#'"),
        ("{# never closed", "end of comment"),
        ('{% if dtype == "float" %}{% endif %}', "Did you mean 'float32'"),
        ("// note\n{%- if fast %}\nrun();\n{% endif %}", "swallow"),
        ("if (n) {#pragma unroll\n}", "Jinja reads '{#'"),
        ("{% iff fast %}", "unknown tag"),
    ],
)
def test_a_mistake_names_its_place_and_remedy(tmp_path, body, remedy):
    with pytest.raises(kerngen.MatrixError) as caught:
        render(tmp_path, "first();\n" + body)
    assert str(caught.value).startswith(f"{tmp_path / 'probe.cu.j2'}:3: ")
    assert remedy in str(caught.value)


def test_an_included_file_may_end_in_a_comment(tmp_path):
    (tmp_path / "part.j2").write_text("a(); // no line end")
    assert "a(); // no line end\nb();" in render(tmp_path, '{% include "part.j2" %}\nb();')


def test_a_mistake_in_an_imported_template_is_placed_there(tmp_path):
    (tmp_path / "part.j2").write_text("{% macro body() %}\n{{ tile }}\n{% endmacro %}")
    with pytest.raises(kerngen.MatrixError, match=r"part\.j2:2: .*with context"):
        render(tmp_path, '{% import "part.j2" as part %}\n{{ part.body() }}')


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("axpy.cu.j2", '"update"', '"updat"', r"axpy\.cu\.j2:1: .*Did you mean 'update'"),
        ("variants.yaml", "axpy.cu.j2", "axpi.cu.j2", r"variants\.yaml:4: .*Did you mean 'axpy\.cu\.j2'"),
        (
            "variants.yaml",
            "    kernels:\n",
            "    kernels:\n      more: {block: 1, grid: 1}\n",
            "emits no kernel 'more'",
        ),
        ("variants.yaml", "block: threads", "block: threads / 2", r"variants\.yaml:21: .*whole number"),
    ],
)
def test_template_and_matrix_must_agree(axpy, file, old, new, message):
    edit(axpy / file, old, new)
    with pytest.raises(kerngen.MatrixError, match=message):
        _ = kerngen.load(axpy).variants()[0].source


def test_a_summary_stays_a_comment(tmp_path):
    source = render(tmp_path, "", KEYS + '\nsummary: "one */\\n#error two\\r\\u2028{{ three }} \\\\"')
    header = source[: source.index('extern "C"')].splitlines()
    assert all(line.startswith("//") and not line.endswith("\\") for line in header if line)
    assert "// one */ #error two  {{ three }} \\ ." in header


def test_only_the_types_in_use_are_defined(tmp_path):
    assert "struct" not in render(tmp_path, "// not complex64")
    assert re.findall(r"struct .* (\w+) \{", render(tmp_path, "complex128 z;")) == ["complex128"]


def test_a_kernel_that_a_variant_never_launches_is_left_out(tmp_path):
    assert "__global__" not in render(tmp_path, "", kernel="{block: 1, grid: 1, when: slow}")


def test_each_template_has_a_golden_source():
    matrix = kerngen.load()
    assert {matrix[file.stem].file for file in GOLDEN} == {variant.file for variant in matrix}


@pytest.mark.parametrize("file", GOLDEN, ids=lambda file: file.stem)
def test_golden_source(file):
    source = kerngen.load()[file.stem].source
    assert source == file.read_text(), "if the change is meant, run: make golden"
    assert not re.search(r"^\s*#\s*if(?! __CUDA_ARCH__)", source, re.M)
