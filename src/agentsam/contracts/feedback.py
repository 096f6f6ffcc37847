"""`agentsam.evidence.v1` and `agentsam.feedback.v1`: what was observed, and what is made of it."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agentsam.contracts.documents import Document

Severity = Literal["info", "warning", "error", "critical"]
Verdict = Literal["pass", "pass_with_notes", "revise", "fail", "unknown"]
Source = Literal["human", "machine", "review", "outcome"]


class Evidence(Document):
    """Something that the harness itself saw. What a model says is never evidence."""

    schema_id: Literal["agentsam.evidence.v1"] = Field(
        default="agentsam.evidence.v1", alias="schema"
    )
    id: str
    kind: Literal[
        "test", "command", "file", "diff", "screenshot", "metric", "http", "user_confirmation"
    ]
    status: Literal["pass", "fail", "unknown"] = "unknown"
    summary: str
    ref: str | None = None
    """The name of an artifact of the run `runId`."""
    tree: str | None = None
    """The git tree that it holds for, and for no other."""
    run_id: str | None = None
    data: Any = None
    produced_at: str | None = None
    """Set when it is journalled."""


class Location(Document):
    path: str | None = None
    line: int | None = None
    symbol: str | None = None


class Finding(Document):
    id: str = ""
    severity: Severity
    category: str
    """Dotted and stable, such as test.failure."""
    message: str
    criterion: str | None = None
    location: Location | None = None
    evidence: list[str] = []
    source: Source | None = None
    """Set by the harness on a person's note, which is the only finding that an agent must obey."""
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None


class Subject(Document):
    type: Literal["run", "node", "artifact", "output", "decision"]
    id: str


class Score(Document):
    criterion: str
    value: Annotated[float, Field(ge=0, le=1)]


class Feedback(Document):
    schema_id: Literal["agentsam.feedback.v1"] = Field(
        default="agentsam.feedback.v1", alias="schema"
    )
    id: str
    subject: Subject
    source: Source
    verdict: Verdict
    findings: list[Finding] = []
    evidence: list[str] = []
    scores: list[Score] = []
    recommended_actions: list[str] = []
    tree: str | None = None
    revision: int | None = None
    author: str | None = None
    created_at: str | None = None
    """Set when it is journalled."""
