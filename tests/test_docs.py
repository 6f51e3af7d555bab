import re

from tests.support import EXAMPLES, ROOT, python, script


def test_the_tour_checks_its_results_and_writes_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = python(EXAMPLES / "tour.py")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("relative error") >= 5
    assert len(list(tmp_path.glob("build/generated/cgemm_*.cu"))) == 3


def test_the_api_pages_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)
    assert "cgemm_cn_split" in script("".join(blocks)).stdout
