import re

from tests.support import edit, python, script

TEST = """
import pytest

@pytest.mark.kerngen("axpy", file="variants.yaml", where={"dtype": "float32"})
def test_axpy(variant, check_variant):
    check_variant(variant, backend="emulator")
"""


def pytest_on(folder, *arguments):
    plugins = ["-p", "kerngen.sweep.plugin", "-p", "xdist"]
    return python(
        "-m", "pytest", folder, "-q", "-rf", *plugins, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )


def test_a_few_lines_give_a_test_for_each_variant_with_k_and_xdist(axpy):
    (axpy / "test_axpy.py").write_text(TEST)
    edit(axpy / "axpy.cu.j2", "i >= n", "i > n")
    run = pytest_on(axpy, "-n", "2", "-k", "threads128")
    assert "1 failed, 1 passed" in run.stdout, run.stdout + run.stderr
    assert re.findall(r"FAILED \S+::(\S+)", run.stdout) == ["test_axpy[axpy_float32_threads128]"]
    assert "Out of bounds" in run.stdout
    assert "To repeat: " in run.stdout


def test_the_option_overrides_the_markers_cover(axpy):
    (axpy / "test_axpy.py").write_text(TEST.replace('where={"dtype": "float32"}', 'cover="pairs"'))
    assert "4 tests collected" in pytest_on(axpy, "--collect-only").stdout
    assert "8 tests collected" in pytest_on(axpy, "--collect-only", "--kerngen-cover=all").stdout


def test_no_check_is_a_skip_and_no_variant_is_an_error(axpy):
    (axpy / "test_axpy.py").write_text(TEST)
    edit(axpy / "variants.yaml", "reference: reference.py:axpy", "")
    assert "4 skipped" in pytest_on(axpy).stdout
    edit(axpy / "test_axpy.py", '"axpy"', '"apxy*"')
    run = pytest_on(axpy)
    assert run.returncode == 2
    assert "test_axpy: No variant matches" in run.stdout


def test_the_plugin_costs_other_projects_no_import():
    script("import sys, kerngen.sweep.plugin; assert not {'numpy', 'yaml', 'jinja2'} & set(sys.modules)")
