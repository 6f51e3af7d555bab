import itertools
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kerngen
from kerngen.device import Device
from kerngen.runtime.binaries.loader import Compiling
from kerngen.runtime.selection.candidates import dense_problem, read_query
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.selection.winners import shipped_records
from tests.support import DTYPES, loaded, whole, winner

H200 = Device("H200", 90, 132, 232_448, 2**29)
OPS = {"N": lambda x: x, "T": lambda x: x.T, "C": lambda x: x.conj().T}


@pytest.fixture(params=["tiled", "sliced", "split", "thin", "warp_mma"])
def gemm(request, builtins):
    if request.param == "split" and builtins.device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    if request.param in ("thin", "warp_mma") and builtins.device.capability < 80:
        pytest.skip("needs compute capability 8.0")
    return lambda *arrays, **keywords: kerngen.gemm(
        *arrays, **keywords, registry=builtins, variant={"algorithm": request.param}
    )


@pytest.fixture(scope="module")
def matrix():
    return kerngen.load()


@pytest.mark.parametrize("dtype", DTYPES)
def test_ops_in_either_case(builtins, dtype):
    for op_a, op_b in itertools.product("NtC", "nTc"):
        a, b = whole(5, 7, dtype=dtype), whole(7, 3, dtype=dtype)
        stored = OPS[op_a.upper()](a).copy(), OPS[op_b.upper()](b).copy()
        c = kerngen.gemm(*stored, op_a=op_a, op_b=op_b, registry=builtins)
        np.testing.assert_array_equal(c, a @ b, strict=True)


@pytest.mark.parametrize("orders", list(itertools.product("CF", repeat=3)), ids="".join)
def test_every_pair_of_orders(builtins, orders):
    values = [[1, 2], [3, 4]], np.eye(2), np.zeros((2, 2))
    a, b, c = (np.array(value, "float32", order=order) for value, order in zip(values, orders, strict=True))
    assert kerngen.gemm(a, b, c, registry=builtins) is c
    assert c.tolist() == kerngen.gemm(a, b, registry=builtins).tolist() == [[1, 2], [3, 4]]


def test_layouts_become_flags_and_strides_rather_than_copies(monkeypatch):
    monkeypatch.setattr(
        "kerngen.runtime.records.builder.transfer", lambda *_: pytest.fail("an array was copied")
    )
    registry, big = kerngen.Registry(backend="emulator"), whole(40, 40)
    for a, op, order in itertools.product(
        [big[1:17, 3:19], big[::-2, :16][:16], big.T[:16, ::2][:, :16]], "NC", "CF"
    ):
        c = kerngen.gemm(a, a, np.empty((16, 16), a.dtype, order), op_a=op, registry=registry)
        np.testing.assert_array_equal(c, OPS[op](a) @ a)


def test_with_beta_zero_c_is_not_read(gemm):
    a = whole(20, 20)
    np.testing.assert_array_equal(gemm(a, a, np.full_like(a, np.nan)), a @ a)


def test_with_alpha_zero_a_and_b_do_not_count(gemm):
    a, c = np.full((20, 20), np.nan, "complex64"), whole(20, 20)
    np.testing.assert_array_equal(gemm(a, a, c.copy(), alpha=0, beta=2j), 2j * c)
    np.testing.assert_array_equal(gemm(a, a, a.copy(), alpha=0), np.zeros_like(c))
    c[0, 0] = np.inf
    np.testing.assert_array_equal(gemm(a, a, c.copy(), alpha=0, beta=1), c)


@pytest.mark.parametrize("alpha", [1, np.inf])
def test_an_empty_sum_scales_c(gemm, alpha):
    c = gemm(whole(3, 0), whole(0, 4), np.full((3, 4), 3, "complex64"), alpha=alpha, beta=2)
    np.testing.assert_array_equal(c, np.full((3, 4), 6))


