"""The user's files that some variants need, to be sent to another machine."""

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kerngen.checking.siblings import siblings_of
from kerngen.compiler.fingerprint import included
from kerngen.errors import ArgumentError, MatrixError
from kerngen.runtime.functions import file_of
from kerngen.spec.document import Node, builtin_folder, builtin_matrix
from kerngen.spec.family import Algorithm
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant

MAX_BYTES = 64 << 20

_PACKAGE = Path(__file__).parents[2]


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


def python_files(algorithm: Algorithm) -> set[Path]:
    """The Python beside the matrix file that its plan and check name, and all there that this imports."""
    found: set[Path] = set()
    for node in filter(None, [algorithm.plan, *algorithm.check.functions]):
        folder, pending = _home(node)
        while pending:
            if (file := pending.pop()) not in found and file.is_file():
                found.add(file)
                pending += [] if file.resolve() in own_files() else _imported(file, folder)
    return found


@cache
def installation() -> str:
    """A hash of kerngen's own files, which two machines must share to run the same kernels."""
    return hashlib.sha256(
        b"".join(sorted(hashlib.sha256(f.read_bytes()).digest() for f in own_files()))
    ).hexdigest()


def _visible_below(folder: Path) -> Iterator[Path]:
    """Hidden files and folders, such as .env and .git, tend to hold secrets."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


@cache
def own_files() -> set[Path]:
    files = [*_PACKAGE.rglob("*"), *(builtin_folder() / "templates").rglob("*"), builtin_matrix()]
    return {file.resolve() for file in files if file.suffix in (".py", ".h", ".cu", ".j2", ".yaml")}


def _home(node: Node) -> tuple[Path, list[Path]]:
    """The folder from which a function's imports start, and the files that may hold it."""
    if file := file_of(node):
        return file.parent, [file]
    folder = node.place.file.parent
    return folder, list(_module_files(folder, node.value.rpartition(":")[0]))


def _imported(file: Path, folder: Path) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError, IndexError):  # a worker will report it
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                start = file.absolute().parents[level - 1] if level else folder
                for alias in node.names:
                    yield from _module_files(start, ".".join(filter(None, [module, alias.name])))


def _module_files(folder: Path, name: str) -> Iterator[Path]:
    for part in name.split("."):
        yield folder / f"{part}.py"
        yield (folder := folder / part) / "__init__.py"
