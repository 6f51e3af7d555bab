"""Algorithms whose steps come from a Python function."""

import sys
import textwrap

import numpy as np
import pytest

import kerngen
from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.views import Layout
from tests.support import family, invoke, plan_for, sweep, whole, winner

# A sum in levels: each launch halves what is left.
KEYS = """
    plan: plan.py:steps
    args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [1]}}
    let: {halved: 'max(ceil_div(n, 2), 1)'}
    scratch: {levels: {type: float32, shape: [2, halved]}}
    check: {reference: "plan.py:reference", problems: [{n: 100}]}
"""
BODY = "const int i = blockIdx.x; y[i] = (2 * i < n ? x[2 * i] : 0) + (2 * i + 1 < n ? x[2 * i + 1] : 0);"
LEVELS = """
    level = 0
    while x.size > 2:
        target = levels[level % 2, : (x.size + 1) // 2]
        yield {"kernel": "run", "n": x.size, "x": x, "y": target}
        x, level = target, level + 1
    yield {"kernel": "run", "n": x.size, "x": x}
"""


def planned(folder, body):
    steps = f"def steps(x, y, levels):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    (folder / "plan.py").write_text(
        f"{steps}\ndef reference(x):\n    return x.sum(keepdims=True, dtype=float)\n"
    )
    return family(folder, KEYS, BODY, "{block: 1, grid: halved, args: [n, x, y]}")


def test_steps_run_kernels_on_parts_of_arrays(tmp_path, backend):
    registry = kerngen.Registry(planned(tmp_path, LEVELS), backend=backend)
    for n in 0, 1, 37, 37, 1000:
        x = whole(2 * n, dtype="float32")
        assert registry.call("probe", x=x[:n]) == x[:n].sum()
        assert registry.call("probe", x=x[::-2]) == x[::-2].sum()
    assert sweep(tmp_path, backend=backend)["probe"].status == "passed"


def test_a_step_calls_a_built_in_family_with_its_scratch_and_temporaries(tmp_path, backend):
    body = 'yield {"family": "gemm", "a": x.reshape(1, -1)[:, ::-1], '
    body += '"b": x.reshape(-1, 1), "c": y.reshape(1, 1), "alpha": 2, "beta": 0, "algorithm": "sliced"}'
    registry, x = kerngen.Registry(planned(tmp_path, body), backend=backend), whole(700, dtype="float32")
    for _ in range(2):
        assert registry.call("probe", x=x) == 2 * x[::-1] @ x
    launch = registry["probe"].bind(x=x)
    assert launch.call.record.workspace_bytes > plan_for(registry, "probe", x=x).workspace_bytes


def test_listing_runs_no_plan_and_a_reload_reads_it_again(tmp_path):
    registry, x = (
        kerngen.Registry(planned(tmp_path, "raise SystemExit"), backend="emulator"),
        np.ones(5, "f4"),
    )
    assert "probe_run" in registry.matrix["probe"].source
    planned(tmp_path, LEVELS)
    registry.reload()
    assert registry.call("probe", x=x) == 5
    planned(tmp_path, 'yield {"kernel": "run", "n": 2}')
    registry.reload()
    assert registry.call("probe", x=x) == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield 1 / 0", r"plan.py:steps raised:\n.*plan.py.*line 2(.|\n)*ZeroDivisionError"),
        ("yield x[9]", "IndexError"),
        ("return None", "not iterable"),
        ("yield 'run'", "a step is a dict with either 'kernel' or 'family'"),
        ("yield {'kernel': 'rum'}", "unknown kernel 'rum'. Did you mean 'run'"),
        ("yield {'kernel': 'run', 'halve': 1}", "Did you mean 'halved'"),
        ("yield {'kernel': 'run', 'n': 'two'}", "not a number"),
        ("yield {'kernel': 'run', 'x': x[::2]}", "another type or layout"),
        ("yield {'kernel': 'run', 'y': x[:1]}", "a part of the input x for y"),
        ("yield {'kernel': 'run', 'x': x[1:]}", r"x has the shape \(4,\), but needs \(5,\)"),
        ("yield {'kernel': 'run', 'n': 6}", r"x has the shape \(5,\), but needs \(6,\)"),
        ("yield {'family': 'gemm', 'algorithm': 'tild'}", "a call of gemm that cannot be made.*'tild'"),
        ("while True: yield {'kernel': 'run'}", "limit of 100,000 steps"),
        ("yield {'family': 'probe', 'x': x, 'y': y}", "nest deeper than the limit of 16"),
        ("yield {'family': 'probe', 'x': x}", "needs a part of an array as 'y'"),
        ("yield {'family': 'probe', 'x': x, 'y': x[:1]}", "writes y, which is a part of the input x"),
        ("yield {'family': 'probe', 'x': x, 'y': levels[0]}", r"y has shape \(3,\), but must have \(1,\)"),
        ("yield {'family': 'gem'}", "unknown family 'gem'. Did you mean 'gemm'"),
    ],
)
def test_a_wrong_plan_is_named_before_any_launch(tmp_path, body, message):
    y = np.full(1, 7, "f4")
    with pytest.raises(kerngen.MatrixError, match=message) as caught:
        kerngen.Registry(planned(tmp_path, body), backend="emulator").call("probe", x=np.ones(5, "f4"), y=y)
    assert str(caught.value).startswith(f"{tmp_path / 'variants.yaml'}:")
    assert y == 7


