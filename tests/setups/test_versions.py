"""Drivers, compilers and cards that do or do not go together."""

import json
import os
import sys
from types import SimpleNamespace

import pytest

import kerngen
from kerngen import backends
from kerngen.compiler import cuda
from kerngen.compiler import nvrtc as nvrtc_module
from kerngen.compiler.compatibility import Version, version_of
from kerngen.compiler.unit import Exports, Unit
from kerngen.device import nominal_device
from tests.support import command, python, script

KNOWN = {
    "11.8": [35, 50, 60, 70, 75, 80, 86, 89, 90],
    "12.4": [50, 60, 70, 75, 80, 86, 89, 90],
    "12.6": [50, 60, 70, 75, 80, 86, 89, 90],
    "12.9": [50, 60, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121],
    "13.0": [75, 80, 86, 88, 89, 90, 100, 103, 110, 120, 121],
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Poses as a driver, as PyCUDA with an nvcc, and as NVRTC."""

    def pose(driver, nvcc, nvrtc):
        listing = "\n".join(f"compute_{each}" for each in KNOWN.get(nvcc, []))
        (tmp_path / "nvcc").write_text(
            f'#!/bin/sh\nif [ "$1" = --version ]; then echo "release {nvcc}"; else echo "{listing}"; fi\n'
        )
        (tmp_path / "nvcc").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setattr(cuda, "pycuda_obstacle", lambda: None if nvcc else "nvcc is not on the PATH.")
        monkeypatch.setattr(nvrtc_module, "nvrtc_version", lambda: nvrtc)
        library = SimpleNamespace(nvrtcGetSupportedArchs=lambda: (0, KNOWN[nvrtc]))
        monkeypatch.setattr(nvrtc_module, "_nvrtc", lambda: library)
        monkeypatch.setattr(backends, "driver_version", lambda: version_of(driver))

    return pose


def card(capability):
    return nominal_device(f"sm_{capability}")._replace(name="the card")


@pytest.mark.parametrize(
    ("driver", "nvcc", "nvrtc", "capability", "chosen"),
    [
        ("13.0", "13.0", "13.0", 90, "nvcc 13.0"),
        ("13.0", "12.4", "13.0", 90, "nvcc 12.4"),
        ("12.2", "12.9", "12.6", 90, "nvcc 12.9"),  # a later minor version than the driver's
        ("12.2", None, "12.9", 90, "nvrtc 12.9"),
        ("12.8", "13.0", "12.9", 90, "nvrtc 12.9"),  # nvcc is too new for the driver
        ("13.0", "13.0", "12.9", 70, "nvrtc 12.9"),  # and for a V100
        ("13.0", "12.9", "13.0", 70, "nvcc 12.9"),
        ("13.0", "12.6", "13.0", 120, "nvrtc 13.0"),  # nvcc is too old for the card
        ("13.0", "11.8", "13.0", 80, "nvrtc 13.0"),  # and for kerngen
        ("13.0", "broken", "13.0", 80, "nvrtc 13.0"),
    ],
)
def test_the_compiler_that_works_is_chosen(install, driver, nvcc, nvrtc, capability, chosen):
    install(driver, nvcc, nvrtc)
    assert backends.toolchain_for(card(capability), None).release == chosen
    assert backends.compiler_release(card(capability), None) == chosen


@pytest.mark.parametrize(
    ("driver", "nvcc", "nvrtc", "capability", "named", "words"),
    [
        ("12.8", "13.0", "13.0", 90, None, ["driver is too old for nvcc 13.0", "CUDA 12.8", "580", "cuda12"]),
        ("12.8", "13.0", "12.9", 90, "pycuda", ["driver is too old for nvcc 13.0", "nvcc of CUDA 12.9"]),
        ("13.0", "13.0", "13.0", 70, None, ["sm_70 is too old for nvcc 13.0", "nvcc of CUDA 12.9", "cuda12"]),
        ("13.0", "12.9", "13.0", 70, "nvrtc", ["sm_70 is too old for nvrtc 13.0", "cuda12"]),
        ("13.0", None, "12.9", 35, None, ["sm_35 is too old", "needs sm_50"]),
        ("13.0", "12.6", "12.6", 120, None, ["nvcc 12.6 does not know sm_120", "newer CUDA", "--upgrade"]),
        ("13.0", None, "12.9", 88, None, ["nvrtc 12.9 does not know sm_88", "sm_86, sm_89"]),
        ("13.0", "11.8", "13.0", 80, "pycuda", ["nvcc 11.8 is too old", "12.0 or later"]),
        ("12.4", None, "12.4", 80, None, ["nvrtc 12.4 is too old", "12.6 or later", "cuda12"]),
    ],
)
def test_otherwise_the_error_says_why_and_what_to_do(install, driver, nvcc, nvrtc, capability, named, words):
    install(driver, nvcc, nvrtc)
    with pytest.raises(kerngen.BackendError, match="cannot compile for the card") as caught:
        backends.compile_unit(Unit(""), Exports({}), card(capability), named)
    assert [word for word in words if word not in str(caught.value)] == []


def test_winners_of_a_card_that_no_compiler_here_knows_can_still_be_listed(install):
    install("13.0", "13.0", "13.0")
    assert backends.compiler_release(card(70), None) == "nvcc 13.0"


def test_code_for_another_machine_is_not_held_to_this_ones_driver(install, monkeypatch):
    install("12.8", "13.0", "12.9")
    monkeypatch.setattr(cuda, "pycuda_obstacle", lambda: "No module named 'pycuda'.")
    assert cuda.cuda_toolchain("sm_90a", None, "cubin", prefers_nvcc=True).release == "nvcc 13.0"
    assert cuda.cuda_toolchain("sm_70", None, "cubin", prefers_nvcc=True).release == "nvrtc 12.9"


@pytest.mark.parametrize(
    ("driver", "nvcc", "chosen"),
    [("13.0", "12.6", "nvcc 12.6"), ("13.0", "11.8", "nvcc 13"), ("12.8", "13.0", "nvrtc")],
)
def test_a_source_that_needs_nvcc_gets_one_that_suits_without_pycuda(
    install, monkeypatch, driver, nvcc, chosen
):
    install(driver, nvcc, "12.9")
    monkeypatch.setattr(cuda, "pycuda_obstacle", lambda: "No module named 'pycuda'.")
    toolchain = cuda.cuda_toolchain("sm_90a", driver=version_of(driver), prefers_nvcc=True)
    assert toolchain.release.startswith(chosen)


def doctor(**variables):
    run = command("doctor", "--json", **variables)
    assert run.stdout, run.stderr
    return run.returncode, {
        each["check"]: (each["status"], each["detail"]) for each in json.loads(run.stdout)
    }


def bindings_version():
    from cuda.bindings import __version__

    return version_of(__version__)


@pytest.mark.parametrize("version", [Version(11, 4), Version(12, 8)], ids=str)
def test_an_old_driver_is_named_by_a_call_and_by_doctor(machine, version):
    if version.major >= bindings_version().major:
        pytest.skip("needs cuda-bindings 13")
    variables = machine(1000 * version.major + 10 * version.minor, 80)
    call = python("-c", "import kerngen, numpy; kerngen.gemm(numpy.eye(2), numpy.eye(2))", **variables)
    message = call.stderr.splitlines()[-1].removeprefix("kerngen.errors.BackendError: ")
    assert message.startswith("The NVIDIA driver is too old for cuda-bindings")
    assert f"supports CUDA {version}. Update the driver" in message
    assert ("pip install '.[cuda12]'" in message) == (version.major == 12)

    status, checks = doctor(**variables)
    assert (status, checks["driver"], checks["back end"]) == (
        1,
        ("unavailable", message),
        ("failed", message),
    )
    assert doctor(**variables, KERNGEN_BACKEND="emulator")[0] == 0


def test_with_no_gpu_the_emulator_serves_under_a_driver_for_cuda_12(machine):
    script("import kerngen; assert kerngen.Registry().backend == 'emulator'", **machine(12080))


def test_doctor_names_each_card_and_its_compiler(machine):
    _, checks = doctor(**machine(13000, 90, 35, 990), KERNGEN_BACKEND="emulator", KERNGEN_COMPILER="nvrtc")
    release = cuda.Nvrtc("sm_90", "cubin").release
    assert checks["driver"] == ("ok", "supports CUDA 13.0")
    assert checks["GPU 0"] == ("ok", f"Card 90 (sm_90), with {release}")
    assert checks["GPU 1"][0] == checks["GPU 2"][0] == "unavailable"
    assert f"Card 35. sm_35 is too old for {release}" in checks["GPU 1"][1]
    assert f"Card 990. {release} does not know sm_990" in checks["GPU 2"][1]


def test_doctor_names_an_old_toolkit(install, capsys, monkeypatch):
    from kerngen.cli import doctor as doctor_module

    install("13.0", "11.8", "13.0")
    monkeypatch.setattr(doctor_module, "_sample_product", lambda: "these compilers only pose")
    doctor_module.doctor(as_json=True)
    checks = {each["check"]: each for each in json.loads(capsys.readouterr().out)}
    assert checks["PyCUDA compiler"]["status"] == "unavailable"
    assert "nvcc 11.8 is too old" in checks["PyCUDA compiler"]["detail"]


@pytest.mark.gpu
def test_doctor_on_a_real_gpu():
    status, checks = doctor()
    assert (status, checks["driver"][0], checks["GPU 0"][0]) == (0, "ok", "ok")
    assert checks["GPU 0"][1].startswith(kerngen.Registry().device.name)


def test_nvrtc_is_of_the_same_cuda_as_the_bindings_though_both_are_installed(tmp_path, monkeypatch):
    wheels = {12: tmp_path / "nvidia/cuda_nvrtc/lib", 13: tmp_path / "nvidia/cu13/lib"}
    names = {major: [f"libnvrtc-builtins.so.{major}.0", f"libnvrtc.so.{major}"] for major in wheels}
    for major, folder in wheels.items():
        folder.mkdir(parents=True)
        for name in names[major]:
            (folder / name).touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    for major, folder in wheels.items():
        monkeypatch.setattr(nvrtc_module.ctypes, "CDLL", (loaded := []).append)
        nvrtc_module._preload_nvrtc(major)
        assert loaded == [str(folder / name) for name in names[major]]


@pytest.mark.parametrize(("release", "is_given"), [("12.6", False), ("12.8", False), ("12.9", True)])
def test_nvrtc_gets_only_the_options_of_its_release(monkeypatch, release, is_given):
    nvrtc, given = nvrtc_module._nvrtc(), []
    compile_program = nvrtc.nvrtcCompileProgram

    def record(program, _, options):
        given.extend(options)
        return compile_program(program, 1, [b"--gpu-architecture=sm_80"])

    monkeypatch.setattr(nvrtc, "nvrtcCompileProgram", record)
    monkeypatch.setattr(nvrtc_module, "nvrtc_version", lambda: release)
    cuda.Nvrtc("sm_80", "cubin").compile(Unit("__global__ void run() {}"))
    assert (b"--no-cache" in given) == is_given


def test_an_existing_file_sees_the_version_of_nvrtc_and_gets_no_warning():
    compiler = cuda.Nvrtc("sm_80", "cubin")
    major, minor = version_of(compiler.release)
    source = f"static_assert(CUDART_VERSION == {1000 * major + 10 * minor});\n__global__ void run() {{}}"
    assert "warning" not in compiler.compile(Unit(source, has_host_code=True)).log
