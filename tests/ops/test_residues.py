"""The product by residues, against exact arithmetic.

Its own results differ in their last bits from its fallback's, which shows which of the two has served.
"""

import itertools
import math
import re
from functools import partial

import numpy as np
import pytest

import kerngen
from tests.ops.contract import DOUBLE_KINDS, KINDS, make_data, make_mixture
from tests.ops.exact import errors_in_eps
from tests.ops.test_accuracy import cublas
from tests.support import normal, plan_for, whole

RESIDUES = {"algorithm": "residues"}
ALLOWED, CONTRACT = 12, 16

# The emulator multiplies the padding too, so it gets tiles an eighth as large. It also reduces sums sooner.
SMALL_TILES = "algorithms: {residues: {derived: {width: 64, cluster: 1, segment: 3}}}"
COUNTING = """
    args: {visits: {out: int32, shape: [m, n], zero: true}}
    epilogue: |
      atomicAdd(&visits[row * n + column], 1);
      result += row - column;
"""

each_dtype = pytest.mark.parametrize("dtype", ["complex128", "float64", "complex64"])


def registry_for(folder, backend, gemm_keys=""):
    keys = SMALL_TILES if backend == "emulator" else ""
    families = [f"  {name}:\n    extends: {name}\n    {keys}\n" for name in ("symm", "gemm")]
    (folder / "variants.yaml").write_text("".join(["families:\n", *families, gemm_keys]))
    if (registry := kerngen.Registry(folder, backend=backend)).device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    return registry


@pytest.fixture(scope="module")
def registry(tmp_path_factory, backend):
    return registry_for(tmp_path_factory.mktemp("residues"), backend)


def product(registry, a, b, variant=RESIDUES):
    return kerngen.gemm(
        a, b, np.empty((len(a), b.shape[1]), a.dtype, "F"), registry=registry, variant=variant
    )


def by_fallback(registry, a, b):
    return product(registry, a, b, {"algorithm": "split" if a.dtype == np.complex64 else "warp_mma"})


def is_served(registry, a, b, result):
    return not np.array_equal(result, by_fallback(registry, a, b), equal_nan=True)


def check(registry, a, b):
    """Returns whether the residues served, and the worst error."""
    result = product(registry, a, b)
    served, worst = is_served(registry, a, b, result), errors_in_eps(a, b, result).max()
    assert worst <= (ALLOWED + 1 if served else CONTRACT)
    return served, worst


def as_dtype(x, dtype):
    return np.asfortranarray(x if "complex" in dtype else x.real, dtype)


@each_dtype
@pytest.mark.parametrize("kind", ["normal", "uniform", "positive", "real"])
def test_even_data_is_served_and_all_but_rounded_exactly(registry, kind, dtype):
    served, worst = check(registry, *make_data(kind, 9, 7, 150, dtype))
    assert served
    assert worst <= 1


@each_dtype
@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind not in ("normal", "uniform", "positive", "real")]
)
def test_the_contract_holds_on_every_kind_of_data(registry, kind, dtype):
    check(registry, *make_data(kind, 6, 5, 100, dtype))


@pytest.mark.parametrize("dtype", ["complex128", "float64"])
@pytest.mark.parametrize("kind", DOUBLE_KINDS)
def test_the_ends_of_float64s_range(registry, kind, dtype):
    check(registry, *make_data(kind, 6, 5, 100, dtype))


@each_dtype
def test_each_line_has_its_own_scale_up_to_the_ends_of_the_guards_range(registry, dtype):
    a, b = make_data("normal", 5, 5, 64, dtype)
    low, high = (-52, 56) if dtype == "complex64" else (-452, 496)
    scales = np.exp2([low, -7, 0, 20, high]).astype(a.real.dtype)
    assert check(registry, a * scales[:, None], b * scales)[0]
    for beyond in low - 25, high + 9:
        assert not check(registry, a * np.exp2(beyond, dtype=a.real.dtype), b)[0]


@each_dtype
def test_lines_and_parts_of_zeros_give_exact_zeros(registry, dtype):
    a, b = make_data("normal", 6, 5, 100, dtype)
    a[1], b[:, 2] = 0, 0
    if "complex" in dtype:
        a[3], a[4], b[:, 0] = a[3].real, 1j * a[4].imag, b[:, 0].real
    assert check(registry, a, b)[0]


