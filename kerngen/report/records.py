"""Read stored results: a sweep's outcomes, and timings."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from kerngen.checking.verdict import HARMLESS, SOUND
from kerngen.errors import StoredFileError
from kerngen.report.paths import shorten_command, shorten_source, shorten_text
from kerngen.report.schema import SOURCES, is_timing, validate
from kerngen.spec.dtypes import DTYPES
from kerngen.spec.flags import spell

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

ALGORITHM = "algorithm"

# No clock resolves less, and a ratio to such a time could overflow.
_LEAST_SECONDS = 1e-12


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one variant on one device."""

    name: str
    family: str
    device: str
    params: Mapping[str, str]  # as they are spelt, since Python takes true for 1
    status: str
    detail: str
    sizes: Mapping[str, int]
    blame: str  # if it is bad
    command: str | None

    @property
    def is_bad(self) -> bool:
        return self.status not in (*HARMLESS, "unchecked")


@dataclass(frozen=True, slots=True)
class Timing(Outcome):
    """An outcome on one problem. Its seconds are 0 unless it was timed and is not known to be wrong."""

    axes: Mapping[str, str]
    seconds: float
    bytes_per_second: float | None
    flops_per_second: float | None
    registers: int | None
    occupancy: float | None
    spill_bytes: int | None
    source: str | None


@dataclass(frozen=True)
class StoredResults:
    files: Sequence[str]  # without their folders, since a page gets passed on
    swept: Sequence[Outcome]
    timings: Sequence[Timing]


def read(paths: Sequence[Path]) -> StoredResults:
    """Of records for one variant and device, and if they are timings for one problem, the last counts."""
    swept: dict[Hashable, Outcome] = {}
    timings: dict[tuple[Hashable, Hashable], Timing] = {}
    for record in (record for path in paths for record in load(path)):
        variant = record["family"], record["name"], record["device"]
        if is_timing(record):
            timing = _timing(record)
            timings[variant, frozenset(timing.sizes.items())] = timing
        else:
            command = record["command"] and shorten_command(record["command"])
            swept[variant] = Outcome(**_common(record), blame=record["blame"] or "kernel", command=command)
    if not swept and not timings:
        raise StoredFileError(f"There are no records in {', '.join(map(str, paths))}. {SOURCES}")
    checked = [_after_sweep(timing, swept.get(variant)) for (variant, _), timing in timings.items()]
    return StoredResults([path.name for path in paths], list(swept.values()), checked)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In the order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _after_sweep(timing: Timing, swept: Outcome | None) -> Timing:
    """A variant that its sweep found wrong wins nothing."""
    if timing.seconds and swept and swept.is_bad and swept.blame == "kernel":
        return replace(timing, seconds=0, status=swept.status, detail=swept.detail)
    return timing


def load(path: Path) -> Any:
    """One file's records, checked against the format."""
    try:
        records = json.loads(path.read_bytes(), parse_constant=_refuse)
    except OSError as error:
        raise StoredFileError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise StoredFileError(f"{path} is damaged, or is not JSON: {error}. {SOURCES}") from None
    validate(path, records)
    return records


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _common(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in ("name", "family", "device", "status")} | {
        "detail": shorten_text(record["detail"]),
        "params": _spelt(record["params"]),
        "sizes": {name: int(size) for name, size in (record["sizes"] or {}).items()},
    }


def _timing(record: dict[str, Any]) -> Timing:
    counts = record["status"] in (*SOUND, "unchecked") and (record["seconds"] or 0) >= _LEAST_SECONDS
    copied = "bytes_per_second", "flops_per_second", "registers", "occupancy", "spill_bytes"
    figures: dict[str, Any] = {key: record.get(key) for key in copied}
    dtypes = {name: value for name, value in record["params"].items() if value in DTYPES}
    return Timing(
        **_common(record),
        **figures,
        blame="kernel",
        command=None,
        source=(source := record.get("source")) and shorten_source(source),
        axes=_spelt(record.get("axes", dtypes)),
        seconds=record["seconds"] if counts else 0,
    )


def _spelt(flags: Mapping[str, object]) -> dict[str, str]:
    return {name: spell(value) for name, value in flags.items()}
