"""The files of the code that a worker runs: a family's own Python, and kerngen itself."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from kerngen.runtime.functions import file_of
from kerngen.spec.document import Node, builtin_folder, builtin_matrix
from kerngen.spec.family import Algorithm

_PACKAGE = Path(__file__).parents[1]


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
