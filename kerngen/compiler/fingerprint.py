"""The cache key: a hash of everything that shapes a binary."""

import hashlib
import json
import re
from pathlib import Path

from kerngen import settings
from kerngen.compiler.unit import Unit

_COMMENT_OR_STRING = re.compile(rb'("(?:\\.|[^"\\\n])*")|/\*.*?\*/|//[^\n]*', re.S)
_INCLUDE = re.compile(rb'#[ \t]*include\w*[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)?|__has_include')
_OPTION_WITH_FILE = re.compile(r"(^|[=,\s])(-I|-i|--(pre-|system-)?include|--options-file|-optf|@)")


def fingerprint(unit: Unit, identity: str) -> str | None:
    """The key, or None if the unit reads files that cannot be named without running the preprocessor."""
    variables = settings.compiler_variables()
    headers = _headers(unit.source.encode(), [*unit.include_dirs, *settings.ambient_include_dirs()])
    if headers is None or any(map(_OPTION_WITH_FILE.search, [*unit.options, *variables])):
        return None
    return hashlib.sha256(
        json.dumps([identity, variables, unit.options, unit.source, headers]).encode()
    ).hexdigest()


def _headers(source: bytes, folders: list[Path]) -> list[tuple[str, int, str]] | None:
    """The name, search position and content hash of each file that an `#include` could mean.

    Conditionals are ignored, which can only add files. The compiler's own headers go with its version.
    """
    found = []
    seen: set[Path] = set()
    pending: list[tuple[bytes, list[Path]]] = [(source, [])]
    while pending:
        text, beside = pending.pop()
        code = _COMMENT_OR_STRING.sub(lambda match: match[1] or b" ", re.sub(rb"\\\r?\n", b"", text))
        for match in _INCLUDE.finditer(code):
            if not (name := (match[1] or match[2] or b"").decode(errors="surrogateescape")):
                return None
            for position, folder in enumerate([*beside, *folders]):
                if (file := folder / name).is_file():
                    try:
                        content = file.read_bytes()
                    except OSError:
                        return None
                    found.append((name, position, hashlib.sha256(content).hexdigest()))
                    if (identity := file.parent.resolve() / file.name) not in seen:
                        seen.add(identity)
                        pending.append((content, [file.parent]))
    return found
