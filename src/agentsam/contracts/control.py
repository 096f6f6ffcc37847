"""The request bodies of `agentsam.control.v1`. Keys are in snake_case or camelCase."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue, model_validator

from agentsam.contracts.acceptance import MAX_REVISIONS
from agentsam.contracts.documents import Document, Text
from agentsam.contracts.requests import TaskRequest

PRIORITIES = {"low": -1, "normal": 0, "high": 1, "urgent": 2}


class Received(Document):
    """A request is written by a person or their program, so an unknown key is a mistake."""

    # FastAPI warns about a model that is built late.
    model_config = ConfigDict(defer_build=False, extra="forbid")


class NewTask(TaskRequest, Received):
    model_config = Received.model_config


class Body(Received):
    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


class Work(Body):
    """What a start, a spawn and a handoff share."""

    objective: Text | None = None
    gates: list[Text] = []
    """By default those of the server's settings."""
    keep_green: bool = False
    known_failures: list[Text] = []
    repository: str | None = None
    """A name under [server.repositories]."""
    workflow: Text | None = None
    """Instead of an objective: a workflow of the application."""
    arguments: list[JsonValue] = []
    role: str | None = None
    model_key: str | None = None
    runtime_requirements: dict[str, JsonValue] = {}
    priority: Literal["low", "normal", "high", "urgent"] = "normal"
    metadata: dict[str, JsonValue] = {}
    account_id: str | None = None
    reasoning_effort: str | None = None
    service_tier: str | None = None


class StartBody(Work):
    run_id: str | None = None
    """Repeating it with the same body returns the earlier run."""
    conversation_id: str | None = None
    mode: Literal["ask", "plan", "agent", "debug", "multitask"] | None = None
    source_client: str | None = None
    surface: str | None = None


class Spawn(Work):
    child_run_id: str | None = None
    work_item_id: str | None = None
    step_id: str | None = None


class Handoff(StartBody):
    context: str | None = None
    """What the successor should know. It sees nothing else of the run before it."""


class Decide(Body):
    wait_id: str | None = None
    """The approval that was shown. Without it, the only open one in the run's tree."""
    tree: str | None = None
    """Refuse unless the approval is for this git tree. The start of its id is enough."""
    note: str | None = None


class Approve(Decide):
    decision: Literal["approved", "denied"] = "approved"


class Reject(Decide):
    final: bool = False
    """End the task, although a note would ask for a revision."""


class Answer(Received):
    value: JsonValue
    wait_id: str | None = None


class Signal(Body):
    key: str
    payload: JsonValue = None
    dedupe_key: str | None = None


class Timeout(Body):
    error_code: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,100}$")] = "run_timeout"
    error_message: Text = "The run took too long."
    created_at_unix: float | None = None
    """Accepted and not used: the store's clock is the only one."""


class RetryBody(Body):
    max_model_calls: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    max_tool_calls: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    max_cost: Annotated[float, Field(ge=0)] | None = None
    note: str | None = None
    """For a task that was not accepted: what to do in the next revision."""
    max_revisions: Annotated[int, Field(ge=1, le=MAX_REVISIONS)] | None = None
    """How many more it gets. By default as many as it had."""


class Rebase(Body):
    onto: Text | None = None
    """A revision of the server's repository. By default the branch that the run began on."""


class NewPullRequest(Body):
    base: Text | None = None


class Clean(Body):
    run_ids: list[str] = []
    """By default every run that is merged or abandoned."""
    older_than: str = "14d"
    dry_run: bool = True


class Verify(Body):
    rerun: bool = False
    """Also run the gates again, which needs the scope operate."""


class NewApproval(Body):
    action_summary: Text
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@+-]{0,199}$")] | None = None
    run_id: str | None = None
    approval_type: str = "tool"
    risk_level: Literal["low", "medium", "high", "critical"] = "medium"
    expires_at: Annotated[float, Field(ge=0, le=2**33)] | None = None
    """Epoch seconds. By default in five minutes."""
    metadata: dict[str, JsonValue] = {}


class ApprovalDecision(Body):
    decision: Literal["approved", "denied"]
    reason: str | None = None
