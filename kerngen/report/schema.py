"""Check a file's records against format 1, and word the first mistake."""

from pathlib import Path
from typing import Any, get_args

from jsonschema import Draft202012Validator

from kerngen.checking.verdict import RESULTS_FORMAT, SOUND, Blame, Status
from kerngen.errors import StoredFileError

STATUSES: tuple[str, ...] = (*SOUND, "unchecked", *(each for each in get_args(Status) if each not in SOUND))
SOURCES = "Give files from `kerngen sweep -o`, `kerngen tune -o` or `kerngen run --json`."


def _field(description: str, *types: str, **keywords: Any) -> Draft202012Validator:
    return Draft202012Validator({"description": description, "type": list(types), **keywords})


_TEXT = _field("text", "string")
_TEXT_OR_NULL = _field("text or null", "string", "null")
_FLAGS = _field(
    "an object of flags and their values",
    "object",
    additionalProperties={"type": ["boolean", "number", "string"]},
)
# The upper bounds are far from any measurement, and keep out what would overflow in a product.
_FIGURE = _field("a number from 0 to 1e30, or null", "number", "null", minimum=0, maximum=1e30)
_COUNT = _field("a whole number from 0 to 1e30, or null", "integer", "null", minimum=0, maximum=1e30)

_COMMON = {
    "name": _TEXT,
    "family": _TEXT,
    "params": _FLAGS,
    "status": _field(f"one of {', '.join(STATUSES)}", "string", enum=list(STATUSES)),
    "detail": _TEXT,
    "sizes": _field(
        "an object of whole numbers, or null", "object", "null", additionalProperties={"type": "integer"}
    ),
    "device": _TEXT,
}
_SWEEP = _COMMON | {
    "problems": _field("a whole number", "integer", minimum=0),
    "blame": _field(f"{', '.join(get_args(Blame))} or null", "string", "null", enum=[*get_args(Blame), None]),
    "command": _TEXT_OR_NULL,
    "seconds": _FIGURE,
    "resumed": _field("true or false", "boolean"),
}
_OPTIONAL = {
    "axes": _FLAGS,
    "occupancy": _field("a number from 0 to 1, or null", "number", "null", minimum=0, maximum=1),
    "spill_bytes": _COUNT,
    "source": _TEXT_OR_NULL,
}
_TIMING = {
    **_COMMON,
    **dict.fromkeys(["seconds", "bytes_per_second", "flops_per_second"], _FIGURE),
    "registers": _COUNT,
    **_OPTIONAL,
}


def is_timing(record: dict[str, Any]) -> bool:
    return "bytes_per_second" in record


def validate(path: Path, records: Any) -> None:
    """Keys that this version does not know are allowed."""
    if not isinstance(records, list):
        raise StoredFileError(f"{path} is not a list of results. {SOURCES}")
    valid: set[tuple[str, str]] = set()
    for number, record in enumerate(records, 1):
        if mistake := _mistake(record, valid):
            raise StoredFileError(f"{path}: record {number} {mistake}")


def _mistake(record: Any, valid: set[tuple[str, str]]) -> str | None:
    """jsonschema is slow and most values repeat, so `valid` collects those that it has passed."""
    version = record.get("format") if isinstance(record, dict) else None
    if type(version) is int and version > RESULTS_FORMAT:
        return f"has format {version}, and this kerngen reads format {RESULTS_FORMAT}. Upgrade kerngen."
    if version is None or not (is_timing(record) or "problems" in record):
        return f"is neither a sweep's result nor a timing. {SOURCES}"
    if type(version) is not int or version != RESULTS_FORMAT:
        return f"has {version!r:.60} for 'format', which must be {RESULTS_FORMAT}."

    for key, validator in (_TIMING if is_timing(record) else _SWEEP).items():
        if key not in record:
            if key not in _OPTIONAL:
                return f"lacks the key '{key}'."
        elif (entry := (key, repr(record[key]))) not in valid:
            if not validator.is_valid(record[key]):
                schema: Any = validator.schema
                return f"has {entry[1]:.60} for '{key}', which must be {schema['description']}."
            valid.add(entry)
    return None