def test_an_empty_result(gemm):
    assert gemm(whole(0, 5), whole(5, 4)).shape == (0, 4)
    assert gemm(whole(3, 5), whole(5, 0)).shape == (3, 0)


def test_full_tiles_are_avoided_on_ragged_sizes_and_refused_if_forced(builtins, tmp_path):
    (tmp_path / "variants.yaml").write_text(
        "families: {gemm: {extends: gemm, prefers: [use: {full_tile: true}]}}"
    )
    eager = kerngen.Registry(tmp_path, backend=builtins.backend)
    for m in 16, 17:
        a, b, c = (np.asfortranarray(whole(*shape)) for shape in [(m, 16), (16, 16), (m, 16)])
        chosen = eager.select("gemm", alpha=1, a=a, b=b, beta=0, c=c, tile=16).variant
        assert chosen.params["full_tile"] == (m == 16)
    before = c.copy()
    for variant in "cgemm_nn_tile16_fulltile_hw", {"tile": 16, "full_tile": True}:
        with pytest.raises(kerngen.NotAcceptedError, match="multiples of the tile"):
            kerngen.gemm(a, b, c, registry=builtins, variant=variant)
    np.testing.assert_array_equal(c, before)


@pytest.mark.parametrize("name", ["cgemm_nn_tile16_hw", "cgemm_cr_tile16_hw"])
def test_a_name_runs_exactly_that_kernel_whatever_the_layout(backend, name):
    a, b, builtins = whole(7, 5), whole(7, 3), kerngen.Registry(backend=backend)
    for c in None, np.empty((5, 3), a.dtype):
        np.testing.assert_array_equal(
            kerngen.gemm(a, b, c, op_a="C", registry=builtins, variant=name), a.conj().T @ b
        )
    assert loaded(builtins) == [name]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b": whole(4, 4)}, "3 and 4 must agree"),
        ({"b": whole(3)}, "b must be a matrix"),
        ({"c": whole(4, 2)}, r"c has shape \(4, 2\), but the product has \(2, 4\)"),
        ({"b": whole(3, 4, dtype="complex128")}, "a is complex64, but b is complex128"),
        ({"a": np.ones((2, 3), int), "b": np.ones((3, 4), int), "c": None}, "a is int64, but gemm takes"),
        ({"op_a": "H"}, "op_a must be"),
        ({"alpha": 1e300}, "does not fit"),
        ({"beta": 1, "c": None}, "needs a c"),
        ({"variant": "sgemm_nn_tile16_hw"}, "takes float32"),
        ({"variant": {"tiel": 16}}, "Did you mean 'tile'"),
        ({"registry": "variants.yaml"}, "must be a kerngen.Registry"),
        ({"variant": 16}, "a name or a dict"),
    ],
)
def test_mistakes_are_refused_with_c_untouched(builtins, change, message):
    c = whole(2, 4)
    with pytest.raises(kerngen.KerngenError, match=message):
        kerngen.gemm(**{"a": whole(2, 3), "b": whole(3, 4), "c": c, "registry": builtins} | change)
    np.testing.assert_array_equal(c, whole(2, 4))


def test_without_room_for_scratch_another_runs_with_a_warning(monkeypatch, tmp_path):
    from kerngen.backends.emulator.backend import _Queue

    def refuse(self, size):
        raise kerngen.DeviceMemoryError("no room")

    monkeypatch.setattr(_Queue, "allocate", refuse)
    registry = kerngen.Registry(backend="emulator", winners=tmp_path / "winners.jsonl")
    winner(registry, dict.fromkeys("mnk", 128), "cgemm_nn_split")
    a, b = whole(128, 128), whole(128, 128, seed=1)
    with pytest.warns(kerngen.KerngenWarning, match="cgemm_nn_split, so cgemm_nn_mma"):
        np.testing.assert_array_equal(kerngen.gemm(a, b, registry=registry), a @ b)
    with pytest.raises(kerngen.DeviceMemoryError):
        kerngen.gemm(a, b, registry=registry, variant={"algorithm": "split"})


