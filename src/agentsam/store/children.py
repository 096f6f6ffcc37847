"""Starting runs, and joining the children of one."""

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.limits import MAX_TREE_DEPTH
from agentsam.contracts.states import Reason, Status
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import to_json
from agentsam.store import budgets, endings, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.runs import Lease, NewRun, RunRow
from agentsam.store.step_rows import StepRow
from agentsam.store.waiting import waits


def start(tx: Tx, new: NewRun, delay_ms: int = 0) -> str:
    """Start a tree. Repeating a start returns the id of the run that is already there."""
    if run_id := runs.existing(tx, new):
        return run_id
    runs.insert(tx, new)
    if delay_ms:
        waits.sleep_unclaimed(tx, runs.get(tx, new.id), Reason.SCHEDULED, tx.now + delay_ms)
    return new.id


def spawn(tx: Tx, lease: Lease, name: str, new: NewRun) -> StepRow:
    """The child and the step that names it commit together, so a replay never makes a second."""
    parent = runs.fenced(tx, lease)
    runs.note_progress(tx, parent)
    child_id = new.id
    if new.relationship is None:
        child_id = start(tx, new)
    elif refusal := refusal_to_spawn(tx, parent):
        entry = JournalEntry("step.failed", name, {"error": refusal.to_wire()})
        return step_rows.settle(tx, parent.id, name, "spawn", refusal, entry)
    else:
        runs.insert(tx, new, parent, held=lane_is_full(tx, parent, new))
    facts = {"childRunId": child_id, "relationship": new.relationship or "detached"}
    entry = JournalEntry(
        "run.handed_off" if new.relationship == "handoff" else "run.spawned", name, facts
    )
    return step_rows.settle(tx, parent.id, name, "spawn", to_json(child_id), entry)


def refusal_to_spawn(tx: Tx, parent: RunRow) -> AgentsamError | None:
    if parent.depth >= MAX_TREE_DEPTH:
        return AgentsamError("limit_exceeded", f"A run tree is at most {MAX_TREE_DEPTH} deep.")
    return budgets.reserve(tx, parent.id, Usage(child_runs=1))


def lane_is_full(tx: Tx, parent: RunRow, new: NewRun) -> bool:
    return new.lane_limit is not None and bool(
        tx.row(
            "SELECT 1 FROM runs WHERE parent_id = ? AND lane = ? AND completed_at IS NULL"
            " LIMIT 1 OFFSET ?",
            parent.id,
            new.lane,
            new.lane_limit - 1,
        )
    )


def cancel(tx: Tx, lease: Lease, name: str, child_id: str) -> StepRow:
    run = runs.fenced(tx, lease)
    cancelled = endings.cancel(tx, child_id, "Its parent cancelled it.")
    request = {"children": [child_id]}  # tells a retry to leave the child as it is
    step_rows.leave_waiting(tx, run.id, name, "cancel", Reason.CHILD_RUN, request=request)
    entry = JournalEntry("decision.made", name, {"cancelled": cancelled})
    return step_rows.settle(tx, run.id, name, "cancel", to_json(cancelled), entry)


def defer(tx: Tx, lease: Lease, name: str, new: NewRun) -> StepRow:
    """A job that is held until the run ends, however it ends."""
    run = runs.fenced(tx, lease)
    runs.insert(tx, new, run, held=True)
    return step_rows.settle(
        tx, run.id, name, "cleanup", "null", JournalEntry("cleanup.deferred", name)
    )


def join(
    tx: Tx,
    lease: Lease,
    name: str,
    child_ids: list[str],
    successes: int | None,
    failures: int | None,
    timeout_ms: int | None,
) -> StepRow:
    """Wait until all have ended, or `successes` have completed, or `failures` have not."""
    run = runs.fenced(tx, lease)
    children = [runs.get(tx, child_id) for child_id in child_ids]
    if stranger := next((child for child in children if child.parent_id != run.id), None):
        raise AgentsamError("input_invalid", f"Run {stranger.id} is not a child of this run.")
    wake_at = None if timeout_ms is None else tx.now + timeout_ms
    request = {"children": child_ids}
    step_rows.leave_waiting(
        tx, run.id, name, "join", Reason.CHILD_RUN, wake_at=wake_at, request=request
    )
    never = len(children) + 1
    tx.run(
        "UPDATE steps SET children_left = ?, successes_left = ?, failures_left = ?"
        " WHERE run_id = ? AND name = ?",
        len(children),
        successes or never,
        failures or never,
        run.id,
        name,
    )
    for child in children:
        if not child.terminal:
            tx.run("INSERT INTO joins VALUES (?, ?, ?)", child.id, run.id, name)
    ended = [Status(child.status) for child in children if child.terminal]
    endings.count_into_join(tx, run.id, name, ended)
    return step_rows.get(tx, run.id, name)
