"""Finished checks and measurements, kept in the cache folder as they come, so that none is made twice."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import NamedTuple

from kerngen import settings
from kerngen.compiler.fingerprint import fingerprint
from kerngen.runtime.binaries.compilation import unit_of
from kerngen.runtime.binaries.source_hash import source_hash
from kerngen.spec.family import Algorithm
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.sweep.journal import Journal
from kerngen.timing.measurement import Measurement
from kerngen.workers.code_files import python_files
from kerngen.workers.messages import Kind
from kerngen.workers.reads import Reads

SWEEP = "sweep"  # in place of both keys of a timed problem, for the check on the sweep's problems

_BARRED = "It cannot win until it is changed or passes there. kerngen cache --clear forgets this."


class Finding(NamedTuple):
    variant: Variant
    measurement: Measurement
    is_wrong: bool  # the kernel is shown to be


class _Line(NamedTuple):
    variant_hash: str
    measurement: Measurement
    is_wrong: bool
    is_current: bool = True  # as the journal has them
    is_certain: bool = True


class Ledger:
    """For one matrix file on one kind of worker. A line counts only while its variant is unchanged.

    A pass also needs all that its check has read to be unchanged.
    """

    def __init__(self, matrix: Matrix, kind: Kind, fresh: bool) -> None:
        """A fresh one forgets what passed, but not what was wrong."""
        self._matrix = matrix
        self._journal = Journal([str(matrix.path.resolve()), kind, settings.compiler_variables()], ".tune")
        self._hashes: dict[Variant, str] = {}
        self._opaque: set[Variant] = set()  # they read files that cannot be named, so may change unseen
        self._check_hashes: dict[Algorithm, str] = {}
        self._passes: dict[str, dict[str, _Line]] = {}  # by key, then by name
        self._faults: dict[str, dict[str, _Line]] = {}  # by name, then by key with data
        for (key, key_with_data, name, variant_hash, found, is_wrong), *validity in self._journal.read():
            self._enter(
                key, key_with_data, name, _Line(variant_hash, Measurement(**found), is_wrong, *validity)
            )
        if fresh:
            self._passes.clear()

    def passes(self, key: str) -> dict[Variant, Measurement]:
        """In the order in which they came. Failures are tried again, since their cause may be mended."""
        names = [name for name in self._passes.get(key, ()) if name in self._matrix]
        variants = (self._matrix.keep(self._matrix[name]) for name in names)
        return {variant: found for variant in variants if (found := self.passed(key, variant))}

    def passed(self, key: str, variant: Variant) -> Measurement | None:
        line = self._passes.get(key, {}).get(variant.name)
        is_current = line and line.variant_hash == self.hash_of(variant) and variant not in self._opaque
        return line.measurement if line and is_current and line.is_current else None

    def is_certain(self, key: str, variant: Variant) -> bool:
        """Whether it passed, by a check that read nothing which could have changed unseen."""
        return bool(self.passed(key, variant)) and self._passes[key][variant.name].is_certain

    def faults(self, variant: Variant) -> dict[str, Measurement]:
        """Where it was wrong when it last ran there, by `key_with_data`."""
        lines = self._faults.get(variant.name, {}).items()
        return {
            key_with_data: replace(line.measurement, detail=f"{line.measurement.detail}\n{_BARRED}")
            for key_with_data, line in lines
            if line.variant_hash == self.hash_of(variant)
        }

    def hash_of(self, variant: Variant) -> str:
        """Of its source and its check. Ask before it runs, so that an edit meanwhile counts as a change."""
        if variant not in self._hashes:
            algorithm, source = variant.algorithm, source_hash(variant)
            if algorithm not in self._check_hashes:
                self._check_hashes[algorithm] = _check_hash(algorithm)
            if not (source and fingerprint(unit_of(variant), "")):
                self._opaque.add(variant)
            self._hashes[variant] = f"{source} {self._check_hashes[algorithm]}"
        return self._hashes[variant]

    def add(self, key: str, key_with_data: str, findings: Iterable[Finding], reads: Reads) -> None:
        entries = []
        for variant, found, is_wrong in findings:
            self._enter(
                key, key_with_data, variant.name, line := _Line(self.hash_of(variant), found, is_wrong)
            )
            entries.append([key, key_with_data, variant.name, line.variant_hash, asdict(found), is_wrong])
        # The variant's hash covers the sources, and a new release of a library should cost no measurement.
        self._journal.add(entries, reads.without("source", "library"))

    def _enter(self, key: str, key_with_data: str, name: str, line: _Line) -> None:
        if key == SWEEP and line.measurement.status != "passed" and not line.is_wrong:
            return  # an earlier pass counts again once all is as it was
        self._passes.setdefault(key, {}).pop(name, None)
        if line.measurement.status == "passed":
            self._passes[key][name] = line
            self._faults.get(name, {}).pop(key_with_data, None)
        elif line.is_wrong:
            self._faults.setdefault(name, {})[key_with_data] = line


def _check_hash(algorithm: Algorithm) -> str:
    """Of all that is known to decide whether a variant counts as right."""
    check = algorithm.check
    expressions = [check.terms, check.tolerance, *algorithm.accepts.values()]
    expressions += [each for problem in check.problems for each in (problem.when, *problem.scalars.values())]
    texts = [each and each.value for each in check.functions], [each and each.text for each in expressions]
    files = b"".join(file.read_bytes() for file in sorted(python_files(algorithm)))
    kinds = sorted(check.allowed), sorted(check.excluded)
    return hashlib.sha256(repr([texts, check.edges, kinds]).encode() + files).hexdigest()[:16]
