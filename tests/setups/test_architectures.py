"""Every architecture that the compiler lists, and its occupancy."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest

import kerngen
from kerngen import device, settings
from kerngen.cli.inspection import inspect
from kerngen.compiler.nvcc import Nvcc
from kerngen.compiler.nvrtc import Nvrtc
from kerngen.compiler.reports import disassemble, occupancy
from kerngen.compiler.unit import Binary
from kerngen.device import MULTIPROCESSORS, nominal_device
from kerngen.runtime.bundles.bundle import Bundle
from tests.support import EXAMPLES, family, invoke

AXPY = ["axpy_float32_threads256", "-f", EXAMPLES / "axpy"]


def listed(compiler=Nvrtc):
    return compiler("sm_80", "cubin").capabilities


def test_build_takes_all_that_nvrtc_lists(tmp_path):
    archs = [f"sm_{capability}" for capability in listed()]
    run = invoke("build", *AXPY, "--arch", ",".join(archs), "--compiler", "nvrtc", "-o", tmp_path / "a.zip")
    assert run.returncode == 0, run.stderr
    items = Bundle(tmp_path / "a.zip").items
    assert sorted(item.arch for item in items) == sorted(archs)
    assert len({item.binary.code for item in items}) == len(archs)


def test_nvcc_is_asked_for_its_architectures(nvcc):
    assert {75, 80, 90} <= set(listed(Nvcc))


@pytest.mark.parametrize("capability", [88, 103, 110, 121])
def test_show_and_inspect_take_recent_architectures(capability):
    if capability not in listed():
        pytest.skip(f"needs an NVRTC that knows sm_{capability}")
    arguments = *AXPY, "--arch", f"sm_{capability}"
    assert f".target sm_{capability}" in invoke("show", *arguments, "--ptx").stdout
    (record,) = json.loads(invoke("inspect", *arguments, "--json").stdout)
    assert (record["arch"], record["kernels"][0]["occupancy"]) == (f"sm_{capability}", 1)


def test_an_architecture_with_no_known_limits_compiles_and_has_no_occupancy(monkeypatch, capsys):
    monkeypatch.delitem(device.MULTIPROCESSORS, 86)
    assert nominal_device("sm_86").shared_per_block == nominal_device("sm_90").shared_per_block
    inspect(AXPY[0], file=AXPY[2], arch="sm_86", as_json=True)
    (kernel,) = json.loads(capsys.readouterr().out)[0]["kernels"]
    assert kernel["occupancy"] is None
    assert kernel["registers"] > 0
    inspect(AXPY[0], file=AXPY[2], arch="sm_86")
    assert capsys.readouterr().out.split()[-1] == "unknown"


@pytest.mark.parametrize("verb", ["inspect", "show --sass", "build -o a.zip"])
def test_an_architecture_that_no_compiler_lists_gets_the_list(verb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = invoke(*verb.split(), *AXPY, "--arch", "sm_91")
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.startswith("error: ")
    assert "does not know sm_91, only" in run.stderr
    assert "sm_89, sm_90" in run.stderr


@pytest.mark.parametrize("arch", ["90", "sm_9", "sm_090", "sm90", "compute_90", "sm_90b", ""])
def test_a_misspelt_architecture(arch):
    with pytest.raises(kerngen.BackendError, match="such as sm_80"):
        nominal_device(arch)


def test_code_that_the_wheels_nvdisasm_refuses_goes_to_that_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(kerngen.BackendError, match="nvdisasm"):
        disassemble(Binary(b"for a V100", ""))
    (tmp_path / "nvdisasm").write_text("#!/bin/sh\necho EXIT\n")
    (tmp_path / "nvdisasm").chmod(0o755)
    assert disassemble(Binary(b"for a V100", "")) == "EXIT\n"


@pytest.mark.parametrize(
    ("capability", "threads", "registers", "shared", "barriers", "warps"),
    [
        (90, 256, 32, 0, 1, 64),
        (90, 256, 33, 0, 1, 48),
        (90, 256, 255, 0, 1, 8),
        (90, 32, 16, 0, 1, 32),
        (90, 128, 32, 100_000, 1, 8),
        (90, 384, 168, 0, 1, 12),
        (75, 32, 32, 4992, 1, 12),  # 13 if shared memory came in 128 bytes
        (70, 32, 32, 3200, 1, 29),
        (90, 64, 32, 0, 16, 8),
        (80, 64, 32, 0, 16, 64),
        (120, 32, 32, 0, 2, 12),
        (88, 32, 32, 0, 1, 16),
        (110, 1024, 32, 0, 1, 32),
        (121, 128, 32, 50_176, 1, 8),
        (61, 128, 32, 49_153, 1, 0),
        (60, 32, 88, 0, 1, 22),
        (90, 288, 200, 0, 1, 0),
    ],
)
def test_occupancy(capability, threads, registers, shared, barriers, warps):
    limits = MULTIPROCESSORS[capability]
    assert occupancy(limits, threads, registers, shared, barriers) == warps / limits.warps


def test_inspect_counts_barriers(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNGEN_COMPILER", "nvrtc")  # the log of an old nvcc does not count them
    body = '*y = 0; asm volatile("bar.sync 15, 64;");'
    family(tmp_path, "args: {y: {out: int32, shape: []}}", body, "{block: 64, grid: 1}")
    (kernel,) = json.loads(invoke("inspect", "-f", tmp_path, "--json").stdout)[0]["kernels"]
    assert (kernel["barriers"], kernel["occupancy"]) == (16, 8 / 64)


def test_occupancy_is_that_of_nvidias_header(tmp_path):
    from cuda.pathfinder import find_nvidia_header_directory

    if not (folder := find_nvidia_header_directory("cudart")):
        pytest.skip("needs the CUDA toolkit's cuda_occupancy.h")
    source, program = Path(__file__).with_name("occupancy.cpp"), tmp_path / "occupancy"
    subprocess.run([settings.host_compiler(), f"-I{folder}", source, "-o", program], check=True)

    sizes = [
        0,
        1,
        129,
        3200,
        4992,
        10_000,
        32_769,
        49_152,
        49_153,
        65_536,
        101_376,
        166_912,
        232_448,
        232_449,
    ]
    kernels = [
        [1, 33, 96, 160, 256, 288, 672, 1024],
        [0, 24, 33, 64, 88, 129, 200, 255],
        sizes,
        [0, 1, 3, 16],
    ]
    cases = [
        (capability, *kernel)
        for capability, kernel in itertools.product(MULTIPROCESSORS, itertools.product(*kernels))
        if capability != 103 or kernel[3] <= 1  # CUDA 13.0's header gives it twice the barriers of 13.5's
    ]
    lines = []
    for capability, *kernel in cases:
        limits = MULTIPROCESSORS[capability]
        # What a device reports. The header knows the rest itself.
        reported = [limits.warps, limits.registers_per_block, limits.shared, limits.shared_per_block]
        lines.append(" ".join(map(str, [capability, *reported, limits.reserved_per_block, *kernel])))
    run = subprocess.run([program], input="\n".join(lines), capture_output=True, text=True, check=True)

    theirs = {case: int(warps) for case, warps in zip(cases, run.stdout.split(), strict=True) if warps != "?"}
    assert {75, 80, 86, 89, 90} <= {capability for capability, *_ in theirs}
    for (capability, *kernel), warps in theirs.items():
        limits = MULTIPROCESSORS[capability]
        assert occupancy(limits, *kernel) == warps / limits.warps, (capability, kernel)
