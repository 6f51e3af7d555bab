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


def replay(session):
    """Runs a console session, in which "..." stands for any text. Returns the number of its commands."""
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    for command, shown in steps:
        run = shell(command)
        shown = re.sub(" +", " ", shown.replace("repeat: ", "repeat: ..."))
        pattern = re.escape(shown).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, re.sub(" +", " ", run.stdout), re.S), run.stdout + run.stderr
    return len(steps)


def follow(page):
    """Runs a page's console sessions. Returns its blocks of Python."""
    assert replay("".join(blocks(page, "console"))) >= 8
    return blocks(page, "python")
