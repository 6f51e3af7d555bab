"""Follow an existing file's `#include`s and `#if`s, as far as its text and the given macros decide them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kerngen.c_text import Include, includes, without_text
from kerngen.encoding import wide_encoding_of
from kerngen.errors import MatrixError
from kerngen.spec.document import Place
from kerngen.spec.existing.conditions import Macros, holds

MAX_SOURCE_BYTES = 4 << 20
MAX_LINES = 500_000

_LOGICAL_LINE = re.compile(r"(?:[^\n]*\\\n)*[^\n]*\n")
_DIRECTIVE = re.compile(r"\s*#\s*(\w+)(.*)", re.S)
_TEST = re.compile(r"\bdefined\s*\(?\s*(\w+)")
_WORD = re.compile(r"\w+")


class Line(NamedTuple):
    """One line, with those that continue it."""

    place: Place
    text: str
    code: str  # without comments or the contents of literals
    directive: str = ""
    rest: str = ""
    is_certain: bool = True  # to be compiled


class Usage(NamedTuple):
    """What a file and its headers do with names, in any branch."""

    read: set[str]
    tested: set[str]  # only for being defined, other than to give a default
    defined: set[str]
    defaults: set[str]  # defined right after asking whether they are, as include guards are
    is_complete: bool  # every header of the user's was found, and can be read


class Files:
    """Reads each file once."""

    def __init__(self) -> None:
        self._lines: dict[Path, list[Line]] = {}

    def lines(self, file: Path) -> list[Line]:
        if file not in self._lines:
            self._lines[file] = list(_read(file))
        return self._lines[file]

    def usage(self, files: Sequence[Path], folders: Sequence[Path]) -> Usage:
        read: set[str] = set()
        tested: set[str] = set()
        defined: set[str] = set()
        defaults: set[str] = set()
        is_complete, seen, pending = True, set(files), list(files)
        while pending:
            lines = [line for line in self.lines(pending.pop()) if line.code.strip()]
            for line, following in zip(lines, [*lines[1:], None], strict=False):
                names = _WORD.findall(_TEST.sub("", line.rest) if line.directive else line.code)
                tests = _TEST.findall(line.rest)
                if line.directive in ("ifdef", "ifndef"):
                    names, tests = [], names
                elif line.directive in ("define", "undef"):
                    defined.update(names[:1])
                    names = names[1:]
                elif line.directive == "include":
                    header = _header(line, folders)
                    is_complete &= bool(header) or line.rest.lstrip().startswith("<")
                    if header and wide_encoding_of(header):  # no mistake in a branch that is not taken
                        is_complete = False
                    elif header and header not in seen:
                        seen.add(header)
                        pending.append(header)
                    continue
                if following and following.directive in ("define", "error") and _is_absence(line):
                    given = _WORD.findall(following.rest)[:1] if following.directive == "define" else tests
                    defaults.update(set(tests) & set(given) & set(_WORD.findall(following.rest)[:1]))
                    tests = [name for name in tests if name not in given]
                read.update(names if line.directive != "error" else ())
                tested.update(set(tests) - set(names))
        return Usage(read, tested, defined, defaults, is_complete)

    def resolve(self, files: Sequence[Path], folders: Sequence[Path], macros: Macros) -> list[Line]:
        """The lines that may be compiled, with the user's headers in place. An undecided `#if` stays."""
        resolver = _Resolver(self, folders, dict(macros))
        for file in files:
            resolver.walk((file,), is_certain=True)
        return resolver.kept


@dataclass
class _Chain:
    """An `#if` and its other branches."""

    is_dead: bool  # lies in a branch that is not taken
    is_active: bool = False
    is_taken: bool = False
    is_open: bool = False  # undecided, from some branch on


