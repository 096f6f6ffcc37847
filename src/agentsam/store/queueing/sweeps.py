"""What the passing of time does: deadlines, timers, lapsed leases and schedules."""

from agentsam.contracts.errors import timeout_error
from agentsam.contracts.states import Status
from agentsam.store import endings, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.queueing import schedules, suspects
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
            suspects.reclaim(tx, run_id)
    if tx.row("SELECT 1 FROM schedules WHERE next_at <= ? LIMIT 1", tx.now):
        schedules.fire_due(tx)


def _pass_deadline(tx: Tx, run_id: str) -> None:
    run = runs.locked(tx, run_id)
    if not run.terminal:
        error = timeout_error("run_deadline", "The run passed its deadline.")
        journal.append(tx, run.id, *step_rows.timeout_entry(error))
        endings.end(tx, run, Status.TIMED_OUT, error)
