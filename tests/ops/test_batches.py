"""kerngen.gemm with leading axes, against numpy.matmul."""

import numpy as np
import pytest

import kerngen
from kerngen.runtime.records.record import Launch
from tests.devices import DeviceArray, on_separate_device
from tests.ops.contract import Judge
from tests.runtime.test_traces import on_logbook, sketch
from tests.support import DTYPES, loaded, normal, whole

ALGORITHMS = ["tiled", "thin", "warp_mma", "split"]


@pytest.fixture(params=ALGORITHMS)
def gemm(request, builtins):
    if request.param == "split" and builtins.device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    if request.param in ("thin", "warp_mma") and builtins.device.capability < 80:
        pytest.skip("needs compute capability 8.0")
    pins = {"algorithm": request.param} | {"thin": {"short_m": 8, "short_n": 6, "short_k": 0}}.get(
        request.param, {}
    )
    return lambda *arrays, **keywords: kerngen.gemm(*arrays, **keywords, registry=builtins, variant=pins)


@pytest.fixture
def recorded(monkeypatch):
    """The latest call's recording."""
    latest, finish = [], kerngen.Recorder.finish
    monkeypatch.setattr(
        kerngen.Recorder, "finish", lambda *given: latest.append(finish(*given)) or latest[-1]
    )
    return lambda: latest[-1]


def applied(op, x):
    return x if op == "N" else x.mT if op == "T" else x.mT.conj()


def scattered(rng, values):
    """The same values in a view whose axes are permuted, reversed or have gaps."""
    order, steps = rng.permutation(values.ndim), rng.choice([1, 1, 1, -1, 2], values.ndim)
    order = order if rng.random() < 0.4 else np.arange(values.ndim)
    memory = np.full(
        [abs(step) * values.shape[axis] for axis, step in zip(order, steps, strict=True)],
        np.nan,
        values.dtype,
    )
    view = memory[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = values
    return view


def random_call(seed, dtype):
    rng = np.random.default_rng(seed)
    batch, (m, n, k) = rng.choice([1, 2, 2, 3], rng.integers(1, 7)), rng.choice([1, 1, 2, 5, 19], 3)
    ops = rng.choice(["N", "T", "C"], 2)

    def operand(op, *shape):
        own = [extent if rng.random() < 0.6 else 1 for extent in batch[rng.integers(2) :]]
        stored = scattered(rng, applied(op, whole(*own, *shape, dtype=dtype, seed=seed)))
        is_spread = rng.random() < 0.2
        return np.broadcast_to(stored, (*batch, *stored.shape[-2:])) if is_spread else stored

    a, b = operand(ops[0], m, k), operand(ops[1], k, n)
    keywords = {"op_a": str(ops[0]), "op_b": str(ops[1]), "alpha": -2}
    expected = -2 * (applied(ops[0], a) @ applied(ops[1], b))
    if rng.random() < 0.6:
        keywords |= {
            "c": scattered(rng, whole(*expected.shape, dtype=dtype)),
            "beta": int(rng.choice([0, 3])),
        }
        expected += keywords["beta"] * keywords["c"]
    return a, b, keywords, expected


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_calls_agree_with_matmul(builtins, dtype):
    for seed in range(40 if dtype == "float32" or not builtins.device.emulated else 6):
        a, b, keywords, expected = random_call(seed, dtype)
        np.testing.assert_array_equal(
            kerngen.gemm(a, b, **keywords, registry=builtins), expected, strict=True
        )


def test_random_calls_on_a_device_with_its_own_memory():
    registry = on_separate_device()
    for seed in range(40, 100):
        a, b, keywords, expected = random_call(seed, "float32")
        if seed % 2:
            a, b = DeviceArray(a), DeviceArray(b)
            keywords |= {"c": DeviceArray(keywords["c"])} if "c" in keywords else {}
        result = kerngen.gemm(a, b, **keywords, registry=registry)
        np.testing.assert_array_equal(result.values if seed % 2 else result, expected, strict=True)


def test_each_algorithm_broadcasts(gemm):
    a, b, c = whole(2, 1, 9, 40, dtype="f4"), whole(3, 40, 7, dtype="f4"), whole(2, 3, 9, 7, dtype="f4")
    np.testing.assert_array_equal(gemm(a, b, c.copy(), alpha=2, beta=-1), 2 * a @ b - c)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e30])
def test_one_matrix_changes_no_bit_of_another(gemm, odd):
    a, b = normal(3, 9, 40, dtype="f4"), normal(3, 40, 7, dtype="f4")
    before = gemm(a, b)
    a[1, :, 0], b[1, 0, :3] = odd, 0
    after = gemm(a, b)
    np.testing.assert_array_equal(after[::2], before[::2])
    assert Judge(a[1], b[1]).worst_ratio(after[1]) <= 16 if odd == 1e30 else not np.isfinite(after[1]).any()


