"""The built-in operations, and users' own, under torch.compile."""

import gc
import weakref

import array_api_strict
import numpy as np
import pytest
from scipy import sparse

import kerngen
from tests.pytorch.compiling import compiled, random, same, torch
from tests.support import EXAMPLES

# Each function, and its arguments' shapes for a size.
CALLS = {
    "gemm": (lambda a, b: kerngen.gemm(a, b, op_b="T"), lambda n: [(n, 4), (n + 3, 4)]),
    "gemm into c": (
        lambda a, b, c: kerngen.gemm(a, b, c.T, alpha=2, beta=0.5) + c.T,
        lambda n: [(n, 4), (4, 3), (3, n)],
    ),
    "pinned gemm": (
        lambda a, b: kerngen.gemm(a, b, variant={"algorithm": "tiled", "trans_a": False}),
        lambda n: [(n, 4), (4, 3)],
    ),
    "batch": (lambda a, b: kerngen.gemm(a, b), lambda n: [(n, 1, 2, 4), (3, 4, 3)]),
    "symm": (lambda a, b: kerngen.symm(a, b.T, uplo="L"), lambda n: [(n, n), (3, n)]),
    "dots": (lambda x, y: kerngen.dotc(x, y) + kerngen.dotu(x[::2], y[::2]), lambda n: [(n,), (n,)]),
    "scan": (lambda x: kerngen.scan(x.T, axis=0, op="max"), lambda n: [(n, 4)]),
    "scan in place": (lambda x: kerngen.scan(x, out=x) * 2, lambda n: [(3, n)]),
    "conv2d": (
        lambda x, w, bias: kerngen.conv2d(x, w, bias, padding=(1, 0), stride=2),
        lambda n: [(2, n, n + 9), (3, 2, 3, 3), (3,)],
    ),
    "im2col": (lambda x: kerngen.im2col(x, 2, padding="same"), lambda n: [(2, 3, n, 4)]),
    "histogram": (lambda x: kerngen.histogram(x, 4, (-1, 1.5)), lambda n: [(n,)]),
    "histogram of its own range": (lambda x: kerngen.histogram(x, bins=3), lambda n: [(n, 2)]),
    "histogram of whole numbers": (lambda x: kerngen.histogram(x.int()), lambda n: [(n,)]),
    "listed edges": (lambda x: kerngen.histogram(x, [-1, 0, 2]), lambda n: [(n,)]),
    "edges in a tensor": (lambda x, e: kerngen.histogram(x, e.sort().values), lambda n: [(20,), (n,)]),
    "bincount": (lambda x: kerngen.bincount((3 * x).abs().long(), 2) + 1, lambda n: [(n,)]),
    "bincount of bytes": (lambda x: kerngen.bincount(x.abs().byte(), minlength=256), lambda n: [(n,)]),
}


def agrees(ours, function, arguments):
    """In results, their layouts and what is overwritten."""
    copies = [each.clone() for each in arguments]
    torch.testing.assert_close(ours(*arguments), function(*copies), check_stride=True)
    same(arguments, copies)


@pytest.mark.parametrize("name", CALLS)
def test_one_graph_serves_every_size(device, name):
    function, shapes = CALLS[name]
    ours = compiled(function, dynamic=True)
    for n in 5, 7, 10:
        agrees(ours, function, [random(device, *shape, dtype=torch.float32) for shape in shapes(n)])
    assert len(ours.graphs) == 1


def test_inductor_gets_the_layouts_that_it_was_promised(device):
    def everything(*arguments):
        rest = iter(arguments)
        return [function(*(next(rest) for _ in shapes(0))) for function, shapes in CALLS.values()]

    arguments = [
        random(device, *shape, dtype=torch.float32) for _, shapes in CALLS.values() for shape in shapes(6)
    ]
    agrees(compiled(everything, "inductor"), everything, arguments)


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_lazy_conjugates_and_changing_scalars_are_honoured(device, compiler):
    ours = compiled(lambda a, b, alpha: kerngen.gemm(a.mH, b.conj(), alpha=alpha), compiler)
    a, b = random(device, 2, 3, 3, dtype=torch.complex128)
    for alpha in 0.5, 1.5, 2.5, 0.0, 2, 3, 1j:
        same(ours(a, b, alpha), alpha * a.mH @ b.conj())


