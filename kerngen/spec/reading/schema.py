"""Check a document's structure against `schema.json`, and word the first mistake."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema

from kerngen.errors import MatrixError, suggest
from kerngen.spec.diagnostics.marks import refuse_marks
from kerngen.spec.diagnostics.typography import odd_character
from kerngen.spec.document import Node, read_scalar


def schema_text() -> str:
    return Path(__file__).with_name("schema.json").read_text(encoding="utf-8")


@cache
def _validator(kind: str) -> jsonschema.Draft202012Validator:
    schema = json.loads(schema_text())
    if kind != "matrix":
        schema = {"$defs": schema["$defs"], **schema["$defs"][kind], "type": "object"}
    return jsonschema.Draft202012Validator(schema)


def validate(root: Node, kind: str) -> None:
    """As a whole "matrix", or as one "family" or "algorithm"."""
    refuse_marks(root)
    # A misspelt key also leaves a required one missing, and the misspelling is the better clue.
    errors = _validator(kind).iter_errors(root.plain())
    if error := min(errors, key=lambda error: error.validator == "required", default=None):
        raise _explain(root, error)


def _explain(root: Node, error: Any) -> MatrixError:
    node, subject = root, "the file"
    for step in error.absolute_path:
        node = node.value[step]
        subject = f"'{step}'" if isinstance(step, str) else f"an item of {subject}"

    if error.validator == "additionalProperties":
        known = error.schema["properties"]
        key = next(key for key in node.value if key not in known)
        advice = odd_character(key) or ("Put a space after the colon." if ":" in key else suggest(key, known))
        if key == "families" and node is root:
            advice = "An included file holds one family or algorithm. Or write 'extends: FILE:NAME'."
        if key == "epilogue" and "takes_epilogue" in known:
            advice = "It is a key of the family, and holds in every algorithm."
        return node.get(key).place.error(f"unknown key '{key}' in {subject}. {advice}")
    if error.validator == "required":
        missing = next(key for key in error.validator_value if key not in node.value)
        return node.place.error(f"{subject} needs the key '{missing}'.")
    if "propertyNames" in error.absolute_schema_path:
        node, subject = node.value[error.instance], repr(error.instance)
    return node.place.error(f"{subject} must be {error.schema['description']}. {_advice(error)}".rstrip())


def _advice(error: Any) -> str:
    given, wants_text = error.instance, error.validator == "type" and error.validator_value == "string"
    if isinstance(given, str):
        is_switch = error.validator_value == "boolean" and isinstance(read_scalar(given), bool)
        return "Remove the quotes." if is_switch else odd_character(given)
    if wants_text and isinstance(given, int | float):
        return "Quote it: YAML reads numbers, and true, false, yes, no, on and off, as values."
    return ""