@pytest.mark.parametrize(
    "shapes",
    [
        ((0, 2, 3), (3, 4)),
        ((5, 0, 2, 3), (1, 3, 4)),
        ((2, 0, 3), (2, 3, 4)),
        ((4, 3), (0, 3, 1)),
        ((0, 1, 1), (1, 2)),
    ],
    ids=str,
)
def test_an_empty_batch_gives_an_empty_result(builtins, shapes):
    a, b = (np.ones(shape, "f4") for shape in shapes)
    np.testing.assert_array_equal(kerngen.gemm(a, b, registry=builtins), a @ b, strict=True)


def test_an_empty_sum_scales_c(gemm):
    c = gemm(
        np.ones((2, 3, 0), "f4"), np.ones((2, 0, 4), "f4"), np.full((2, 3, 4), 3, "f4"), alpha=np.inf, beta=2
    )
    np.testing.assert_array_equal(c, np.full((2, 3, 4), 6))


def test_an_empty_sum_over_many_axes(builtins):
    a, b = np.broadcast_to(np.float32(1), (2, 1, 2, 1, 2, 3, 0)), np.ones((2, 1, 2, 1, 0, 4), "f4")
    c = np.ones((2, 3, 2, 3, 2, 3, 2, 3, 2, 3, 4), "f4")[:, 0, :, 0, :, 0, :, 0]
    np.testing.assert_array_equal(kerngen.gemm(a, b, c, registry=builtins), a @ b)


@pytest.mark.parametrize("is_shared", [False, True])
def test_scratch_stays_within_2_5_operands_where_a_shared_one_counts_once(recorded, is_shared):
    a, b = sketch(1 if is_shared else 60, 512, 512), sketch(60, 512, 512, at=2)
    a = a._replace(layout=a.layout._replace(strides=(2**28, 2**19, 4)))  # its rows lie far apart
    kerngen.gemm(a, b, registry=on_logbook())
    assert recorded().variants[0].algorithm.name == ("warp_mma" if is_shared else "split")
    assert recorded().record.workspace_bytes <= 2.5 * 4 * (a.layout.size + b.layout.size)


@pytest.mark.parametrize(("capability", "size"), [(90, 256), (90, 32), (86, 32)])
def test_few_matrices_with_a_long_k_fill_the_gpu(capability, size):
    registry = on_logbook()
    registry.target.backend.device = registry.target.backend.device._replace(capability=capability)
    kerngen.gemm(sketch(2, size, 2**16), sketch(2, 2**16, size, at=2), registry=registry)
    grids = [entry[0][1] for entry in registry.target.backend.log if type(entry[0]) is tuple]
    assert np.prod(grids[0]) >= 132


def test_c_may_be_an_operand(builtins):
    a, b = whole(4, 3, 3, dtype="f4"), whole(4, 3, 3, dtype="f4", seed=1)
    expected = a @ b
    np.testing.assert_array_equal(kerngen.gemm(a, b, a, registry=builtins), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"b": whole(3, 3, 4)},
            r"a has shape \(5, 2, 3\) and b has \(3, 3, 4\), but their leading axes do not",
        ),
        ({"b": whole(5, 4, 4)}, r"\(5, 2, 3\) and op\(b\) has \(5, 4, 4\), but 3 and 4 must agree"),
        ({"b": whole(3)}, "b must be a matrix"),
        ({"c": whole(1, 2, 4)}, r"c has shape \(1, 2, 4\), but the product has \(5, 2, 4\)"),
        ({"c": whole(2, 4)}, r"c has shape \(2, 4\), but the product has \(5, 2, 4\)"),
        ({"c": np.broadcast_to(whole(2, 4), (5, 2, 4))}, r"c is broadcast to the shape \(5, 2, 4\)"),
        ({"variant": "cgemm_nn_tile16_hw"}, "is a gemm variant, not a gemm_batched one"),
    ],
)
def test_mistakes_are_refused_with_the_shapes(builtins, change, message):
    with pytest.raises(kerngen.KerngenError, match=message):
        kerngen.gemm(**{"a": whole(5, 2, 3), "b": whole(5, 3, 4), "registry": builtins} | change)


