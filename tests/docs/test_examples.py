"""The programs in examples/."""

import re

from tests.support import EXAMPLES, python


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


def test_rmsnorm_is_swept_and_agrees_with_pytorch(torch):
    run = python(EXAMPLES / "rmsnorm", 3, 1000)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "agrees with PyTorch on 3 x 1000" in run.stdout


def test_the_complex_network_learns_as_it_does_with_pytorchs_matmul(torch):
    run = python(EXAMPLES / "complex_network.py", 16, 64, 30)
    assert run.returncode == 0, run.stderr
    first, last, difference = re.search(
        r"from (\S+) to (\S+)\. The curves differ by (\S+)", run.stdout
    ).groups()
    assert float(last) < float(first) / 10
    assert float(difference) < 1e-5
