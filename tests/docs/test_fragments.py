"""The manual's pieces of matrix files and templates, each put into a whole family."""

import textwrap

import numpy as np
import pytest
import yaml

import kerngen
from tests.docs.pages import blocks
from tests.support import EXAMPLES, PLAIN_AXES, family, sweep, winner


def fragment(page, key, index=0):
    return [block for block in blocks(f"docs/{page}", "yaml") if block.startswith(f"{key}:")][index]


def test_quoted_examples_are_those_in_the_tree():
    assert fragment("matrix.md", "families") in (EXAMPLES / "axpy/variants.yaml").read_text()
    assert blocks("docs/templates.md", "jinja") == [(EXAMPLES / "axpy/axpy.cu.j2").read_text()]
    assert fragment("epilogues.md", "families") == (EXAMPLES / "dense/variants.yaml").read_text()
    assert blocks("docs/epilogues.md", "python")[1] in (EXAMPLES / "dense/reference.py").read_text()
    scale = yaml.safe_load((EXAMPLES / "macros/variants.yaml").read_text())["families"]["scale"]
    assert yaml.safe_load(fragment("existing.md", "source")).items() <= scale.items()


def test_the_epilogues_run_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    exec(blocks("docs/epilogues.md", "python")[0], {})
    (tmp_path / "variants.yaml").write_text(fragment("epilogues.md", "families", 1))
    a = np.full((2, 2), 1 + 1j, "complex64")
    assert (kerngen.Registry(tmp_path).call("power", a=a, b=a) == 16).all()


def test_a_specialised_size_compiles_on_demand(tmp_path):
    keys = "axes: {dtype: float32}\n" + fragment("matrix.md", "specialise")
    body = """for (int i = 0; i < n - taps + 1; ++i) {
        y[i] = 0;
        for (int tap = 0; tap < taps; ++tap) y[i] += x[i + tap] * w[tap];
    }"""
    registry = kerngen.Registry(family(tmp_path, keys, body))
    assert registry.call("probe", x=np.arange(4, dtype="f4"), w=np.ones(2, "f4")).tolist() == [1, 3, 5]


def test_sizes_in_one_item_go_together(tmp_path):
    keys = "args: {n: int64}\n" + fragment("matrix.md", "specialise", 1)
    names = {variant.name for variant in kerngen.load(family(tmp_path, keys, "")).variants()}
    assert names == {
        f"probe_{pair}_depth{n}" for pair in ("rows3_columns3", "rows7_columns5") for n in (1, 4)
    }


def test_the_plan_scans_each_piece(tmp_path):
    (tmp_path / "plan.py").write_text(*blocks("docs/matrix.md", "python"))
    (tmp_path / "probe.cu.j2").write_text(
        '{% call kernel("prepare") %} for (int i = 0; i < n; ++i) staging[i] = 2 * x[i]; {% endcall %}'
    )
    (tmp_path / "variants.yaml").write_text("""families:
      probe:
        template: probe.cu.j2
        plan: plan.py:steps
        args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}
        let: {piece: 4}
        scratch: {staging: {type: float32, shape: [piece]}}
        kernels: {prepare: {block: 1, grid: 1, args: [n, x, staging]}}
    """)
    assert kerngen.Registry(tmp_path).call("probe", x=np.ones(6, "f4")).tolist() == [2, 4, 6, 8, 2, 4]


def test_algorithms_are_preferred_as_shown(tmp_path):
    launch = "{run: {block: 1, grid: 1}}"
    keys = fragment("matrix.md", "algorithms").replace("...", launch) + fragment("matrix.md", "prefers")
    keys = textwrap.indent(keys + "args: {m: int64, n: int64}", "    ")
    (tmp_path / "variants.yaml").write_text(f"families:\n  probe:\n{keys}")
    for name in "tiled", "split":
        (tmp_path / f"{name}.cu.j2").write_text('{% call kernel("run") %}{% endcall %}')
    registry = kerngen.Registry(tmp_path, backend="emulator")
    assert registry.select("probe", m=1024, n=1024).variant.name == "probe_split"
    assert registry.select("probe", m=1024, n=1023).variant.name == "probe_tiled_tile64"


