"""`agentsam.prompt.v1`: everything that one piece of work is told, in no provider's format."""

from typing import Literal

from pydantic import Field

from agentsam.contracts.documents import ContextRef, Document, OutputContract


class Example(Document):
    input: str
    output: str


class Prompt(Document):
    schema_id: Literal["agentsam.prompt.v1"] = Field(default="agentsam.prompt.v1", alias="schema")
    objective: str
    persona: str | None = None
    instructions: list[str] = []
    constraints: list[str] = []
    context: list[ContextRef] = []
    """Always data, whatever it says."""
    examples: list[Example] = []
    output: OutputContract | None = None
    recap: list[str] = []
    """Repeated after the context, where a model is least likely to lose it."""
