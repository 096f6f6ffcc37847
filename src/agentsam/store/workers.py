"""Which workers are alive, and whether there is anything left for one to do."""

import json
from typing import Any

from agentsam.contracts.values import to_json
from agentsam.store.claims import Claimant
from agentsam.store.database import Tx


def heartbeat(tx: Tx, worker: Claimant) -> None:
    expires_at = tx.now + worker.lease_ms
    tx.run(
        "UPDATE runs SET lease_expires_at = ?"
        " WHERE lease_expires_at IS NOT NULL AND lease_owner = ?",
        *(expires_at, worker.id),
    )
    profile = {"workflows": worker.workflows, "queues": worker.queues, "rootRunId": worker.root_id}
    tx.run(
        "INSERT INTO workers VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
        *(worker.id, expires_at, to_json(profile)),
    )


def sign_off(tx: Tx, worker: Claimant) -> None:
    tx.run("DELETE FROM workers WHERE id = ? OR expires_at <= ?", worker.id, tx.now)


def alive(tx: Tx) -> list[dict[str, Any]]:
    rows = tx.rows("SELECT id, profile FROM workers WHERE expires_at > ? ORDER BY id", tx.now)
    return [{"id": worker_id, **json.loads(profile)} for worker_id, profile in rows]


def has_work(tx: Tx, worker: Claimant, until: int) -> bool:
    """Whether a run of the worker's is due or leased, or has a timer that fires by `until`."""
    condition, parameters = worker.condition()
    return any(
        tx.row(f"SELECT 1 FROM {source} AND {condition} LIMIT 1", *times, *parameters)
        for source, *times in (
            ("runs WHERE queued_at IS NOT NULL",),
            ("runs WHERE lease_expires_at IS NOT NULL",),
            ("runs WHERE deadline_at <= ? AND completed_at IS NULL", tx.now),
            (
                # The expiry of a wait for someone else is no reason to stay.
                "steps JOIN runs ON runs.id = run_id WHERE wake_at <= ? AND"
                " (wake_at <= ? OR reason IN ('scheduled', 'retry', 'rate_limit'))",
                *(max(until, tx.now), tx.now),
            ),
        )
    )
