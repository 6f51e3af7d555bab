"""Families as PyTorch operators."""

import pytest

import kerngen
from tests.pytorch.compiling import compiled, random, same, torch
from tests.support import EXAMPLES, edit, family

op = kerngen.torch.op


def passes_opcheck(operator, **keywords):
    return set(torch.library.opcheck(operator, (), keywords).values()) == {"SUCCESS"}


def test_the_schema_follows_the_declaration(squares):
    assert str(squares._schema).partition("(")[2] == (
        "Tensor x, Tensor(a1!) total, Tensor? bias=None, *, SymInt? n=None, SymInt? step=None, "
        "Scalar? gain=None, ScalarType? dtype=None) -> (Tensor, Tensor)"
    )


def test_outputs_are_returned_and_inout_arrays_are_changed(device, squares):
    x, total = torch.arange(1.0, 6, device=device), torch.ones((), device=device)
    y, places = squares(x=x, total=total, step=2)
    assert (y.tolist(), places.tolist(), total.item()) == ([3, 27, 75], [0, 2, 4], 4)
    assert total._version > 0
    assert squares(x=x, total=total, bias=x, gain=0.5)[0].tolist() == [2, 8, 18, 32, 50]


@pytest.mark.parametrize("grad", [False, True])
def test_families_pass_opcheck(device, squares, example, grad):
    x, total = random(device, 5, grad=grad), random(device)
    assert passes_opcheck(squares, x=x, total=total, step=2)
    assert passes_opcheck(squares, x=x, total=total, bias=random(device, 5, grad=grad), gain=0.5)
    axpy = example("axpy", lambda alpha, grad_y: {"x": alpha * grad_y, "y": grad_y})
    assert passes_opcheck(axpy, alpha=2, x=x, y=random(device, 5), threads=128)
    assert passes_opcheck(example("total", lambda n, grad_result: {"x": grad_result.expand(n)}), x=x)
    transpose = example("transpose", lambda grad_y, conj: {"x": transpose(x=grad_y, conj=conj)})
    assert passes_opcheck(transpose, x=random(device, 3, 4, dtype=torch.complex128, grad=grad), conj=True)


def test_a_family_of_narrow_floats_passes_opcheck(device, example):
    x, residual = random(device, 2, 3, 16, dtype=torch.bfloat16)
    assert passes_opcheck(example("rmsnorm"), x=x, residual=residual, weight=x[0].clone())


def test_every_built_in_family_is_an_operator(device):
    registry = kerngen.Registry()
    operators = {name: op(registry, name) for name in registry.matrix.families}
    a, b, c = random(device, 3, 3, 3, dtype=torch.complex64)
    flags = dict.fromkeys(["trans_a", "conj_a", "conj_b"], False) | {"trans_b": True}
    assert passes_opcheck(operators["gemm"], alpha=1j, a=a, b=b, beta=0, c=c, **flags)
    operators["gemm"](alpha=1j, a=a, b=b, beta=0, c=c, algorithm="tiled", **flags)
    same(c, 1j * a @ b.T)


def test_a_family_with_no_input_takes_a_device(device):
    linspace = op(kerngen.Registry(), "linspace")
    keywords = {"n": 3, "start": 0, "step": 0.5, "stop": 1, "dtype": torch.float64, "device": device}
    same(linspace(**keywords), torch.linspace(0, 1, 3, dtype=torch.float64, device=device))
    same(compiled(lambda: linspace(**keywords))(), linspace(**keywords))


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_one_graph_serves_every_size(device, squares, compiler):
    def function(x, total, step):
        y, places = squares(x=x, total=total, step=step)
        return y, places

    ours = compiled(function, compiler, dynamic=True)
    for n, step in (9, 2), (20, 3), (31, 4):
        x, totals = random(device, n), [torch.ones((), dtype=torch.float64, device=device) for _ in range(2)]
        same((*ours(x, totals[0], step), totals[0]), (*function(x, totals[1], step), totals[1]))
    assert len(ours.graphs) == 1


def test_a_scalar_that_changes_is_not_served_from_pytorchs_cache(device, example):
    axpy = example("axpy", lambda alpha, grad_y: {"x": alpha * grad_y, "y": grad_y})

    @torch.compile(fullgraph=True)
    def scaled(x, alpha):
        axpy(alpha=alpha, x=x, y=(y := torch.zeros_like(x)))
        return y

    x = random(device, 4, grad=True)
    for alpha in 0.5, 1.5, 2.5, 3.5:
        same(scaled(x, alpha), alpha * x)


def test_a_lazy_conjugate_is_changed_in_place(device, tmp_path):
    keys = "args: {z: {inout: complex64, shape: []}}"
    operator = op(kerngen.Registry(family(tmp_path, keys, "z->y += 1;")), "probe")
    operator(z=(z := torch.tensor(1 + 1j, device=device)).conj())
    assert z == 1