@pytest.mark.parametrize(
    ("shapes", "family"),
    [
        (((6, 5, 2, 3), (3, 4)), "gemm"),
        (((6, 1, 3), (3, 4)), "gemm"),
        (((2, 3), (6, 3, 1)), "gemm"),
        (((1, 2, 3), (1, 3, 4)), "gemm"),
        (((2, 3), (6, 3, 4)), "gemm_batched"),
        (((2, 1, 2, 1, 2, 3), (1, 2, 1, 2, 3, 4)), "gemm_batched"),
    ],
    ids=str,
)
def test_a_batch_is_one_launch_with_no_copy(recorded, shapes, family):
    a, b = (whole(*shape, dtype="f4") for shape in shapes)
    np.testing.assert_array_equal(kerngen.gemm(a, b, registry=kerngen.Registry(backend="emulator")), a @ b)
    assert [variant.family for variant in recorded().variants] == [family]
    assert [type(command) for command in recorded().record.commands] == [Launch]


def test_an_operand_that_needs_a_copy_is_not_copied_out(recorded):
    a, b = whole(500, 2, 64, dtype="f4"), whole(128, 128, dtype="f4")[::2, ::2]
    result = kerngen.gemm(DeviceArray(a[::2]), b, registry=on_separate_device())
    np.testing.assert_array_equal(result.values, a[::2] @ b)
    assert recorded().record.workspace_bytes == b.nbytes


def test_more_axes_than_the_family_has_copy_each_operand_at_its_own_size(recorded):
    a, b = whole(*[2, 1] * 4, 3, 3, dtype="f4"), whole(*[1, 2] * 4, 3, 2, dtype="f4")
    np.testing.assert_array_equal(kerngen.gemm(a, b, registry=kerngen.Registry(backend="emulator")), a @ b)
    assert sorted(new.layout.size for new in recorded().new) == [b.size, a.size, 256 * 6, 256 * 6]
    assert len(recorded().variants) == 1


def test_a_batch_past_the_limit_of_a_grid(backend):
    if (registry := kerngen.Registry(backend=backend)).device.capability < 80:
        pytest.skip("needs compute capability 8.0")
    a, b = whole(70_000, 1, 1, dtype="f4"), whole(70_000, 1, 1, dtype="f4", seed=1)
    np.testing.assert_array_equal(kerngen.gemm(a, b, registry=registry), a @ b)
    assert loaded(registry) == ["batched_sgemm_nn_thin_m1_n1_k1"]


@pytest.mark.gpu
@pytest.mark.parametrize(("count", "size"), [(2**31 // 9 + 5, 3), (2**19 + 3, 64), (2**11 + 1, 1024)])
def test_a_batch_past_2_31_elements(torch, much_memory, count, size):
    a, b = (torch.empty(count, size, size, device="cuda").random_(-3, 4) for _ in range(2))
    c = kerngen.gemm(a, b)
    for part in slice(3), slice(count // 2, count // 2 + 3), slice(-3, None):
        assert torch.equal(c[part], a[part] @ b[part])


def with_epilogues(folder, *families):
    lines = "{extends: %s, epilogue: 'result += 100 * row + 10 * column;'}"
    entries = {"gemm": "{extends: gemm}", "gemm_batched": "{extends: gemm_batched}"}
    entries |= {name: lines % name for name in families}
    (folder / "variants.yaml").write_text(
        "families:\n" + "".join(f"  {k}: {v}\n" for k, v in entries.items())
    )
    return kerngen.Registry(folder, backend="emulator")


@pytest.mark.parametrize("variant", [None, {"algorithm": "thin"}], ids=["tiled", "thin in slices"])
def test_an_epilogue_runs_on_each_matrix(tmp_path, variant):
    a, b = whole(2, 2, 2100, dtype="f4"), whole(2100, 3, dtype="f4")
    result = kerngen.gemm(a, b, registry=with_epilogues(tmp_path, "gemm_batched"), variant=variant)
    np.testing.assert_array_equal(result, a @ b + [[0, 10, 20], [100, 110, 120]])


def test_an_epilogue_of_gemm_alone_is_not_dropped(tmp_path):
    with pytest.raises(kerngen.ArgumentError, match="gemm has an epilogue, but gemm_batched has none"):
        kerngen.gemm(whole(2, 2, 2), whole(2, 2), registry=with_epilogues(tmp_path, "gemm"))


def test_a_registry_without_the_family_is_told_how_to_add_it(tmp_path):
    (tmp_path / "variants.yaml").write_text("families: {gemm: {extends: gemm}}")
    with pytest.raises(kerngen.ArgumentError, match=r"gemm_batched: \{extends: gemm_batched\}"):
        kerngen.gemm(whole(2, 2, 2), whole(2, 2), registry=kerngen.Registry(tmp_path, backend="emulator"))
