"""The winners file: one line of JSON for each tuned problem, so that version control can merge it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from kerngen import settings
from kerngen.encoding import wide_encoding_of
from kerngen.errors import StoredFileError
from kerngen.files import locked, write_whole
from kerngen.runtime.stored import newer_format
from kerngen.spec.document import builtin_folder, is_builtin
from kerngen.spec.flags import Value
from kerngen.spec.matrix import Matrix
from kerngen.spec.variant import Variant

FORMAT = 1
MAX_BYTES = 64 << 20

_MAX_NUMBER = 1e300
_CONFLICT_MARKS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")


@dataclass(frozen=True, eq=False)
class RankedVariant:
    tunables: Mapping[str, Value]
    microseconds: float
    source: str  # its hash


@dataclass(frozen=True, eq=False)
class WinnerRecord:
    family: str
    axes: Mapping[str, Value]
    sizes: Mapping[str, int | float]
    card: str
    ranking: tuple[RankedVariant, ...]  # the winner, and those that stand in where it cannot run
    capability: int
    compiler: str
    overrides: Mapping[str, Any]  # with which the matrix was loaded
    measured: str  # or when a variant was struck from it

    @cached_property
    def subject(self) -> str:
        """Of records with the same, the latest counts."""
        return json.dumps([self.family, self.card, self.overrides, self.axes, self.sizes], sort_keys=True)

    @property
    def line(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}) + "\n"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def default_file(matrix: Matrix) -> Path:
    return settings.builtin_winners() if matrix.is_builtin else matrix.path.with_suffix(".winners.jsonl")


def shipped_records(matrix: Matrix, family: str) -> list[WinnerRecord]:
    """Those of the built-in family that it is or extends. With rules or classes of its own it has none."""
    if (ancestor := matrix.builtin_ancestor(family)) is None:
        return []
    node = matrix.nodes[family]
    guides = [*node.get("prefers").elements(), *node.get("classes").entries().values()]
    if not all(is_builtin(each.place.matrix_file) for each in guides):
        return []
    records = []
    for file in sorted((builtin_folder() / "winners").glob("*.jsonl")):
        lines = [line for line in winners_text(file).split("\n") if f'"family": "{ancestor}"' in line]
        records += parse_winners("\n".join(lines), file)
    return records if family == ancestor else [replace(record, family=family) for record in records]


def read_winners(file: Path) -> list[WinnerRecord]:
    """A file that is not there has none."""
    return parse_winners(winners_text(file), file)


def parse_winners(text: str, place: object) -> list[WinnerRecord]:
    return [record for record, _ in _latest(_lines(text, place)) if record.ranking]


def store_winners(file: Path, records: Iterable[WinnerRecord]) -> None:
    """In place of earlier records of the same problems. Other lines stay as they are."""
    with locked(file):
        kept = {record.subject: (record, line) for record, line in _latest(_lines(winners_text(file), file))}
        for record in records:
            old, _ = kept.get(record.subject, (None, None))
            if old is None or replace(old, measured=record.measured).line != record.line:
                kept[record.subject] = record, record.line
        # In order, so that what two branches add seldom meets.
        lines = [line for _, line in sorted(kept.values(), key=_position)]
        write_whole({file: "".join(lines).encode()})


def strike_winners(file: Path, card: str, wrong: Iterable[Variant]) -> None:
    """Takes variants out of a card's records. An empty record stays, so that no merge brings them back."""
    wrong = list(wrong)
    with locked(file):
        lines, is_changed = [], False
        for record, line in sorted(_latest(_lines(winners_text(file), file)), key=_position):
            struck = [
                variant.tunables
                for variant in wrong
                if (variant.family, variant.axes) == (record.family, record.axes)
                and variant.specialised.items() <= record.sizes.items()
            ]
            kept = [each for each in record.ranking if each.tunables not in struck]
            if record.card == card and len(kept) < len(record.ranking):
                line, is_changed = replace(record, ranking=tuple(kept), measured=now()).line, True
            lines.append(line)
        if is_changed:
            write_whole({file: "".join(lines).encode()})


def _position(pair: tuple[WinnerRecord, str]) -> tuple[Any, ...]:
    record = pair[0]
    return record.family, record.card, repr(record.axes), list(record.sizes.values())


def winners_text(file: Path) -> str:
    if not os.path.exists(file):  # noqa: PTH110  # pathlib raises if a home folder is out of reach
        return ""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise StoredFileError(f"{file}: a winners file can have {MAX_BYTES >> 20} MiB at most.")
        if complaint := wide_encoding_of(file):
            raise StoredFileError(f"{file}: {complaint}")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StoredFileError(f"{file}: cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StoredFileError(f"{file}: a winners file is UTF-8 text, and this is not.") from None


def _lines(text: str, place: object) -> Iterator[tuple[WinnerRecord, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(_CONFLICT_MARKS):
            advice = "Delete the marks, and keep the lines of both sides."
            raise StoredFileError(f"{place}:{number}: a merge conflict is left here. {advice}")
        if line := line.strip():
            try:
                yield _record(json.loads(line), f"{place}:{number}"), f"{line}\n"
            except (ValueError, RecursionError):
                advice = "Mend or delete that line, or name another winners file."
                raise StoredFileError(f"{place}:{number}: this is not a winner's record. {advice}") from None


def _latest(lines: Iterable[tuple[WinnerRecord, str]]) -> Iterable[tuple[WinnerRecord, str]]:
    """The order of the lines, which a merge decides, has no say."""
    ordered = sorted(lines, key=lambda pair: (pair[0].measured, pair[1]))
    return {record.subject: (record, line) for record, line in ordered}.values()


def _record(data: Any, place: str) -> WinnerRecord:
    match data:
        case {"format": int(number)} if number > FORMAT:
            raise newer_format(place, number, FORMAT)
        case {
            "format": 1,
            "family": str(family),
            "axes": dict(axes),
            "sizes": dict(sizes),
            "card": str(card),
            "ranking": list(ranking),
            "capability": int(capability),
            "compiler": str(compiler),
            "overrides": dict(overrides),
            "measured": str(measured),
        } if (
            _all_are(axes, str | int | float)
            and _all_are(sizes, int | float)
            and all(abs(size) < _MAX_NUMBER for size in sizes.values())
        ):
            ranked = tuple(map(_ranked_variant, ranking))
            return WinnerRecord(family, axes, sizes, card, ranked, capability, compiler, overrides, measured)
    raise ValueError


def _ranked_variant(data: Any) -> RankedVariant:
    match data:
        case {"tunables": dict(tunables), "microseconds": int(time) | float(time), "source": str(source)} if (
            0 < time < _MAX_NUMBER and _all_are(tunables, str | int | float)
        ):
            return RankedVariant(tunables, time, source)
    raise ValueError


def _all_are(mapping: Mapping[str, Any], kind: Any) -> bool:
    return all(isinstance(value, kind) for value in mapping.values())
