"""How `epilogue` and `takes_epilogue` are read, inherited and rendered."""

import re
import textwrap

import numpy as np
import pytest

import kerngen
from tests.support import family, invoke

TILED = "sgemm_nn_tile16_hw"
OWN = "args: {y: {out: int32, shape: []}}\n"


def written(folder, keys, others=""):
    """Its keys start on line 4."""
    keys = textwrap.indent(textwrap.dedent(keys), "    ")
    (folder / "variants.yaml").write_text(f"families:\n  mine:\n    extends: gemm\n{keys}\n{others}")
    return folder


def line_of(variant, text):
    (number,) = (at for at, line in enumerate(variant.source.split("\n"), 1) if text in line)
    return variant.origin(number).line


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ("epilogue: [relu]", 4, "must be statements of C"),
        ("algorithms: {tiled: {epilogue: x}}", 4, "It is a key of the family"),
        ("plan: plan.py:steps\nepilogue: result = 1;", 5, "no algorithm of mine has a place"),
        ("algorithms: {tiled: {source: a.cu, takes_epilogue: true}}", 4, "needs a template"),
        ("args: {row: int32}\nepilogue: result = 1;", 4, "an epilogue has its own 'row'"),
        ("args: {slices: int32}\nepilogue: result = 1;", 4, r"also declared at \S+/sliced.yaml:\d+"),
        ("let: {slices: m}\nepilogue: result = 1;", 4, r"has its own 'slices', at \S+/sliced.yaml"),
        ("derived: {depth: 3}\nepilogue: result = 1;", 4, "has its own 'depth'"),
        ("epilogue: |\n  result = 1;\n  result = {{ nothing }};", 6, "unknown name 'nothing'"),
        ("epilogue: |\n\n  result = {{ k }};", 6, "'k' is known only at the call"),
        ("epilogue: |\n  float pair[1][2] = {{1, 2}};", 5, "put spaces between the braces"),
        ("epilogue: |\n  result = 1;  // one \\\n  result = 2;", 4, "a backslash ends a // comment"),
        ("epilogue: |\n  #define ONE \\", 4, "or the last line"),
        ("epilogue: >\n  result = 1;  // one\n  result = 2;", 4, r"Write 'epilogue: \|'"),
        ("epilogue: result = 1; /* one", 4, "has no end"),
        ("epilogue: if (row) {", 4, "has 1 of '{', but 0 of '}'"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, keys, line, message):
    with pytest.raises(kerngen.MatrixError, match=rf"variants\.yaml:{line}: .*{message}"):
        _ = kerngen.load(written(tmp_path, keys))[TILED].source


@pytest.mark.parametrize("statement", ["result = nothing;", "result = 1", "return result;", "result = i;"])
def test_a_compile_error_points_to_its_line(tmp_path, statement):
    folder = written(tmp_path, f"epilogue: |\n  result += 1;\n\n  {statement}")
    a = np.ones((1, 1), "float32")
    with pytest.raises(kerngen.CompileError, match=r"from \S+variants\.yaml:7:"):
        kerngen.Registry(folder)[TILED](a=a, b=a, c=a.copy(), alpha=1, beta=0)


def test_directives_comments_and_includes_keep_their_lines_with_any_line_ends(tmp_path):
    keys = """\
        epilogue: |
          #define TWICE(x) \\
            (2 * (x))
          {% if tile == 16 %}
          #pragma unroll
          {% endif %}
          for (int i = 0; i < {{ tile // 8 }}; ++i) result = TWICE(result);
          {% include "more.cu" %}
          result += 1;  // the last line"""
    file = written(tmp_path, keys) / "variants.yaml"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "more.cu").write_text("result += 10;\n")
    kernel, a = kerngen.Registry(tmp_path)[TILED], np.ones((1, 1), "float32")
    assert kernel(a=a, b=a, c=a.copy(), alpha=1, beta=0).item() == 15
    assert [line_of(kernel.variant, text) for text in ("= TWICE", "+= 10", "the last")] == [10, 1, 12]


