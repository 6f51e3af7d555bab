"""What binutils can tell of a checked library: its shared arrays, and the lines behind an address."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from kerngen.backends.emulator.program import HEADERS, library_file
from kerngen.backends.protocol import SourceLine
from kerngen.compiler.host import STAND_INS
from kerngen.compiler.unit import SOURCE_NAME
from kerngen.errors import BackendError

_THREAD_LOCAL = re.compile(r"^ *\d+: ([0-9a-f]+) +(\w+) TLS +\w+ +\w+ +\d+ (.+)$", re.M)
_LOCATION = re.compile(r"^(.+):([1-9]\d*)(?: \(discriminator \d+\))?$", re.M)


class ThreadLocal(NamedTuple):
    offset: int
    size: int


def thread_locals(code: bytes) -> list[tuple[str, ThreadLocal]]:
    """Each with its name, which starts with its function's if it is declared in one."""
    table = _run(code, "readelf", "--syms", "--wide", "--demangle")
    return [
        (name, ThreadLocal(int(offset, 16), int(size, 0)))
        for offset, size, name in dict.fromkeys(_THREAD_LOCAL.findall(table))
    ]


def lines_behind(code: bytes, return_address: int) -> list[SourceLine]:
    """The line of the call that returns there, and then each line that it was inlined into."""
    found = _LOCATION.findall(_run(code, "addr2line", "--inlines", hex(return_address - 1), "--exe"))
    return [
        (SOURCE_NAME if Path(file).name == SOURCE_NAME else file, int(line))
        for file, line in found
        if not (Path(file).match(f"{HEADERS.name}/kerngen_*.h") or Path(file).parent.name == STAND_INS)
    ]


def _run(code: bytes, *command: str) -> str:
    with library_file(code) as file:
        try:
            return subprocess.run(
                [*command, file], capture_output=True, text=True, errors="replace", check=True
            ).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            advice = "Install binutils, or sweep with --no-sanitize."
            raise BackendError(f"The emulator's checks need {command[0]}: {error}. {advice}") from None
