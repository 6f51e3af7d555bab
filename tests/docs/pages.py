import re
import subprocess
import sys

from tests.support import ROOT, environment


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def commands(page, word="kerngen"):
    """The lines of a page's shell blocks that run this program."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    found = [line for line in lines if re.match(rf"(\w+=\S+ )*{word} ", line)]
    assert found
    return found


def shell(line, **variables):
    line = f'kerngen() {{ "{sys.executable}" -m kerngen "$@"; }}; {line}'
    return subprocess.run(["sh", "-c", line], env=environment(**variables), capture_output=True, text=True)


def succeed(line, **variables):
    run = shell(line, **variables)
    assert run.returncode == 0, line + run.stdout + run.stderr
    return run
