import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")


def compiled(function, backend="aot_eager", **options):
    """With no graph break. Its `graphs` are those that it has compiled."""

    def counted(graph, inputs):
        code = torch._dynamo.lookup_backend(backend)(graph, inputs)
        result.graphs.append(graph)
        return code

    result = torch.compile(function, backend=counted, **{"fullgraph": True, **options})
    result.graphs = []
    return result


def random(device, *shape, dtype=torch.float64, grad=False):
    return torch.randn(shape, dtype=dtype, device=device, requires_grad=grad)


def same(ours, theirs):
    torch.testing.assert_close(ours, theirs)
