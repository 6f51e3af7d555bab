"""Which results the split's guard flags, and which way the repair takes for them."""

from types import SimpleNamespace

import numpy as np
import pytest

import kerngen
from kerngen.runtime.records.record import Launch
from tests.ops.contract import Judge, make_data
from tests.ops.layers import convolved
from tests.support import normal

single_precision = pytest.mark.parametrize("dtype", ["complex64", "float32"])


def repaired(kernel, tiles, **arguments):
    """Runs a variant with so many tiles of 128 x 128. It tells each one's flags, and if bfloat16 was used."""
    function, launch = kernel.functions["repair"], kernel.bind(**arguments)
    commands, slots = launch.call.record.commands, {name: at for name, at, _ in launch.call.record.areas}
    (repair,) = (each for each in commands if isinstance(each, Launch) and each.geometry[0] is function)
    count, sides = np.prod(tiles), sum(tiles)
    backlog, flags = np.empty(2 + count + 2 * sides, np.uint32), np.empty((count, 8, 256), np.uint8)

    def download(queue, row):
        queue.download(backlog, row[slots["backlog"]])
        queue.download(flags, row[slots["flags"]])

    commands.insert(commands.index(repair) + 1, SimpleNamespace(enqueue=download))
    launch()
    is_written = backlog[2 : 2 + count, None] >> np.arange(8) & 1
    counts = (np.unpackbits(flags, axis=2).sum(axis=2) * is_written).sum(axis=1).tolist()
    return SimpleNamespace(flags=counts, in_bfloat16=backlog[2 + count :].any())


