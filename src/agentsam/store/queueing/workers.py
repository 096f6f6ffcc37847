"""Which workers are alive, and whether there is anything left for one to do."""

import json
from typing import Any

from agentsam.contracts.values import to_json
from agentsam.store.database import Database, Tx
from agentsam.store.queueing.claims import Claimant

_HELD = "SELECT id FROM runs WHERE lease_expires_at IS NOT NULL AND lease_owner = ?"


def beat(database: Database, worker: Claimant) -> None:
    """Waiting for one locked run while holding the others could deadlock, so each goes alone."""
    for run_id in database.write(heartbeat, worker):
        database.write(_renew, worker, run_id)


def _renew(tx: Tx, worker: Claimant, run_id: str) -> None:
    tx.run(
        "UPDATE runs SET lease_expires_at = ? WHERE id = ? AND lease_owner = ?",
        tx.now + worker.lease_ms,
        run_id,
        worker.id,
    )


def heartbeat(tx: Tx, worker: Claimant) -> list[str]:
    """Returns the runs whose leases were not renewed, because their rows were locked."""
    expires_at = tx.now + worker.lease_ms
    tx.run(
        f"UPDATE runs SET lease_expires_at = ? WHERE id IN ({tx.skipping_locked(_HELD)})",
        expires_at,
        worker.id,
    )
    profile = {
        "workflows": worker.workflows,
        "queues": worker.queues,
        "runtimes": worker.runtimes,
        "place": worker.place,
        "rootRunId": worker.root_id,
    }
    tx.run(
        "INSERT INTO workers VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
        worker.id,
        expires_at,
        to_json(profile),
    )
    return tx.column(f"{_HELD} AND lease_expires_at < ?", worker.id, expires_at)


def sign_off(tx: Tx, worker: Claimant) -> None:
    tx.run("DELETE FROM workers WHERE id = ? OR expires_at <= ?", worker.id, tx.now)


def alive(tx: Tx) -> list[dict[str, Any]]:
    rows = tx.rows("SELECT id, profile FROM workers WHERE expires_at > ? ORDER BY id", tx.now)
    return [{"id": worker_id, **json.loads(profile)} for worker_id, profile in rows]


def has_work(tx: Tx, worker: Claimant, until: int, paused: dict[str, int]) -> bool:
    """Whether a run of the worker's is due or leased, or has a timer that fires by `until`."""
    condition, parameters = worker.condition(tx.now)
    later = [queue for queue, time in paused.items() if time > max(until, tx.now)]
    return any(
        tx.row(f"SELECT 1 FROM {source} AND {condition} LIMIT 1", *times, *parameters)
        for source, *times in (
            ("runs WHERE queued_at IS NOT NULL" + " AND queue <> ?" * len(later), *later),
            ("runs WHERE lease_expires_at IS NOT NULL",),
            ("runs WHERE deadline_at <= ? AND completed_at IS NULL", tx.now),
            (
                # The expiry of a wait for someone else is no reason to stay.
                "steps JOIN runs ON runs.id = run_id WHERE wake_at <= ? AND"
                " (wake_at <= ? OR reason IN ('scheduled', 'retry', 'rate_limit'))",
                max(until, tx.now),
                tx.now,
            ),
        )
    )
