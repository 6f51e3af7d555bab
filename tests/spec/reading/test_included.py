"""Families and algorithms that are in files of their own."""

import shutil
import time

import numpy as np
import pytest
import yaml

import kerngen
from kerngen.spec.reading import families
from kerngen.spec.reading.yaml_nodes import parse_yaml
from kerngen.workers.dask.sent_files import files_to_send
from tests.support import ROOT, edit, invoke, sweep, whole
from tests.sweep.resuming import unfinished

SHIPPED = [ROOT / "variants.yaml", *sorted(ROOT.glob("templates/*/*.yaml"))]
FILES = {
    "variants.yaml": "families:\n  fill: fill/fill.yaml\n",
    "fill/fill.yaml": """\
args: {n: int64, y: {out: int32, shape: [n]}}
algorithms:
  plain: plain.yaml
  wide: {extends: plain.yaml, tunables: {threads: [64, 128]}}
check: {reference: "reference.py:fill", problems: [{n: 70}], edges: []}
""",
    "fill/plain.yaml": """\
template: fill.cu.j2
derived: {threads: 32}
kernels:
  run: {block: threads, grid: "ceil_div(n, threads)"}
""",
    "fill/fill.cu.j2": """\
#include "seven.h"
{% from "index.j2" import index %}
{% call kernel("run") %}
    if ({{ index }} < n) y[{{ index }}] = SEVEN;
{% endcall %}
""",
    "fill/reference.py": "import numpy\ndef fill(n): return numpy.full(n, 7)\n",
    "seven.h": "#define SEVEN 7\n",
    "index.j2": '{% set index = "blockIdx.x * blockDim.x + threadIdx.x" %}\n',
}
NAMES = ["fill_plain", "fill_wide_threads64", "fill_wide_threads128"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    return folder


def names(matrix):
    return [variant.name for variant in matrix]


@pytest.fixture
def mine(tmp_path):
    return write(tmp_path / "mine", FILES)


@pytest.fixture
def read(monkeypatch):
    """The files that have been read, by name."""
    files, original = set(), families.read_checked
    monkeypatch.setattr(families, "read_checked", lambda *given: files.add(given[0].name) or original(*given))
    return files


def test_files_are_found_beside_the_one_that_names_them_and_then_further_out(mine, backend):
    assert {name: each.status for name, each in sweep(mine, None, backend).items()} == dict.fromkeys(
        NAMES, "passed"
    )


def test_a_family_is_read_from_where_it_was_after_a_change_of_directory(mine, monkeypatch):
    monkeypatch.chdir(mine.parent)
    matrix = kerngen.load("mine")
    monkeypatch.chdir(ROOT)
    assert "SEVEN" in matrix["fill_plain"].source


def test_only_the_files_of_the_family_in_use_are_read(read):
    matrix = kerngen.load()
    assert "scan" in matrix.families
    assert read == {"variants.yaml"}
    assert matrix["sspmv_csr_thread"].family == matrix.variants("sspmv_csr_thread")[0].family == "spmv"
    assert read == {"variants.yaml", "spmv.yaml", "arguments.yaml"}
    matrix.variants("gemm", dtype="float32")
    of_gemm = "gemm", "costs", "tiles", "tiled", "sliced", "split", "repair", "staged", "thin", "warp_mma"
    assert read == {f"{name}.yaml" for name in ("variants", "spmv", "arguments", "residues", *of_gemm)}


def test_a_name_that_hides_its_family_is_found(mine):
    edit(mine / "fill/fill.yaml", "algorithms:", "stem: \"'sevens'\"\nalgorithms:")
    assert kerngen.load(mine)["sevens_plain"].family == "fill"


def test_a_faulty_file_stops_only_its_own_family(mine):
    edit(mine / "variants.yaml", "  fill:", "  gone: gone.yaml\n  fill:")
    assert sweep(mine, "fill_plain")["fill_plain"].status == "passed"
    with pytest.raises(kerngen.MatrixError, match=r"variants\.yaml:2: there is no file .*gone\.yaml"):
        kerngen.load(mine).variants()


def test_overrides_extends_and_reloading_see_included_files(mine, tmp_path):
    assert names(kerngen.load(mine, overrides={"threads": 96})) == ["fill_plain", "fill_wide_threads96"]
    text = """families:
  more: {extends: "mine/variants.yaml:fill", algorithms: {same: {extends: "mine/variants.yaml:fill.plain"}}}
"""
    registry = kerngen.Registry(write(tmp_path, {"variants.yaml": text}), backend="emulator")
    assert registry["more_same"](n=3).tolist() == [7] * 3
    edit(mine / "fill/plain.yaml", "threads: 32", "threads: 16")
    registry.reload()
    assert registry.matrix["more_same"].scope["threads"] == 16


def test_a_bundle_needs_none_of_the_files(mine, tmp_path):
    run = invoke("build", "-f", mine, "--arch", "emulator", "-o", tmp_path / "fill.zip", "fill_plain")
    assert run.returncode == 0, run.stderr
    shutil.rmtree(mine)
    assert kerngen.Registry(tmp_path / "fill.zip", backend="emulator").call("fill", n=3).tolist() == [7] * 3


def test_a_cluster_is_sent_all_that_it_needs(mine, tmp_path):
    matrix = kerngen.load(mine)
    sent = files_to_send(matrix, matrix.variants(), [])
    assert set(sent.files) == {mine / name for name in FILES}
    shutil.rmtree(mine)
    assert sweep(sent.unpack(tmp_path / "far"), "fill_plain")["fill_plain"].status == "passed"


def test_a_sweep_is_resumed_until_an_included_file_changes(mine):
    assert [each.resumed for each in unfinished(mine)] == [False] * 3
    assert [each.resumed for each in unfinished(mine)] == [True] * 3
    edit(mine / "fill/fill.yaml", "n: 70", "n: 71")
    assert [each.resumed for each in unfinished(mine)] == [False] * 3


def test_a_copy_of_the_built_in_file_takes_the_files_beside_it_first(tmp_path):
    shutil.copy(ROOT / "variants.yaml", tmp_path)
    (tmp_path / "gemm").mkdir()
    for name, old, new in ("sliced.yaml", "[32, 16, 64]", "[32, 16, 64, 8]"), ("tiled.cu.j2", "TILE", "SIDE"):
        shutil.copy(ROOT / "templates/gemm" / name, tmp_path / "gemm")
        edit(tmp_path / "gemm" / name, old, new)
    registry = kerngen.Registry(tmp_path, backend="emulator")
    assert "SIDE" in registry.matrix["sgemm_nn_tile32_hw"].source
    assert "ssymm_lu_sliced_square8" in registry.matrix
    a = whole(9, 9, dtype="float32")
    assert (kerngen.gemm(a, a, registry=registry, variant={"square": 8}) == a @ a).all()


def test_a_plan_in_an_included_file_calls_the_families_of_its_matrix(mine, tmp_path):
    edit(mine / "variants.yaml", "  fill:", "  twice: twice/twice.yaml\n  fill:")
    files = {
        "twice/twice.yaml": "extends: fill/fill.yaml\nplan: plan.py:steps\n",
        "twice/plan.py": "def steps(y):\n    yield {'family': 'inner', 'y': y[1:]}\n",
        "variants.yaml": "families: {twice: twice/twice.yaml, inner: fill/fill.yaml}",
    }
    write(tmp_path, {"variants.yaml": "families: {outer: {extends: 'mine/variants.yaml:twice'}}"})
    write(mine, files)
    y = np.zeros(3, "int32")
    kerngen.Registry(tmp_path, backend="emulator").call("outer", y=y)
    assert y.tolist() == [0, 7, 7]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "fill.yaml",
            "plain: plain",
            "plain: plane",
            r"fill\.yaml:3: .*plane\.yaml\. Did you mean 'plain\.yaml'",
        ),
        ("fill.yaml", "plain: plain", "plain: fill", r"fill\.yaml:3: fill\.yaml would be included in itself"),
        (
            "fill.yaml",
            "plain.yaml\n",
            "plain\n",
            r"fill\.yaml:3: 'plain' must be .* the name of a \.yaml file",
        ),
        ("fill.yaml", "args:", "extends: ../variants.yaml\nargs:", r"fill\.yaml:1: .* included in itself"),
        ("fill.yaml", "args:", "extends: variants.yaml:fill\nargs:", r"fill\.yaml:1: there is no file"),
        ("fill.yaml", "args:", "extends: ../variants.yaml:fill\nargs:", r"fill\.yaml:1: fill extends itself"),
        ("fill.yaml", "args:", "families:", r"fill\.yaml:1: .*holds one family or algorithm"),
        ("fill.yaml", "args:", "#", r"variants\.yaml:2: 'fill' needs the key 'args'"),
        (
            "plain.yaml",
            "derived",
            "extends: plain.yaml\nderived",
            r"plain\.yaml:2: plain\.yaml would be included",
        ),
        ("plain.yaml", "derived", "extends: tiled\nderived", r"plain\.yaml:2: .*FAMILY\.ALGORITHM"),
        ("plain.yaml", "derived", "extends: gemm.tile\nderived", r"plain\.yaml:2: .*Did you mean 'tiled'"),
        ("plain.yaml", "derived", "derive", r"plain\.yaml:2: unknown key 'derive'"),
        ("plain.yaml", "block: threads", "block: thread", r"plain\.yaml:4: unknown name 'thread'"),
        ("plain.yaml", FILES["fill/plain.yaml"], "", r"plain\.yaml:1: the file must be a mapping"),
    ],
)
def test_mistakes_give_their_file_and_line(mine, file, old, new, message):
    edit(mine / "fill" / file, old, new)
    with pytest.raises(kerngen.MatrixError, match=message):
        kerngen.load(mine).variants()