def test_a_child_inherits_it_or_replaces_it(tmp_path):
    keys = "args: {sum: dtype}\nepilogue: result += sum;\ncheck: {reference: mine.py:reference}"
    others = "  heir: {extends: mine}\n  other: {extends: mine, epilogue: result -= sum;}"
    matrix = kerngen.load(written(tmp_path, keys, others))
    heir, other = (matrix.get(name, dtype="float32") for name in ("heir", "other"))
    assert "result += sum;" in heir.source and heir.algorithm.check.reference.value == "mine.py:reference"
    assert "result -= sum;" in other.source and "result += sum;" not in other.source
    assert other.algorithm.check.reference is None
    assert other.algorithm.check.base_reference.value == "gemm/reference.py:reference"


@pytest.mark.parametrize("key", ["template: gemm/sliced.cu.j2", "plan: plan.py:steps"])
def test_an_algorithm_with_other_code_is_ruled_out(tmp_path, key):
    folder = written(tmp_path, f"epilogue: result = 1;\nalgorithms: {{sliced: {{{key}}}}}")
    registry, a = kerngen.Registry(folder, backend="emulator"), np.ones((4, 4096), "float32")
    assert "no place for the family's epilogue" in invoke("list", "--pruned", "*sliced*", "-f", folder).stdout
    explanation = registry.explain("mine", a=a, b=a.T, c=np.ones((4, 4), "float32"), alpha=1, beta=0)
    assert explanation.variant.params["algorithm"] != "sliced"
    assert "sliced is ruled out: it has no place for the epilogue" in str(explanation)
    with pytest.raises(kerngen.VariantError, match="no place for the family's epilogue"):
        registry.matrix.get("mine", dtype="float32", algorithm="sliced")


def test_an_algorithm_that_extends_one_with_a_place_has_it_too(tmp_path):
    keys = "args: {sum: dtype}\nepilogue: result += sum;\nalgorithms: {shallow: {extends: gemm.sliced}}"
    entries = kerngen.load(written(tmp_path, keys))["sgemm_nn_shallow_square32"].interface.entries
    assert "sum" not in entries["product"].signature
    assert entries["gather"].signature.endswith("float _given_sum)")


def test_a_template_of_ones_own_takes_it(tmp_path):
    body = "n = 0; int result = 1;\n{{ epilogue() }}\n*y = result;"
    keys = "takes_epilogue: true\nspecialise: {size: [1]}\nargs: {n: int32, y: {out: int32, shape: []}}\n"
    child = "  child: {extends: probe, args: {more: int32}, epilogue: result += n + more + size;}"
    file = family(tmp_path, keys, body + " *y += size;") / "variants.yaml"
    file.write_text(file.read_text() + child)
    registry = kerngen.Registry(tmp_path)
    assert registry.call("probe", n=10, size=1) == 2
    assert registry.call("child", n=10, more=100, size=1) == 113


def test_a_template_that_claims_a_place_must_emit_it(tmp_path):
    body = "{% if epilogue() %}*y = 1;{% endif %}"
    folder = family(tmp_path, OWN + "takes_epilogue: true\nepilogue: '*y = 2;'", body)
    with pytest.raises(
        kerngen.MatrixError, match="is declared to take an epilogue, but emits it in no kernel"
    ):
        _ = kerngen.load(folder)["probe"].source


def test_a_flag_may_be_called_epilogue(tmp_path):
    folder = family(tmp_path, OWN + "tunables: {epilogue: [7]}", "*y = {{ epilogue }};")
    assert "*y = 7;" in kerngen.load(folder)["probe_epilogue7"].source

    def code(variant):
        return re.sub(r"//.*\n", "", variant.source.replace(variant.name, ""))

    plain = kerngen.load(written(tmp_path, "tunables: {epilogue: [7]}"))
    lines = kerngen.load(written(tmp_path, "tunables: {epilogue: [7]}\nepilogue: result = {{ epilogue }};"))
    for algorithm in "tiled", "sliced", "split":
        flags = {"dtype": "float32", "algorithm": algorithm}
        assert code(plain.get("mine", **flags)) == code(kerngen.load().get("gemm", **flags))
        assert "result = 7;" in lines.get("mine", **flags).source
