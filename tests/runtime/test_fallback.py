"""An algorithm that leaves part of its work to another."""

import json
import textwrap

import numpy as np
import pytest

import kerngen
from tests.support import edit, invoke, plan_for, sweep, whole

# y = 2 x + y. `quick` takes only the positive entries, and counts each that it or `slow` writes.
MATRIX = """
families:
  probe:
    args:
      n: int64
      gain: float32
      x: {in: float32, shape: [n]}
      y: {inout: float32, shape: [n]}
      writes: {out: int32, shape: [n], zero: true}
    check: {reference: "reference.py:probe", problems: [{n: 9}]}
    prefers: [use: {algorithm: quick}]
    algorithms:
      slow:
        template: slow.cu.j2
        scratch:
          done: {type: bool, shape: [n], optional: true}
          staging: {type: float32, shape: [1000 * n]}
        kernels: {run: {args: auto, block: 1, grid: n}}
      quick:
        template: quick.cu.j2
        fallback: slow
        scratch:
          large: {type: float32, shape: [600 * n]}
          done: {type: bool, shape: [n]}
        kernels: {run: {args: auto, block: 1, grid: n}}
"""
BODIES = {
    "slow": "if (done && done[i]) return;\nstaging[i] = gain * x[i];\ny[i] += staging[i];",
    "quick": "if (!(done[i] = x[i] > 0)) return;\nlarge[i] = gain * x[i];\ny[i] += large[i];",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "variants.yaml").write_text(MATRIX)
    for name, body in BODIES.items():
        lines = textwrap.indent(f"const int i = blockIdx.x;\n{body}\n++writes[i];", "    ")
        (tmp_path / f"{name}.cu.j2").write_text(f'{{% call kernel("run") %}}\n{lines}\n{{% endcall %}}\n')
    (tmp_path / "reference.py").write_text(
        "def probe(gain, x, y):\n    return {'y': gain * x + y, 'writes': (x == x) | (x != x)}\n"
    )
    return tmp_path


def check(registry, n=20, step=1, gain=2, **pins):
    x, y = whole(n, dtype="float32"), whole(n * step, dtype="float32", seed=1)[::step]
    expected = gain * x + y
    _, writes = registry.call("probe", gain=gain, x=x, y=y, **pins)
    assert (y == expected).all()
    assert (writes == 1).all()
    return registry.select("probe", gain=gain, x=x, y=y, **pins).variant.name


def test_the_two_share_the_work_and_the_arguments(folder, backend):
    registry = kerngen.Registry(folder, backend=backend)
    for n, step, gain in (20, 1, 2), (20, 1, 3), (21, 1, 3), (22, 1, 4), (20, 2, 2), (0, 1, 2):
        assert check(registry, n, step, gain) == "probe_quick"
    assert check(registry, algorithm="slow") == "probe_slow"
    assert {result.status for result in sweep(folder, backend=backend).values()} == {"passed"}


def test_an_output_that_overlaps_an_input_is_copied_back_after_both(folder, backend):
    both = whole(21, dtype="float32")
    expected = 2 * both[:-1] + both[1:]
    kerngen.Registry(folder, backend=backend).call("probe", gain=2, x=both[:-1], y=both[1:])
    assert (both[1:] == expected).all()


def test_the_fallback_reuses_the_scratch_that_it_is_not_handed(folder):
    registry, x = kerngen.Registry(folder, backend="emulator"), np.ones(128, "float32")
    arguments = {"gain": 1, "x": x, "y": x.copy()}
    alone = plan_for(registry, "probe", algorithm="slow", **arguments).workspace_bytes
    assert alone == 4000 * 128
    assert registry["probe_quick"].bind(**arguments).call.record.workspace_bytes == alone + 512


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("slow.cu.j2", "if (done && done[i]) return;", ""),
        ("variants.yaml", "shape: [n], optional", "shape: [n + 1], optional"),
    ],
    ids=["ignored", "another shape"],
)
def test_it_is_passed_over_unless_its_fallback_takes_what_it_is_handed(folder, file, old, new):
    edit(folder / file, old, new)
    registry = kerngen.Registry(folder, backend="emulator")
    assert check(registry) == "probe_slow"
    with pytest.raises(
        kerngen.NotAcceptedError, match=r"probe_quick needs its fallback, slow. No variant of it"
    ):
        check(registry, algorithm="quick")


