"""The passes of an unfinished sweep, kept in the cache folder so that the same sweep can go on from them."""

import hashlib
import json
from contextlib import suppress

from kerngen import settings
from kerngen.compiler.cache import Cache


class Journal:
    """A line for each pass. Failures are left out, since whatever caused them may have been mended."""

    def __init__(self, identity: object) -> None:
        self._cache = Cache(settings.cache_dir())
        self._file = self._cache.folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.sweep"

    def read(self) -> dict[tuple[str, str | None], int]:
        """The number of problems, by name and stamp."""
        passes: dict[tuple[str, str | None], int] = {}
        with suppress(OSError), self._file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # cut short by a kill
                    name, stamp, problems = json.loads(line)
                    passes[name, stamp] = problems
        return passes

    def add(self, name: str, stamp: str, problems: int) -> None:
        with self._cache.tolerant(), self._file.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([name, stamp, problems]))

    def discard(self) -> None:
        with suppress(OSError):
            self._file.unlink()
