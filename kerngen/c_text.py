"""What can be read of C++ without compiling it: its comments, its literals and its `#include`s."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# Compile it with re.S. A quote after a digit separates thousands.
COMMENT_OR_LITERAL = (
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\d)'(?:\\.|[^'\\\n])+'"""
)

_COMMENT_OR_LITERAL = re.compile(COMMENT_OR_LITERAL, re.S)
_INCLUDE = re.compile(r'#[ \t]*include\w*[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)?|__has_include')


class Include(NamedTuple):
    name: str  # empty if only the preprocessor can tell
    is_quoted: bool

    def files(self, folders: Sequence[Path]) -> Iterator[tuple[int, Path]]:
        """Each file that it could mean, in order, with the position of its folder."""
        files = (folder / self.name for folder in folders)
        return ((position, file) for position, file in enumerate(files) if self.name and file.is_file())


def without_text(source: str) -> str:
    """With comments and literals blanked, character for character."""
    return _COMMENT_OR_LITERAL.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), source)


def without_comments(source: str) -> str:
    """With a space in place of each."""
    return _COMMENT_OR_LITERAL.sub(lambda match: " " if match[0][0] == "/" else match[0], source)


def includes(source: str) -> Iterator[Include]:
    """Those in every branch, and none in a comment."""
    joined = re.sub(r"\\\r?\n", "", source)
    if "include" not in joined:
        return iter(())
    code = without_comments(joined)
    return (Include(match[1] or match[2] or "", bool(match[1])) for match in _INCLUDE.finditer(code))
