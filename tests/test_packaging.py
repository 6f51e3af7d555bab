import os
import re
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, command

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


def requirements(wheel, *extras):
    """Those that an installation on Linux with these extras has."""
    (name,) = (name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
    return [
        each
        for each in map(Requirement, message_from_bytes(wheel.read(name)).get_all("Requires-Dist"))
        if not each.marker
        or any(each.marker.evaluate({"sys_platform": "linux", "extra": extra}) for extra in ("", *extras))
    ]


@pytest.mark.parametrize("nvrtc_version", ["12.6.77", "12.8.93", "12.9.86"])
def test_the_pins_of_pytorch_for_cuda_12_are_allowed(wheel, nvrtc_version):
    pins = {"cuda-bindings": "12.9.4", "nvidia-cuda-nvrtc-cu12": nvrtc_version}
    ours = requirements(wheel, "gpu", "cuda12")
    assert [str(each) for each in ours if each.name in pins and pins[each.name] not in each.specifier] == []

    # NVRTC comes only with the bindings, so that it is of their CUDA.
    names = {each.name: each for each in requirements(wheel)}
    assert names["cuda-bindings"].extras == {"all"}
    assert not [name for name in names if "nvrtc" in name]


def test_all_that_users_install_has_a_lowest_version_to_test(wheel):
    ours = requirements(wheel, "gpu", "cuda12", "cluster", "report")
    bounded = {each.name for each in ours if any(part.operator == ">=" for part in each.specifier)}
    assert bounded == {each.name for each in ours}


def test_the_version_is_that_of_the_changelogs_latest_release():
    latest = re.search(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert command("--version").stdout == f"kerngen {latest}\n"
