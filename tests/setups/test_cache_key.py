"""What PyCUDA and nvcc add to a compilation unasked."""

import sys
from types import SimpleNamespace

import pytest

from kerngen.compiler.cache import build
from kerngen.compiler.cuda import pycuda_obstacle
from kerngen.compiler.fingerprint import fingerprint
from kerngen.compiler.nvcc import Nvcc, PyCuda
from kerngen.compiler.unit import Unit
from tests.support import python

UNIT = Unit("""
#ifndef SCALE
#define SCALE 2
#endif
extern "C" __global__ void run(float* y) { y[threadIdx.x] = SCALE * sqrtf(*y); }
""")


def test_pycudas_debugging_and_version_are_in_the_key(nvcc, monkeypatch):
    pycuda = SimpleNamespace(driver=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "pycuda", pycuda)
    monkeypatch.setitem(sys.modules, "pycuda.driver", pycuda.driver)
    keys = set()
    for version, debugging in ("2026.1", False), ("2026.1", True), ("2026.2", False):
        pycuda.VERSION_TEXT, pycuda.driver.CUDA_DEBUGGING = version, debugging
        keys.add(fingerprint(UNIT, PyCuda("sm_90a", "cubin").identity))
    assert len(keys) == 3


def test_runs_with_and_without_pycudas_debugging_each_get_their_own_binary(empty_cache, tmp_path):
    if obstacle := pycuda_obstacle():
        pytest.skip(f"needs PyCUDA and nvcc: {obstacle}")
    (program := tmp_path / "program.py").write_text(
        "from kerngen.compiler import cache, cuda, unit\n"
        f"binary = cache.build(unit.Unit({UNIT.source!r}), cuda.cuda_toolchain('sm_90a', 'pycuda'))\n"
        "print(b'.debug_info' in binary.code)\n"
    )

    def has_debug_code(*options, **variables):
        run = python(*options, program, TMPDIR=str(tmp_path), **variables)
        assert run.returncode == 0, run.stderr
        return run.stdout.split()[-1] == "True"

    assert has_debug_code("-m", "pycuda.debug")
    assert not has_debug_code(PYCUDA_DEFAULT_NVCC_FLAGS="-G")  # which applies only where no options are given
    assert not has_debug_code()
    assert has_debug_code("-m", "pycuda.debug")


@pytest.mark.parametrize(
    ("variable", "flag"),
    [
        ("NVCC_APPEND_FLAGS", "-G"),
        ("PTXAS_FLAGS", "-O0"),
        ("OCG_FLAGS", "-O0"),
        ("NVVM_FLAGS", "-generate-line-info"),
        ("INCLUDES", "-DSCALE=3"),
        ("SYSTEM_INCLUDES", "-DSCALE=3"),
    ],
)
def test_a_binary_made_under_one_of_nvccs_variables_is_not_served_without_it(
    nvcc, empty_cache, monkeypatch, variable, flag
):
    compiler = Nvcc("sm_80", "cubin")
    monkeypatch.setenv(variable, flag)
    changed = build(UNIT, compiler)
    monkeypatch.delenv(variable)
    assert build(UNIT, compiler).code != changed.code
