"""The journal's projection to `agentsam.activity.v1`."""

from typing import Any

from agentsam.contracts.records import Event
from agentsam.contracts.values import iso_time

PHASES = (
    "boot",
    "observe",
    "context",
    "plan",
    "execute",
    "verify",
    "compact",
    "waiting",
    "recover",
    "complete",
)
_SAME_NAME = (
    "step.started",
    "step.progress",
    "step.completed",
    "decision.made",
    "tool.started",
    "tool.completed",
    "artifact.created",
    "file.changed",
    "approval.required",
    "input.required",
)
_EVENT_AND_PHASE = {
    "run.created": ("phase.changed", "boot"),
    "run.queued": ("phase.changed", "boot"),
    "run.started": ("run.started", "boot"),
    "run.status": ("phase.changed", "execute"),
    "run.suspended": ("phase.changed", "waiting"),
    "run.woken": ("phase.changed", "recover"),
    "run.cancel_requested": ("phase.changed", "recover"),
    "run.cancelled": ("phase.changed", "complete"),
    "run.completed": ("run.completed", "complete"),
    "run.failed": ("run.failed", "complete"),
    "run.timed_out": ("run.failed", "complete"),
    "verification.completed": ("verification.completed", "verify"),
    **{name: (name, "execute") for name in _SAME_NAME},
}


def to_activity(event: Event) -> dict[str, Any]:
    wire = event.to_wire()
    name, phase = _EVENT_AND_PHASE.get(event.type, ("step.progress", "execute"))
    evidence = (wire["evidence"] or {}) | {"run_event_id": wire["id"], "run_event_type": event.type}
    return {
        "schema": "agentsam.activity.v1",
        "run_id": event.run_id,
        "seq": event.seq,
        "timestamp": iso_time(event.created_at),
        "phase": wire["phase"] if wire.get("phase") in PHASES else phase,
        "event": name,
        "label": event.label,
        "source": wire["source"],
        "step_id": event.step,
        "parent_id": event.parent_run_id,
        "detail": wire["detail"],
        "progress": wire["progress"],
        "evidence": evidence | ({"run_status": event.status} if event.status else {}),
    }
