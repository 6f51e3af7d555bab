import numpy as np
import pytest

import kerngen
from tests.support import EXAMPLES


@pytest.fixture
def registry(backend):
    return kerngen.Registry(EXAMPLES / "transpose", backend=backend)


@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1, ::2], np.s_[:0]])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_it_holds_a_copy_of_any_view(registry, view, dtype, order):
    source = np.arange(12).reshape(3, 4).astype(dtype, order)[view]
    first, second, expected = kerngen.Resident(source), kerngen.Resident(source + 1), source.T.copy()
    source[...] = 0
    for resident, shift in (first, 0), (second, 1), (first, 0):
        np.testing.assert_array_equal(registry.call("transpose", x=resident, conj=False), expected + shift)


def test_it_is_only_for_inputs_and_numbers(registry):
    square = np.ones((2, 2), "float32")
    with pytest.raises(kerngen.ArgumentError, match="y is read-only"):
        registry.call("transpose", conj=False, x=square, y=kerngen.Resident(square))
    for wrong in [1, 2], np.array(["a"]), np.ma.masked_array([1]):
        with pytest.raises(kerngen.ArgumentError, match="takes a NumPy array of numbers"):
            kerngen.Resident(wrong)


def test_the_operations_take_one(builtins):
    a, x = np.arange(6.0).reshape(2, 3), np.array([3, 0, 3])
    for _ in range(2):  # the second call takes a shortcut
        assert (kerngen.gemm(kerngen.Resident(a), a.T, registry=builtins) == a @ a.T).all()
        assert (kerngen.gemm(a, kerngen.Resident(a), op_b="T", registry=builtins) == a @ a.T).all()
        assert (kerngen.scan(kerngen.Resident(a), axis=0, registry=builtins) == a.cumsum(0)).all()
        assert kerngen.bincount(kerngen.Resident(x), registry=builtins).tolist() == [1, 0, 0, 2]


@pytest.mark.gpu
def test_the_other_arrays_decide_the_kind_of_result(cupy):
    resident = kerngen.Resident(np.ones(3))
    for _ in range(2):
        assert type(kerngen.dotu(resident, cupy.ones(3))) is cupy.ndarray
        assert type(kerngen.dotu(resident, np.ones(3))) is np.ndarray
