"""What the passing of time does: deadlines, timers, lapsed leases and schedules."""

from agentsam.contracts.errors import AgentsamError, timeout_error
from agentsam.contracts.limits import MAX_CRASHES
from agentsam.contracts.states import Status
from agentsam.store import endings, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.queueing import schedules
from agentsam.store.waiting import waits

_BATCH = 200  # keeps the write lock short; what is left is due at once


def next_due(tx: Tx) -> int | None:
    times = tx.rows(
        "SELECT (SELECT min(deadline_at) FROM runs"
        "  WHERE deadline_at IS NOT NULL AND completed_at IS NULL),"
        " (SELECT min(wake_at) FROM steps WHERE wake_at IS NOT NULL),"
        " (SELECT min(next_at) FROM schedules),"
        " (SELECT min(lease_expires_at) FROM runs WHERE lease_expires_at IS NOT NULL)"
    )[0]
    return min((time for time in times if time is not None), default=None)


def sweep(tx: Tx) -> None:
    due = next_due(tx)
    if due is None or due > tx.now:
        return
    for run_id in tx.column(
        "SELECT id FROM runs WHERE deadline_at <= ? AND completed_at IS NULL"
        " ORDER BY deadline_at LIMIT ?",
        tx.now,
        _BATCH,
    ):
        if tx.try_lock_tree(run_id):
            _pass_deadline(tx, run_id)
    timers = tx.column(
        "SELECT run_id FROM steps WHERE wake_at <= ? ORDER BY wake_at LIMIT ?", tx.now, _BATCH
    )
    for run_id in dict.fromkeys(timers):
        if tx.try_lock_tree(run_id):
            waits.fire_due(tx, run_id)
    for run_id in tx.column(
        "SELECT id FROM runs WHERE lease_expires_at <= ? LIMIT ?", tx.now, _BATCH
    ):
        if tx.try_lock_tree(run_id):
            _reclaim(tx, run_id)
    if tx.row("SELECT 1 FROM schedules WHERE next_at <= ? LIMIT 1", tx.now):
        schedules.fire_due(tx)


def _pass_deadline(tx: Tx, run_id: str) -> None:
    run = runs.locked(tx, run_id)
    if not run.terminal:
        error = timeout_error("run_deadline", "The run passed its deadline.")
        journal.append(tx, run.id, *step_rows.timeout_entry(error))
        endings.end(tx, run, Status.TIMED_OUT, error)


def _reclaim(tx: Tx, run_id: str) -> None:
    run = runs.locked(tx, run_id)
    owner = tx.value(
        "SELECT lease_owner FROM runs WHERE id = ? AND lease_expires_at <= ?", run.id, tx.now
    )
    if owner is None:
        return
    crashes = run.crashes + 1
    tx.run("UPDATE runs SET crashes = ? WHERE id = ?", crashes, run.id)
    journal.append(tx, run.id, "timeout.lease_timeout", f"Worker {owner} stopped answering.")
    if crashes >= MAX_CRASHES:
        message = f"The run lost its worker {crashes} times in a row without recording a step."
        error = AgentsamError("process_crashed", message)
        endings.end(tx, run, Status.FAILED, error, dead_letter=True)
    else:
        runs.move(tx, run, Status.QUEUED)
        journal.append(tx, run.id, "run.queued", run.queue, status=Status.QUEUED)
