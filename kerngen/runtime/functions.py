"""Load and call the Python functions that a matrix file names."""

import importlib
import inspect
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kerngen.encoding import wide_encoding_of
from kerngen.errors import suggest
from kerngen.spec.document import Node, Place

Function = Callable[..., Any]

_import_lock = threading.RLock()
_running: list[Node] = []


def is_function_running() -> bool:
    """Whether one is being loaded or called, on any thread."""
    return bool(_running)


def file_of(node: Node) -> Path | None:
    """The file that holds a function, if it is named as one."""
    home = node.value.rpartition(":")[0]
    return node.place.find(home) if home.endswith(".py") else None


@contextmanager
def as_guest(node: Node) -> Iterator[None]:
    """In the caller's own process: afterwards a file's neighbours neither are imported nor hide anything."""
    if (file := file_of(node)) is None:
        yield
        return
    with _import_lock:
        path, modules = sys.path.copy(), set(sys.modules)
        sys.path.insert(0, str(file.parent))
        try:
            yield
        finally:
            sys.path[:] = path
            for name in sys.modules.keys() - modules:
                home, top = Path(getattr(sys.modules[name], "__file__", None) or ""), name.partition(".")[0]
                is_neighbour = home == file.with_name(f"{top}.py") or home.is_relative_to(file.with_name(top))
                if is_neighbour and top not in modules:
                    del sys.modules[name]


class Functions:
    """Each file is run once. What goes wrong is raised as `error`, at the line that names the function."""

    def __init__(self, error: type[Exception]) -> None:
        self._files: dict[Path, dict[str, Any]] = {}
        self._homes: dict[tuple[str, Place], dict[str, Any]] = {}  # so that each is looked for once
        self._error = error

    def load(self, node: Node) -> Function:
        """A file may import its neighbours."""
        home, _, name = node.value.rpartition(":")
        if (names := self._homes.get((home, node.place))) is None:
            with self.blamed(node, "cannot be loaded"):
                names = self._run(file) if (file := file_of(node)) else vars(_import(node, home))
            self._homes[home, node.place] = names
        if not callable(function := names.get(name)):
            functions = [key for key, value in names.items() if inspect.isfunction(value)]
            raise self._error(f"{node.place}: {home} has no function '{name}'. {suggest(name, functions)}")
        return function  # type: ignore[no-any-return]

    def taken(self, node: Node, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """One without `**` gets only the names that it takes."""
        function = self.load(node)
        with self.blamed(node, f"cannot take its arguments by name from {', '.join(given)}"):
            signature = inspect.signature(function)
            if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
                given = {name: value for name, value in given.items() if name in signature.parameters}
            signature.bind(**given)
        return given

    @contextmanager
    def blamed(self, node: Node, complaint: str) -> Iterator[None]:
        _running.append(node)
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)[2:]  # past the `with` statement
                if frame.filename not in (__file__, inspect.__file__)
                and not frame.filename.startswith("<frozen")
            ]
            ends = frames if len(frames) <= 3 else [*frames[:2], frames[-1]]
            trace = "".join([*traceback.format_list(ends), *traceback.format_exception_only(error)])
            raise self._error(f"{node.place}: {node.value} {complaint}:\n{trace.rstrip()}") from None
        finally:
            _running.pop()

    def _run(self, file: Path) -> dict[str, Any]:
        if file not in self._files:
            if complaint := wide_encoding_of(file):
                raise UnicodeError(f"{file}: {complaint}")
            sys.path.insert(0, str(file.parent))  # as for a script
            self._files[file] = runpy.run_path(str(file))
        return self._files[file]


def _import(node: Node, module: str) -> Any:
    if (folder := str(node.place.file.parent)) not in sys.path and not module.startswith("kerngen."):
        sys.path.append(folder)
    return importlib.import_module(module)
