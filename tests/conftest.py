import compileall
import gc
import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import kerngen
from kerngen.backends.cuda.driver import gpu_count
from kerngen.backends.emulator import core
from kerngen.checking.sanitizer import find_sanitizer
from kerngen.compiler.cache import Cache, build
from kerngen.settings import cache_dir, host_compiler
from kerngen.tuning import tuner
from tests.support import EXAMPLES

gc.set_threshold(50_000)  # the default spends a tenth of the time on collections

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each of the many processes that tests start would compile kerngen."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(kerngen.__file__).parent, quiet=2)
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin
        os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")  # it never rests


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a time limit, a lock or a cluster."""
    return len(os.sched_getaffinity(0)) + 1


def needless_variants(items):
    """On the emulator, a built-in algorithm keeps only enough of its cover to have each flag's values."""
    groups = {}
    for item in items:
        params = item.callspec.params if item.originalname == "test_built_in" else {}
        if params.get("backend") == "emulator":
            variant = params["variant"]
            groups.setdefault((variant.family, variant.algorithm.name), {})[item] = {*variant.params.items()}
    for values in groups.values():
        missing = set().union(*values.values())
        while missing:
            missing -= values.pop(max(values, key=lambda item, v=values, m=missing: len(v[item] & m)))
        yield from values


def pytest_collection_modifyitems(config, items):
    if not config.getoption("kerngen_cover"):
        config.hook.pytest_deselected(items=(needless := set(needless_variants(items))))
        items[:] = [item for item in items if item not in needless]
    gc.freeze()
    if not gpu_count():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """One empty cache for the run, which its workers share."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "KERNGEN_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
        )
        patch.setenv("KERNGEN_WINNERS", str(base / "winners.jsonl"))
        patch.delenv("KERNGEN_BACKEND", raising=False)
        yield


@pytest.fixture(scope="session")
def interpreter_entry(own_cache):
    """The interpreter's file in the run's cache. A test may copy it, since it is slow to compile."""
    built = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "build", lambda *given: built.append(build(*given)) or built[-1])
        core._load.__wrapped__(host_compiler())
    return Cache(cache_dir()).file(built[0].key, ".bin")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session", params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def builtins(backend):
    return kerngen.Registry(backend=backend)


@pytest.fixture
def hopper(builtins):
    if builtins.device.capability != 90:
        pytest.skip("needs a Hopper GPU")
    return builtins


@pytest.fixture
def any_device(monkeypatch):
    """The emulator's times are the host's, which is enough to tell a long loop from a short one."""
    monkeypatch.setattr(tuner, "require_gpu", lambda device: None)


@pytest.fixture
def axpy(tmp_path):
    """A copy of the axpy example, to edit."""
    return shutil.copytree(EXAMPLES / "axpy", tmp_path / "axpy")


@pytest.fixture
def sanitizer():
    """compute-sanitizer, for a test that is marked gpu."""
    try:
        return find_sanitizer()
    except kerngen.BackendError as error:
        pytest.skip(str(error))


@pytest.fixture
def nvrtc():
    if not importlib.util.find_spec("cuda"):
        pytest.skip("NVIDIA has no NVRTC for this system")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy")


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the GPU's memory
    return pytest.importorskip("jax", reason="needs JAX")


@pytest.fixture
def gpu_jax(jax):
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX's CUDA plugin")
    return jax


@pytest.fixture
def numba():
    return pytest.importorskip("numba.cuda", reason="needs numba-cuda")


@pytest.fixture
def much_memory(torch, own_cache):
    """Tests that take tens of GiB of the GPU's memory also take turns."""
    with FileLock(Path(os.environ["KERNGEN_CACHE_DIR"]).with_name("memory.lock")):
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < 56 << 30:
            pytest.skip("needs 56 GiB of free GPU memory")
        yield
        torch.cuda.empty_cache()
