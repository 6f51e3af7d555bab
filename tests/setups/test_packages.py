"""The compiler and CUDA's headers come from NVIDIA's Python packages, where there is no toolkit."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from kerngen.compiler.cuda import needs_nvcc
from kerngen.compiler.nvcc import Nvcc, find_nvcc
from kerngen.compiler.nvrtc import Nvrtc
from kerngen.compiler.toolkit import header_folders
from kerngen.compiler.unit import Diagnostics, Unit

HALVES = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuComplex.h>
#include <mma.h>
#include <cuda.h>
#include <cstdint>
#include <float.h>
#include <math.h>
extern "C" __global__ void run(__half2* y, float* z, int64_t n) {
    y[n] = __hadd2(y[0], y[1]); z[0] = FLT_MAX; z[1] = INFINITY;
}
"""


def test_nvcc_runs_with_only_the_host_compiler_on_the_path(tmp_path, monkeypatch):
    for tool in "gcc", "g++":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    assert "nvidia" in find_nvcc().parts
    source = f"#include <cub/version.cuh>\n{HALVES}"
    assert Nvcc("sm_90a", "cubin").compile(Unit(source)).code.startswith(b"\x7fELF")


def test_nvrtc_finds_the_real_headers(nvrtc):
    assert b"add.f16x2" in Nvrtc("compute_90", "ptx").compile(Unit(HALVES)).code


def test_nvrtc_does_not_look_in_the_working_directory(tmp_path, monkeypatch, nvrtc):
    (tmp_path / "here.h").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Diagnostics, match=r"^kernel.cu\(2\).*here.h"):
        Nvrtc("compute_90", "ptx").compile(Unit('\n#include "here.h"\n'))


def test_nvrtc_gets_the_headers_of_its_own_cuda(tmp_path, monkeypatch):
    root = tmp_path / "nvidia"
    for folder in "cu13/include/cccl", "cuda_runtime/include", "cuda_nvcc/include":
        (root / folder).mkdir(parents=True)
    for folder, version in ("cu13", 13010), ("cuda_runtime", 12080):
        (root / folder / "include/cuda_runtime_api.h").write_text(f"#define CUDART_VERSION  {version}\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    found = {
        major: [each.relative_to(root) for each in header_folders.__wrapped__(major)] for major in (12, 13)
    }
    assert found[13] == [Path("cu13/include"), Path("cu13/include/cccl")]
    assert found[12] == [Path("cuda_runtime/include"), Path("cuda_nvcc/include"), Path("cu13/include/cccl")]


@pytest.mark.parametrize(
    ("header", "is_needed"),
    [
        *((name, False) for name in ("cuda_fp16.h", "cub/block/block_scan.cuh", "cstdint", "light.h")),
        *((name, True) for name in ("cub/cub.cuh", "type_traits", "thrust/complex.h", "heavy.h")),
    ],
)
def test_nvcc_is_needed_for_what_nvrtc_lacks(tmp_path, nvrtc, header, is_needed):
    (tmp_path / "light.h").write_text("#include <cuda_bf16.h>\n")
    (tmp_path / "heavy.h").write_text("#include <limits>\n")
    assert needs_nvcc(Unit(f"#include <{header}>\n", (), (tmp_path,))) == is_needed
