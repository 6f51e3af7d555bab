"""Results that are kept in the cache folder as they come, so that a later run can go on from them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kerngen import settings
from kerngen.cache_folder import CacheFolder
from kerngen.workers.reads import Read, Reads


class Recalled(NamedTuple):
    entry: list[Any]
    is_current: bool  # nothing that it is known to rest on has changed
    is_certain: bool  # and it rests on nothing else


class Journal:
    """A line of JSON for each entry, and one for each set of reads that entries rest on."""

    def __init__(self, identity: object, suffix: str) -> None:
        self._cache = CacheFolder(settings.cache_dir())
        self._file = self._cache.file(hashlib.sha256(repr(identity).encode()).hexdigest(), suffix)
        self._stored: set[str] = set()

    def read(self) -> Iterator[Recalled]:
        validity: dict[str, tuple[bool, bool]] = {}
        with suppress(OSError), self._file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # cut short by a kill
                    match json.loads(line):
                        case {"reads": digest, "rows": rows, "is_complete": is_complete}:
                            reads = Reads({Read(what, name): state for what, name, state in rows})
                            is_current = reads.are_unchanged()
                            validity[digest] = is_current, is_current and is_complete
                            self._stored.add(digest)
                        case [digest, list(entry)]:
                            yield Recalled(entry, *validity.get(digest, (False, False)))

    def add(self, entries: Iterable[Sequence[object]], reads: Reads) -> None:
        lines: list[object] = [[reads.digest, entry] for entry in entries]
        if reads.digest not in self._stored:
            lines.insert(0, {"reads": reads.digest, "rows": reads.rows, "is_complete": reads.is_complete})
        with self._cache.tolerant():
            self._cache.create()
            with self._file.open("ab", buffering=0) as file:  # one write, which no other process can split
                file.write("".join(f"\n{json.dumps(line)}" for line in lines).encode())
            self._stored.add(reads.digest)

    def discard(self) -> None:
        self._stored.clear()
        with suppress(OSError):
            self._file.unlink()
