"""Opening waits, suspending on them, and what happens when their time comes."""

from collections.abc import Collection
from typing import Any

from agentsam.contracts.errors import timeout_error
from agentsam.contracts.states import STATUS_OF_REASON, Reason, leading_reason
from agentsam.contracts.values import optional_milliseconds
from agentsam.store import endings, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.queueing import throttles
from agentsam.store.runs import Lease, RunRow
from agentsam.store.step_rows import StepRow

ALARM = "agentsam.alarm"
"""The wait of a run that sleeps outside any workflow: a delayed start, or a poller's pause."""


def expiry(tx: Tx, timeout_ms: int | None) -> int | None:
    if timeout_ms is None:
        timeout_ms = optional_milliseconds(tx.policies.timeouts.external_wait_timeout)
    return None if timeout_ms is None else tx.now + timeout_ms


def open_timer(tx: Tx, lease: Lease, name: str, duration_ms: int, until: int | None) -> StepRow:
    run = runs.fenced(tx, lease)
    wake_at = tx.now + duration_ms if until is None else until
    return _timer(tx, run, name, "timer", Reason.SCHEDULED, wake_at)


def open_rate_limit(tx: Tx, lease: Lease, name: str, key: str, limit: int, period: int) -> StepRow:
    """Takes the next free slot at once, so that waiters are served in order and wake once."""
    run = runs.fenced(tx, lease)
    _, turn = throttles.free_slots(tx, f"key:{key}", limit)
    throttles.take_slot(tx, f"key:{key}", turn + period)
    return _timer(tx, run, name, "rate_limit", Reason.RATE_LIMIT, turn)


def _timer(tx: Tx, run: RunRow, name: str, kind: str, reason: Reason, wake_at: int) -> StepRow:
    if wake_at <= tx.now:
        return step_rows.settle(tx, run.id, name, kind, "null", JournalEntry("timer.fired", name))
    journal.append(tx, run.id, "timer.started", name, {"wakeAt": wake_at}, step=name)
    return step_rows.leave_waiting(tx, run.id, name, kind, reason, wake_at=wake_at)


def open_question(
    tx: Tx,
    lease: Lease,
    name: str,
    reason: Reason,
    request: dict[str, Any],
    digest: str | None,
    timeout_ms: int | None,
) -> StepRow:
    """An approval or a request for input. It replaces an approval that was for something else."""
    run = runs.fenced(tx, lease)
    if step_rows.find(tx, run.id, name):
        journal.append(tx, run.id, "approval.superseded", name, step=name)
    wake_at = expiry(tx, timeout_ms)
    row = step_rows.leave_waiting(
        tx, run.id, name, reason.value, reason, wake_at=wake_at, key=digest, request=request
    )
    wait_id = tx.value("SELECT wait_id FROM steps WHERE run_id = ? AND name = ?", run.id, name)
    data = request | {"waitId": wait_id, "expiresAt": wake_at}
    journal.append(tx, run.id, f"{reason}.required", request["summary"], data, step=name)
    return row


def suspend(tx: Tx, lease: Lease, awaited: Collection[str], stays_resident: bool = False) -> bool:
    """Give up the lease and wait. False if one of the awaited has been settled meanwhile."""
    run = runs.fenced(tx, lease)
    reasons: dict[str, str] = dict(
        tx.rows("SELECT name, reason FROM steps WHERE run_id = ? AND state = 'waiting'", run.id)
    )
    if not reasons.keys() >= set(awaited):
        return False
    for name in reasons.keys() - set(awaited):
        withdraw(tx, run.id, name)
    if stays_resident:
        tx.run("UPDATE runs SET kept_by = lease_owner WHERE id = ?", run.id)
    _rest(tx, run, leading_reason(reasons[name] for name in awaited))
    return True


def sleep_unclaimed(tx: Tx, run: RunRow, reason: Reason, wake_at: int, attempt: int = 0) -> None:
    step_rows.leave_waiting(tx, run.id, ALARM, "alarm", reason, wake_at=wake_at, attempt=attempt)
    _rest(tx, run, reason)


def _rest(tx: Tx, run: RunRow, reason: Reason) -> None:
    status = STATUS_OF_REASON[reason]
    runs.move(tx, run, status)
    runs.note_progress(tx, run)
    journal.append(tx, run.id, "run.suspended", data={"reason": reason.value}, status=status)


def withdraw(tx: Tx, run_id: str, name: str) -> None:
    """Nothing awaits this wait any longer. An event that it took is free for another."""
    step_rows.forget(tx, run_id, name)
    journal.append(tx, run_id, "wait.withdrawn", name, step=name)
    tx.run("DELETE FROM joins WHERE run_id = ? AND name = ?", run_id, name)
    for poller in tx.column(
        "SELECT id FROM runs WHERE parent_id = ? AND name = ? AND kind = 'poll'", run_id, name
    ):
        endings.cancel(tx, poller, "Its wait was withdrawn.")


def fire_due(tx: Tx, run_id: str) -> None:
    """Fire the run's timers, and time out its waits, in the order in which they fell due."""
    tx.lock_tree(run_id)
    for name, kind in tx.rows(
        "SELECT name, kind FROM steps WHERE run_id = ? AND state = 'waiting' AND wake_at <= ?"
        " ORDER BY wake_at",
        run_id,
        tx.now,
    ):
        if kind in ("step", "alarm"):
            tx.run(
                "UPDATE steps SET state = 'ready', wake_at = NULL WHERE run_id = ? AND name = ?",
                run_id,
                name,
            )
            runs.wake(tx, run_id, name)
        elif kind in ("timer", "rate_limit"):
            step_rows.resolve(tx, run_id, name, kind, "null", JournalEntry("timer.fired", name))
        else:
            error = timeout_error("external_wait_timeout", f"The wait {name!r} timed out.", name)
            step_rows.resolve(tx, run_id, name, kind, error, step_rows.timeout_entry(error))
            tx.run("DELETE FROM joins WHERE run_id = ? AND name = ?", run_id, name)
