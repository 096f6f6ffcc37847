"""What an operator sees of the queues, and what can be done about a dead letter."""

import json
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import WAITING
from agentsam.store.database import Tx


def queues(tx: Tx) -> list[dict[str, Any]]:
    """Highest priority first, with any queue that has left the settings but still holds runs."""
    found = tx.rows(
        "SELECT queue, status, count(*), min(queued_at) FROM runs WHERE completed_at IS NULL"
        " AND (kind <> 'cleanup' OR status <> 'queued' OR queued_at IS NOT NULL)"
        " GROUP BY queue, status"
    )
    dead: dict[str, int] = dict(
        tx.rows("SELECT destination, count(*) FROM dead_letters GROUP BY destination")
    )
    listed = []
    for name in dict.fromkeys([*tx.policies.queues, *(row[0] for row in found), *dead]):
        policy = tx.policies.queue(name)
        counts = {status: count for queue, status, count, _ in found if queue == name}
        oldest = next((at for queue, *_, at in found if queue == name and at is not None), None)
        listed.append(
            {
                "name": name,
                "priority": policy.priority,
                "concurrency": policy.concurrency,
                "costClass": policy.cost_class,
                "queued": counts.get("queued", 0),
                "running": counts.get("running", 0),
                "waiting": sum(counts.get(status, 0) for status in WAITING),
                "deadLetters": dead.get(name, 0),
                "oldestQueuedMs": None if oldest is None else tx.now - oldest,
            }
        )
    return sorted(listed, key=lambda queue: -queue["priority"])


def dead_letters(tx: Tx) -> list[dict[str, Any]]:
    names = ("runId", "rootRunId", "workflow", "kind", "queue", "destination", "createdAt")
    return [
        dict(zip(names, facts, strict=True)) | {"error": json.loads(error)}
        for *facts, error in tx.rows(
            "SELECT id, root_id, workflow, kind, queue, destination, dead_letters.created_at, error"
            " FROM dead_letters JOIN runs ON runs.id = run_id ORDER BY dead_letters.created_at, id"
        )
    ]


def discard(tx: Tx, run_id: str) -> None:
    if not tx.row("DELETE FROM dead_letters WHERE run_id = ? RETURNING run_id", run_id):
        raise AgentsamError("dead_letter_not_found", f"Run {run_id} is not a dead letter.")


def breakers(tx: Tx) -> list[dict[str, Any]]:
    rows = tx.rows("SELECT name, state, failures, retry_at FROM breakers ORDER BY name")
    return [dict(zip(("name", "state", "failures", "retryAt"), row, strict=True)) for row in rows]
