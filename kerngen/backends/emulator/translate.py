"""Turn preprocessed CUDA C++ into C++, in the user's files alone and without moving a line."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kerngen.backends.emulator.source import ENDING
from kerngen.compiler import outline
from kerngen.compiler.outline import ATTRIBUTE, declarations, erased, only_code
from kerngen.compiler.unit import Diagnostics
from kerngen.errors import NeedsGpuError

Edit = tuple[int, int, str]

_VERSION = hashlib.sha256(Path(__file__).read_bytes() + Path(outline.__file__).read_bytes()).hexdigest()
_MARKER = re.compile(r'^# (\d+) "(.*)"(.*)\n', re.M)
_OWN_HEADER = re.compile(r"/include/kerngen_\w+\.h$")
_EXTERN_SHARED = re.compile(r"(?<![^;{}])\s*+([^;{}]*?\b__shared__\b[^;{}]*?)\b(\w+)\s*(\[\s*\][^;]*);")
_ASSEMBLY = re.compile(r'\b(?:asm|__asm__|__asm)\b(?![\s\w]*\(\s*""\s*[:)])')
_QUALIFIER = re.compile(r"\b__(?:global|device|host|shared|constant|managed|noinline|grid_constant)__\b")


@dataclass(frozen=True)
class Translator:
    checked: bool
    inlined: bool  # every device function
    has_host_code: bool

    def __repr__(self) -> str:
        """For the cache's key."""
        return f"{_VERSION} {self.checked} {self.inlined} {self.has_host_code}"

    def __call__(self, text: str) -> str:
        code = self._users_code(text)
        edits: list[Edit] = []
        for each in declarations(code):
            if self.has_host_code and each.is_host_code:
                edits.append((each.start, each.end, erased(text, code, each.start, each.end)))
                continue
            edits += self._device_edits(text, code, each.start, each.opening, each.end)
            if self.checked and each.is_function and "__global__" in each.head:
                # Only the text can tell a thread that returns before a barrier from one that goes round it.
                edits.append((each.end - 1, each.end - 1, "emulator::reach_end(); "))

        pieces, position = [], 0
        for start, end, new in sorted(edits):
            pieces += [text[position:start], new]
            position = end
        return "".join([*pieces, text[position:]])

    def _device_edits(self, text: str, code: str, start: int, opening: int, end: int) -> Iterator[Edit]:
        if found := _ASSEMBLY.search(code, start, end):
            raise needs_gpu(f"{_position(text, found.start())}: error: inline assembly", "inline PTX")

        aliases = []
        for alias in _EXTERN_SHARED.finditer(code, start, end) if "__shared__" in code[start:end] else ():
            element = " ".join(
                _QUALIFIER.sub("", re.sub(r"\bextern\b", "", ATTRIBUTE.sub("", alias[1]))).split()
            )
            name, extents = alias[2], " ".join(ATTRIBUTE.sub("", alias[3]).split())
            new = f'extern __thread {element} {name}{extents} __asm__("shared_memory");'
            if alias.start() > opening:  # GCC ignores that label within a template
                new = f"auto& {name} = *reinterpret_cast<{element} (*){extents}>(::shared_memory);"
            aliases.append(span := range(alias.start(1), alias.end()))
            yield span.start, span.stop, new + erased(text, code, span.start, span.stop)

        words = {  # wide alignment keeps an overrun out of the next shared array
            "__shared__": "thread_local __attribute__((aligned(65536)))" if self.checked else "thread_local",
            "__device__": "__attribute__((always_inline))" if self.inlined else "",
        }
        for word in _QUALIFIER.finditer(code, start, end):
            if not any(word.start() in span for span in aliases):
                yield *word.span(), words.get(word[0], "")

    def _users_code(self, text: str) -> str:
        """The text with all else blanked: other files, line markers, pragmas and what is in literals."""
        is_users = {ENDING: False}
        markers, pieces = list(_MARKER.finditer(text)), []
        for marker, end in zip(markers, [*(each.start() for each in markers[1:]), len(text)], strict=True):
            name = marker[2]
            if name not in is_users:  # 3 marks a system header
                is_users[name] = "3" not in marker[3] and name[0] != "<" and not _OWN_HEADER.search(name)
            body = text[marker.end() : end]
            body = only_code(body) if is_users[name] else " " * len(body)
            pieces += [" " * len(marker[0]), body]
        return "".join(pieces).rjust(len(text))


def needs_gpu(log: str, what: str) -> Diagnostics:
    error = Diagnostics(log)
    error.kind, error.advice = NeedsGpuError, f"The emulator cannot run {what}. Use a GPU."
    return error


def _position(text: str, at: int) -> str:
    *_, marker = _MARKER.finditer(text, 0, at)
    return f"{marker[2]}:{int(marker[1]) + text.count(chr(10), marker.end(), at)}"