def product(registry, a, b, c=None, alpha=1, beta=0):
    """The same for gemm, whose finite results must keep the contract."""
    c = np.zeros((len(a), b.shape[1]), a.dtype, "F") if c is None else c
    kernel = registry[f"{'c' if np.iscomplexobj(a) else 's'}gemm_nn_split"]
    rows, columns = np.isfinite(a).all(axis=1), np.isfinite(b).all(axis=0)
    judge = Judge(a[rows], b[:, columns], c[rows][:, columns], alpha, beta)
    found = repaired(kernel, -(-np.array(c.shape) // 128), alpha=alpha, a=a, b=b, beta=beta, c=c)
    assert judge.worst_ratio(c[rows][:, columns]) <= 16
    return found


@pytest.mark.parametrize("flagged", ["none", "few", "all", "mixed"])
def test_flagged_results_see_the_old_c_exactly_once(hopper, flagged):
    m, n, k = 256, 128, 70
    a, b = (np.round(x * 1024) / 1024 for x in make_data("normal", m, n, k))

    # A huge entry that meets a zero pushes its row's other entries, which alone count, out of float16.
    rows = {"none": [], "few": [3, 200], "all": range(m), "mixed": [3, *range(128, 140)]}[flagged]
    columns = [0, 77, 127] if flagged == "few" else range(n)
    b[0] = 1 + 1j
    a[rows, 0], b[0, columns] = 2.0**60, 0

    found = product(hopper, a, b, np.asfortranarray(normal(m, n)), alpha=0.5 - 2j, beta=-1.5 + 1j)
    expected = {"none": [0, 0], "few": [3, 3], "all": [128 * 128] * 2, "mixed": [128, 12 * 128]}
    assert found.flags == expected[flagged]
    assert found.in_bfloat16 == (flagged in ("all", "mixed"))


@single_precision
@pytest.mark.parametrize("kind", ["normal", "real", "by row and column", "near underflow"])
def test_ordinary_data_is_not_flagged(hopper, kind, dtype):
    assert product(hopper, *make_data(kind, 128, 128, 512, dtype)).flags == [0]


def _dft(k):
    rows = np.exp(-2j * np.pi * np.outer(np.arange(1, 257, 2), np.arange(k)) / k).astype("complex64")
    return rows, rows.conj().T


def _softmax(k):
    weights = np.exp(4 * normal(128, k, dtype="float32"))
    return weights / weights.sum(axis=1, keepdims=True), normal(k, 128, dtype="float32")


def _cancelling(k):
    """The second half of each sum undoes the first."""
    a, b = _softmax(k // 2)
    return np.hstack([a, a]), np.vstack([b, -b])


def _triangular(k):
    a, b = normal(128, k, dtype="float32"), normal(k, 128, dtype="float32")
    a[:, -1] *= 1e-9
    return np.triu(a), np.triu(b)


def _interleaved(k):
    """Each row has one tiny entry, and no entry of A meets one of B."""
    a, b = normal(128, k, dtype="float32"), normal(k, 128, dtype="float32")
    a[:, 1::2], b[::2] = 0, 0
    a[np.arange(128), 2 * np.arange(128)] = 1e-9
    return a, b


def _log_normal(k):
    return np.exp(3 * normal(128, k, dtype="float32")), np.exp(3 * normal(k, 128, dtype="float32"))


@pytest.mark.parametrize("make", [_dft, _softmax, _cancelling, _triangular, _interleaved, _log_normal])
def test_real_data_stays_in_the_first_tier(hopper, make):
    a, b = (np.asfortranarray(x) for x in make(1024))
    copies = hopper.device.multiprocessors // 2 + 1  # with fewer tiles, k would be cut into slices
    found = product(hopper, np.tile(a, (copies, 1)), b)
    assert max(found.flags) < 128 * 128 / 1000
    assert not found.in_bfloat16


@single_precision
def test_lines_with_inf_or_nan_need_no_repair_and_give_what_ieee_arithmetic_does(hopper, dtype):
    a, b = (np.asfortranarray(normal(128, 128, dtype=dtype, seed=seed)) for seed in (1, 2))
    a[::4, 5], a[1::4, 7], a[1::8, 9], b[7, ::3], b[9, 5] = np.nan, np.inf, -np.inf, 1e-40, 0
    b[7, 1], b[60, 2] = -np.inf, np.inf
    c = np.zeros_like(a)
    assert product(hopper, a, b, c).flags == [0]

    with np.errstate(invalid="ignore"):
        exact = (a.astype(np.result_type(a, float))[:, :, None] * b).sum(axis=1)
    for ours, theirs in (c.real, exact.real), (c.imag, exact.imag):
        np.testing.assert_array_equal(
            np.where(np.isfinite(ours), 0, ours), np.where(np.isfinite(theirs), 0, theirs)
        )


@single_precision
@pytest.mark.parametrize(("spread", "in_bfloat16"), [(30, True), (40, True), (110, False)])
def test_the_repair_takes_float64_only_where_bfloat16_has_too_little_range(
    hopper, dtype, spread, in_bfloat16
):
    a, b = make_data("normal", 128, 128, 100, dtype)
    scales = np.exp2(np.linspace(-spread, spread, 100, dtype="float32").round())
    found = product(hopper, a * scales, b / scales[:, None])
    assert (found.flags, found.in_bfloat16) == ([128 * 128], in_bfloat16)


def test_a_gaussian_kernel_squared_keeps_its_subnormal_results(hopper):
    points = np.linspace(0, 1.6, 128)
    kernel = np.asfortranarray(np.exp(-((points[:, None] - points) ** 2) / 0.01), "float32")
    found = product(hopper, kernel, kernel)
    assert found.flags[0] > 128 * 128 // 4
    assert found.in_bfloat16


def test_with_no_room_for_bfloat16_the_repair_takes_float64(hopper):
    found = product(hopper, *make_data("along k", 70, 70, 100, "float32"))
    assert (found.flags, found.in_bfloat16) == ([70 * 70], False)


@pytest.mark.parametrize(("kind", "is_skipped"), [("along k", True), ("normal", False)])
def test_the_probe_skips_the_first_tier_where_most_tiles_would_fail(
    backend, hopper, tmp_path, kind, is_skipped
):
    (tmp_path / "variants.yaml").write_text(
        "families: {gemm: {extends: gemm, algorithms: {split: {derived: {probed_from: 0}}}}}"
    )
    a, b = make_data(kind, 256, 250, 100, "float32")
    a[-1] = 0  # whose results the guard would never flag
    found = product(kerngen.Registry(tmp_path, backend=backend), a, b)
    assert sum(found.flags) == (256 * 250 if is_skipped else 0)


@pytest.mark.parametrize("name", ["cgemm_cr_split_height64_width64", "cgemm_rc_split_height64_width64"])
@pytest.mark.parametrize(("rows", "peak"), [(1, 2.0**60), (40, 2.0**60), (40, 2.0**127)])
def test_each_way_of_repair_honours_transposes_and_conjugates(hopper, name, rows, peak):
    a, b = make_data("normal", 60, 40 if rows == 1 else 60, 250)
    a[:, 1] *= 2.0**-40
    a[:rows, 0], b[0] = peak, 0
    assert Judge(a, b).worst_ratio(kerngen.gemm(a, b, registry=hopper, variant=name)) <= 16


@pytest.mark.parametrize(("data", "flags"), [("nan", 0), ("tiny weights", 0), ("by channel", 100 * 128)])
def test_the_convolution_shares_the_repair(hopper, data, flags):
    x, w = normal(1, 32, 10, 10, dtype="float32"), normal(128, 32, 1, 1, dtype="float32")
    if data == "nan":
        x[0, 3, ::2], w[5, 7] = np.nan, np.nan
    elif data == "tiny weights":
        w[:, ::2] *= 1e-20
    else:
        scales = np.exp2(np.arange(-32, 32, 2, dtype="float32"))[:, None, None]
        x, w = x * scales, w / scales
    y = np.empty((1, 128, 10, 10), "float32")
    found = repaired(hopper["conv2d_float32_implicit_h1_w1_width128_bundle32"], (1, 1), x=x, w=w, y=y)
    assert (found.flags, found.in_bfloat16) == ([flags], flags > 0)
    np.testing.assert_allclose(y, convolved(x, w), rtol=0, atol=1e-5, equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    [
        "cgemm_nn_split",
        "sgemm_nn_split_height64_width256_stages4",
        "conv2d_float32_implicit_h3_w3_width128_bundle32_slide",
    ],
)
def test_the_first_tier_keeps_its_totals_in_registers(name):
    """One run-time index into them would make it ten times slower."""
    registry = kerngen.Registry()
    if registry.device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    assert registry[name].functions["multiply"].local_size_bytes == 0
