"""The plain values of a YAML file, which remember their lines, and the reading of its text."""

import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kerngen.encoding import wide_encoding
from kerngen.errors import KerngenWarning, MatrixError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_CHARACTERS = 1000  # of an expression

THOUSANDS = re.compile(r"\b[1-9][0-9]{0,2},0[0-9]{2}\b")
DOTS = re.compile(r"(\.{2,}|\. \. \.|\u2026|\u22ef)")  # in a series of values

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_HEXADECIMAL = re.compile(r"[-+]?0x[0-9a-fA-F]{1,32}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Place:
    file: Path
    line: int
    outer: tuple[Path, ...] = ()  # the files that include this one, ending in the matrix file

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def matrix_file(self) -> Path:
        return self.outer[-1] if self.outer else self.file

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where a file that is named here is looked for, before the built-in templates."""
        return tuple(dict.fromkeys(file.parent for file in (self.file, *self.outer)))

    def find(self, name: str) -> Path:
        """The file that is named here. If there is none, where it was first looked for."""
        files = [folder / name for folder in (*self.folders, builtin_folder() / "templates")]
        return next(filter(Path.is_file, files), files[0])

    def error(self, message: str) -> MatrixError:
        return MatrixError(f"{self}: {message}")

    def warn(self, message: str) -> None:
        warnings.warn(f"{self}: {message}", KerngenWarning, stacklevel=1)


@dataclass(frozen=True)
class Node:
    """A scalar, a list of nodes or a dict of nodes. `size` and `height` count through aliases."""

    value: Any
    place: Place
    size: int = 1
    height: int = 0
    is_quoted: bool = False
    text_line: int = 0  # on which a scalar's text starts, or 0 if YAML folds its lines

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def get(self, key: str, default: Any = None) -> "Node":
        """The child under `key`, or `default` as if it were written here."""
        child: Node | None = self.value.get(key) if isinstance(self.value, dict) else None
        return child or Node(default, self.place)

    def entries(self) -> dict[str, "Node"]:
        return dict(self.value or {})

    def elements(self) -> list["Node"]:
        """The list's items. One value without brackets is a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value is None else [self]


def builtin_folder() -> Path:
    """Where the built-in `variants.yaml` and `templates/` are: in the package, or else in the checkout."""
    package = Path(__file__).parent.parent
    return package / "builtin" if (package / "builtin").is_dir() else package.parent


def builtin_matrix() -> Path:
    return builtin_folder() / "variants.yaml"


def read_text(file: Path) -> str:
    """A matrix file or template, as UTF-8 with or without a byte-order mark."""
    try:
        with file.open("rb") as stream:  # a pipe has no size to ask for
            content = stream.read(MAX_BYTES + 1)
        if complaint := wide_encoding(content):
            raise Place(file, 1).error(complaint)
        if len(content) > MAX_BYTES:
            raise Place(file, 1).error(f"the file is over the limit of {MAX_BYTES // 1024} KiB. Split it.")
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except OSError as error:
        raise MatrixError(f"{file}: cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Place(file, line).error("this is not UTF-8 text. Save the file as UTF-8.") from None


def read_scalar(text: str) -> Any:
    """Unlike YAML 1.1, reads 1e-5 as a number, 010 as ten, and 1:30 or a date as text."""
    if text in ("", "~", "null"):
        return None
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if _FLOAT.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def is_builtin(matrix_file: Path) -> bool:
    return matrix_file.resolve() == builtin_matrix().resolve()
