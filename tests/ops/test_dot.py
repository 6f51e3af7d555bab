from functools import partial

import numpy as np
import pytest

import kerngen
from tests.support import DTYPES, normal, whole


@pytest.fixture(params=["single", "tree"])
def options(request, builtins):
    return {"registry": builtins, "variant": {"algorithm": request.param}}


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_products_come_as_0_d_arrays(options, dtype):
    for n in 0, 1, 9001:
        x, y = whole(n, dtype=dtype), whole(n, dtype=dtype, seed=1)
        for ours, expected in (
            (kerngen.dotu(x, y, **options), x @ y),
            (kerngen.dotc(x, y, **options), np.vdot(x, y)),
        ):
            assert isinstance(ours, np.ndarray)
            np.testing.assert_array_equal(ours, np.array(expected), strict=True)


def test_strides_may_be_negative_or_zero(options):
    x, y = np.array([1, 2, 3], "complex64"), np.array([1, 0, 0], "complex64")
    assert kerngen.dotu(x[::-1], y, **options) == 3
    assert kerngen.dotu(x[::-1], x[::-1], **options) == 14
    assert kerngen.dotc(np.broadcast_to(np.complex64(2j), 3), x, **options) == -12j


def test_the_default_gives_the_same_bits_in_any_layout_and_is_accurate(builtins):
    x, y = abs(normal(2, 300_001, dtype="float32"))
    dot = partial(kerngen.dotu, registry=builtins)
    results = {
        float(dot(x, y)),
        float(dot(x.copy(), y.copy())),
        float(dot(np.repeat(x, 2)[::2], y[::-1].copy()[::-1])),
    }
    assert len(results) == 1
    assert results.pop() == pytest.approx(x.astype(float) @ y, rel=2.0**-22)


def test_the_tree_takes_the_simplest_path_that_the_strides_allow(builtins):
    x, registry = whole(20), kerngen.Registry(backend="emulator")
    pairs = {"unit": (x, x), "equal": (x[::2], x[1::2]), "general": (x, x[::-1])}
    for stride, (x, y) in pairs.items():
        assert registry.select("dot", x=x, y=y, algorithm="tree").variant.params["stride"] == stride


@pytest.mark.parametrize("name", ["cdotu_tree_threads256_tex_general", "cdotc_tree_threads256_tex_general"])
def test_a_name_runs_either_product(builtins, name):
    x, y = whole(50), whole(50, seed=1)
    assert kerngen.dotu(x[1:], y[:0:-1], registry=builtins, variant=name) == x[1:] @ y[:0:-1]
    assert kerngen.dotc(x, y, registry=builtins, variant=name) == np.vdot(x, y)


@pytest.mark.gpu
def test_lazy_conjugates(torch):
    assert (
        kerngen.dotu(torch.tensor([1j], device="cuda").conj(), torch.tensor([1 + 0j], device="cuda")) == -1j
    )
    x, y = (torch.tensor([value], device="cuda") for value in (1j, 1 + 2j))
    for _ in range(2):  # the second call takes a shortcut
        for p in x, x.conj():
            for q in y, y.conj():
                assert torch.equal(kerngen.dotu(p, q), (p * q).sum())
                assert torch.equal(kerngen.dotc(p, q), (p.conj() * q).sum())


@pytest.mark.gpu
def test_cupy_gets_a_0_d_array(cupy):
    x = cupy.arange(5000.0)
    for result in kerngen.dotu(x, x[::-1]), kerngen.dotu(x, x[::-1]):
        assert (type(result), result.shape, result.item()) == (cupy.ndarray, (), (x @ x[::-1]).item())


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements(torch):
    x = torch.ones(1, dtype=torch.float64, device="cuda").expand(2**32 + 5)
    for algorithm in "single", "tree":
        assert kerngen.dotu(x, x, variant={"algorithm": algorithm}).item() == 2**32 + 5


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones(3), np.ones(4), "x has 3 elements and y has 4"),
        (np.ones((3, 1)), np.ones(3), "x must be a vector"),
        (np.ones(3), np.ones(3, "float32"), "x is float64, but y is float32"),
        (np.ones(3, int), np.ones(3, int), "x is int64, but dot takes"),
    ],
)
def test_mistakes_are_refused(builtins, x, y, message):
    with pytest.raises(kerngen.ArgumentError, match=message):
        kerngen.dotc(x, y, registry=builtins)
