"""An existing file after the preprocessor: the user's own text in full, and system headers by name only."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kerngen.c_text import includes
from kerngen.compiler.fingerprint import headers_of
from kerngen.compiler.pruning.libraries import if_there, taken_for_granted
from kerngen.compiler.pruning.preprocessors import Preprocessor
from kerngen.compiler.unit import FILE_NAME, SOURCE_NAME, Diagnostics, Unit

_MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)\n', re.M)
_INCLUDE = re.compile(r'^#include\w* ([<"](.*)[>"]).*', re.M)
_NOT_FOUND = re.compile(r"fatal error: (?:(.*): No such file or directory|'(.*)' file not found)")
_PROBED = re.compile(r'__has_include\s*\(\s*[<"](.*?)[>"]')

# A blank takes the place of each header that is not found. Blanks lie this deep, for names with ../ in them.
_DEPTH = 8
_MOST_RUNS = 50


@dataclass
class SystemInclude:
    """An `#include` in the user's text, of a header that is not theirs."""

    start: int
    end: int
    name: str
    nested: list[str] = field(default_factory=list)  # all that it includes in turn
    is_missing: bool = False  # or one of those is


class Segment(NamedTuple):
    start: int
    end: int
    file: str
    line: int


@dataclass
class Expansion:
    text: str  # with `#line`, `#define`, `#pragma` and those `#include`s
    segments: list[Segment]
    includes: list[SystemInclude]
    missing: list[str]
    system_text: str
    log: str
    source: str  # of the main file, as it was

    def place(self, position: int) -> tuple[str, int]:
        segment = next(each for each in self.segments if position < each.end)
        return segment.file, segment.line + self.text.count("\n", segment.start, position)

    def spans(self, file: str, line: int) -> list[tuple[int, int]]:
        """Where that line is in the text, each time that it was included."""
        earlier = [each for each in self.segments if each.file == file and each.line <= line]
        found = []
        for segment in earlier:
            lines = self.text[segment.start : segment.end].split("\n")[:-1]
            if (count := line - segment.line) < len(lines):
                start = segment.start + sum(map(len, lines[:count])) + count
                found.append((start, start + len(lines[count])))

        # The preprocessor leaves out a run of empty lines.
        nearest = max(earlier, key=lambda each: (each.line, each.start), default=None)
        return found or ([(nearest.end, nearest.end)] if nearest else [])


def expand(unit: Unit, preprocessor: Preprocessor) -> Expansion:
    """Goes on past a header that is not found, and past any error but a fatal one."""
    texts = [unit.source, *(header.file.read_text("utf-8", "replace") for header in headers_of(unit)[0])]
    names = {each.name for text in texts for each in includes(text)}
    names -= {name for text in texts for name in _PROBED.findall(text)}

    # A missing library would have brought these, whose macros an #if may read.
    granted = taken_for_granted({word for text in texts for word in re.findall(r"\b[A-Z]\w+", text)})

    with tempfile.TemporaryDirectory(prefix="kerngen-") as temporary:
        folder = Path(temporary)
        blanks, given = folder / "blanks", folder / "given"
        deepest = blanks.joinpath(*"_" * _DEPTH)
        deepest.mkdir(parents=True)
        given.mkdir()
        (folder / FILE_NAME).write_text(unit.text, encoding="utf-8")
        for name, text in preprocessor.headers.items():
            (given / name).write_text(text, encoding="utf-8")
        command = [*preprocessor.command, "-dD", "-dI", "-w", f"-isystem{given}", f"-idirafter{deepest}"]

        for _ in range(_MOST_RUNS):
            for name in names:
                _write_blank(deepest / name, blanks, "" if name in granted else if_there(granted))
            run = subprocess.run([*command, FILE_NAME], cwd=folder, capture_output=True, check=False)
            output, log = run.stdout.decode(errors="replace"), run.stderr.decode(errors="replace")
            found = _NOT_FOUND.search(log)
            if not found or (name := found[1] or found[2]) in names:
                break
            names = {name}  # which a macro or a system header names

    if "fatal error" in log or (run.returncode and not output):
        raise Diagnostics(log.strip())
    own = [*preprocessor.system_folders, *map(Path, re.findall(r'^# 1 "(.*)/cuda_runtime.h"', output, re.M))]
    prefixes = tuple(f"{each}/" for each in own)
    source = unit.source.rpartition(f'#line 1 "{SOURCE_NAME}"\n')[2]
    return _read(
        output,
        Expansion("", [], [], [], "", log, source),
        lambda file: file.startswith(prefixes),
        f"{blanks}/",
    )


def _write_blank(file: Path, within: Path, text: str) -> None:
    try:
        if file.resolve().is_relative_to(within.resolve()):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
    except (OSError, ValueError):  # no file can have that name, as the preprocessor will say if it matters
        pass


def _read(output: str, expansion: Expansion, is_cudas: Callable[[str], bool], blanks: str) -> Expansion:
    own: list[str] = []
    system: list[str] = []
    size, depth, last_name = 0, 0, ""  # the depth is that within system headers
    system_names: set[str] = set()
    current = SystemInclude(0, 0, "")  # at first, what the compiler includes unasked
    candidates: list[SystemInclude] = []

    for line, file, flags, text in _pieces(output):
        if "1" in flags and (depth or "3" in flags or is_cudas(file) or not candidates):
            current = candidates[-1] if candidates and not depth else current
            depth += 1
            system_names.add(last_name)
            if file.startswith(blanks):
                current.is_missing = True
                expansion.missing += [last_name] * (last_name not in expansion.missing)
        elif "2" in flags and depth:
            depth -= 1
        elif "1" in flags:
            candidates[-1].name = ""  # the user's own

        named = list(_INCLUDE.finditer(text))
        last_name = named[-1][2] if named else last_name
        if depth or file.startswith("<"):
            system.append(text)
            current.nested += [each[2] for each in named]
        elif text:
            marker = f'#line {max(line, 1)} "{file}"\n'
            start, size = size + len(marker), size + len(marker) + len(text)
            own += [marker, text]
            expansion.segments.append(Segment(start, size, file, line))
            candidates += [SystemInclude(start + each.start(), start + each.end(), each[2]) for each in named]

    # A header that has been included already is not entered again, so only its name tells whose it is.
    nested: dict[str, list[str]] = {}
    for each in candidates:
        each.name = each.name if each.name in system_names else ""
        each.is_missing |= each.name in expansion.missing
        each.nested = nested.setdefault(each.name, each.nested)
    expansion.includes, expansion.text, expansion.system_text = candidates, "".join(own), "".join(system)
    return expansion


def _pieces(output: str) -> Iterator[tuple[int, str, str, str]]:
    """Each line marker's line, file and flags, with the text up to the next."""
    parts = _MARKER.split(output)
    return zip(map(int, parts[1::4]), parts[2::4], parts[3::4], parts[4::4], strict=True)
