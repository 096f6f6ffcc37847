"""Reading a node's output, and holding it to its contract."""

import json
import re
from typing import Any

from agentsam.contracts.documents import OutputContract
from agentsam.contracts.feedback import Finding, Location

PLACEHOLDER = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n\s*```", re.DOTALL)

CLAIMS_SCHEMA: dict[str, Any] = {
    "type": "object",
    "required": ["claims"],
    "properties": {
        "claims": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["subject", "value"],
                "properties": {
                    "subject": {"type": "string"},
                    "value": {},
                    "why": {"type": "string"},
                },
            },
        }
    },
}
FINDINGS_SCHEMA: dict[str, Any] = {
    "type": "array",
    "items": {
        "type": "object",
        "required": ["severity", "category", "message"],
        "properties": {
            "severity": {"enum": ["info", "warning", "error", "critical"]},
            "category": {"type": "string", "description": "dotted, such as requirement.missing"},
            "message": {"type": "string"},
            "path": {"type": ["string", "null"]},
            "line": {"type": ["integer", "null"]},
            "criterion": {"type": ["string", "null"]},
        },
    },
}
FEEDBACK_SCHEMA: dict[str, Any] = {
    "type": "object",
    "required": ["verdict", "findings"],
    "properties": {
        "verdict": {"enum": ["pass", "pass_with_notes", "revise", "fail", "unknown"]},
        "findings": FINDINGS_SCHEMA,
        "scores": {
            "type": "object",
            "additionalProperties": {"type": "number", "minimum": 0, "maximum": 1},
        },
    },
}


def schema_of(contract: OutputContract | None) -> dict[str, Any] | None:
    """None for an output that is not JSON."""
    if contract is None or contract.type in ("text", "change", "none"):
        return None
    built_in = {"claims": CLAIMS_SCHEMA, "feedback": FEEDBACK_SCHEMA}.get(contract.type)
    if built_in and contract.json_schema:
        return {**built_in, "allOf": [contract.json_schema]}
    return built_in or contract.json_schema or {}


def parse(text: str, schema: dict[str, Any]) -> Any:
    """The JSON in a reply, bare or in its last fenced block. Raises ValueError with the reason."""
    for candidate in (text, *reversed(_FENCED.findall(text)), text.strip().rpartition("\n")[2]):
        try:
            value = json.loads(candidate, parse_constant=_refuse_constant)
        except (ValueError, RecursionError):
            continue
        if problem := mismatch(value, schema):
            raise ValueError(problem)
        return value
    raise ValueError("it is not JSON")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def mismatch(value: Any, schema: dict[str, Any]) -> str | None:
    if not schema:
        return None
    from jsonschema import Draft202012Validator, exceptions
    from referencing import Registry

    # With a registry of its own, the validator fetches no $ref from the network.
    validator = Draft202012Validator(schema, registry=Registry())
    error = exceptions.best_match(validator.iter_errors(value))
    return f"{error.json_path}: {error.message:.300}" if error else None


def schema_problem(schema: dict[str, Any]) -> str | None:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"{error.json_path}: {error.message:.200}"
    if re.search(r'"\$ref": "[^#]', json.dumps(schema)):
        return "a $ref may only point into the same schema"
    return None


def findings_in(feedback: dict[str, Any]) -> list[Finding]:
    """Those of an output that fits FEEDBACK_SCHEMA."""
    return [
        Finding(
            severity=found["severity"],
            category=found["category"],
            message=found["message"],
            criterion=found.get("criterion"),
            location=Location(path=found["path"], line=found.get("line"))
            if found.get("path")
            else None,
        )
        for found in feedback["findings"]
    ]


def compact(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