@pytest.mark.parametrize(
    ("extent", "graphs"),
    [("min(n, 6)", 2), ("n % 3 + 2", 1), ("2 ** ceil_log2(n)", 4), ("n if n > 6 else 2", 2)],
)
def test_any_expression_gives_a_shape(device, tmp_path, extent, graphs):
    keys = f"""
        args:
          n: int64
          x: {{in: float64, shape: [n]}}
          y: {{out: int32, shape: ["{extent}", 2], zero: true, order: F}}
    """
    operator = op(kerngen.Registry(family(tmp_path, keys, "y[1] = n;")), "probe")
    ours = compiled(lambda x: operator(x=x).flatten(), dynamic=True)
    for n in 4, 5, 7, 9:
        same(ours(x := random(device, n)), operator(x=x).flatten())
    assert len(ours.graphs) == graphs
    assert passes_opcheck(operator, x=x)


def test_a_specialised_size_gets_a_graph_for_each_value(device, tmp_path):
    keys = """
        specialise: {taps: [3]}
        args:
          n: int64
          x: {in: float64, shape: [n]}
          w: {in: float64, shape: [taps]}
          y: {out: float64, shape: [n - taps + 1]}
    """
    body = "for (int i = 0; i <= n - taps; ++i) y[i] = x[i] * w[0] + x[i + taps - 1] * w[taps - 1];"
    operator = op(kerngen.Registry(family(tmp_path, keys, body)), "probe")
    ours = compiled(lambda x, w: operator(x=x, w=w), dynamic=True)
    for n, taps in (8, 3), (11, 3), (11, 4):
        x, w = random(device, n), random(device, taps)
        same(ours(x, w), x[: 1 - taps] * w[0] + x[taps - 1 :] * w[-1])
    assert len(ours.graphs) == 2


def test_an_input_may_have_a_size_that_depends_on_data(device, example):
    transpose = example("transpose")
    ours = compiled(lambda x: transpose(x=x[x[:, 0] > 0], conj=False))
    x = random(device, 9, 3, dtype=torch.float32)
    same(ours(x), x[x[:, 0] > 0].T)


def test_a_model_is_exported(device, example):
    total = example("total")

    class Model(torch.nn.Module):
        def forward(self, x):
            return total(x=x) + 1

    program = torch.export.export(
        Model(), (random(device, 5),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    same(program.module()(x := random(device, 9)), x.sum() + 1)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_loops_over_a_family(device, example):
    total, x = example("total"), random(device, 3, 5)
    same(torch.vmap(lambda row: total(x=row))(x), x.sum(1))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("tunables: {parts: [2, 4]}", "parts"),
        ("tunables: {tile: [2, 4]}\nderived: {parts: 8 // tile}", "tile"),
        ("algorithms: {one: {derived: {parts: 1}}, two: {derived: {parts: 2}}}", "algorithm"),
    ],
)
def test_an_output_whose_shape_is_chosen_at_run_time_is_refused(tmp_path, keys, cause):
    folder = family(tmp_path, f"{keys}\nargs: {{y: {{out: int32, shape: [parts]}}}}", "")
    with pytest.raises(kerngen.ArgumentError, match=f"output 'y' depends on '{cause}'"):
        op(kerngen.Registry(folder), "probe")


def test_other_mistakes_are_named(device, example):
    with pytest.raises(kerngen.ArgumentError, match=r"must be a kerngen\.Registry"):
        op("examples/axpy", "axpy")
    with pytest.raises(kerngen.VariantError, match="Did you mean 'gemm'"):
        op(kerngen.Registry(), "gem")
    with pytest.raises(kerngen.ArgumentError, match=r"y has shape \(4,\), but must have \(5,\)"):
        example("axpy")(alpha=1, x=random(device, 5), y=random(device, 4))


def test_pytorchs_cache_cannot_serve_a_graph_of_other_shapes_or_gradients(axpy):
    def name(backward=None):
        return op(kerngen.Registry(axpy), "axpy", backward).name().split("_")[1]

    first = name()
    assert name() == first
    assert op(kerngen.Registry(EXAMPLES / "axpy"), "axpy").name().split("_")[1] != first
    assert len({first, name(lambda: {}), name(lambda: {})}) == 3
    edit(axpy / "variants.yaml", "y: {inout", "y: {out")
    assert name() != first


def test_asking_again_defines_nothing():
    registry = kerngen.Registry(EXAMPLES / "axpy")
    assert op(registry, "axpy") is op(registry, "axpy")


@pytest.mark.gpu
def test_operators_replay_in_cuda_graphs():
    axpy, total = (op(kerngen.Registry(EXAMPLES / name), name) for name in ("axpy", "total"))

    def function(x):
        y = x + 1
        axpy(alpha=2, x=x, y=y)
        return total(x=y)

    torch.compiler.reset()
    ours = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    skipped = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for _ in range(4):
        same(ours(x := random("cuda", 10_000)), (3 * x + 1).sum())
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skipped

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function(x)
    x.normal_()
    graph.replay()
    same(result, (3 * x + 1).sum())
