"""What a verdict rests on besides its kernel, and whether all that is still as it was."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

What = Literal[
    "contents",  # of a file that a family's Python, or a family that its plan calls, depends on
    "source",  # the contents of a matrix file, template or existing file, which a worker reads only once
    "library",  # a file of Python itself, NumPy, SciPy or kerngen
    "status",  # whether a path exists, its size, and where it leads
    "listing",  # of a folder
    "variable",  # of the environment
    "directory",  # the working one
]

CHANGED = "changed"  # while it was in use, so no state will match

# A larger file goes by its time of change, since a reference may map it and read very little.
_MAX_HASHED_BYTES = 64 << 20


class Read(NamedTuple):
    what: What
    name: str

    def state(self) -> str:
        """As it is now."""
        if self.what == "variable":
            return _digest(os.getenv(self.name))  # it may be a secret
        try:
            if self.what == "directory":
                return str(Path.cwd())
            if self.what == "listing":
                return _digest(sorted(entry.name for entry in Path(self.name).iterdir()))
            status = os.stat(self.name)  # noqa: PTH116  # quicker, and there are a thousand libraries
            if self.what == "status":  # a link may be followed by name, as when a path is resolved
                size = status.st_size if stat.S_ISREG(status.st_mode) else None
                link = Path(self.name).readlink() if Path(self.name).is_symlink() else None
                return f"{stat.S_IFMT(status.st_mode)} {size} {link}"
            if not stat.S_ISREG(status.st_mode):
                return "folder" if stat.S_ISDIR(status.st_mode) else "special"
            # Unlike the time of modification, no program can set that of a change back.
            version = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
            is_hashed = self.what != "library" and status.st_size <= _MAX_HASHED_BYTES
            return _file_digest(self.name, version) if is_hashed else version
        except (OSError, ValueError):
            return "unreadable"


@dataclass(frozen=True)
class Reads:
    states: Mapping[Read, str] = field(default_factory=dict)
    is_complete: bool = True  # or something was read in a way that cannot be followed

    @classmethod
    def now(cls, what: What, files: Iterable[Path]) -> "Reads":
        return cls({read: read.state() for read in (Read(what, str(file)) for file in files)})

    def __or__(self, other: "Reads") -> "Reads":
        return Reads({**self.states, **other.states}, self.is_complete and other.is_complete)

    def without(self, *kinds: What) -> "Reads":
        return replace(self, states={read: at for read, at in self.states.items() if read.what not in kinds})

    def are_unchanged(self) -> bool:
        return all(read.state() == state for read, state in self.states.items())

    @cached_property
    def rows(self) -> list[tuple[str, str, str]]:
        return sorted((*read, state) for read, state in self.states.items())

    @cached_property
    def digest(self) -> str:
        return _digest([self.rows, self.is_complete])


UNKNOWN = Reads(is_complete=False)


@cache
def _file_digest(name: str, _version: str) -> str:
    with Path(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