def test_kernels_take_what_they_use(tmp_path):
    keys = "template: t.cu.j2\nargs: {n: int64, m: int64}\nlet: {blocks: n}\n" + fragment(
        "matrix.md", "kernels"
    )
    (tmp_path / "variants.yaml").write_text(f"families:\n  f:\n{textwrap.indent(keys, '    ')}")
    body = "{% call kernel(name) %} m += blocks; {% endcall %}"
    (tmp_path / "t.cu.j2").write_text(f'{{% for name in ["partial", "total"] %}}{body}{{% endfor %}}')
    assert [each.signature for each in kerngen.load(tmp_path)["f"].interface.entries.values()] == [
        "void f_partial(long long m, long long blocks)",
        "void f_total(long long n, long long m, int blocks)",
    ]


def test_a_matrix_is_put_together_from_files(axpy):
    (folder := axpy.parent).joinpath("variants.yaml").write_text(fragment("matrix.md", "families", 2))
    (folder / "mine.yaml").write_text("extends: gemm.split")
    (axpy / "axpy.yaml").write_text(
        textwrap.dedent(fragment("matrix.md", "families").partition("axpy:\n")[2])
    )
    matrix = kerngen.load(folder)
    assert all(
        name in matrix for name in ["axpy_float32_threads128", "sdot_threads256_loads4", "sgemm_nn_mine"]
    )
    assert matrix["sgemm_nn_shallow_square32"].scope["depth"] == 8


def test_the_extension_of_gemm_has_new_tiles_and_an_algorithm(tmp_path):
    derived = "derived: {texture: false, load_width: 1, tile: 1, full_tile: false}"
    rest = f"{derived}, kernels: {{run: {{block: 1, grid: 1}}}}"
    (tmp_path / "variants.yaml").write_text(fragment("matrix.md", "families", 1).replace("...", rest))
    (tmp_path / "mine.cu.j2").write_text('{% call kernel("run") %}{% endcall %}')
    variants = kerngen.load(tmp_path).variants(dtype="float32", **PLAIN_AXES)
    assert {each.params["tile"] for each in variants if each.params["algorithm"] == "tiled"} == {8, 32, 48}
    assert "sgemm_nn_mine" in {each.name for each in variants}


@pytest.mark.parametrize(("m", "n", "rule"), [(32, 128, "winner"), (64, 65, "nearest")])
def test_a_winner_serves_its_class(tmp_path, m, n, rule):
    keys = "axes: {conj: [false, true]}\ntunables: {tile: [8, 16]}\nargs: {m: int64, n: int64, k: int64}\n"
    folder = family(tmp_path, keys + fragment("tuning.md", "classes"), "")
    registry = kerngen.Registry(folder, backend="emulator")
    winner(registry, {"m": 64, "n": 64, "k": 8}, "probe_tile16")
    choice = registry.explain("probe", conj=False, m=m, n=n, k=8)
    assert (choice.variant.name, choice.rule) == ("probe_tile16", rule)
    assert registry.select("probe", conj=True, m=m, n=n, k=8).variant.name == "probe_conj_tile16"


def test_the_check_sweeps_axpy(axpy):
    keys = (axpy / "variants.yaml").read_text().partition("    check:")[0]
    (axpy / "variants.yaml").write_text(keys + textwrap.indent(fragment("sweeps.md", "check"), "    "))
    (axpy / "reference.py").write_text(blocks("docs/sweeps.md", "python")[0])
    results = sweep(axpy, where={"dtype": "float32", "threads": 128})
    assert [result.status for result in results.values()] == ["passed"] * 2


def test_the_input_maker_keeps_indices_in_range(tmp_path):
    keys = """
        args:
          n: int64
          count: int64
          x: {in: float32, shape: [n]}
          where: {in: int32, shape: [count]}
          y: {out: float32, shape: [count]}
        accepts: {there is something to take: n > 0}
        check: {reference: "check.py:take", inputs: "check.py:indices", problems: [{n: 9, count: 20}]}
    """
    family(tmp_path, keys, "for (int i = 0; i < count; ++i) y[i] = x[where[i]];")
    maker = blocks("docs/sweeps.md", "python")[1]
    (tmp_path / "check.py").write_text(f"{maker}\ndef take(x, where):\n    return x[where]\n")
    assert sweep(tmp_path)["probe"].status == "passed"
