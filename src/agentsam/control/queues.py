"""Queue Control for operators: the backlog, dead letters, breakers, workers and pruning."""

from typing import Any

from agentsam.contracts.errors import invalid
from agentsam.contracts.values import Duration, milliseconds
from agentsam.control import knowledge
from agentsam.engine.app import App, host_of
from agentsam.store import ledger, retries
from agentsam.store.database import Tx
from agentsam.store.queueing import workers
from agentsam.store.reading import overview, queries


def status(app: App) -> dict[str, Any]:
    def look(tx: Tx) -> dict[str, Any]:
        return {
            "queues": overview.queues(tx),
            "deadLetters": overview.dead_letters(tx),
            "breakers": overview.breakers(tx),
            "workers": workers.alive(tx),
        }

    return host_of(app).database.read(look)


def redrive(app: App, run_ids: list[str] | None) -> dict[str, str]:
    """The new run's id for each dead letter. None means all that can be redriven."""

    def transition(tx: Tx) -> dict[str, str]:
        if run_ids is None:
            letters = [letter["runId"] for letter in overview.dead_letters(tx)]
            chosen = [run_id for run_id in letters if retries.start_of(tx, run_id).kind != "poll"]
        else:
            chosen = _take_letters(tx, run_ids)
        return {run_id: retries.retry(tx, run_id) for run_id in chosen}

    return host_of(app).database.write(transition)


def discard(app: App, run_ids: list[str] | None) -> list[str]:
    """The runs stay as they ended, and may now be pruned. None means all."""
    return host_of(app).database.write(_take_letters, run_ids)


def _take_letters(tx: Tx, prefixes: list[str] | None) -> list[str]:
    if prefixes is None:
        prefixes = [letter["runId"] for letter in overview.dead_letters(tx)]
    run_ids = list(dict.fromkeys(queries.resolve_id(tx, prefix) for prefix in prefixes))
    for run_id in run_ids:
        overview.discard(tx, run_id)
    return run_ids


def prune_feedback(app: App, older_than: Duration) -> int:
    return host_of(app).database.write(ledger.prune, milliseconds(older_than))


def prune(app: App, older_than: Duration | None) -> list[str]:
    """Also does the releases that the pruned runs had asked for, as far as this process can."""
    from agentsam.control.pruning import prune_files
    from agentsam.engine.worker import new_worker  # a reader needs no asyncio

    host = host_of(app)
    if older_than is None:
        older_than = host.database.policies.timeouts.idle_retention_ttl
    if older_than is None:
        raise invalid("Give --older-than, or set idle_retention_ttl under [timeouts].")
    pruned = []
    for batch in host.prune(older_than):
        pruned += batch.root_ids
        if batch.record_id:
            new_worker(host, root_id=batch.record_id).run(patience_ms=0)
    prune_files(host, milliseconds(older_than))
    host.database.shrink()
    knowledge.prune(host.project, older_than, records=False)  # each record goes with its run
    return pruned
