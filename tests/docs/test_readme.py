"""The README's way from a plain .cu file to a caught bug."""

import re
import shutil

from tests.docs.pages import blocks, replay, succeed
from tests.support import EXAMPLES, edit

KERNEL = "row_sums/row_sums.cu"


def fill_in(draft, shown):
    """Puts each shown line in the place of the draft's next line with blanks, which alone may differ."""
    unfinished = re.findall(r"^ +([^#\n]*FILL_IN.*)$", draft.read_text(), re.M)
    for old, new in zip(unfinished, shown.splitlines(), strict=True):
        assert re.fullmatch(re.escape(old).replace("FILL_IN", ".+"), new)
        edit(draft, old, new)


def test_the_quoted_kernel_is_the_one_in_the_tree():
    (quoted,) = blocks("README.md", "cuda")
    assert (EXAMPLES / KERNEL).read_text().endswith(quoted)


def test_the_sweep_finds_the_race_and_passes_the_fix(tmp_path, monkeypatch):
    examples = shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    drafting, sweeping = blocks("README.md", "console")
    assert replay(drafting) == 1
    fill_in(tmp_path / "sums/variants.yaml", *blocks("README.md", "yaml"))
    assert replay(sweeping) == 2

    edit(examples / KERNEL, "    for (int warp", "    __syncthreads();\n    for (int warp")
    assert succeed("kerngen sweep -f sums --backend emulator").stdout == "3 passed on CPU emulator.\n"
