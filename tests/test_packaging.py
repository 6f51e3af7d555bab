import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT

PACKAGED = ["kerngen", "templates", "variants.yaml", "winners/*.jsonl"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of an sdist, from a copy, so that nothing stale in the checkout gets in."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT,
        folder / "source",
        ignore=shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__"),
    )
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, folder / "source"]
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    (file,) = folder.glob("*.whl")
    return zipfile.ZipFile(file)


def test_the_wheel_holds_exactly_the_projects_files(wheel):
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGED]
    listing = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if not listing.stdout:
        pytest.skip("needs a git checkout")
    names = [name for name in listing.stdout.split() if (ROOT / name).exists()]
    expected = {name if name.startswith("kerngen/") else f"kerngen/builtin/{name}" for name in names}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_readmes_example_runs_from_the_wheel(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    example += f"assert kerngen.load().file.is_relative_to({str(tmp_path)!r})"
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    run = subprocess.run(
        [sys.executable, "-c", example], cwd=tmp_path, env={**os.environ, "PYTHONPATH": path}
    )
    assert run.returncode == 0