@each_dtype
def test_whole_numbers_that_cancel_come_out_exactly(registry, dtype):
    a, b = (whole(*shape, dtype=dtype) for shape in [(6, 40), (40, 5)])
    large = 2**8 if dtype == "complex64" else 2**22
    a, b = np.hstack([a * large, a * large, a[:, :1]]), np.vstack([b * large, -b * large, b[:1]])
    assert (product(registry, a, b) == a[:, -1:] @ b[-1:]).all()


@each_dtype
@pytest.mark.parametrize("k", [1, 64])
def test_lines_that_are_parallel_do_not_wrap_round(registry, k, dtype):
    """Their product is that of their norms. Some of those are scaled right up to the limit."""
    sizes = np.exp2(np.arange(2048) / 2048)
    sizes = sizes[np.argsort(np.modf(math.log2(_norm_limit(dtype)) - np.log2(sizes * k**0.5))[0])]
    sizes = np.concatenate([sizes[:3], sizes[-3:]])
    a = as_dtype(np.outer(sizes, np.ones(k)), dtype)
    b = as_dtype(np.outer(np.ones(k), np.outer([1, -1, 1j, -1j], sizes)), dtype)
    result = product(registry, a, b)
    assert errors_in_eps(a, b, result).max() <= 1


def _tables(dtype):
    """The moduli of the emitted source, and for each count of them its norm and its rows of limbs."""
    (variant,) = kerngen.load().variants("?gemm_nn_residues", dtype=dtype)
    listed, systems = (
        re.search(rf"{name}\[\] = (.*?);", variant.source, re.S)[1] for name in ("MODULI", "SYSTEMS")
    )
    moduli = [int(each) for each in re.findall(r"\{(\d+), \d" if "complex" in dtype else r"\d+", listed)]
    texts = re.split(r"(\d\.\d+e\+\d+),", systems)[1:]
    rows = [re.findall(r"\{([^{}]*0x[^{}]*)\}", text) for text in texts[1::2]]
    limbs = [[[int(float.fromhex(limb)) for limb in row.split(",")] for row in each] for each in rows]
    return moduli, [*zip(map(float, texts[::2]), limbs, strict=True)]


def _norm_limit(dtype):
    return _tables(dtype)[1][0][0]


@each_dtype
def test_the_emitted_tables_meet_what_the_proof_assumes(dtype):
    moduli, systems = _tables(dtype)
    assert all(math.gcd(*pair) == 1 for pair in itertools.combinations(moduli, 2))
    assert 8 * systems[0][0] <= systems[1][0] < 2**63
    for used, (norm, (whole_limbs, *weights)) in zip((moduli[:-1], moduli), systems, strict=True):
        assert sum(whole_limbs) == math.prod(used)
        assert (norm + 2**15) ** 2 < 0.999 * math.prod(used) / 2
        parts = len(weights) // len(used)
        for part in range(parts):
            own = weights[part::parts]
            laps = sum((p - 1) * abs(sum(weight)) for p, weight in zip(used, own, strict=True)) // math.prod(
                used
            )
            for at, limb in enumerate(whole_limbs):
                largest = sum((p - 1) * abs(weight[at]) for p, weight in zip(used, own, strict=True))
                assert largest + (laps + 1) * abs(limb) < 2 ** (53 + 42 * at)


def _at_the_bound(dtype, k, excess):
    """Lines in which every rounding goes down, and costs `excess` times what the guard allows.

    They are in the units of the integers, since one peak, which meets a zero, holds the norm at its limit.
    """
    facts = np.finfo(dtype)
    size = math.floor(1 / (ALLOWED * facts.eps * excess))
    a, b = np.full((2, k), size + 0.5 - 2.0**-4), np.full((k, 2), size + 0.5 - 2.0**-4)
    a[:, :2], b[:2] = 0, 0
    a[:, 0] = b[1] = 0.6 * _norm_limit(dtype)
    return as_dtype(a, dtype), as_dtype(b, dtype)


@each_dtype
def test_the_guard_stops_where_rounding_would_cost_too_much(registry, dtype):
    """With no spare modulus, since the padding leaves no room for one."""
    k = 8192
    outcomes = [check(registry, *_at_the_bound(dtype, k, excess)) for excess in (0.65, 1.3)]
    assert [served for served, _ in outcomes] == [True, False]
    assert outcomes[0][1] > ALLOWED / 3