def algorithms(count, text):
    """A family, with each algorithm's number in place of #."""
    each = ", ".join(f"a#: {text}".replace("#", str(at)) for at in range(count))
    return f"{{args: {{n: int64}}, algorithms: {{{each}}}}}"


TOO_MUCH = {
    "limit of 20 levels": {
        "variants.yaml": "families: {f: 0.yaml}",
        **{f"{at}.yaml": f"extends: {at + 1}.yaml" for at in range(30)},
    },
    "limit of 500 files": {
        "variants.yaml": f"families: {{f: {algorithms(501, '#.yaml')}}}",
        **{f"{at}.yaml": "{}" for at in range(501)},
    },
    "'extends' goes deeper": {
        "variants.yaml": "families:\n"
        + "".join(f"  f{at}: {algorithms(9, f'{{extends: f{at + 1}.a0}}')}\n" for at in range(30))
    },
    "2,000,000 characters": {
        "variants.yaml": f"families: {{f: {algorithms(1000, 'long.yaml')}}}",
        "long.yaml": f"summary: {'a' * 100_000}",
    },
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_too_much_is_refused_quickly(tmp_path, message):
    write(tmp_path, TOO_MUCH[message])
    start = time.process_time()
    with pytest.raises(kerngen.MatrixError, match=message):
        kerngen.load(tmp_path).variants()
    assert time.process_time() - start < 5


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: str(file.relative_to(ROOT)))
def test_a_shipped_file_is_plain_yaml(file):
    assert yaml.safe_load(file.read_text()) == parse_yaml(file.read_text(), file).plain()


def test_every_shipped_file_is_in_use():
    assert set(kerngen.load().files) == set(SHIPPED)
