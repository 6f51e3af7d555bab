import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

import kerngen
from tests.support import EXAMPLES, command, edit, environment, invoke, python

AXPY = EXAMPLES / "axpy/variants.yaml"


def cli(*arguments, by=invoke):
    run = by(*arguments)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_help_names_every_command():
    text = cli("--help", by=command)
    assert all(name in text for name in ["list", "show", "diff", "generate", "inspect", "cache", "doctor"])


def test_list():
    records = json.loads(cli("list", "gemm", "--where", "dtype=complex64", "--where", "tile=32", "--json"))
    assert len(records) == 256
    assert records[0] == {
        "name": "cgemm_nn_tile32_hw",
        "family": "gemm",
        "params": kerngen.load()["cgemm_nn_tile32_hw"].params,
    }
    rows = cli("list", "*64_threads128*", "-f", AXPY).splitlines()
    assert [row.split()[0] for row in rows] == [
        "name",
        "axpy_float64_threads128_fulltile",
        "axpy_float64_threads128",
    ]
    pruned = json.loads(cli("list", "--pruned", "--json", "-f", EXAMPLES / "transpose"))
    assert [record["reason"] for record in pruned] == ["only complex numbers have a conjugate"] * 12


def test_show_and_diff():
    assert cli("show", "cgemm_nn_tile32_hw") == kerngen.load()["cgemm_nn_tile32_hw"].source
    changes = cli("diff", "axpy_float32_threads128", "axpy_float32_threads128_fulltile", "-f", AXPY)
    assert "\n-    if (i >= n) return;\n" in changes


def test_show_compiled(nvrtc):
    assert "tex.1d" in cli("show", "cgemm_nn_tile32_tex_hw", "--ptx")
    assert "HGMMA" in cli("show", "cgemm_nn_split", "--sass")


@pytest.mark.parametrize("arguments", [["show", "axpy_float32_threads128"], ["list"]])
def test_a_terminal_gets_colour(arguments):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "kerngen", *arguments, "-f", AXPY]
    subprocess.run(command, stdout=terminal, env=environment(TERM="xterm", NO_COLOR=""), check=True)
    assert b"\x1b[" in os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)


def test_generate_adds_to_its_own_index_and_spares_other_files(tmp_path):
    for dtype in "float32", "float64":
        cli("generate", "-f", AXPY, "--where", f"dtype={dtype}", "-o", tmp_path)
    index = json.loads((tmp_path / "index.json").read_text())
    assert {record["file"]: (tmp_path / record["file"]).read_text() for record in index} == {
        f"{variant.name}.cu": variant.source for variant in kerngen.load(AXPY)
    }
    kernel = index[0]["kernels"][0]
    assert (kernel["block"], kernel["grid"]) == ([256, 1, 1], "ceil_div(n, threads)")
    assert kernel["signature"].endswith(
        "(long long n, float alpha, const float* __restrict__ x, float* __restrict__ y)"
    )

    for file in tmp_path / index[0]["file"], tmp_path / "index.json":
        file.write_text('{"mine": 1}')
        assert f"{file} was not written by kerngen" in invoke("generate", "-f", AXPY, "-o", tmp_path).stderr
        assert file.read_text() == '{"mine": 1}'


def test_inspect(nvrtc):
    records = json.loads(cli("inspect", "-f", EXAMPLES / "transpose", "--where", "dtype=float32", "--json"))
    assert len(records) == 12
    (kernel,) = records[0]["kernels"]
    assert (kernel["shared_bytes"], kernel["spill_bytes"], kernel["occupancy"]) == (32 * 33 * 4, 0, 1)
    assert 0 < kernel["registers"] <= 32
    assert "Hopper" in json.loads(cli("inspect", "cgemm_nn_split", "--arch", "sm_80", "--json"))[0]["skipped"]
    assert "100%" in cli("inspect", "axpy_float32_threads256", "-f", AXPY)


def test_doctor_then_cache(empty_cache, interpreter_entry):
    empty_cache.mkdir()
    shutil.copy(interpreter_entry, empty_cache)
    checks = {record["check"]: record for record in json.loads(cli("doctor", "--json", by=command))}
    assert "a trial product is right" in checks["back end"]["detail"]
    assert json.loads(cli("cache", "--json"))[0]["binaries"] == len(list(empty_cache.glob("*.bin"))) > 1
    assert json.loads(cli("cache", "--clear", "--json"))[0]["binaries"] == 0
    failed = python("-m", "kerngen", "doctor", KERNGEN_BACKEND="emulator", CXX="no-such-compiler")
    assert failed.returncode == 1
    assert "no-such-compiler" in failed.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list", "gem"], "Did you mean 'gemm'"),
        (["list", "x*"], "No variant matches"),
        (["list", "--where", "tile"], "KEY=VALUE"),
        (["list", "--where", "dtype=float32", "--where", "conj_a=true"], "only complex numbers"),
        (["list", "-f", "absent.yaml"], "cannot read"),
        (["show", "cgemm_nn_tile33_hw"], "Did you mean"),
        (["show", "cgemm_nn_split", "--sass", "--arch", "sm_80"], "Hopper"),
        (["inspect", "--arch", "hopper"], "sm_90"),
        (["generate", "-f", AXPY, "-o", AXPY], "variants.yaml"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(arguments, message):
    run = invoke(*arguments)
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.startswith("error: ")
    assert message in run.stderr


def test_a_compile_error_in_a_worker_is_reported_plainly(axpy, nvrtc):
    edit(axpy / "axpy.cu.j2", "x[i]", "z[i]")
    run = python("-m", "kerngen", "inspect", "-f", axpy)
    assert run.stderr.startswith("error: axpy_float32_threads256_fulltile does not compile")
    assert "Traceback" not in run.stderr
