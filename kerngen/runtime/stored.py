"""Change a file that users keep, so that neither a kill nor another writer can damage it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kerngen.errors import StoredFileError


def newer_format(place: object, number: int, known: int) -> StoredFileError:
    return StoredFileError(
        f"{place}: this is format {number}, but this kerngen reads up to {known}. Upgrade it."
    )


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Hold this from reading the file to replacing it. Readers need no lock."""
    from filelock import FileLock

    file = file.resolve()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_name(f".{file.name}.lock")):
            yield
    except OSError as error:
        raise StoredFileError(f"{file}: cannot write it: {error.strerror}. Name another file.") from None


def replace_contents(file: Path, data: bytes) -> None:
    """All at once, under the lock. A symbolic link and the file's permissions stay."""
    file = file.resolve()
    partial = file.with_name(f".{file.name}.tmp")
    try:
        with partial.open("wb") as output:
            output.write(data)
            output.flush()
            os.fsync(output.fileno())
        if file.exists():
            shutil.copymode(file, partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