def test_a_plan_may_reuse_its_dict_and_import_neighbours_that_others_have_too(tmp_path):
    body = """
        import amounts
        step = {"kernel": "run", "n": 1}
        for source, target in (x[amounts.FIRST :], levels[0]), (levels[0], y):
            step |= {"x": source, "y": target}
            yield step
    """
    for first in 1, 3:
        (folder := tmp_path / str(first)).mkdir()
        (folder / "amounts.py").write_text(f"FIRST = {first}")
        registry = kerngen.Registry(planned(folder, body), backend="emulator")
        assert registry.call("probe", x=np.arange(5, dtype="f4")) == first
    assert "amounts" not in sys.modules


def test_an_edited_plan_makes_its_winner_stale(tmp_path):
    registry = kerngen.Registry(planned(tmp_path, LEVELS), backend="emulator")
    winner(registry, {"n": 5}, "probe")
    assert registry.explain("probe", x=np.ones(5, "f4")).rule == "winner"
    planned(tmp_path, "yield {'kernel': 'run'}")
    registry.reload()
    assert registry.explain("probe", x=np.ones(5, "f4")).rule == "stale"


def test_an_extension_calls_the_families_beside_its_base(tmp_path):
    planned(tmp_path, "yield {'family': 'inner', 'x': x[:2], 'y': y}")
    (tmp_path / "inner.py").write_text("def steps():\n    return [{'kernel': 'run'}]\n")
    with (tmp_path / "variants.yaml").open("a") as file:
        file.write("  inner: {extends: probe, plan: 'inner.py:steps'}\n")
    (tmp_path / "more.yaml").write_text("families: {more: {extends: 'variants.yaml:probe'}}")
    assert kerngen.Registry(tmp_path / "more.yaml", backend="emulator").call("more", x=np.ones(5, "f4")) == 2


def test_a_bundle_refuses_a_plan_that_it_would_lose(tmp_path):
    built = invoke("build", "-f", planned(tmp_path, LEVELS), "--arch", "emulator", "-o", tmp_path / "a.zip")
    assert "Name it as package.module:name" in built.stderr
    assert not (tmp_path / "a.zip").exists()


def test_a_bundle_serves_a_plan_once_it_holds_what_that_calls(tmp_path):
    x, w, bundle = (
        whole(1, 2, 5, 5, dtype="float32"),
        whole(3, 2, 2, 2, dtype="float32"),
        tmp_path / "conv.zip",
    )

    def add(name):
        assert invoke("build", name, "--arch", "emulator", "-o", bundle).returncode == 0
        return kerngen.Registry(bundle, backend="emulator")

    with pytest.raises(kerngen.KerngenError, match="Add it with: kerngen build sgemm_nn_"):
        kerngen.conv2d(x, w, registry=add("conv2d_float32_im2col"))
    np.testing.assert_array_equal(
        kerngen.conv2d(x, w, registry=add("sgemm_nn_tile32_hw")), kerngen.conv2d(x, w)
    )


@pytest.mark.parametrize(
    "pick",
    [
        lambda a: a[1],
        lambda a: a[-1, 1:, ::-2],
        lambda a: a[:, 2].T,
        lambda a: a[1:].reshape(4, -1)[3, 1],
        lambda a: a.reshape((-1,))[50:7:-3],
    ],
)
def test_parts_are_indexed_like_arrays(pick):
    array = np.arange(60, dtype="int32").reshape(3, 4, 5)
    part = pick(ArrayPart("a", Layout("int32", 4, array.shape, array.strides, 256, on_host=False)))
    np.testing.assert_array_equal(
        np.ndarray(part.shape, "int32", array, part.offset, part.layout.strides), pick(array)
    )
    assert part.offset % part.layout.alignment == 0
