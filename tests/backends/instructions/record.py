"""Write hopper.txt again, on a Hopper GPU: python -m tests.backends.instructions.record"""

import re
import subprocess
import tempfile
from pathlib import Path

from kerngen.compiler.nvcc import find_nvcc
from tests.backends.instructions.harness import DIGESTS, digest, run
from tests.backends.instructions.snippets import GROUPS

_HEAD = ".version 8.8\n.target sm_90a\n.address_size 64\n.entry probe() { .reg .b64 %d<99>; .reg .b32 %w;\n"


def valid(snippets):
    """Those that the assembler takes."""

    def line(snippet):
        text = re.sub(r"(mov\.b32 (?:pool|mine), )%\d+", r"\1%w", snippet.assembly)
        return re.sub(r"%(\d+)", r"%d\1", text).replace("%%", "%")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.ptx").write_text(_HEAD + "\n".join(map(line, snippets)) + "\n}\n")
        command = [find_nvcc(), "--cubin", "-arch=sm_90a", "-Xptxas=-O0", "probe.ptx"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr
    refused = {
        int(number) - _HEAD.count("\n") - 1 for number in re.findall(r"line (\d+); (?:error|fatal)", log)
    }
    return valid([each for at, each in enumerate(snippets) if at not in refused]) if refused else snippets


def main():
    lines = ["# The CRC-32 of each snippet's outputs on an NVIDIA H200. record.py writes this file."]
    for snippets in GROUPS.values():
        with tempfile.TemporaryDirectory() as folder:
            results = run(valid(snippets()), Path(folder), "cuda")
        lines += [f"{snippet.name} {digest(outputs)}" for snippet, outputs in results.items()]
    DIGESTS.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
