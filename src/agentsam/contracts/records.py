"""What readers see of a run: its state, waits, journal and artifacts."""

import json
from dataclasses import dataclass, field
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import TERMINAL, WAITING, Reason, Status, leading_reason
from agentsam.contracts.usage import Usage


@dataclass(frozen=True)
class Wait:
    """An open wait. `wake_at` is when it fires or, if it waits for something else, expires."""

    id: str
    name: str
    kind: str
    reason: Reason
    request: dict[str, Any]
    wake_at: int | None
    attempt: int
    created_at: int

    def to_wire(self) -> dict[str, Any]:
        on_a_timer = self.reason in (Reason.SCHEDULED, Reason.RETRY, Reason.RATE_LIMIT)
        return {
            "id": self.id,
            "name": self.name,
            "kind": self.kind,
            "reason": self.reason.value,
            "request": self.request,
            "wakeAt" if on_a_timer else "expiresAt": self.wake_at,
            "attempt": self.attempt,
            "createdAt": self.created_at,
        }


@dataclass(frozen=True)
class RunInfo:
    id: str
    workflow: str
    kind: str
    """Either "run", or one of the engine's own jobs: "poll" or "cleanup"."""
    name: str | None
    """The name under which its parent started it."""
    status: Status
    queue: str
    parent_id: str | None
    root_id: str
    relationship: str | None
    """A child is "required", "optional" or a "handoff" of its parent."""
    metadata: dict[str, Any]
    usage: Usage
    error: AgentsamError | None
    waits: list[Wait]
    created_at: int
    started_at: int | None
    completed_at: int | None
    updated_at: int
    deadline_at: int | None
    origin_id: str
    """The id of the first run in a chain of retries; otherwise the run's own."""
    retry_of: str | None
    retried_as: str | None

    @property
    def terminal(self) -> bool:
        return self.status in TERMINAL

    @property
    def latency_ms(self) -> int | None:
        return None if self.completed_at is None else self.completed_at - self.created_at

    def suspension(self) -> dict[str, Any] | None:
        if self.status not in WAITING or not self.waits:
            return None
        reason = leading_reason(wait.reason for wait in self.waits)
        leading = next(wait for wait in self.waits if wait.reason == reason)
        waits = [wait.to_wire() for wait in self.waits]
        children = [child for wait in self.waits for child in wait.request.get("children", ())]
        return _without_nulls(
            runId=self.id,
            state=self.status.value,
            reason=reason.value,
            wakeAt=min((wait["wakeAt"] for wait in waits if "wakeAt" in wait), default=None),
            expiresAt=leading.to_wire().get("expiresAt"),
            wakeEvent=leading.request.get("event"),
            dependencyRunIds=children or None,
            attempt=leading.attempt or None,
            resumeStepId=leading.name,
            metadata={"waits": waits},
        )

    def to_wire(self) -> dict[str, Any]:
        """`agentsam.run.v1`."""
        usage = self.usage.to_wire()
        stored = "failed" if self.status == Status.TIMED_OUT else self.status.value
        return {
            "schema": "agentsam.run.v1",
            "id": self.id,
            "status": self.status.value,
            "storageStatus": "paused" if self.status in WAITING else stored,
            "cancelRequested": self.status == Status.CANCELLED,
            "modelCallCount": usage.pop("modelCalls"),
            "toolCallCount": usage.pop("toolCalls"),
            **usage,
            "suspension": self.suspension(),
            "workflow": self.workflow,
            "kind": self.kind,
            "queue": self.queue,
            "metadata": self.metadata,
            **_without_nulls(
                name=self.name,
                parentRunId=self.parent_id,
                relationship=self.relationship,
                retryOf=self.retry_of,
                retriedAs=self.retried_as,
                errorCode=self.error and self.error.code,
                errorMessage=self.error and self.error.message,
                createdAt=self.created_at,
                startedAt=self.started_at,
                completedAt=self.completed_at,
                updatedAt=self.updated_at,
                deadlineAt=self.deadline_at,
                latencyMs=self.latency_ms,
            ),
        }


@dataclass(frozen=True)
class Event:
    """One entry of a run's append-only journal."""

    run_id: str
    seq: int
    type: str
    label: str
    step: str | None
    status: str | None
    data: dict[str, Any]
    created_at: int
    parent_run_id: str | None = None

    def to_wire(self) -> dict[str, Any]:
        """`detail`, `progress` and `phase` are lifted out of the data; the rest is evidence."""
        evidence = dict(self.data)
        return {
            "id": f"evt_{uuid5(NAMESPACE_URL, f'{self.run_id}/{self.seq}')}",
            "runId": self.run_id,
            "seq": self.seq,
            "eventType": self.type,
            "label": self.label,
            "detail": evidence.pop("detail", None),
            "progress": evidence.pop("progress", None),
            "source": {"kind": "sam", "name": "agent-control-plane"},
            **_without_nulls(
                parentRunId=self.parent_run_id,
                status=self.status,
                phase=evidence.pop("phase", None),
                stepId=self.step,
            ),
            "evidence": evidence or None,
            "createdAt": self.created_at,
        }


@dataclass(frozen=True)
class Artifact:
    run_id: str
    name: str
    media_type: str
    size: int
    sha256: str
    created_at: int

    def to_wire(self) -> dict[str, Any]:
        return {
            "runId": self.run_id,
            "name": self.name,
            "mediaType": self.media_type,
            "size": self.size,
            "sha256": self.sha256,
            "createdAt": self.created_at,
        }


@dataclass(frozen=True)
class Decision:
    """A person's yes. A no is raised as the error `approval_denied`, with the same fields."""

    by: str | None = None
    note: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """How one child of a join ended."""

    run_id: str
    status: Status
    value: Any = None
    error: AgentsamError | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        return self.status == Status.COMPLETED


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    timezone: str
    missed: str
    workflow: str
    input: str
    """JSON: the arguments, as a list."""
    queue: str
    dedupe_key: str | None
    next_at: int | None = None
    last_run_id: str | None = None

    def to_wire(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "cron": self.cron,
            "timezone": self.timezone,
            "missed": self.missed,
            "workflow": self.workflow,
            "arguments": json.loads(self.input),
            "queue": self.queue,
            "dedupeKey": self.dedupe_key,
            "nextAt": self.next_at,
            "lastRunId": self.last_run_id,
        }


def _without_nulls(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
