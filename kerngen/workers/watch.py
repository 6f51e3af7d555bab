"""In a worker: note all that a family's Python reads, through Python's audit events.

What compiled code or another process reads raises no event. Using either makes the notes incomplete.
"""

import inspect
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from kerngen.runtime.functions import is_function_running
from kerngen.settings import WORKER_VARIABLES
from kerngen.workers.reads import CHANGED, Read, Reads, What

# Their compiled code opens no file of the user's, except for SciPy's reader of Matrix Market files.
_LIBRARIES = tuple(
    f"{Path(spec.origin).parent}/"
    for spec in map(find_spec, ("numpy", "scipy", "kerngen"))
    if spec and spec.origin
)
_STANDARD = tuple(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "platstdlib"))
_READING_MODULES = ("scipy.io._fast_matrix_market._fmm_core", "multiprocessing.popen_")
_BLINDING_EVENTS = {
    *("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"),
    *("socket.connect", "sqlite3.connect", "ctypes.dlopen"),
}
_EVENTS = {"open", "import", "os.listdir", "os.scandir", *_BLINDING_EVENTS}


class Watch:
    """It lasts as long as the process, as does whatever a function has read and kept."""

    def __init__(self, own_folder: Path, started: int) -> None:
        self._own_folder, self._started = f"{own_folder}/", started
        self._states: dict[Read, str] = {}
        self._module_files: set[str] = set()
        self._is_complete = True
        self._thread = threading.local()

        sys.addaudithook(self._on_event)
        # These raise no event.
        for name in "stat", "lstat", "access", "readlink":
            self._wrap(os, name, lambda path, *_, **__: self._note_path("status", path))
        self._wrap(os, "getcwd", lambda: self._note(Read("directory", "")))
        self._wrap(type(os.environ), "__getitem__", lambda _, name: self._note_variable(name))

    @property
    def reads(self) -> Reads:
        return Reads(dict(self._states), self._is_complete)

    def note_earlier(self, what: What, files: Iterable[object], are_all: bool = True) -> None:
        """Files that were read at some time. One that was saved since the process began may differ now."""
        self._is_complete &= are_all
        for read in {Read(what, str(file)) for file in files} - self._states.keys():
            with suppress(OSError):
                is_older = os.stat(read.name).st_ctime_ns < self._started  # noqa: PTH116  # quicker
                self._states[read] = read.state() if is_older else CHANGED

    def note_libraries(self) -> None:
        new = module_files() - self._module_files
        self._module_files |= new
        self.note_earlier("library", (file for file in new if Read("contents", file) not in self._states))

    def _wrap(self, owner: Any, name: str, note: Callable[..., None]) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def noting(*arguments: Any, **keywords: Any) -> Any:
            if is_function_running():
                self._observe(lambda _: note(*arguments, **keywords))
            return original(*arguments, **keywords)

        setattr(owner, name, noting)
        lists = os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids
        for able in lists:
            if original in able:
                able.add(noting)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and is_function_running():
            self._observe(lambda caller: self._note_event(event, arguments, caller))

    def _observe(self, note: Callable[[str], None]) -> None:
        """Calls it with the file of the code that reads, unless that is a library's import or a note."""
        if getattr(self._thread, "is_noting", False):
            return
        self._thread.is_noting = True
        try:
            frame = inspect.currentframe()
            while frame and frame.f_code.co_filename == __file__:
                frame = frame.f_back
            if not _is_library_loading(frame):
                note(frame.f_code.co_filename if frame else "")
        except (OSError, TypeError, ValueError):  # bad arguments, which the call itself will report
            self._is_complete = False
        finally:
            self._thread.is_noting = False

    def _note_event(self, event: str, arguments: tuple[Any, ...], caller: str) -> None:
        is_importer = caller.startswith("<frozen importlib")
        if event in _BLINDING_EVENTS:
            self._is_complete = False
        elif event == "import":
            name, compiled = arguments[:2]
            if name.startswith(_READING_MODULES) or (compiled and not _is_library(compiled)):
                self._is_complete = False
            elif Path(caller).is_absolute():  # a neighbour that appears later would be imported in its place
                self._note_path("status", Path(caller).with_name(f"{name.partition('.')[0]}.py"))
        elif event == "open":
            path, _, flags = arguments
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                is_bytecode = is_importer and "__pycache__" in str(path)
                self._note_path("contents", source_from_cache(path) if is_bytecode else path)
        elif not is_importer:
            self._note_path("listing", arguments[0] or ".")

    def _note_path(self, what: What, path: Any) -> None:
        if isinstance(path, int):  # a descriptor, whose opening was noted
            return
        if not (file := Path(os.fsdecode(path))).is_absolute():
            self._note(Read("directory", ""))
        name = str(file.absolute())
        if not (name.startswith(self._own_folder) or name == os.devnull or _is_library(name)):
            self._note(read := Read(what, name))
            if what == "contents" and self._states[read] == "special":  # such as a pipe
                self._is_complete = False

    def _note_variable(self, name: str | bytes) -> None:
        if (name := os.fsdecode(name)) not in WORKER_VARIABLES:
            self._note(Read("variable", name))

    def _note(self, read: Read) -> None:
        if self._states.setdefault(read, state := read.state()) != state:
            self._states[read] = CHANGED


def module_files() -> set[str]:
    """Of all that this process has imported."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return {file for file in files if isinstance(file, str)}


def _is_library(file: str) -> bool:
    is_installed = "/site-packages/" in file or "/dist-packages/" in file
    return file.startswith(_LIBRARIES) or (file.startswith(_STANDARD) and not is_installed)


def _is_library_loading(frame: FrameType | None) -> bool:
    """What a library looks at while it is imported has no bearing on a reference."""
    while frame:
        is_import = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        if is_import and _is_library(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False
