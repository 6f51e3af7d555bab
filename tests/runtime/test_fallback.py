"""An algorithm that leaves part of its work to another."""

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


def test_a_bundle_needs_both(folder):
    for pattern, file in ("probe", folder / "both.zip"), ("probe_quick", folder / "one.zip"):
        assert invoke("build", pattern, "-f", folder, "--arch", "emulator", "-o", file).returncode == 0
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