@cache
def selector_of(matrix, with_winners):
    shipped = partial(shipped_records, matrix) if with_winners else lambda family: []
    return Selector(matrix, Compiling(None, "any compiler"), list, shipped)


def choices_for(matrix, m, n, k, device=H200, with_winners=True, letter="c"):
    problem = dense_problem(matrix[f"{letter}gemm_nn_tile16_hw"], {"m": m, "n": n, "k": k}, device)
    return selector_of(matrix, with_winners).choices(read_query(matrix, matrix.family("gemm"), {}, problem))


@pytest.mark.parametrize(
    ("shape", "device", "name"),
    [
        ((2048, 2048, 2048), H200, "cgemm_nn_split"),
        ((8192, 8192, 512), H200, "cgemm_nn_split"),
        ((4096, 4096, 4096), H200, "cgemm_nn_residues"),
        ((4095, 4097, 4093), H200, "cgemm_nn_residues"),
        ((4096, 4096, 4096), H200._replace(capability=89), "cgemm_nn_tile128_fulltile_hw"),
        ((128, 128, 65536), H200._replace(capability=89), "cgemm_nn_sliced_square64"),
        ((2**19, 64, 64), H200, "cgemm_nn_mma_tile64_split_aligned"),
        ((500, 100, 400), H200, "cgemm_nn_mma_tile16"),
        ((8, 8, 10**6), H200, "cgemm_nn_thin_m8_n8"),
        ((4096, 4096, 4096), H200._replace(capability=80), "cgemm_nn_mma_tile64_split_ampere_aligned"),
        ((17, 16, 16), H200, "cgemm_nn_tile16_hw"),
        ((2, 2**21, 2), H200, "cgemm_nn_thin_m2_k2"),
        ((30, 2**21, 30), H200._replace(capability=89), "cgemm_nn_tile32_sw"),
        ((2**31, 2, 2), H200, "cgemm_nn_thin_n2_k2"),
        ((2**31, 30, 30), H200._replace(capability=89), "cgemm_nn_tile32_hw_i64"),
    ],
)
def test_defaults(matrix, shape, device, name):
    assert next(choices_for(matrix, *shape, device, with_winners=False)).variant.name == name
    assert ("split" in next(choices_for(matrix, *shape, device)).variant.name) == ("split" in name)


@pytest.mark.parametrize(
    ("letter", "shape", "algorithm"),
    [
        *(("z", (size,) * 3, "residues") for size in (1100, 1281, 1537, 4097)),
        ("z", (512, 512, 512), "warp_mma"),
        ("z", (260, 8000, 2000), "warp_mma"),
        ("z", (8192, 8192, 128), "warp_mma"),
        ("d", (1500, 1500, 1500), "warp_mma"),
        ("d", (3000, 3000, 3000), "residues"),
    ],
)
def test_double_precision_takes_residues_where_they_repay_their_passes(matrix, letter, shape, algorithm):
    assert next(choices_for(matrix, *shape, letter=letter)).variant.algorithm.name == algorithm


SIZES = st.builds(lambda power, more: 2**power + more, st.integers(0, 17), st.integers(0, 2))


@settings(max_examples=300)
@given(SIZES, SIZES, SIZES)
@example(65, 2**15 + 1, 65)
@example(64, 2**20, 65)
@example(64, 2**14, 4097)
@example(65, 65, 4097)
def test_whatever_may_be_selected_has_scratch_of_2_5_operands_and_a_bit_per_result(matrix, m, n, k):
    """`residues` holds its results in scratch too."""
    for letter, size in ("c", 8), ("s", 4), ("z", 16):
        for choice in choices_for(matrix, m, n, k, letter=letter):
            for_c = 2.5 * size if choice.variant.algorithm.name == "residues" else 1 / 8
            assert choice.plan.workspace_bytes <= 2.5 * size * (m + n) * k + for_c * m * n
