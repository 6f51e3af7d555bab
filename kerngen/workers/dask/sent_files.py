"""The user's files that some variants need, to be sent to another machine."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kerngen.checking.siblings import siblings_of
from kerngen.compiler.fingerprint import included
from kerngen.errors import ArgumentError, MatrixError
from kerngen.spec.document import builtin_matrix
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant
from kerngen.workers.code_files import own_files, python_files

MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class SentFiles:
    """Files keep their whole paths below a new root, so that relative names between them still hold."""

    matrix: Path | None  # None for the built-in one
    files: Mapping[Path, bytes]

    def unpack(self, root: Path) -> Path:
        """Returns the matrix file."""
        for path, data in self.files.items():
            (file := root / path.relative_to(path.anchor)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        return root / self.matrix.relative_to(self.matrix.anchor) if self.matrix else builtin_matrix()


def files_to_send(matrix: Matrix, variants: Iterable[Variant], extras: Iterable[Path]) -> SentFiles:
    """Only what is known to be read, since a matrix file's folder may hold much that is private."""
    variants = set(variants)
    variants.update(*(siblings_of(matrix, each) for each in variants if not each.algorithm.check.reference))
    needed = {*matrix.files, matrix.path}
    folders = {file.parent for file in needed}
    for variant in variants:
        with suppress(MatrixError):  # a worker will report it
            needed.add(variant.file)
            own = [each for each in variant.include_dirs if not folders.isdisjoint([each, *each.parents])]
            needed.update(header.file for header in included(variant.source, own)[0])
    for algorithm in {variant.algorithm for variant in variants}:
        needed |= python_files(algorithm)
    needed |= matrix.renderer.templates_read
    for extra in extras:
        if not extra.exists():
            raise ArgumentError(f"There is no {extra} to send.")
        needed.update(filter(Path.is_file, [extra, *_visible_below(extra)]))

    def placed(path: Path) -> Path:
        """`..` leaves the folder that a link leads to, while a link below that folder keeps its name."""
        path, folder = path.absolute(), matrix.path.parent
        below = folder.resolve() / path.relative_to(folder) if path.is_relative_to(folder) else path
        return Path(os.path.normpath(below))

    paths = [path for path in needed if path.resolve() not in own_files()]
    if (size := sum(path.stat().st_size for path in paths)) > MAX_BYTES:
        raise ArgumentError(f"The files to send take {size >> 20} MiB, over the limit of {MAX_BYTES >> 20}.")
    files = {placed(path): path.read_bytes() for path in sorted(paths)}
    return SentFiles(None if matrix.is_builtin else placed(matrix.path), files)


def _visible_below(folder: Path) -> Iterator[Path]:
    """Hidden files and folders, such as .env and .git, tend to hold secrets."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if not name.startswith("."))
