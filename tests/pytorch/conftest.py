import pytest

import kerngen
from tests.pytorch.squares import SQUARES, SQUARES_BODY, squares_backward
from tests.support import EXAMPLES, family


@pytest.fixture
def device(backend, monkeypatch, torch):
    """CPU tensors run on the emulator, also where there is a GPU."""
    monkeypatch.setenv("KERNGEN_BACKEND", backend)
    torch.manual_seed(0)
    torch.compiler.reset()
    return "cuda" if backend == "cuda" else "cpu"


@pytest.fixture(scope="session", autouse=True)
def own_inductor_cache(own_cache, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        patch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
        yield


@pytest.fixture
def squares(tmp_path, device):
    return kerngen.torch.op(
        kerngen.Registry(family(tmp_path, SQUARES, SQUARES_BODY)), "probe", squares_backward
    )


@pytest.fixture
def example(device):
    return lambda name, backward=None: kerngen.torch.op(kerngen.Registry(EXAMPLES / name), name, backward)
