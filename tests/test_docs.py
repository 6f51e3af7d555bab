import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import kerngen
from tests.support import EXAMPLES, ROOT, environment, python, script


def test_the_tour_checks_its_results_and_writes_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = python(EXAMPLES / "tour.py")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("relative error") >= 5
    assert len(list(tmp_path.glob("build/generated/cgemm_*.cu"))) == 3


def test_conjugate_gradients_converge_and_refuse_an_unfit_matrix(tmp_path):
    run = python(EXAMPLES / "conjugate_gradients.py")
    assert run.returncode == 0, run.stderr
    assert float(re.search(r"residual of (\S+)\.$", run.stdout)[1]) < 1e-7
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1\n")
    assert "is not symmetric" in python(EXAMPLES / "conjugate_gradients.py", tmp_path / "a.mtx").stderr


def test_the_algorithms_are_timed_side_by_side():
    run = python(EXAMPLES / "side_by_side.py")
    assert run.returncode == 0, run.stderr
    for algorithm in "kogge_stone", "lookback", "private", "jds_t_thread", "balanced":
        assert re.search(rf"{algorithm}\S* +[\d,.]+ µs", run.stdout)


def test_the_network_runs_and_draws_its_maps(tmp_path):
    run = python(EXAMPLES / "feature_maps.py", tmp_path / "maps.png")
    assert run.returncode == 0, run.stderr
    assert "sharpened (1, 8, 64, 64)" in run.stdout
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_the_api_pages_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)
    assert "cgemm_cn_split" in script("".join(blocks)).stdout


def follow(page):
    """Runs a page's console sessions, in which "..." stands for any text. Returns its blocks of Python."""
    text = (ROOT / "docs" / page).read_text()
    console = "".join(re.findall(r"```console\n(.*?)```", text, re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console, re.M)
    assert len(steps) >= 8
    for command, shown in steps:
        line = f'kerngen() {{ "{sys.executable}" -m kerngen "$@"; }}; {command}'
        run = subprocess.run(["sh", "-c", line], env=environment(), capture_output=True, text=True)
        shown = re.sub(" +", " ", shown.replace("repeat: ", "repeat: ..."))
        pattern = re.escape(shown).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, re.sub(" +", " ", run.stdout), re.S), run.stdout + run.stderr
    return re.findall(r"```python\n(.*?)```", text, re.S)


def test_the_tutorial_goes_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script("".join(follow("tutorial.md")))


def test_the_walk_from_a_bug_to_its_fix_goes_as_written(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    *_, in_python, in_pytest = follow("sweeps.md")
    script(f"import kerngen\n{in_python}")
    (tmp_path / "mine/test_mine.py").write_text(in_pytest)
    run = python("-m", "pytest", "-p", "kerngen.sweep.plugin", "mine", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("page", ["scan.md", "histogram.md", "sparse.md", "conv.md"])
def test_a_familys_page_runs(page):
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert "assert" in block
    script(block)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def run_commands(page, skipped=()):
    """Runs the page's lines that start with `kerngen`, but for those with any of these words."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    commands = [line for line in lines if line.startswith("kerngen") and not any(map(line.count, skipped))]
    assert commands
    for command in commands:
        line = f'kerngen() {{ "{sys.executable}" -m kerngen "$@"; }}; {command}'
        run = subprocess.run(["sh", "-c", line], env=environment(), capture_output=True, text=True)
        assert run.returncode == 0, command + run.stdout + run.stderr


@pytest.fixture
def beside_examples(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


# Tuning needs a GPU, and tests/test_variants.py has the long sweeps.
@pytest.mark.parametrize(
    ("page", "skipped"),
    [
        ("README.md", ["tune"]),
        ("docs/conv.md", ["tune", "sweep"]),
        ("docs/existing.md", ["sweep"]),
        ("docs/tuning.md", ["tune "]),
    ],
)
def test_a_pages_commands_run(beside_examples, page, skipped):
    run_commands(page, skipped)


@pytest.mark.usefixtures("nvrtc")
def test_the_bundle_is_built_and_used_as_written(beside_examples):
    run_commands("docs/bundles.md")
    script("".join(blocks("docs/bundles.md", "python")))


def test_the_matrix_pages_first_file_is_the_example_and_its_plan_runs(tmp_path):
    assert (EXAMPLES / "axpy/variants.yaml").read_text().count(blocks("docs/matrix.md", "yaml")[0])
    (tmp_path / "plan.py").write_text(*blocks("docs/matrix.md", "python"))
    (tmp_path / "probe.cu.j2").write_text(
        '{% call kernel("prepare") %} for (int i = 0; i < n; ++i) staging[i] = 2 * x[i]; {% endcall %}'
    )
    (tmp_path / "variants.yaml").write_text("""families:
      probe:
        template: probe.cu.j2
        plan: plan.py:steps
        args: {n: int64, x: {in: float32, shape: [n]}, y: {out: float32, shape: [n]}}
        let: {piece: 4}
        scratch: {staging: {type: float32, shape: [piece]}}
        kernels: {prepare: {block: 1, grid: 1, args: [n, x, staging]}}
    """)
    assert kerngen.Registry(tmp_path).call("probe", x=np.ones(6, "f4")).tolist() == [2, 4, 6, 8, 2, 4]
