"""What can be made again, one checksummed file each. Damage is a miss. The longest unused make room."""

import hashlib
import marshal
import math
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.errors import KerngenError, KerngenWarning, StoredFileError
from kerngen.files import PARTIAL, write_whole

# Other programs name files by hashes too, and the folder may be shared with them.
_OWN_FILE = re.compile(rf"kerngen-[0-9a-f]{{64}}\.(bin|lock|parsed|sweep|tune)|{PARTIAL.pattern}")
_warned: dict[Path, object] = {}

# Looking at every file is costly, so a process does it at its first write, then after each such share.
_SLACK = 1 / 32
_unchecked_bytes: dict[Path, float] = {}


def parsed_once(inputs: Sequence[object], makers: Sequence[Path], parse: Callable[[], Any]) -> Any:
    """What `parse` gives, which only the inputs and the text of the `makers` may decide.

    It must be a value that `marshal` takes. A folder that cannot be used is left for a compile to report.
    """
    facts = sys.implementation.cache_tag, [_digest(file) for file in makers], inputs
    key, folder = hashlib.sha256(ascii(facts).encode()).hexdigest(), CacheFolder(settings.cache_dir())
    if payload := folder.load(key, ".parsed"):
        return marshal.loads(payload)
    value = parse()
    with suppress(OSError, KerngenError):
        folder.store(key, ".parsed", marshal.dumps(value))
    return value


class CacheFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self) -> None:
        """For its owner alone, since the code in it is run."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def file(self, key: str, suffix: str) -> Path:
        return self.folder / f"kerngen-{key}{suffix}"

    def load(self, key: str, suffix: str) -> bytes | None:
        try:
            data = self.file(key, suffix).read_bytes()
        except OSError:
            return None
        checksum, payload = data[:32], data[32:]
        if checksum != _checksum(key, payload):
            return None
        with suppress(OSError):  # a cache that others own can still be read
            os.utime(self.file(key, suffix))
        return payload

    def store(self, key: str, suffix: str, payload: bytes) -> None:
        self.create()
        write_whole({self.file(key, suffix): _checksum(key, payload) + payload}, durable=False)
        limit = settings.cache_limit()
        _unchecked_bytes[self.folder] = _unchecked_bytes.get(self.folder, math.inf) + len(payload)
        if _unchecked_bytes[self.folder] > _SLACK * limit:
            _unchecked_bytes[self.folder] = 0
            self._trim(limit - int(_SLACK * limit))

    @contextmanager
    def locked(self, key: str) -> Iterator[None]:
        """The lock only saves work, and the system releases it when its holder dies."""
        from filelock import FileLock

        with ExitStack() as held:
            with self.tolerant():
                self.create()
                held.enter_context(FileLock(self.file(key, ".lock")).acquire(poll_interval=0.01))
            yield

    def binaries(self) -> list[Path]:
        return [Path(entry) for entry in self._own_entries() if entry.name.endswith(".bin")]

    def clear(self) -> None:
        """Removes the cache's own files, and nothing else that is in its folder."""
        for entry in self._own_entries():
            Path(entry).unlink(missing_ok=True)

    def _trim(self, room: int) -> None:
        """Removes files, the least recently used first, until the others fit."""
        entries = []
        for entry in self._own_entries():
            if not entry.name.endswith((".lock", ".tune")):  # a ledger keeps wrong variants from winning
                with suppress(FileNotFoundError):  # another process is at it too
                    entries.append((entry.stat(), entry.name))
        for status, name in sorted(entries, key=lambda entry: entry[0].st_mtime_ns, reverse=True):
            room -= status.st_size
            is_being_written = name.endswith(".tmp") and status.st_mtime > time.time() - 60
            if room < 0 and not is_being_written:
                (file := self.folder / name).unlink(missing_ok=True)
                file.with_suffix(".lock").unlink(missing_ok=True)

    def _own_entries(self) -> list[os.DirEntry[str]]:
        """A `Path` for each would take longer than all the rest."""
        try:
            with os.scandir(self.folder) as entries:
                return [entry for entry in entries if _OWN_FILE.fullmatch(entry.name)]
        except OSError:
            return []

    @contextmanager
    def tolerant(self) -> Iterator[None]:
        """Turns a failure to use the folder into one warning."""
        try:
            yield
        except (OSError, StoredFileError) as error:
            if _warned.setdefault(self.folder, token := object()) is token:
                cause = getattr(error.__cause__ or error, "strerror", None) or error
                problem = f"The cache folder {self.folder} cannot be used ({cause})"
                advice = "so each process compiles its kernels again. Set KERNGEN_CACHE_DIR to another."
                warnings.warn(f"{problem}, {advice}", KerngenWarning, stacklevel=1)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


@cache
def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
