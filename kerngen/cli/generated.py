"""The folder that `generate` writes to. Its index has checksums, by which edits are told from old output."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

from kerngen.errors import ArgumentError
from kerngen.files import locked, require_writable, write_whole
from kerngen.spec.rendering.declarations import GENERATED_MARK
from kerngen.spec.variant import Variant

INDEX = "index.json"

_MAX_NAME = 240  # of a file system's 255 bytes, which leaves room for suffixes

Record = dict[str, Any]


def file_name(variant: Variant) -> str:
    """A name that is too long for a file is cut, and ends in a hash of the whole."""
    if len(name := variant.name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 17]}_{_checksum(name.encode())}"
    return f"{name}.cu"


def check_folder(folder: Path, variants: Sequence[Variant]) -> None:
    """Raises if writing these would go over an edit, or over a file that is not kerngen's."""
    require_writable(folder / INDEX, *(folder / file_name(variant) for variant in variants))
    _unknown_sources(folder, variants, _read_index(folder))


def write_folder(folder: Path, records: Mapping[Variant, Record]) -> tuple[list[Record], list[Path]]:
    """Returns the records with their checksums, and the copies kept of files that may have been edited."""
    new = {variant.name: _with_checksums(record, variant.source) for variant, record in records.items()}
    with locked(index := folder / INDEX):
        earlier = _read_index(folder)
        doubtful = _unknown_sources(folder, list(records), earlier)
        if not all(_is_unedited(earlier[name], new[name]) for name in earlier.keys() & new.keys()):
            doubtful.append(index)

        copies = {_free_name(file): file.read_bytes() for file in doubtful}
        sources = {folder / file_name(variant): variant.source.encode() for variant in records}
        listing = json.dumps(list((earlier | new).values()), indent=1) + "\n"
        write_whole({**copies, **sources, index: listing.encode()}, durable=bool(copies))
    return list(new.values()), list(copies)


def _read_index(folder: Path) -> dict[str, Record]:
    """By name, the records whose sources are still in the folder."""
    if not (data := _contents(folder / INDEX)):
        return {}
    try:
        records = json.loads(data)
        if isinstance(records, list) and all({"family", "kernels"} <= each.keys() for each in records):
            return {each["name"]: each for each in records if (folder / each["file"]).exists()}
    except (ValueError, RecursionError, AttributeError, TypeError, KeyError):
        pass
    raise _in_the_way(folder / INDEX)


def _unknown_sources(folder: Path, variants: Sequence[Variant], index: Mapping[str, Record]) -> list[Path]:
    """Those that would change, and have no checksum to tell whether they were edited."""
    unknown, edited = list[Path](), list[Path]()
    for variant in variants:
        if not (data := _contents(file := folder / file_name(variant))):
            continue
        if GENERATED_MARK.encode() not in data:
            raise _in_the_way(file)
        found, recorded = _checksum(data), index.get(variant.name, {}).get("file_checksum")
        if found != recorded and found != _checksum(variant.source.encode()):
            (edited if recorded else unknown).append(file)
    if edited:
        others = f" So were {len(edited) - 1:,} more." if edited[1:] else ""
        advice = "Make the change in the template, or move the file away, and run this again."
        raise ArgumentError(f"{edited[0]} was edited, so nothing was written.{others} {advice}")
    return unknown


def _with_checksums(record: Record, source: str) -> Record:
    return {**record, "file_checksum": _checksum(source.encode()), "checksum": _record_checksum(record)}


def _is_unedited(old: Record, new: Record) -> bool:
    return _record_checksum(old) in (old.get("checksum"), new["checksum"])


def _record_checksum(record: Record) -> str:
    fields = {key: value for key, value in record.items() if key not in ("checksum", "file_checksum")}
    return _checksum(json.dumps(fields, sort_keys=True).encode())


def _checksum(data: bytes) -> str:
    """Version control may change the line ends."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _contents(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def _free_name(file: Path) -> Path:
    names = (file.with_name(f"{file.name}.{number}.bak") for number in count(1))
    return next(name for name in names if not lexists(name))


def _in_the_way(file: Path) -> ArgumentError:
    return ArgumentError(f"{file} was not written by kerngen. Move it, or choose another folder.")
