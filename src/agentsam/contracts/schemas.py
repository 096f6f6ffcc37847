"""The ten schemas of the work protocol, and JSON Schema generated from their models."""

from typing import Any

from agentsam.contracts.acceptance import Rubric
from agentsam.contracts.catalog import Cookbook, Skill
from agentsam.contracts.documents import Document
from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.feedback import Evidence, Feedback
from agentsam.contracts.graph import WorkGraph
from agentsam.contracts.prompt import Prompt
from agentsam.contracts.results import Receipt, RunState
from agentsam.contracts.task import Task

_MODELS = (Task, Prompt, WorkGraph, Feedback, Evidence, Rubric, RunState, Receipt, Skill, Cookbook)
SCHEMAS: dict[str, type[Document]] = {m.model_fields["schema_id"].default: m for m in _MODELS}
_WRITTEN_BY_PEOPLE = (Task, WorkGraph, Rubric, Skill, Cookbook)


def model_of(name: str) -> type[Document]:
    """By its id, or by the short name in the middle of it."""
    short = {schema.split(".")[1]: model for schema, model in SCHEMAS.items()}
    if model := SCHEMAS.get(name) or short.get(name):
        return model
    raise invalid(f"There is no schema {name!r}.{suggestion(name, [*short, *SCHEMAS])}")


def json_schema(name: str) -> dict[str, Any]:
    model = model_of(name)
    schema = model.model_json_schema()
    if model in _WRITTEN_BY_PEOPLE:
        _close(schema)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _close(part: Any) -> None:
    """So that an editor marks a misspelt key, as agentsam itself does."""
    if isinstance(part, dict) and "properties" in part and part.get("additionalProperties") is True:
        part["additionalProperties"] = False
    for inner in (
        part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    ):
        _close(inner)