@pytest.mark.gpu
@each_dtype
@pytest.mark.parametrize("seed", range(4))
def test_seeded_lines_around_the_bound(seed, dtype, tmp_path):
    """They are large enough for a spare modulus."""
    registry, rng, k = registry_for(tmp_path, "cuda"), np.random.default_rng(seed), 8192
    for excess in np.exp2(rng.uniform(-1.5, 5, 6)):
        a, b = _at_the_bound(dtype, k, excess)
        signs, unit = rng.choice([1, -1], k).astype(a.dtype), rng.choice([1, 1j]) if "complex" in dtype else 1
        a, b = as_dtype(np.tile(a * signs * unit, (128, 1)), dtype), np.tile(b * signs[:, None], 128)
        result = product(registry, a, b)
        served = is_served(registry, a, b, result)
        assert not served or errors_in_eps(a[:2], b[:, :2], result[:2, :2]).max() <= ALLOWED + 1
        assert not served or excess < (1 if dtype == "complex64" else 8)


@pytest.mark.parametrize("dtype", ["complex128", "float64"])
def test_a_spare_modulus_moves_the_bound_eightfold(registry, dtype):
    """These sizes leave no padding, and so there is room for it."""
    m, n = (128, 64) if registry.device.emulated else (256, 256)
    for excess, is_expected in (2, True), (10, False):
        a, b = _at_the_bound(dtype, 4096, excess)
        result = product(registry, *(tiled := (np.tile(a, (m // 2, 1)), np.tile(b, n // 2))))
        assert is_served(registry, *tiled, result) == is_expected
        assert not is_expected or errors_in_eps(a, b, result[:2, :2]).max() <= ALLOWED + 1


@each_dtype
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_failed_square_goes_to_the_fallback_with_its_old_c(registry, value, dtype):
    """Of four squares, only the last has the line. In complex64 it takes the others with it."""
    a, b = make_data("normal", 3 * 256 + 5, 4, 30, dtype)
    a[-2, 7], old = value, np.asfortranarray(normal(len(a), 4, dtype=dtype))
    gemm = partial(kerngen.gemm, a, b, alpha=0.5, beta=2, registry=registry)
    result = gemm(old.copy("F"), variant=RESIDUES)
    plain = gemm(old.copy("F"), variant={"algorithm": "split" if dtype == "complex64" else "warp_mma"})
    np.testing.assert_array_equal(result[768:], plain[768:])
    assert (~np.isfinite(result)).any(1).tolist() == [row == len(a) - 2 for row in range(len(a))]
    assert (result[:768] == plain[:768]).all() == (dtype == "complex64")
    np.testing.assert_allclose(result[:768], plain[:768], rtol=0, atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(
    ("outliers", "k", "alpha"),
    [([], 30, 2), ([300], 30, 2), ([300], 1100, 2), ([0, 300], 30, 2), ([], 30, 0), ([], 0, 2)],
    ids=["none", "one square", "one square in slices", "too many", "scaled", "empty"],
)
def test_an_epilogue_runs_once_for_each_result(tmp_path, backend, outliers, k, alpha, dtype):
    registry, m, n = registry_for(tmp_path, backend, COUNTING.lstrip("\n")), 3 * 256 + 5, 3
    a, b, c = (whole(*shape, dtype=dtype) for shape in [(m, k), (k, n), (m, n)])
    if outliers:
        a[outliers, 0], b[0] = 2.0**60, 0
    expected = alpha * a @ b - c + np.subtract.outer(np.arange(m), np.arange(n))
    _, visits = registry.call("gemm", a=a, b=b, c=c, alpha=alpha, beta=-1, **RESIDUES)
    assert (visits == 1).all()
    assert (c == expected).all()


@pytest.mark.parametrize(("op_a", "op_b"), ["CN", "NC", "TT"])
def test_ops_and_views(registry, op_a, op_b):
    a, b = (normal(40, 40, dtype="complex128", seed=seed)[1:34, 3:36] for seed in (1, 2))
    left, right = ({"N": x, "T": x.T, "C": x.conj().T}[op] for x, op in ((a, op_a), (b, op_b)))
    result = kerngen.gemm(a, b, op_a=op_a, op_b=op_b, registry=registry, variant=RESIDUES)
    assert errors_in_eps(left[:4], right, result[:4]).max() <= 1


@pytest.mark.parametrize(("dtype", "side", "uplo"), [("float64", "L", "U"), ("complex64", "R", "L")])
@pytest.mark.parametrize("kind", ["normal", "each within 2^30"])
def test_symm(registry, kind, dtype, side, uplo):
    a, b = make_data(kind, 37, 37, 37, dtype)
    kept = np.tri(37, dtype=bool) if uplo == "L" else np.tri(37, dtype=bool).T
    stored, a = np.where(kept, a, np.nan).astype(dtype), np.where(kept, a, a.T)
    result = kerngen.symm(stored, b, side=side, uplo=uplo, registry=registry, variant=RESIDUES)
    assert errors_in_eps(*((a, b) if side == "L" else (b, a)), result).max() <= (
        1 if kind == "normal" else CONTRACT
    )


@pytest.mark.gpu
@each_dtype
@pytest.mark.parametrize("kind", ["normal", "constant"])
def test_sums_past_2_to_the_17_do_not_overflow(tmp_path, kind, dtype):
    """Constant lines keep large residues throughout, in some planes."""
    a, b = make_data("normal", 2, 2, 2**17 + 1000, dtype)
    if kind == "constant":
        a, b = np.full_like(a, a[0, 0]), np.full_like(b, b[0, 0])
    assert errors_in_eps(a, b, product(registry_for(tmp_path, "cuda"), a, b)).max() <= 1


@pytest.mark.parametrize(("dtype", "k"), [("complex128", 10_241), ("float64", 20_481), ("complex64", 40_961)])
def test_a_long_k_takes_one_more_modulus(registry, k, dtype):
    a, b = make_data("normal", 2, 2, k, dtype)
    plans = [
        plan_for(
            registry,
            "gemm",
            alpha=1,
            a=a[:, :steps],
            b=b[:steps],
            beta=0,
            c=np.empty((2, 2), dtype, "F"),
            **RESIDUES,
        )
        for steps in (k - 1, k)
    ]
    assert plans[1].values["moduli"][0] == plans[0].values["moduli"][0] + 1
    assert check(registry, a, b) == (True, pytest.approx(0, abs=0.1))


@pytest.mark.gpu
@each_dtype
@pytest.mark.parametrize("seed", range(4))
def test_mixtures_over_many_squares(tmp_path, seed, dtype):
    registry, rng = registry_for(tmp_path, "cuda"), np.random.default_rng(seed)
    a, b = make_data("normal", *rng.integers(1100, 1500, 2), k := 700 + seed, dtype)
    a[300:400], b[:, 900:905] = make_mixture(seed, 100, 5, k, dtype)[0], b[:, 900:905] * 2.0**-20
    result = product(registry, a, b)
    np.testing.assert_array_equal(result, product(registry, a, b))
    rows, columns = rng.choice(len(a), 30), rng.choice(b.shape[1], 12)
    worst, peers = (
        errors_in_eps(a[rows], b[:, columns], each[np.ix_(rows, columns)]).max()
        for each in (result, cublas(a, b))
    )
    assert worst <= max(CONTRACT, 2 * peers)


@pytest.mark.gpu
@each_dtype
def test_the_default_is_captured_in_a_graph_and_decides_anew_at_each_replay(tmp_path, dtype):
    torch, registry = pytest.importorskip("torch"), registry_for(tmp_path, "cuda")
    a, b, c = (torch.randn(3000, 3000, dtype=getattr(torch, dtype), device="cuda").T for _ in range(3))
    assert registry.select("gemm", alpha=1, a=a, b=b, beta=0, c=c).variant.algorithm.name == "residues"
    kerngen.gemm(a, b, c, registry=registry)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kerngen.gemm(a, b, c, registry=registry)
    fallback = {"algorithm": "split" if dtype == "complex64" else "warp_mma"}
    for peak, is_expected in (1, True), (1e12, False), (2, True):
        a[:, 3] = peak
        graph.replay()
        plain = kerngen.gemm(a, b, torch.empty_like(c), registry=registry, variant=fallback)
        assert torch.equal(c, plain) != is_expected
        assert (c - plain).norm() <= 20 * np.finfo(dtype).eps * plain.norm()
