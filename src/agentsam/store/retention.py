"""Pruning. Only whole trees that have ended go, so nothing that a live run needs is touched."""

from typing import NamedTuple

from agentsam.contracts.states import Status
from agentsam.contracts.values import to_json
from agentsam.store import blobs, endings, journal, runs, step_rows, tokens
from agentsam.store.database import Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.queueing import throttles
from agentsam.store.runs import Lease, NewRun, RunRow
from agentsam.store.step_rows import StepRow

RECORD = "agentsam.retention"
"""The workflow name of the runs whose journals say what was pruned."""
_TREES_AT_ONCE = 200  # keeps the write lock short


class Pruned(NamedTuple):
    root_ids: list[str]
    record_id: str | None
    more: bool


def add_release(tx: Tx, run: RunRow, name: str, call: str) -> None:
    """`call` is the input of a cleanup, which starts when the run and its retries are pruned."""
    tx.run(
        "INSERT INTO releases VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        run.origin_id,
        name,
        run.workflow,
        run.queue,
        call,
    )


def on_prune(tx: Tx, lease: Lease, name: str, job: NewRun) -> StepRow:
    run = runs.fenced(tx, lease)
    add_release(tx, run, name, job.input)
    return step_rows.settle(
        tx, run.id, name, "release", "null", JournalEntry("cleanup.deferred", name)
    )


def prune(tx: Tx, age_ms: int) -> Pruned:
    """One batch. A tree stays while it has a cleanup to do or a dead letter to be looked at."""
    tx.lock("retention")
    roots = tx.rows(
        "SELECT id, workflow FROM runs AS root WHERE parent_id IS NULL AND completed_at <= ?"
        " AND id NOT IN (SELECT root_id FROM dead_letters JOIN runs ON runs.id = run_id)"
        " AND NOT EXISTS (SELECT 1 FROM runs WHERE root_id = root.id AND parent_id IS NOT NULL"
        " AND completed_at IS NULL) ORDER BY completed_at LIMIT ?",
        tx.now - age_ms,
        _TREES_AT_ONCE,
    )
    origins = {origin for root_id, _ in roots for origin in _delete_tree(tx, root_id)}
    releases = [job for origin in sorted(origins) for job in _release(tx, origin)]
    throttles.prune(tx, tx.now - age_ms)
    tokens.prune(tx, tx.now - age_ms)
    tx.run("DELETE FROM workers WHERE expires_at < ?", tx.now - age_ms)
    tx.run("DELETE FROM outbox WHERE due_at < ?", tx.now - age_ms)
    tx.run(
        "DELETE FROM signals WHERE run_id = '' AND created_at <= ? AND created_at < coalesce("
        "(SELECT created_at FROM runs ORDER BY serial LIMIT 1), ?)",
        tx.now - age_ms,
        tx.now + 1,
    )
    root_ids = [root_id for root_id, workflow in roots if workflow != RECORD]
    record_id = _record(tx, root_ids, releases) if root_ids or releases else None
    return Pruned(root_ids, record_id, len(roots) == _TREES_AT_ONCE)


def _delete_tree(tx: Tx, root_id: str) -> list[str]:
    tx.lock_tree(root_id)
    deleted = tx.rows("DELETE FROM runs WHERE id = ? RETURNING id, origin_id", root_id)
    deleted += tx.rows(
        "DELETE FROM runs WHERE root_id = ? AND parent_id IS NOT NULL RETURNING id, origin_id",
        root_id,
    )
    for run_id, _ in deleted:
        for table in ("steps", "events", "artifacts"):
            tx.run(f"DELETE FROM {table} WHERE run_id = ?", run_id)
        blobs.let_go(tx, run_id)
    return [origin for _, origin in deleted]


def _release(tx: Tx, origin: str) -> list[NewRun]:
    """What a run shares with its retries goes with the last of them."""
    if runs.find(tx, origin) or tx.row(
        "SELECT 1 FROM runs WHERE origin_id = ? AND retry_of IS NOT NULL LIMIT 1", origin
    ):
        return []
    tx.run("DELETE FROM signals WHERE run_id = ?", origin)
    return [
        NewRun(runs.new_run_id(), workflow, input, queue, "cleanup", name, relationship="cleanup")
        for name, workflow, queue, input in tx.rows(
            "DELETE FROM releases WHERE origin_id = ? RETURNING name, workflow, queue, input",
            origin,
        )
    ]


def _record(tx: Tx, root_ids: list[str], releases: list[NewRun]) -> str:
    """A run that is done in this transaction, with the releases as its cleanups."""
    new = NewRun(runs.new_run_id(), RECORD, "[]", "maintenance")
    runs.insert(tx, new)
    record = runs.get(tx, new.id)._replace(status=Status.RUNNING)
    journal.append(tx, new.id, "run.started", status=Status.RUNNING)
    label = f"Pruned {len(root_ids)} finished runs."
    journal.append(tx, new.id, "timeout.idle_retention_ttl", label, {"runIds": root_ids})
    for job in releases:
        runs.insert(tx, job, record, held=True)
    endings.end(tx, record, Status.COMPLETED, to_json(root_ids))
    return new.id
