"""`agentsam.run-state.v1` and `agentsam.receipt.v1`: how far a task is, and how it ended."""

from typing import Any, Literal

from pydantic import Field

from agentsam.contracts.documents import Document
from agentsam.contracts.feedback import Evidence, Feedback, Finding
from agentsam.contracts.following import Base, HumanDecision
from agentsam.contracts.proof import Proof

StopReason = Literal[
    "accepted",
    "revision_limit",
    "budget_exhausted",
    "blocked",
    "needs_human",
    "cancelled",
    "failed",
]


class NodeState(Document):
    label: str
    status: Literal[
        "pending", "running", "waiting", "review", "approval", "completed", "failed", "cancelled"
    ] = "pending"
    parent: str | None = None
    run_id: str | None = None
    revision: int = 0
    error: str | None = None


class CriterionResult(Document):
    id: str
    node: str | None = None
    """Absent for the task's own criteria."""
    description: str
    type: Literal["command", "schema", "check", "review", "human", "integrity"]
    required: bool
    weight: float | None = None
    status: Literal["pass", "fail", "unevaluated"] = "unevaluated"
    summary: str = ""
    evidence: list[str] = []


class Side(Document):
    """One position in a conflict, and the nodes that took it."""

    nodes: list[str]
    value: Any = None
    evidence: list[str] = []


class Conflict(Document):
    id: str
    kind: Literal["claim", "change"]
    subject: str
    sides: list[Side]
    policy: str
    winner: int | None = None
    """An index into `sides`. The losing sides stay."""
    resolved_by: Literal["evidence", "person", "agent"] | None = None


class Spent(Document):
    model_calls: int = 0
    tool_calls: int = 0
    elapsed_ms: int = 0
    cost: float | None = None
    """Absent when it is unknown."""


class Progress(Document):
    current: int
    total: int
    basis: Literal["plan-points"] = "plan-points"


class RunState(Document):
    schema_id: Literal["agentsam.run-state.v1"] = Field(
        default="agentsam.run-state.v1", alias="schema"
    )
    run_id: str
    task_id: str
    objective: str
    status: Literal[
        "queued", "running", "waiting", "review", "approval", "completed", "failed", "cancelled"
    ]
    nodes: dict[str, NodeState]
    """In the order in which they are shown."""
    progress: Progress
    artifacts: list[str] = []
    evidence: list[str] = []
    feedback: list[str] = []
    revision: int = 0
    budget: Spent
    stop_reason: StopReason | None = None


class FileChange(Document):
    path: str
    status: str


class Result(Document):
    branch: str | None = None
    """Null unless the work was accepted."""
    tree: str | None = None
    commit: str | None = None
    start_tree: str | None = None
    changes: list[FileChange] = []
    output: Any = None


class JournalDigest(Document):
    events: int
    sha256: str


class Receipt(Document):
    schema_id: Literal["agentsam.receipt.v1"] = Field(default="agentsam.receipt.v1", alias="schema")
    run_id: str
    task_id: str
    objective: str
    draft: bool
    """True until the run has ended. After that the receipt never changes."""
    stop_reason: StopReason | None = None
    stop_message: str | None = None
    proof: Proof | None = None
    """Null until a change has been judged, and for work that is not meant to change files."""
    summary: str | None = None
    """The agent's own account of its work. It is not evidence."""
    base: Base | None = None
    decisions: list[HumanDecision] = []
    revision: int = 0
    max_revisions: int = 0
    gates: Literal["pass", "fail", "unevaluated"] = "unevaluated"
    """The required criteria together. No score overrides it."""
    score: float | None = None
    criteria: list[CriterionResult] = []
    evidence: list[Evidence] = []
    feedback: list[Feedback] = []
    open_findings: list[Finding] = []
    conflicts: list[Conflict] = []
    nodes: dict[str, NodeState] = {}
    result: Result = Result()
    agent: str | None = None
    runtimes: dict[str, str] = {}
    """Where "agent" and "gates" ran."""
    isolation: dict[str, str] = {}
    """What kept each of them from the rest of the machine."""
    caveats: list[str] = []
    """How much was not proven."""
    budget: Spent = Spent()
    journal: JournalDigest | None = None

    def to_wire(self) -> dict[str, Any]:
        """Null is written out, since readers rely on these keys."""
        wire = self.model_dump(mode="json")
        for key in ("evidence", "feedback", "open_findings"):
            wire[type(self).model_fields[key].alias or key] = [
                d.to_wire() for d in getattr(self, key)
            ]
        return wire
