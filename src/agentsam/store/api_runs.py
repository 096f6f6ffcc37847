"""Children, successors and approvals that a caller asks for, where no workflow does."""

from dataclasses import replace
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import WAITING, Reason, Status
from agentsam.store import children, endings, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.runs import NewRun, RunRow
from agentsam.store.waiting import signals

GROUP = "agentsam.group"
"""The workflow of a run with no work of its own, and the event that tells it of a child."""
ASKED = "decision"


def open_parent(tx: Tx, parent_id: str) -> RunRow:
    parent = runs.find(tx, parent_id)
    if parent is None or parent.kind != "run":
        raise AgentsamError("parent_run_not_found", f"parent_run_not_found:{parent_id}")
    if parent.terminal:
        raise AgentsamError("parent_run_terminal", f"Run {parent_id} is {parent.status}.")
    if parent.status in WAITING - {Status.WAITING_CHILD} and parent.workflow != GROUP:
        raise AgentsamError(
            "parent_run_already_suspended",
            f"Run {parent_id} is {parent.status}; spawn once it goes on, or start a separate run.",
        )
    return parent


def attach(tx: Tx, new: NewRun, parent_id: str) -> str:
    """The parent works on, and does not complete before this child has ended."""
    tx.lock_tree(parent_id)
    if run_id := runs.existing(tx, new := replace(new, relationship=endings.ATTACHED)):
        return run_id
    parent = open_parent(tx, parent_id)
    if refusal := children.refusal_to_spawn(tx, parent):
        raise refusal
    runs.insert(tx, new, parent)
    facts = {"childRunId": new.id, "relationship": new.relationship}
    journal.append(tx, parent.id, "run.spawned", new.name or new.id, facts)
    if parent.workflow == GROUP:
        signals.send(tx, parent.id, GROUP, "null", GROUP)
    return new.id


def succeed(tx: Tx, new: NewRun, run_id: str) -> str:
    """End a run and start its successor, or do neither."""
    run = runs.locked(tx, run_id)
    if successor := runs.existing(tx, new):
        return successor
    if run.terminal:
        raise AgentsamError("run_terminal", f"Run {run.id} is {run.status}; start a new run.")
    runs.insert(tx, new)
    journal.append(tx, run.id, "run.handed_off", new.id, {"successorRunId": new.id})
    endings.cancel(tx, run.id, f"It was handed off to {new.id}.")
    return new.id


def time_out(tx: Tx, run_id: str, error: AgentsamError) -> bool:
    """False if the run had already ended."""
    run = runs.locked(tx, run_id)
    if run.terminal:
        return False
    journal.append(tx, run.id, "timeout.run_deadline", error.message)
    endings.end(tx, run, Status.TIMED_OUT, error)
    return True


def ask(
    tx: Tx, new: NewRun, wait_id: str, request: dict[str, Any], digest: str, expires_at: int
) -> None:
    """A run that is born waiting for the approval ASKED, so that no worker is needed to ask."""
    tx.lock(f"approval:{wait_id}")
    if tx.row("SELECT 1 FROM steps WHERE kind = 'approval' AND wait_id = ?", wait_id):
        raise AgentsamError("already_exists", f"The approval {wait_id!r} exists.")
    runs.insert(tx, new)
    journal.append(tx, new.id, "run.started", status=Status.RUNNING)
    wait: dict[str, Any] = {"wake_at": expires_at, "key": digest, "request": request}
    step_rows.leave_waiting(tx, new.id, ASKED, "approval", Reason.APPROVAL, **wait)
    tx.run("UPDATE steps SET wait_id = ? WHERE run_id = ?", wait_id, new.id)
    data = request | {"waitId": wait_id, "expiresAt": expires_at}
    journal.append(tx, new.id, "approval.required", request["summary"], data, step=ASKED)
    waiting = Status.AWAITING_APPROVAL
    runs.move(tx, runs.get(tx, new.id)._replace(status=Status.RUNNING), waiting)
    journal.append(tx, new.id, "run.suspended", data={"reason": "approval"}, status=waiting)