def test_a_sweep_skips_it_and_explain_says_why_if_its_fallback_is_ruled_out(folder):
    edit(folder / "slow.cu.j2", "if (done && done[i]) return;", "")
    result = sweep(folder)["probe_quick"]
    assert (result.status, "needs its fallback, slow" in result.detail) == ("skipped", True)
    x = np.ones(3, "float32")
    explanation = kerngen.Registry(folder, backend="emulator").explain("probe", gain=1, x=x, y=x.copy())
    assert explanation.rivals["probe_quick"].startswith("needs its fallback, slow")


def test_a_built_in_algorithm_without_its_fallback_is_passed_over(tmp_path):
    algorithms = "{r: {extends: gemm.residues}, t: {extends: gemm.tiled}}"
    keys = "axes: {dtype: [float64], trans_a: [false], trans_b: [false], conj_a: [false], conj_b: [false]}"
    (tmp_path / "variants.yaml").write_text(
        f"families:\n  mine:\n    extends: gemm/gemm.yaml\n    {keys}\n    algorithms: {algorithms}\n"
        "    prefers: [use: {algorithm: r}]\n"
    )
    a, registry = np.ones((256, 256), order="F"), kerngen.Registry(tmp_path, backend="emulator")
    explanation = registry.explain("mine", alpha=1, a=a, b=a, beta=0, c=a.copy("F"))
    assert explanation.variant.params["algorithm"] == "t"
    assert explanation.rivals["mine_float64_r"].startswith("needs its fallback, warp_mma")


def test_a_tunable_of_the_family_holds_for_both(folder):
    edit(folder / "variants.yaml", "    args:", "    tunables: {unroll: [1, 4]}\n    args:")
    x, registry = np.ones(3, "float32"), kerngen.Registry(folder, backend="emulator")
    explanation = registry.explain("probe", gain=1, x=x, y=x.copy(), unroll=4)
    assert "goes to its fallback, probe_slow_unroll4." in str(explanation)


def test_the_index_of_generated_sources_names_the_fallback_and_its_scratch(folder):
    assert invoke("generate", "-f", folder, "-o", folder / "out").returncode == 0
    slow, quick = sorted(json.loads((folder / "out/index.json").read_text()), key=lambda each: each["name"])[
        ::-1
    ]
    assert (slow["fallback"], slow["arrays"]["done"]["optional"]) == (None, True)
    assert (quick["fallback"], quick["arrays"]["done"]["optional"]) == ("slow", False)


def test_a_bundle_needs_both(folder):
    for pattern, file in ("probe", folder / "both.zip"), ("probe_quick", folder / "one.zip"):
        notes = invoke("build", pattern, "-f", folder, "--arch", "emulator", "-o", file).stderr
        assert ("probe_quick cannot run without its fallback" in notes) == (pattern != "probe")
    assert check(kerngen.Registry(folder / "both.zip", backend="emulator")) == "probe_quick"
    with pytest.raises(kerngen.NotAcceptedError, match=r"needs its fallback, slow.*kerngen build probe_slow"):
        check(kerngen.Registry(folder / "one.zip", backend="emulator"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "back: slow",
            "back: \"'slaw'\"",
            "'slaw' is not an algorithm with no fallback of its own. Did you mean 'slow'",
        ),
        ("back: slow", "back: quick", "'quick' is not an algorithm with no fallback of its own"),
        ("back: slow", "back: slow if true else slow", "quote it: 'slow'"),
        ("optional: true", "optional: true, zero: true", "so it takes no 'zero' or 'fill'"),
    ],
)
def test_mistakes(folder, old, new, message):
    edit(folder / "variants.yaml", old, new)
    with pytest.raises(kerngen.MatrixError, match=message):
        check(kerngen.Registry(folder, backend="emulator"))
