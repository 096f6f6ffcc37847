"""`agentsam.task.v1`: what is wanted, and what proves it done."""

from typing import Any, Literal

from pydantic import Field, JsonValue

from agentsam.contracts.acceptance import Acceptance, Command, FeedbackPolicy, Rubric
from agentsam.contracts.documents import ContextRef, Document, OutputContract, Text
from agentsam.contracts.graph import Composition, Node


class TaskExecution(Composition):
    strategy: Literal["single", "sequence", "fanout", "map_reduce", "graph"] = "single"
    nodes: list[Node] = []


class Environment(Document):
    """What the work and its gates get besides the snapshot."""

    setup: str | None = None
    """A command, with network, that builds the environment when manifests change."""
    expose: list[str] = []
    """Ignored files that look like secrets, such as .env, and are needed all the same."""
    secrets: list[str] = []
    """Names of environment variables to pass on."""
    network: bool = False


class Task(Document):
    schema_id: Literal["agentsam.task.v1"] = Field(default="agentsam.task.v1", alias="schema")
    id: Text = "task"
    objective: Text
    context: list[ContextRef] = []
    instructions: list[str] = []
    constraints: list[str] = []
    inputs: dict[str, JsonValue] = {}
    expected_output: OutputContract | None = None
    acceptance: Acceptance = Acceptance()
    execution: TaskExecution = TaskExecution()
    feedback: FeedbackPolicy = FeedbackPolicy()
    commands: dict[str, Command] = {}
    schemas: dict[str, dict[str, JsonValue]] = {}
    rubrics: dict[str, Rubric] = {}
    environment: Environment = Environment()
    metadata: dict[str, Any] = {}
