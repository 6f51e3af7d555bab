"""Changing a family without copying it."""

import numpy as np
import pytest

import kerngen
from tests.support import EXAMPLES, PLAIN_AXES, ROOT, invoke, sweep, whole

NAIVE = """{% call kernel("naive") %}
    const long long i = blockIdx.x * 64LL + threadIdx.x, row = i % m, column = i / m;
    if (i >= m * n) return;
    {{ dtype }} sum = 0;
    for (long long l = 0; l < k && alpha != 0; ++l) sum += a[row + l * lda] * b[l + column * ldb];
    c[row + column * ldc] = alpha * sum + (beta == 0 ? 0 : beta * c[row + column * ldc]);
{% endcall %}
"""
GEMM = """
families:
  gemm:
    extends: gemm
    tunables: {tile: [8, 24, 32, 48]}
    algorithms:
      naive:
        template: naive.cu.j2
        derived: {texture: false, load_width: 1, tile: 8, full_tile: false}
        constraints: {plain only: not (trans_a or trans_b or dtype.is_complex)}
        kernels: {naive: {block: 64, grid: "ceil_div(m * n, 64)"}}
    prefers: [{when: k == 1, use: {algorithm: naive}}]
"""


def write(folder, text):
    (folder / "variants.yaml").write_text(text)
    return folder


@pytest.fixture
def extended(tmp_path):
    (tmp_path / "naive.cu.j2").write_text(NAIVE)
    return write(tmp_path, GEMM)


def test_an_extended_gemm_runs_and_sweeps(extended, backend):
    registry = kerngen.Registry(extended, backend=backend)
    a, b = whole(50, 70, dtype="float32"), whole(70, 9, dtype="float32")
    for variant in {"tile": 48}, {"tile": 8}, "sgemm_nn_naive", None:
        assert (kerngen.gemm(a, b, registry=registry, variant=variant) == a @ b).all()
    thin = {"alpha": 1, "a": a[:, :1], "b": b[:1], "beta": 0, "c": np.zeros((50, 9), "float32")}
    assert registry.select("gemm", **thin, **PLAIN_AXES).variant.name == "sgemm_nn_naive"

    results = sweep(extended, "sgemm_nn_[nt]*[e8]", backend) | sweep(extended, "sgemm_nn_tile*8_*hw", backend)
    assert len(results) == 5
    assert {result.status for result in results.values()} == {"passed"}


def test_constraints_still_apply_and_nothing_is_renamed_or_rewritten(extended):
    matrix, name = kerngen.load(extended), "cgemm_cn_tile32_tex_fulltile_sw"
    assert matrix[name].source == kerngen.load()[name].source
    with pytest.raises(kerngen.VariantError, match="threads share a patch"):
        matrix["cgemm_nn_tile24_hw"]
    with pytest.raises(kerngen.VariantError, match="textures are kept at tile 32"):
        matrix["cgemm_nn_tile48_tex_hw"]


def test_overrides_replace_values_and_survive_a_reload_and_a_sweep():
    registry = kerngen.Registry(kerngen.load(overrides={"tile": 8, "dtype": ["float64"]}), backend="emulator")
    registry.reload()
    assert {(each.params["tile"], each.params["dtype"]) for each in registry.matrix.variants("*_hw")} == {
        (8, "float64")
    }
    assert kerngen.gemm(np.eye(20), np.eye(20), registry=registry).trace() == 20
    assert registry.sweep("dgemm_nn_tile8_hw").ok


def test_a_base_in_another_folder_keeps_its_files_and_gains_an_algorithm(tmp_path):
    (tmp_path / "axpy.cu.j2").write_text(
        '{% call kernel("update") %}{% endcall %}'
    )  # the base has this name too
    text = f"""
families:
  middle: {{extends: "{EXAMPLES / "axpy/variants.yaml"}:axpy", tunables: {{threads: [32, 33]}}}}
  mine:
    extends: middle
    axes: {{dtype: float32}}
    algorithms: {{idle: {{template: axpy.cu.j2}}}}
"""
    results = sweep(write(tmp_path, text), "mine", where={"full_tile": False})
    assert {name: result.status for name, result in results.items()} == {
        "mine_float32_threads32": "passed",
        "mine_float32_idle_threads32": "failed",
    }


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ("{a: {extends: gem}}", "no family 'gem' to extend. Did you mean 'gemm'"),
        ("{a: {extends: b}, b: {extends: a}}", "extends itself"),
        ("{a: {extends: 'gone.yaml:a'}}", "there is no file"),
        ("{a: {extends: 'variants.yaml:a'}}", "extends itself"),
        ("{a: {summary: nothing}}", "needs the key 'args'"),
        ("{a: {extends: gemm, prefers: [{use: {tile: 7}}]}}", "7 is not a value of 'tile'"),
    ],
)
def test_mistakes(tmp_path, families, message):
    with pytest.raises(kerngen.MatrixError, match=rf"variants\.yaml:1: .*{message}"):
        kerngen.load(write(tmp_path, f"families: {families}"))


def test_an_unknown_flag_cannot_be_set():
    with pytest.raises(kerngen.VariantError, match="Did you mean 'tile'"):
        kerngen.load(overrides={"tiles": [8]})


def test_a_kernel_with_no_block_or_no_grid_changes_only_its_own_keys(tmp_path):
    def entry(kernel):
        base = f"{EXAMPLES / 'transpose/variants.yaml'}:transpose"
        name = next(iter(kerngen.load(EXAMPLES / "transpose").variants()[0].interface.entries))
        write(tmp_path, f"families:\n  mine:\n    extends: {base}\n    kernels: {{{name}: {kernel}}}\n")
        return kerngen.load(tmp_path).variants()[0].interface.entries[name]

    changed, replaced = entry("{grid: 7}"), entry("{block: 32, grid: 7}")
    assert changed.grid.text == replaced.grid.text == "7"
    assert changed.shared and changed.block != replaced.block
    assert not replaced.shared


def test_part_of_a_kernel_must_stand_under_its_algorithm(tmp_path):
    kernels = "kernels: {product: {min_blocks: 2}}"
    write(tmp_path, f"families: {{gemm: {{extends: gemm, algorithms: {{tiled: {{{kernels}}}}}}}}}")
    assert "__launch_bounds__(64, 2)" in kerngen.load(tmp_path)["sgemm_nn_tile16_hw"].source
    with pytest.raises(kerngen.MatrixError, match="put it under that algorithm"):
        kerngen.load(write(tmp_path, f"families: {{gemm: {{extends: gemm, {kernels}}}}}")).variants()


def test_a_copy_of_the_built_in_file_may_lack_algorithms(tmp_path):
    text = (ROOT / "variants.yaml").read_text()
    write(tmp_path, text[: text.index("      thin:")] + text[text.index("\n  gemm_batched:") :])
    registry, a = kerngen.Registry(tmp_path, backend="emulator"), np.ones((600, 600), order="F")
    chosen = registry.explain("gemm", alpha=1, a=a, b=a[:, :1], beta=0, c=np.ones((600, 1)))
    assert chosen.variant.algorithm.name == "tiled"
    assert "_mma_" in registry.explain("symm", alpha=1, a=a, b=a, beta=0, c=a.copy("F")).variant.name

    bundle, name = tmp_path / "kernels.zip", "dgemm_nn_tile16_hw"
    assert invoke("build", name, "--arch", "emulator", "-f", tmp_path, "-o", bundle).returncode == 0
    assert kerngen.Registry(bundle, backend="emulator")[name].variant.name == name
