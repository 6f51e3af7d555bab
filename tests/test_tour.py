from tests.support import EXAMPLES, python


def test_the_tour_checks_its_results_and_writes_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = python(EXAMPLES / "tour.py")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("relative error") >= 5
    assert len(list(tmp_path.glob("build/generated/cgemm_*.cu"))) == 3
