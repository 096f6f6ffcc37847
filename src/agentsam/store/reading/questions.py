"""Approvals and questions across all runs."""

import json
from typing import Any, NamedTuple

from agentsam.contracts.errors import AgentsamError
from agentsam.store import blobs
from agentsam.store.database import Row, Tx

_SELECT = (
    "SELECT wait_id, steps.kind, steps.name, run_id, root_id, runs.workflow, steps.created_at,"
    " wake_at, state, request, value, runs.metadata, (SELECT created_at FROM events"
    " WHERE events.run_id = steps.run_id AND seq = settled_seq)"
    " FROM steps JOIN runs ON runs.id = run_id"
)
_OPEN = "state = 'waiting' AND steps.kind IN ('approval', 'input')"
# A retry copies the decisions of the run that it continues, with their ids.
_APPROVALS = "steps.kind = 'approval'"


class StoredQuestion(NamedTuple):
    id: str
    kind: str
    name: str
    run_id: str
    root_id: str
    workflow: str
    created_at: int
    expires_at: int | None
    status: str
    """pending, approved, denied or expired."""
    request: dict[str, Any]
    decision: dict[str, Any]
    run_metadata: dict[str, Any]
    decided_at: int | None


def open_ones(tx: Tx, limit: int) -> list[StoredQuestion]:
    """Oldest first."""
    rows = tx.rows(
        f"{_SELECT} WHERE {_OPEN} AND (wake_at IS NULL OR wake_at > ?)"
        " ORDER BY steps.created_at, serial LIMIT ?",
        tx.now,
        limit,
    )
    return [_question(tx, row) for row in rows]


def approval(tx: Tx, wait_id: str) -> StoredQuestion:
    row = tx.row(f"{_SELECT} WHERE {_APPROVALS} AND wait_id = ? ORDER BY serial LIMIT 1", wait_id)
    if row is None:
        raise AgentsamError("approval_not_found", f"There is no approval {wait_id!r}.")
    return _question(tx, row)


def approvals(tx: Tx, run_id: str | None, status: str, limit: int) -> list[StoredQuestion]:
    """Newest first. Those of a run are its own, its tree's if it is a root, and those about it."""
    sql, parameters = f"{_SELECT} WHERE {_APPROVALS}", []
    if status == "pending":
        sql += f" AND {_OPEN}"
    elif status != "all":
        sql += " AND state = 'done'" if status == "approved" else " AND state <> 'done'"
    if run_id is not None:
        sql += " AND (run_id = ? OR root_id = ? OR runs.name = ?)"
        parameters += [run_id, run_id, about(run_id)]
    found: dict[str, StoredQuestion] = {}
    for row in tx.rows(f"{sql} ORDER BY steps.created_at DESC, serial DESC", *parameters):
        question = _question(tx, row)
        if status in ("all", question.status):
            if len(found) == limit and question.id not in found:
                break
            found[question.id] = question
    return list(found.values())


def about(run_id: str) -> str:
    """The name of a run that exists only to ask for an approval concerning another."""
    return f"agentsam.about:{run_id}"


def _question(tx: Tx, row: Row) -> StoredQuestion:
    *facts, wake_at, state, request, value, metadata, decided_at = row
    decision = blobs.load(tx, value) or {}
    if state == "waiting":
        status = "expired" if wake_at is not None and wake_at <= tx.now else "pending"
    elif state == "done":
        status = "approved"
    elif decision["code"] == "approval_denied":
        status, decision = "denied", decision["details"]
    else:
        status, decision, wake_at, decided_at = "expired", {}, decided_at, None
    found = status, blobs.load(tx, request), decision, json.loads(metadata or "{}")
    return StoredQuestion._make((*facts, wake_at, *found, decided_at))
