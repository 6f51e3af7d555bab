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
    import fcntl

    file = file.resolve()
    lock = file.with_name(f".{file.name}.lock")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with lock.open("ab") as handle:
                fcntl.flock(handle, fcntl.LOCK_EX)
                # Each holder removes it, so that none is left to be committed. A waiter then starts over.
                if _is_still_at(handle.fileno(), lock):
                    try:
                        yield
                    finally:
                        lock.unlink()
                    return
    except OSError as error:
        raise StoredFileError(f"{file} is left as it was: {error}") from None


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


def _is_still_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
