"""kerngen.torch.matmul, beside torch.matmul."""

from functools import partial

import pytest

import kerngen
from tests.pytorch.compiling import compiled, random, same, torch
from tests.support import script

matmul = kerngen.torch.matmul

SHAPES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3, 4)),
    ((5, 2, 3), (3,)),
    ((3,), (5, 3, 4)),
    ((2, 5, 2, 3), (3, 4)),
    ((2, 3), (5, 3, 4)),
    ((2, 1, 2, 3), (5, 3, 4)),
    ((1, 2, 3), (1, 1, 3, 4)),
    ((2, 0), (0, 4)),
    ((0, 2, 3), (3, 4)),
    ((0, 2, 3), (1, 3, 4)),
]


def with_gradients(product, a, b):
    result = product(a, b)
    return result, *torch.autograd.grad(result.sin().sum().real, [a, b])


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_results_and_gradients_are_pytorchs(device, left, right):
    a, b = (random(device, *shape, dtype=torch.complex128, grad=True) for shape in (left, right))
    same(with_gradients(matmul, a, b), with_gradients(torch.matmul, a, b))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
def test_views_of_each_dtype_are_taken(device, dtype):
    a, b = (random(device, 6, 3, dtype=dtype).div(3).requires_grad_() for _ in range(2))
    same(
        *(with_gradients(lambda a, b, p=p: p(a[::2].mH, b[:3].conj()), a, b) for p in (matmul, torch.matmul))
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_first_and_second_derivatives_agree_with_differences(device, dtype):
    operands = random(device, 2, 2, 3, dtype=dtype, grad=True), random(device, 3, 2, dtype=dtype, grad=True)
    assert torch.autograd.gradcheck(matmul, operands, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(matmul, operands, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("outer", ["jacrev", "jacfwd"])
@pytest.mark.parametrize("inner", ["jacrev", "jacfwd"])
def test_a_hessian_is_right_in_either_mode(device, outer, inner):
    a, b = random(device, 2, 3), random(device, 3, 3)

    def hessian(product):
        first = getattr(torch.func, inner)(lambda b: product(product(a, b), b).sin().sum())
        return getattr(torch.func, outer)(first)(b)

    same(hessian(matmul), hessian(torch.matmul))


@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((5, 2, 3), (3, 4), (0, None)),
        ((2, 3), (3, 4, 5), (None, 2)),
        ((2, 5, 3), (6, 3, 5, 4), (1, 2)),
        ((5, 3), (6, 3, 4), (0, None)),
        ((3, 5), (5, 3), (1, 0)),
    ],
)
def test_vmap_makes_one_call(device, monkeypatch, left, right, axes):
    a, b, calls = random(device, *left), random(device, *right), []
    monkeypatch.setattr(kerngen.torch.product, "gemm", lambda *given: calls.append(1) or kerngen.gemm(*given))
    same(torch.vmap(matmul, axes)(a, b), torch.vmap(torch.matmul, axes)(a, b))
    assert len(calls) == 1


def test_gradients_of_each_sample_are_compiled(device):
    def per_sample(product, w, x):
        loss = lambda w, x: product(x, w).abs().square().sum()  # noqa: E731
        return torch.vmap(torch.func.grad(loss), (None, 0))(w, x)

    w, x = random(device, 3, 4, dtype=torch.complex128), random(device, 5, 3, dtype=torch.complex128)
    same(per_sample(matmul, w, x), per_sample(torch.matmul, w, x))
    same(compiled(partial(per_sample, matmul))(w, x), per_sample(torch.matmul, w, x))


def test_forward_mode_is_compiled(device):
    def tangent(product, x):
        return torch.func.jvp(lambda x: product(x, x) + x, (x,), (x,))[1]

    def dual(product, x):
        with (forward := torch.autograd.forward_ad).dual_level():
            x = forward.make_dual(x, x.clone())
            return forward.unpack_dual(product(x, x) + x).tangent

    def hessian(product, x):
        return torch.func.hessian(lambda x: (product(x, x) + x).sin().sum())(x)

    x = random(device, 2, 2)
    for function in tangent, dual, hessian:
        same(compiled(partial(function, matmul))(x), function(torch.matmul, x))


def test_a_batch_may_have_a_size_that_depends_on_data(device):
    def network(product, x, w):
        return product(x[x[:, 0, 0] > 0], w)

    x, w = random(device, 9, 2, 3, grad=True), random(device, 3, 4, grad=True)
    ours, theirs = compiled(partial(network, matmul)), partial(network, torch.matmul)
    same(with_gradients(ours, x, w), with_gradients(theirs, x, w))


def test_a_weights_gradient_is_one_product_of_stored_operands(device, monkeypatch):
    x = random(device, 7, 5, 3, dtype=torch.complex64)
    w, calls = random(device, 3, 4, dtype=torch.complex64, grad=True), []
    result = matmul(x, w)
    monkeypatch.setattr(
        kerngen.torch.product, "gemm", lambda *given: calls.append(given) or kerngen.gemm(*given)
    )
    result.backward(torch.ones_like(result))
    ((left, right),) = calls
    assert (left.shape, right.shape) == ((3, 35), (35, 4))
    assert left.is_conj()
    assert left.data_ptr() == x.data_ptr()


def test_an_operand_that_was_changed_since_is_noticed(device):
    a, b = random(device, 2, 2), random(device, 2, 2, grad=True)
    result = matmul(a, b)
    a += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_it_passes_opcheck(device, dtype):
    operands = random(device, 2, 2, 3, dtype=dtype, grad=True), random(device, 3, 2, dtype=dtype, grad=True)
    assert set(torch.library.opcheck(torch.ops.kerngen.matmul, operands).values()) == {"SUCCESS"}


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_one_graph_serves_every_shape(device, compiler):
    def network(product, x, w):
        return product(product(x, w.mH), w.conj())

    ours = compiled(partial(network, matmul), compiler, dynamic=True)
    for batch, rows, width in (2, 5, 3), (4, 7, 6), (3, 9, 2):
        x = random(device, batch, rows, width, dtype=torch.complex128).div(3).requires_grad_()
        w = random(device, 8, width, dtype=torch.complex128).div(3).requires_grad_()
        same(with_gradients(ours, x, w), with_gradients(partial(network, torch.matmul), x, w))
    assert len(ours.graphs) == 1


def test_autocast_keeps_float32(device):
    x, w = random(device, 2, 3, dtype=torch.bfloat16), random(device, 3, 4, dtype=torch.float32, grad=True)
    with torch.autocast(device, torch.bfloat16):
        result = matmul(x, w)
    same(result, x.float() @ w)
    same(*(torch.autograd.grad(each.sum(), w) for each in (result, x.float() @ w)))


def test_mistakes_are_named(device):
    a = random(device, 2, 3)
    for b, message in (
        (a, "3 and 2 must agree"),
        (a.T.float(), "a is float64, but b is float32"),
        (a[0, 0], "an axis or more"),
        (a.cpu().numpy(), "takes two tensors"),
    ):
        with pytest.raises(kerngen.ArgumentError, match=message):
            matmul(a, b)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        compiled(matmul)(a, a)


def test_pytorch_is_imported_only_when_it_is_needed_which_may_be_in_a_graph():
    script("""
        import sys, numpy, kerngen
        kerngen.dotu(numpy.ones(3), numpy.ones(3))
        assert "torch" not in sys.modules

        import torch
        @torch.compile(fullgraph=True, backend="aot_eager")
        def function(x):
            return kerngen.torch.matmul(kerngen.scan(x), x)
        assert function(torch.ones(3)) == 6
    """)


def test_it_runs_as_it_is_between_two_graphs(device):
    @torch.compiler.disable(recursive=False)
    def between(a):
        return torch.ops.kerngen.matmul(a, a)

    ours, a = compiled(lambda a: between(a + 1) + 1, fullgraph=False), random(device, 3, 3, grad=True)
    same(ours(a), (a + 1) @ (a + 1) + 1)
    assert not any("kerngen" in graph.code for graph in ours.graphs)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [32, 1024])
def test_training_steps_replay_in_cuda_graphs(size):
    def loss(product, x, w):
        return product(product(x, w).relu(), w).square().mean()

    torch.compiler.reset()
    ours = torch.compile(partial(loss, matmul), mode="reduce-overhead", fullgraph=True)
    skipped = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for _ in range(4):
        x, w = torch.randint(-1, 2, (2, size, size), device="cuda", dtype=torch.float32)
        w.requires_grad_()
        (gradient,) = torch.autograd.grad(ours(x, w), w)
        (exact,) = torch.autograd.grad(loss(torch.matmul, x.double(), w.double()), w)
        assert (gradient - exact).norm() < 1e-6 * exact.norm()
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skipped
