"""`agentsam.run-receipt.v1`, which is available before the run ends."""

from typing import Any

from agentsam.engine import metrics
from agentsam.store import budgets, journal
from agentsam.store.database import Tx
from agentsam.store.reading import queries


def run_receipt(tx: Tx, run_id: str) -> dict[str, Any]:
    run, *descendants = queries.tree(tx, run_id)
    journals = [(member, journal.events(tx, member.id)) for member in (run, *descendants)]
    events = journals[0][1]
    return {
        "schema": "agentsam.run-receipt.v1",
        "runId": run.id,
        "status": run.status.value,
        "terminal": run.terminal,
        "parentRunId": run.parent_id,
        "planId": None,
        "todoId": None,
        "suspension": run.suspension(),
        "usage": run.usage.to_wire(),
        "limits": {_camel(name): most for name, most in budgets.limits_of(tx, run.id).items()},
        "timing": {
            "createdAt": run.created_at,
            "startedAt": run.started_at,
            "completedAt": run.completed_at,
            "latencyMs": run.latency_ms,
        },
        "error": run.error and run.error.to_wire(),
        "eventCount": len(events),
        "childRunCount": sum(d.parent_id == run.id and d.kind == "run" for d in descendants),
        "lastEvent": events[-1].to_wire(),
        "retryOf": run.retry_of,
        "retriedAs": run.retried_as,
        "progress": metrics.progress(events),
        "timeouts": metrics.timeouts(journals),
        "metrics": metrics.metrics(journals, tx.policies, tx.now),
    }


def _camel(name: str) -> str:
    return name[0] + name.title().replace("_", "")[1:]
