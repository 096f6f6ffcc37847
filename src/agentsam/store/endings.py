"""Ending a run. Every way of ending comes through `end`, which tells the parent."""

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import Reason, Status
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import to_json
from agentsam.store import blobs, budgets, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.runs import Lease, RunRow

ATTACHED = "attached"
"""The relationship of a child that was spawned from outside its parent's workflow."""
_ATTACHED_JOIN = "agentsam.attached"


def end(
    tx: Tx,
    run: RunRow,
    status: Status,
    outcome: str | AgentsamError,
    *,
    dead_letter: bool = False,
    children: list[RunRow] | None = None,
) -> None:
    if isinstance(outcome, str):
        runs.move(tx, run, status, output=blobs.pack(tx, run.id, outcome))
        journal.append(tx, run.id, "run.completed", status=status)
    else:
        error = outcome.to_wire()
        runs.move(tx, run, status, error=to_json(error))
        _count_calls_cut_off(tx, run)
        if dead_letter:
            destination = tx.policies.queue(run.queue).dead_letter
            tx.run("INSERT INTO dead_letters VALUES (?, ?, ?)", run.id, destination, tx.now)
            journal.append(tx, run.id, "run.dead_lettered", destination)
        journal.append(
            tx, run.id, f"run.{status}", outcome.message, {"error": error}, status=status
        )
    tx.run("DELETE FROM steps WHERE run_id = ? AND state = 'waiting'", run.id)
    _release_children(tx, run, runs.children(tx, run.id) if children is None else children)
    if run.parent_id and not runs.get(tx, run.parent_id).terminal:
        _tell_parent(tx, run, run.parent_id, status, outcome)


def finish(tx: Tx, lease: Lease, outcome: str | AgentsamError) -> None:
    """The workflow returned or raised."""
    run = runs.fenced(tx, lease)
    if not isinstance(outcome, str):
        end(tx, run, Status.FAILED, outcome, dead_letter="exhaustedAttempts" in outcome.details)
        return
    children = runs.children(tx, run.id)
    if busy := [c.id for c in children if c.relationship == ATTACHED and not c.terminal]:
        _await_attached(tx, run, busy)
    else:
        end(tx, run, Status.COMPLETED, outcome, children=children)


def cancel(tx: Tx, run_id: str, why: str = "The run was cancelled.") -> bool:
    """Takes effect at once, with or without a worker. False if the run had already ended."""
    run = runs.locked(tx, run_id)
    if run.terminal:
        return False
    journal.append(tx, run.id, "run.cancel_requested", why)
    end(tx, run, Status.CANCELLED, AgentsamError("cancelled", why))
    return True


def _count_calls_cut_off(tx: Tx, run: RunRow) -> None:
    """Their price is unknown. Under a limit on cost, saying so would stop every retry."""
    calls = tx.value("SELECT count(*) FROM steps WHERE run_id = ? AND state = 'started'", run.id)
    if calls and not budgets.limits_cost(tx, run.id):
        budgets.charge(tx, run.id, Usage(unpriced_calls=calls))


def _await_attached(tx: Tx, run: RunRow, child_ids: list[str]) -> None:
    """However they end, the workflow is then replayed and returns again."""
    tx.run("DELETE FROM joins WHERE run_id = ?", run.id)
    request = {"children": child_ids}
    step_rows.leave_waiting(tx, run.id, _ATTACHED_JOIN, "join", Reason.CHILD_RUN, request=request)
    tx.run(
        "UPDATE steps SET children_left = ?, successes_left = ?, failures_left = ?"
        " WHERE run_id = ? AND name = ?",
        *[len(child_ids)] * 3,
        run.id,
        _ATTACHED_JOIN,
    )
    for child_id in child_ids:
        tx.run("INSERT INTO joins VALUES (?, ?, ?)", child_id, run.id, _ATTACHED_JOIN)
    runs.move(tx, run, status := Status.WAITING_CHILD)
    journal.append(tx, run.id, "run.suspended", data={"reason": "child_run"}, status=status)


def _release_children(tx: Tx, run: RunRow, children: list[RunRow]) -> None:
    if children:
        tx.run("DELETE FROM joins WHERE run_id = ?", run.id)
    for child in children:
        if child.kind == "cleanup":
            runs.admit(tx, child.id)
        elif not child.terminal:
            cancel(tx, child.id, "Its parent ended.")


def _tell_parent(
    tx: Tx, child: RunRow, parent_id: str, status: Status, outcome: str | AgentsamError
) -> None:
    name = child.name or child.id
    facts = {"childRunId": child.id, "childStatus": status.value}
    if child.kind == "poll":
        wait = step_rows.find(tx, parent_id, name)
        if wait and wait.state == "waiting":
            entry = JournalEntry(
                "poll.completed" if isinstance(outcome, str) else "poll.failed", name, facts
            )
            step_rows.resolve(tx, parent_id, name, "poll", outcome, entry)
        return
    journal.append(tx, parent_id, "run.status", f"{name} {status}", facts, step=name)
    if child.lane and not (child.status == Status.QUEUED and child.queued_at is None):
        _admit_next(tx, parent_id, child.lane)
    for join in tx.column("DELETE FROM joins WHERE child_id = ? RETURNING name", child.id):
        count_into_join(tx, parent_id, join, [status])


def _admit_next(tx: Tx, parent_id: str, lane: str) -> None:
    held = tx.value(
        "SELECT id FROM runs WHERE parent_id = ? AND lane = ? AND completed_at IS NULL"
        " AND status = 'queued' AND queued_at IS NULL ORDER BY serial LIMIT 1",
        parent_id,
        lane,
    )
    if held:
        runs.admit(tx, held)


def count_into_join(tx: Tx, run_id: str, name: str, ended: list[Status]) -> None:
    """Once a join is decided its run is woken, and the children still at work are cancelled."""
    successes = ended.count(Status.COMPLETED)
    left = tx.row(
        "UPDATE steps SET children_left = children_left - ?, successes_left = successes_left - ?,"
        " failures_left = failures_left - ? WHERE run_id = ? AND name = ? AND state = 'waiting'"
        " RETURNING children_left, successes_left, failures_left",
        len(ended),
        successes,
        len(ended) - successes,
        run_id,
        name,
    )
    if left is None or min(left) > 0:
        return
    step_rows.resolve(tx, run_id, name, "join", "null", JournalEntry("join.completed", name))
    for child_id in tx.column(
        "DELETE FROM joins WHERE run_id = ? AND name = ? RETURNING child_id", run_id, name
    ):
        cancel(tx, child_id, f"The join {name!r} was decided without it.")