class _Resolver:
    def __init__(self, files: Files, folders: Sequence[Path], macros: dict[str, str | None]) -> None:
        self._files, self._folders, self._macros = files, folders, macros
        self._once: set[Path] = set()
        self._headers: dict[Place, Path | None] = {}  # by each #include
        self._count = 0
        self.kept: list[Line] = []

    def walk(self, path: tuple[Path, ...], is_certain: bool) -> None:
        """`path` ends in the file, and starts with those that include it."""
        chains: list[_Chain] = []
        if path[-1] in self._once:
            return
        for line in self._files.lines(path[-1]):
            self._count += 1
            if self._count > MAX_LINES or len(path) > 50:
                raise line.place.error(
                    f"the #includes go over the limit of {MAX_LINES:,} lines, or 50 levels."
                )
            if line.directive in ("if", "ifdef", "ifndef"):
                chains.append(_Chain(is_dead=bool(chains) and not chains[-1].is_active))
                self._branch(line, chains[-1])
            elif line.directive in ("elif", "else") and chains:
                self._branch(line, chains[-1])
            elif line.directive == "endif" and chains:
                self.kept += [line] if chains.pop().is_open else []
            elif not chains or chains[-1].is_active:
                self._keep(line._replace(is_certain=is_certain and not any(c.is_open for c in chains)), path)

    def _branch(self, line: Line, chain: _Chain) -> None:
        if chain.is_open:
            self.kept.append(line)
        elif chain.is_dead or chain.is_taken:
            chain.is_active = False
        else:
            forms = {"ifdef": "defined {}", "ifndef": "!defined {}", "else": "1"}
            verdict = holds(forms.get(line.directive, "{}").format(line.rest.strip()), self._macros)
            chain.is_active, chain.is_taken, chain.is_open = (
                verdict is not False,
                bool(verdict),
                verdict is None,
            )
            if chain.is_open:
                self.kept.append(line._replace(text=re.sub(r"^(\s*#\s*)elif", r"\1if", line.text)))

    def _keep(self, line: Line, path: tuple[Path, ...]) -> None:
        if line.directive == "include" and line.place not in self._headers:
            self._headers[line.place] = _header(line, self._folders)
        header = self._headers[line.place] if line.directive == "include" else None
        if header and (line.is_certain or not wide_encoding_of(header)):
            if header not in path:
                self.walk((*path, header), line.is_certain)
            return
        if line.directive == "pragma" and line.rest.split() == ["once"]:
            self._once.add(path[-1])
            return
        if line.directive in ("define", "undef") and (
            macro := re.match(r"\s*(\w+)(\()?(.*)", line.rest, re.S)
        ):
            self._macros.pop(macro[1], None)
            if line.is_certain and not macro[2]:
                self._macros[macro[1]] = macro[3] or " " if line.directive == "define" else None
        self.kept.append(line)


def _read(file: Path) -> Iterator[Line]:
    if complaint := wide_encoding_of(file):
        raise Place(file, 1).error(complaint)
    try:
        if file.stat().st_size > MAX_SOURCE_BYTES:
            raise Place(file, 1).error(f"the file is over the limit of {MAX_SOURCE_BYTES >> 20} MiB.")
        # Compilers do not mind the encoding of a comment, so old files have all sorts.
        text = file.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n") + "\n"
    except OSError as error:
        raise MatrixError(f"{file}: cannot read it: {error.strerror}.") from None
    blanked, number = without_text(text), 1
    for match in _LOGICAL_LINE.finditer(text):
        code = blanked[match.start() : match.end()].replace("\\\n", " ")
        directive, rest = found.groups() if (found := _DIRECTIVE.match(code)) else ("", "")
        yield Line(Place(file, number), match[0], code, directive, rest)
        number += match[0].count("\n")


def _header(line: Line, folders: Sequence[Path]) -> Path | None:
    include = next(includes(line.text), Include("", False))
    search = [line.place.file.parent, *folders] if include.is_quoted else folders
    return next((file.resolve() for _, file in include.files(search)), None)


def _is_absence(line: Line) -> bool:
    return line.directive == "ifndef" or (line.directive == "if" and line.rest.strip().startswith("!"))
