"""Read a Matrix Market file through SciPy, which on its own takes 1,5 for 1 and 1.5D+02 for 1.5."""

import bz2
import gzip
import inspect
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from kerngen import ArgumentError
from kerngen.encoding import wide_encoding

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_COMMENT = re.compile(rb"%.*")
_FORTRAN = bytes.maketrans(b"d", b"e")

# SciPy has this parameter from 1.15 on, and from 1.18 on warns if it is left out.
_AS_ARRAY = {"spmatrix": False} if "spmatrix" in inspect.signature(scipy.io.mmread).parameters else {}

# A line's form is its text with every digit as 0. A file has few, so each is matched only once.
_FORM = bytes.maketrans(b"123456789\t", b"000000000 ")
_WHOLE, _REAL = rb"[+-]?0+", rb"[+-]?((0+\.?0*|\.0+)(e[+-]?0+)?|nan|inf|infinity)"


def read_market(file: Path) -> Any:
    opener = _OPENERS.get(file.suffix.lower(), open)
    try:
        with opener(file, "rt", encoding="utf-8-sig", errors="replace") as text:
            if complaint := wide_encoding(text.buffer.peek(4)):
                raise ValueError(complaint)
            banner = next((line for line in text if line.strip()), "")
            return _parsed(banner.strip().lower().encode(), text.read().encode().lower())
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise ArgumentError(f"{file} cannot be read as a Matrix Market file: {error}") from None


def _parsed(banner: bytes, body: bytes) -> Any:
    banner = banner.replace(b"%matrixmarket", b"%MatrixMarket") + b"\n"
    body = _COMMENT.sub(b"", body).translate(_FORTRAN) + b"\n"
    m, n, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(banner + body))
    if symmetry != "general" and m != n:
        raise ValueError(f"it is {symmetry}, but has {m} rows and {n} columns.")
    if layout == "array" and symmetry != "general":
        entries = m * (m - 1 if symmetry == "skew-symmetric" else m + 1) // 2
    if (found := _count_entries(body, layout, field)) != entries:
        raise ValueError(f"it has {found:,} entries, but its sizes say {entries:,}.")
    if m * n == entries == 0:  # SciPy would divide by zero
        return np.zeros((m, n), complex if field == "complex" else float)

    body = body.translate(None, b"+")
    if layout == "coordinate" and symmetry != "general":
        listed = scipy.io.mmread(
            io.BytesIO(banner.replace(symmetry.encode(), b"general") + body), **_AS_ARRAY
        )
        if (listed.row < listed.col).any() and (listed.row > listed.col).any():
            raise ValueError(f"it is {symmetry}, but lists entries in both triangles. Call it general.")
    return scipy.io.mmread(io.BytesIO(banner + body), **_AS_ARRAY)


def _count_entries(body: bytes, layout: str, field: str) -> int:
    """Checks that each line after the sizes is just one entry."""
    values = {"pattern": [], "real": [_REAL], "double": [_REAL], "complex": [_REAL] * 2}.get(field, [_WHOLE])
    indices = [_WHOLE] * 2 if layout == "coordinate" else []
    entry, lines = re.compile(b" +".join(indices + values)), io.BytesIO(body.translate(_FORM))
    next(line for line in lines if line.strip())
    start, forms = lines.tell(), Counter(lines)
    for form in forms:
        if form.strip() and not entry.fullmatch(form.strip()):
            at = lines.getvalue().index(b"\n" + form, start - 1) + 1
            number, text = body.count(b"\n", 0, at) + 2, body[at : at + min(len(form), 80)].strip()
            due = f"{len(indices)} indices and {len(values)} {field} number(s)"
            raise ValueError(f"Line {number}: {text.decode(errors='replace')!r} is not {due}.")
    return sum(count for form, count in forms.items() if form.strip())
