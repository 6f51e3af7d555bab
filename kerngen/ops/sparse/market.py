"""Read a Matrix Market file through SciPy, which on its own takes 1,5 for 1 and 1.5D+02 for 1.5."""

import bz2
import gzip
import io
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from kerngen.errors import ArgumentError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_COMMENT = re.compile(rb"%.*")
_FORTRAN = bytes.maketrans(b"dD", b"ee")
_WHOLE, _REAL = b"0123456789- \t\n", b"0123456789- \t\n.eEinfatyINFATY"


def read_market(file: Path) -> Any:
    try:
        with _OPENERS.get(file.suffix.lower(), open)(
            file, "rt", encoding="utf-8-sig", errors="replace"
        ) as text:
            return scipy.io.mmread(io.BytesIO(_checked(text.read().lstrip().encode())))
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise ArgumentError(f"{file} cannot be read as a Matrix Market file: {error}") from None


def _checked(text: bytes) -> bytes:
    """In the spelling that SciPy reads right. It drops whatever follows the numbers that it expects."""
    banner, _, body = text.partition(b"\n")
    banner = banner.lower().replace(b"%matrixmarket", b"%MatrixMarket") + b"\n"
    body = _COMMENT.sub(b"", body).translate(_FORTRAN, b"+") + b"\n"
    m, n, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(banner + body))

    allowed = _REAL if field in ("real", "double", "complex") else _WHOLE
    if stray := body.translate(None, allowed)[:1]:
        line = body.count(b"\n", 0, body.index(stray)) + 2
        raise ValueError(
            f"Line {line}: {stray.decode('latin-1')!r} has no place in a file of the type '{field}'."
        )

    each = {"pattern": 0, "complex": 2}.get(field, 1)
    if symmetry != "general" and m != n:
        raise ValueError(f"it is {symmetry}, but has {m} rows and {n} columns.")
    if layout == "array" and symmetry != "general":
        entries = m * (m - 1 if symmetry == "skew-symmetric" else m + 1) // 2
    expected = 2 + entries * each if layout == "array" else 3 + entries * (each + 2)
    is_text = np.frombuffer(body, np.uint8) > ord(" ")
    if (found := np.count_nonzero(is_text[:-1] > is_text[1:])) != expected:
        raise ValueError(
            f"it has {found:,} numbers, but {entries:,} {field} entries and the sizes make {expected:,}."
        )
    return banner + body