def test_inductor_takes_a_changing_scalar_for_a_call_that_writes(device):
    ours = compiled(lambda a, c, alpha: kerngen.gemm(a, a, c, alpha=alpha, beta=1), "inductor", dynamic=True)
    a = random(device, 3, 3)
    for alpha in 0.5, 1.5, 2.5:
        same(ours(a, a.clone(), alpha), alpha * a @ a + a)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inductor_writes_the_right_part_of_a_view(device, mode):
    axpy = kerngen.torch.op(kerngen.Registry(EXAMPLES / "axpy"), "axpy")

    def function(x):
        y = torch.zeros_like(x)
        for row in range(3):
            kerngen.scan(x[row], out=y[row])
        axpy(alpha=2, x=y[1], y=y[2])
        kerngen.scan(x[1], out=x[1])
        return y

    ours = compiled(function, "inductor", dynamic=True)
    with mode():
        for n in 5, 6:
            first, second = (whole := random(device, 4, n)), whole.clone()
            same((ours(first[1:]), first), (function(second[1:]), second))


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_a_lazy_conjugate_is_written(device, compiler):
    def function(a, c):
        kerngen.gemm(a, a, (c := c.clone()).conj(), beta=1)
        return c

    a, c = random(device, 2, 3, 3, dtype=torch.complex128)
    same(compiled(function, compiler)(a, c), c + (a @ a).conj())


def test_sizes_may_depend_on_data(device):
    def function(x, values):
        kept = values[x > 0]
        return kerngen.scan(kerngen.bincount(x)), kerngen.gemm(kept, values.T), kerngen.scan(kept.T)

    ours, values = compiled(function), random(device, 4, 3)
    for x in [3, 0, 1, 3], [0, 0, 0, 0], [0, 0, 1, 0]:
        same(ours(x := torch.tensor(x, device=device), values), function(x, values))
    assert len(ours.graphs) == 1


def test_a_wrong_assumption_about_such_a_size_is_caught(device):
    @kerngen.operation(arrays=["x"])
    def head(recorder, x):
        return recorder.copy(x if x.size > 2 else x[:1])

    ours = compiled(lambda x: head(x[x > 0]))
    assert ours(torch.ones(4, device=device)).tolist() == [1] * 4
    with pytest.raises(kerngen.ArgumentError, match=r"compiled for a result of shape \(2,\)"):
        ours(torch.tensor([1.0, 1, 0, 0], device=device))


def test_a_tangent_is_refused_rather_than_dropped(device):
    x = random(device, 3)
    with torch.autograd.forward_ad.dual_level():
        kerngen.scan(x)
        with pytest.raises(kerngen.ArgumentError, match="x has a tangent"):
            kerngen.scan(torch.autograd.forward_ad.make_dual(x, x))


def test_an_option_that_changes_gets_another_graph(device):
    ours, x = compiled(lambda x, bins, top: kerngen.histogram(x, bins, (0.0, top))), random(device, 50)
    for bins, top in (3, 1.0), (4, 1.0), (5, 2.0), (5, 3.0):
        same(ours(x, bins, top), kerngen.histogram(x, bins, (0.0, top)))


@pytest.mark.parametrize("format", ["csr", "dia"])
def test_sparse_products_are_traced(device, format):
    dense = sparse.diags_array([1.0, 2, 3], offsets=[-1, 0, 2], shape=(6, 5)).toarray()
    matrix, reference = kerngen.SparseMatrix(dense, format), torch.from_numpy(dense).to(device)

    def function(x, block, y):
        return matrix.dot(x), matrix.dot(block), kerngen.spmv(matrix, x, y, alpha=2, beta=1), matrix.T.dot(y)

    x, block, y = random(device, 5), random(device, 5, 3), random(device, 6)
    new_y = 2 * reference @ x + y
    same(y @ matrix, y @ reference)  # which also makes the transpose
    same(compiled(function)(x, block, y), (reference @ x, reference @ block, new_y, new_y @ reference))

    ours = compiled(lambda block: kerngen.spmv(matrix.T, block), dynamic=True)
    for columns in 3, 7, 9:
        agrees(ours, lambda block: matrix.T @ block, [random(device, 6, columns)])
    assert len(ours.graphs) == 1


def test_the_sparse_operator_breaks_the_graph_and_keeps_its_sides(device):
    dense, x = random(device, 4, 4), random(device, 4)
    matrix = kerngen.SparseMatrix(dense.cpu().numpy())
    same(x @ matrix, x @ dense)  # which also makes the transpose
    same(compiled(lambda x: (matrix @ x, x @ matrix), fullgraph=False)(x), (dense @ x, x @ dense))


