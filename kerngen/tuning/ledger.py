"""Finished checks and measurements, kept in the cache folder as they come, so that none is made twice."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache

from kerngen import settings
from kerngen.compiler.cache import Cache
from kerngen.compiler.fingerprint import included
from kerngen.runtime.loader import source_hash
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.sweep.measurement import Measurement
from kerngen.sweep.messages import Kind
from kerngen.sweep.parcel import check_files

SWEEP = "sweep"  # in place of a workload's key, for the check on the sweep's problems


class Ledger:
    """For one matrix file on one kind of worker. A line counts only while its variant is unchanged."""

    def __init__(self, matrix: Matrix, kind: Kind, fresh: bool) -> None:
        self._matrix, self._cache = matrix, Cache(settings.cache_dir())
        identity = repr([str(matrix.path.resolve()), kind, settings.compiler_variables()])
        self._file = self._cache.folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.tune"
        self._stamp, self._check_hash = lru_cache(None)(self._find_stamp), lru_cache(None)(_check_hash)
        self._lines: dict[str, dict[str, tuple[str, Measurement]]] = {}
        with suppress(OSError), self._file.open("rb") as lines:
            for line in () if fresh else lines:
                with suppress(ValueError, TypeError):  # cut short by a kill
                    key, name, stamp, found = json.loads(line)
                    self._lines.setdefault(key, {})[name] = stamp, Measurement(**found)

    def passes(self, key: str) -> dict[Variant, Measurement]:
        """Failures are tried again, since whatever caused them may have been mended."""
        names = [name for name in self._lines.get(key, ()) if name in self._matrix]
        variants = (self._matrix.keep(self._matrix[name]) for name in names)
        return {variant: found for variant in variants if (found := self.passed(key, variant))}

    def passed(self, key: str, variant: Variant) -> Measurement | None:
        stamp, found = self._lines.get(key, {}).get(variant.name, (None, None))
        return (
            found if found and found.status == "passed" and stamp and stamp == self._stamp(variant) else None
        )

    def note(self, variant: Variant) -> None:
        """Call this before the variant runs, so that an edit made meanwhile counts as a change."""
        self._stamp(variant)

    def add(self, key: str, results: Mapping[Variant, Measurement]) -> None:
        rows = (
            [key, variant.name, self._stamp(variant), asdict(found)] for variant, found in results.items()
        )
        text = "".join(f"\n{json.dumps(row)}" for row in rows)
        with self._cache.tolerant():
            self._cache.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._file.open("ab", buffering=0) as file:  # one write, which no other process can split
                file.write(text.encode())

    def _find_stamp(self, variant: Variant) -> str | None:
        source = source_hash(variant)
        if not source or included(variant.source, variant.include_dirs) is None:
            return None
        return f"{source} {self._check_hash(variant)}"


def _check_hash(variant: Variant) -> str:
    """Of all that decides whether a variant counts as right."""
    algorithm, check = variant.algorithm, variant.algorithm.check
    functions = [check.reference, check.inputs, *(problem.inputs for problem in check.problems)]
    expressions = [check.terms, check.tolerance, *algorithm.accepts.values()]
    expressions += [each for problem in check.problems for each in (problem.when, *problem.scalars.values())]
    texts = [each and each.value for each in functions], [each and each.text for each in expressions]
    files = b"".join(file.read_bytes() for file in sorted(check_files(variant)))
    return hashlib.sha256(repr(texts).encode() + files).hexdigest()[:16]
