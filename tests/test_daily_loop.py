"""new, run, reload and --set."""

import json
import re

import jsonschema
import numpy as np
import pytest
import yaml

import kerngen
from tests.support import EXAMPLES, edit, python


def cli(*arguments):
    return python("-m", "kerngen", *arguments)


def test_a_new_family_passes_its_sweep_and_fits_its_schema(tmp_path, backend):
    folder = tmp_path / "my-kernel"
    assert cli("new", folder).returncode == 0
    assert cli("sweep", "-f", folder, "my_kernel", "--backend", backend).stdout.startswith("16 passed on ")
    schema = json.loads((folder / "variants.schema.json").read_text())
    assert schema == json.loads(cli("schema").stdout)
    for each in folder, EXAMPLES / "classic", EXAMPLES / "macros":
        jsonschema.validate(yaml.safe_load((each / "variants.yaml").read_text()), schema)


def test_new_never_overwrites(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/reference.py").write_text("precious")
    assert "reference.py exists, so nothing was written" in cli("new", tmp_path / "mine").stderr
    assert "cannot name a family" in cli("new", tmp_path / "3d").stderr
    assert [file.name for file in tmp_path.glob("**/*")] == ["mine", "reference.py"]
    assert (tmp_path / "mine/reference.py").read_text() == "precious"


def test_run_checks_and_times(backend):
    run = cli(
        "run",
        "sgemm_nn_tile[14]*_hw",
        "--set",
        "tile=16,48",
        "--size",
        "m=96,n=32,k=64",
        "--json",
        "--backend",
        backend,
    )
    assert run.returncode == 0, run.stderr
    records = json.loads(run.stdout)
    assert [record["status"] for record in records] == ["passed", "passed", "passed", "skipped"]
    first = records[0]
    assert first["sizes"] == {"m": 96, "n": 32, "k": 64}
    assert first["flops_per_second"] * first["seconds"] == pytest.approx(2 * 96 * 32 * 64)
    assert first["bytes_per_second"] * first["seconds"] == pytest.approx(
        4 * (96 * 64 + 64 * 32 + 2 * 96 * 32)
    )
    assert first["registers"] is None if backend == "emulator" else first["registers"] > 8


def test_run_times_no_wrong_variant_and_stays_in_its_process(axpy, backend):
    edit(axpy / "axpy.cu.j2", "i >= n", "i >= n - 1")
    edit(axpy / "reference.py", "    return", "    import sys; print(sys.argv[1])\n    return")
    run = cli("run", "-f", axpy, "axpy_float32_threads128*", "--backend", backend)
    assert run.returncode == 1
    assert run.stdout.startswith("run\n")
    assert re.search(r"_fulltile +n=1024 +passed +[\d,.]+ ", run.stdout)
    assert re.search(r"threads128 +n=1024 +failed +- ", run.stdout)
    assert "Smallest failing problem: n=1 " in run.stderr


def test_run_with_scratch_and_no_reference(tmp_path, backend):
    (tmp_path / "total.cu.j2").write_text((EXAMPLES / "total/total.cu.j2").read_text())
    text = (EXAMPLES / "total/variants.yaml").read_text()
    (tmp_path / "variants.yaml").write_text(text.replace("reference: reference.py:total", ""))
    run = cli("run", "-f", tmp_path, "total_float32_threads64", "--size", "n=999", "--backend", backend)
    assert run.returncode == 0
    assert re.search(r"n=999 +consistent +[\d,.]+ ", run.stdout)


def test_reload_picks_up_edits_and_a_bad_one_changes_nothing(axpy, backend):
    registry = kerngen.Registry(axpy, backend=backend)

    def result():
        return registry.call("axpy", alpha=2, x=np.ones(1), y=np.ones(1)).item()

    assert result() == 3
    edit(axpy / "axpy.cu.j2", "+=", "-=")
    edit(axpy / "variants.yaml", "[256, 128]", "[64]")
    assert result() == 3
    registry.reload()
    assert result() == -1
    assert "axpy_float32_threads64" in registry

    edit(axpy / "variants.yaml", "args:", "argz:")
    with pytest.raises(kerngen.MatrixError):
        registry.reload()
    assert result() == -1


def test_a_notebook_gets_highlighted_source_in_which_text_stays_text(axpy):
    edit(axpy / "variants.yaml", "y = alpha x + y", "<script>alert(1)</script>")
    html = kerngen.Registry(axpy, backend="emulator")["axpy_float32_threads128"]._repr_html_()
    assert re.search(r"<span style=[^>]*>return</span>", html)
    assert "&lt;script&gt;" in html
    assert "<script" not in html


def test_set_reaches_every_command_and_the_command_that_repeats(axpy):
    assert "a block is whole warps" in cli("list", "-f", axpy, "--set", "threads=40", "--pruned").stdout
    assert "96LL" in cli("show", "-f", axpy, "--set", "threads=96", "axpy_float32_threads96").stdout
    assert "--set takes one flag" in cli("list", "--set", "tile=8,stepper=sw").stderr
    edit(axpy / "axpy.cu.j2", "+=", "-=")
    run = cli(
        "sweep", "-f", axpy, "--set", "threads=32, 96", "axpy_float32_threads96", "--backend", "emulator"
    )
    assert "--set threads=32,96 " in run.stdout
