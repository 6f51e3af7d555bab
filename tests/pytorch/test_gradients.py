"""The `backward` of a family's operator."""

import pytest

import kerngen
from tests.pytorch.compiling import compiled, random, same, torch
from tests.pytorch.squares import SQUARES, SQUARES_BODY
from tests.support import family

op = kerngen.torch.op


def test_derivatives_agree_with_differences(device, squares):
    def function(x, bias, total):
        y, _ = squares(x=x, bias=bias, total=(total := total.clone()), step=2)
        return y, total

    inputs = random(device, 5, grad=True), random(device, 5, grad=True), random(device, grad=True)
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)
    ours = torch.func.grad(lambda x: function(x, *inputs[1:])[1])(inputs[0].detach())
    same(ours, torch.autograd.grad(function(*inputs)[1], inputs[0])[0])


def test_backward_sees_an_inout_array_before_and_after(device, tmp_path):
    keys = "args: {n: int64, x: {inout: float64, shape: [n]}}"
    registry = kerngen.Registry(family(tmp_path, keys, "for (int i = 0; i < n; ++i) x[i] *= x[i] * x[i];"))
    cube = op(registry, "probe", lambda x, new_x, grad_x: {"x": 3 * new_x / x * grad_x})

    def function(x):
        copy = x.clone()
        cube(x=copy[1:])
        return copy

    x = random(device, 4, grad=True)
    assert torch.autograd.gradcheck(function, x)
    assert torch.autograd.gradgradcheck(function, x)
    same(*(torch.autograd.grad(each(x).sum(), x) for each in (function, compiled(function))))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        cube(x=x)
    with torch.no_grad():
        expected = x**3
        cube(x=x)
    same(x, expected)


def test_backward_gets_what_the_call_implied(device, tmp_path):
    seen = {}
    registry = kerngen.Registry(family(tmp_path, SQUARES, SQUARES_BODY))
    operator = op(registry, "probe", lambda **given: seen.update(given) or {"x": None})
    x = random(device, 5, grad=True)
    operator(x=x, total=random(device), step=2)[0].sum().backward()
    numbers = {name: each for name, each in seen.items() if not torch.is_tensor(each)}
    assert numbers == {
        "n": 5,
        "step": 2,
        "gain": 3,
        "dtype": torch.float64,
        "bias": None,
        "needs_grad": {"x"},
    }
    assert x.grad is None


def test_a_compiled_model_is_differentiated(device, squares):
    def loss(x):
        total = x.sum()
        return squares(x=x, total=total, step=2)[0].sin().sum() * total

    ours = compiled(loss, dynamic=True)
    for n in 5, 8:
        x = random(device, n, grad=True)
        same(torch.autograd.grad(ours(x), x), torch.autograd.grad(loss(x), x))
    assert len(ours.graphs) == 1


def test_no_backward_is_an_error_that_says_how_to_give_one(device, example):
    result = example("total")(x=random(device, 5, grad=True))
    with pytest.raises(kerngen.ArgumentError) as raised:
        result.backward()
    assert "def backward(x, grad_result)" in str(raised.value)
    assert "kerngen.torch.op(registry, 'total', backward=backward)" in str(raised.value)


def test_forward_mode_is_refused_rather_than_zero(device, example):
    total, x = example("total", lambda n, grad_result: {"x": grad_result.expand(n)}), random(device, 5)
    with pytest.raises(kerngen.ArgumentError, match="no forward-mode derivative"):
        torch.func.jvp(lambda x: total(x=x), (x,), (x,))


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda grad_results: {}, "cannot take 'grad_results'. Did you mean 'grad_result'"),
        (lambda ctx, grad: {}, "cannot take 'ctx'"),
        (lambda *gradients: {}, "by name"),
        (3, "must be a function"),
        (lambda x: x, "must return a dict, {'x': ...}, not Tensor"),
        (lambda x: {}, "no gradient for 'x'"),
        (lambda x: {"x": x, "n": x}, "'n', which is no input"),
    ],
)
def test_a_mistaken_backward_is_named(device, example, backward, message):
    with pytest.raises(kerngen.ArgumentError, match=message):
        example("total", backward)(x=random(device, 5, grad=True)).backward()