def test_a_graph_keeps_no_resident_alive(device):
    arrays = {"w": kerngen.Resident(np.arange(3.0))}
    ours, x = compiled(lambda x: kerngen.dotu(x, arrays["w"])), random(device, 3)
    same(ours(x), x[1] + 2 * x[2])
    first, arrays["w"] = weakref.ref(arrays["w"]), kerngen.Resident(np.ones(3))
    same(ours(x), x.sum())
    gc.collect()
    assert first() is None


def test_a_users_operation_is_traced(device):
    @kerngen.operation(arrays=["x", "y"], scalars=["alpha"], registry=kerngen.Registry(EXAMPLES / "axpy"))
    def scaled_sum(recorder, x, y, alpha=1):
        assert isinstance(x.size, int)
        result = recorder.copy(y)
        recorder.call("axpy", alpha=alpha, x=x.reshape(-1), y=result.reshape(-1))
        recorder.copy(result, y)
        return y, result

    ours = compiled(lambda x, y: scaled_sum(x, y, alpha=2), dynamic=True)
    for n in 4, 7:
        x, y = random(device, n, 3), random(device, n, 3)
        expected = 2 * x + y
        same((*ours(x, y), y), [expected] * 3)
    assert len(ours.graphs) == 1


def test_an_operation_that_needs_real_sizes_gets_a_graph_for_each(device):
    @kerngen.operation(arrays=["x"])
    def first_half(recorder, x):
        return recorder.copy(x[: int(x.size / 2)])

    ours = compiled(lambda x: first_half(x), dynamic=True)
    for n in 4, 7:
        same(ours(x := random(device, n)), x[: n // 2])
    assert len(ours.graphs) == 2


def test_each_call_uses_its_own_registry(device, tmp_path):
    (tmp_path / "variants.yaml").write_text("families:\n  gemm: {extends: gemm, epilogue: 'result += 1;'}\n")
    ours = compiled(lambda a, registry: kerngen.gemm(a, a, registry=registry))
    a = random(device, 3, 3)
    for registry, added in (kerngen.Registry(), 0), (kerngen.Registry(tmp_path), 1), (None, 0):
        same(ours(a, registry), a @ a + added)


def test_parameters_are_taken_only_where_no_gradient_is_recorded(device):
    w = torch.nn.Parameter(random(device, 3, 3))
    for function in (plain := lambda x: kerngen.gemm(x, w)), compiled(plain):
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                same(function(x := random(device, 3, 3)), x @ w)
        with pytest.raises(Exception, match="b requires grad"):
            function(random(device, 3, 3))


def test_other_calls_break_the_graph_and_still_run(device):
    registry, x = kerngen.Registry(EXAMPLES / "total"), random(device, 5)
    kernel = registry.select("total", x=x)
    launch = kernel.bind(x=x)
    for call in (
        lambda x: registry.call("total", x=x),
        lambda x: kernel(x=x),
        lambda x: launch(),
        lambda x: kernel.bind(x=x)(),
        lambda x: kerngen.dotu(x, np.ones(5)),
    ):
        torch.compiler.reset()
        with pytest.raises(Exception, match=r"kerngen\.torch\.op"):
            compiled(call)(x)
        same(compiled(lambda x, call=call: call(x) + 1, fullgraph=False)(x), x.sum() + 1)


def test_the_compiler_stays_out_of_a_call_that_is_given_no_tensor(device):
    registry, x, y = kerngen.Registry(EXAMPLES / "axpy"), random(device, 5), random(device, 5)
    launch, expected = registry["axpy_float64_threads128"].bind(alpha=2, x=x, y=y), 3 * x + y
    function = compiled(lambda x: launch() + x, fullgraph=False)
    same(function(x), expected)
    assert len(function.graphs) == 1

    ones = array_api_strict.ones(5)
    function = compiled(lambda x: x + kerngen.scan(ones).shape[0], fullgraph=False)
    same(function(x), x + 5)
    assert len(function.graphs) == 1


def test_a_mistake_is_named_as_it_is_without_the_compiler(device):
    with pytest.raises(Exception, match="but 3 and 2 must agree"):
        compiled(lambda a: kerngen.gemm(a, a))(random(device, 2, 3))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_cuda_graphs_replay_a_call_or_leave_it_out(name):
    function, shapes = CALLS[name]
    torch.compiler.reset()
    ours = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        agrees(ours, function, [random("cuda", *shape, dtype=torch.float32) for shape in shapes(6)])
