import re

import pytest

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


EDITING_TEST = """
import pathlib, pytest

@pytest.mark.kerngen("axpy_float32_threads128", file="variants.yaml")
@pytest.mark.parametrize("name, old, new", [("sign.txt", "+", "-"), ("axpy.cu.j2", "alpha *", "-alpha *")])
def test_edit(variant, check_variant, name, old, new):
    file, options = pathlib.Path(__file__).with_name(name), {"backend": "emulator", "sanitize": False}
    check_variant(variant, **options)
    file.write_text((text := file.read_text()).replace(old, new))
    with pytest.raises(pytest.fail.Exception, match="failed"):
        check_variant(variant, **options)
    file.write_text(text)
"""


def test_a_file_that_is_edited_between_two_checks_is_read_again(axpy):
    (axpy / "test_edit.py").write_text(EDITING_TEST)
    (axpy / "sign.txt").write_text("+1")
    (axpy / "reference.py").write_text(
        f"SIGN = int(open({str(axpy / 'sign.txt')!r}).read())\n"
        "def axpy(alpha, x, y): return SIGN * alpha * x + y\n"
    )
    run = pytest_on(axpy)
    assert "2 passed" in run.stdout, run.stdout


def test_the_option_overrides_the_markers_cover(axpy):
    (axpy / "test_axpy.py").write_text(TEST.replace('where={"dtype": "float32"}', 'cover="pairs"'))
    assert "4 tests collected" in pytest_on(axpy, "--collect-only").stdout
    assert "8 tests collected" in pytest_on(axpy, "--collect-only", "--kerngen-cover=all").stdout


@pytest.mark.parametrize("arguments", [[], ["-n", "1"]], ids=["alone", "xdist"])
def test_a_run_in_which_every_variant_was_skipped_fails(axpy, arguments):
    (axpy / "test_axpy.py").write_text(TEST + "def test_something_else(): pass\n")
    edit(axpy / "variants.yaml", "    accepts:", "    requires: {not here: threads == 128}\n    accepts:")
    run = pytest_on(axpy, "-k", "256 or else", *arguments)
    assert run.returncode == 1
    assert "1 passed, 2 skipped" in run.stdout
    assert "every variant was skipped" in run.stdout
    assert pytest_on(axpy, "-k", "fulltile", *arguments).returncode == 0


def test_without_a_reference_each_test_finds_its_siblings(axpy):
    (axpy / "test_axpy.py").write_text(TEST)
    edit(axpy / "variants.yaml", "reference: reference.py:axpy", "")
    edit(axpy / "axpy.cu.j2", "alpha *", "{{ '-' if full_tile and threads == 128 else '' }}alpha *")
    run = pytest_on(axpy, "-k", "threads128")
    assert "1 failed, 1 passed" in run.stdout, run.stdout
    assert re.findall(r"FAILED \S+::(\S+)", run.stdout) == ["test_axpy[axpy_float32_threads128_fulltile]"]


def test_no_variant_is_an_error(axpy):
    (axpy / "test_axpy.py").write_text(TEST)
    edit(axpy / "test_axpy.py", '"axpy"', '"apxy*"')
    run = pytest_on(axpy)
    assert run.returncode == 2
    assert "test_axpy: No variant matches" in run.stdout


def test_the_plugin_costs_other_projects_no_import():
    script("import sys, kerngen.sweep.plugin; assert not {'numpy', 'yaml', 'jinja2'} & set(sys.modules)")
