"""Events from outside. They are stored, so one that comes before its wait is not lost."""

import json

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import Reason
from agentsam.store import journal, runs, step_rows
from agentsam.store.database import Row, Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.runs import Lease, RunRow
from agentsam.store.step_rows import StepRow
from agentsam.store.waiting import waits

_EVERYONE = ""


def open_wait(
    tx: Tx, lease: Lease, name: str, key: str, timeout_ms: int | None, from_root: bool
) -> StepRow:
    tx.lock(f"event:{key}")
    run = runs.fenced(tx, lease)
    wake_at = waits.expiry(tx, timeout_ms)
    request = {"event": key} | ({"fromRoot": True} if from_root else {})
    step_rows.leave_waiting(
        tx, run.id, name, "event", Reason.EXTERNAL, wake_at=wake_at, key=key, request=request
    )
    journal.append(tx, run.id, "event.awaited", key, {"expiresAt": wake_at}, step=name)
    _deliver(tx, run, key)
    return step_rows.get(tx, run.id, name)


def send(tx: Tx, run_id: str, key: str, payload: str, dedupe_key: str | None) -> bool:
    """To one run, or to a retry of it that comes later. False if the dedupe key has been seen."""
    run = runs.locked(tx, run_id)
    if not _store(tx, run.origin_id, key, payload, dedupe_key):
        return False
    if run.terminal:
        raise AgentsamError("run_terminal", f"Run {run.id} is {run.status}, and takes no events.")
    journal.append(tx, run.id, "event.received", key)
    offer(tx, run, key)
    return True


def offer(tx: Tx, run: RunRow, key: str) -> None:
    """Let the open waits for the key take what is stored: the run's and, at a root, its tree's."""
    # The concatenation keeps the planner from reading every wait for the key in the store.
    below = tx.column(
        "SELECT run_id FROM runs JOIN steps ON run_id = runs.id WHERE root_id = ?"
        " AND parent_id IS NOT NULL AND completed_at IS NULL AND key || '' = ?"
        " AND state = 'waiting' ORDER BY steps.created_at, serial",
        run.id,
        key,
    )
    for taker in (run, *(runs.get(tx, run_id) for run_id in dict.fromkeys(below))):
        waits.fire_due(tx, taker.id)  # a wait that ran out with no worker alive must not get it
        _deliver(tx, taker, key)


def publish(tx: Tx, key: str, payload: str, dedupe_key: str | None) -> bool:
    """To every run that exists now, whether it waits for the key already or later."""
    tx.lock(f"event:{key}")
    if not _store(tx, _EVERYONE, key, payload, dedupe_key):
        return False
    for run_id in tx.column(
        "SELECT DISTINCT run_id FROM steps WHERE key = ? AND kind = 'event' AND state = 'waiting'",
        key,
    ):
        waits.fire_due(tx, run_id)
        _deliver(tx, runs.get(tx, run_id), key)
    return True


def _store(tx: Tx, run_id: str, key: str, payload: str, dedupe_key: str | None) -> bool:
    return bool(
        tx.row(
            "INSERT INTO signals (run_id, key, dedupe_key, created_at, payload)"
            " VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
            run_id,
            key,
            dedupe_key,
            tx.now,
            payload,
        )
    )


def _deliver(tx: Tx, run: RunRow, key: str) -> None:
    """Each open wait, oldest first, takes the oldest event that is still free."""
    for name, request in tx.rows(
        "SELECT name, request FROM steps WHERE run_id = ? AND key = ? AND kind = 'event'"
        " AND state = 'waiting' ORDER BY created_at, name",
        run.id,
        key,
    ):
        found = [_oldest_free(tx, run, key)]
        if run.parent_id and "fromRoot" in json.loads(request):
            found.append(_oldest_free(tx, runs.get(tx, run.root_id), key, published=False))
        if signal := min(filter(None, found), default=None):
            tx.run(
                "UPDATE steps SET signal_id = ? WHERE run_id = ? AND name = ?",
                signal[0],
                run.id,
                name,
            )
            step_rows.resolve(
                tx, run.id, name, "event", signal[1], JournalEntry("event.delivered", key)
            )


def _oldest_free(tx: Tx, run: RunRow, key: str, *, published: bool = True) -> Row | None:
    """Each run takes a published event once. One sent to a root is taken once in its tree."""
    return tx.row(
        "SELECT id, payload FROM signals WHERE run_id IN (?, ?) AND key = ?"
        " AND (run_id = ? OR created_at >= coalesce((SELECT created_at FROM runs WHERE id = ?), ?))"
        " AND id NOT IN (SELECT signal_id FROM steps WHERE run_id = ? AND signal_id IS NOT NULL)"
        " AND (run_id = '' OR id NOT IN (SELECT signal_id FROM runs JOIN steps"
        " ON steps.run_id = runs.id WHERE root_id = ? AND parent_id IS NOT NULL"
        " AND signal_id IS NOT NULL)) ORDER BY id LIMIT 1",
        run.origin_id,
        _EVERYONE if published else run.origin_id,
        key,
        run.origin_id,
        run.origin_id,
        run.created_at,
        run.id,
        run.id,
    )
