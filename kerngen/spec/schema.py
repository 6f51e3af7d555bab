"""Check a document's structure against `schema.json`, and word the first mistake."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema

from kerngen.errors import MatrixError, suggest
from kerngen.spec.document import Node


def schema_text() -> str:
    return Path(__file__).with_name("schema.json").read_text(encoding="utf-8")


@cache
def _validator() -> jsonschema.Draft202012Validator:
    return jsonschema.Draft202012Validator(json.loads(schema_text()))


def validate(root: Node) -> None:
    # A misspelt key also leaves a required one missing, and the misspelling is the better clue.
    errors = sorted(_validator().iter_errors(root.plain()), key=lambda error: error.validator == "required")
    if errors:
        raise _explain(root, errors[0])


def _explain(root: Node, error: Any) -> MatrixError:
    node, subject = root, "the file"
    for step in error.absolute_path:
        node = node.value[step]
        subject = f"'{step}'" if isinstance(step, str) else f"an item of {subject}"

    if error.validator == "additionalProperties":
        known = error.schema["properties"]
        key = next(key for key in node.value if key not in known)
        return node.get(key).place.error(f"unknown key '{key}' in {subject}. {suggest(key, known)}")
    if error.validator == "required":
        missing = next(key for key in error.validator_value if key not in node.value)
        return node.place.error(f"{subject} needs the key '{missing}'.")
    if "propertyNames" in error.absolute_schema_path:
        node, subject = node.value[error.instance], repr(error.instance)
    return node.place.error(f"{subject} must be {error.schema['description']}.")
