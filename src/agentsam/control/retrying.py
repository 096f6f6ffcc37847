"""A retry, which for a task that was not accepted brings more revisions."""

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.policies import Budget
from agentsam.store import journal, retries
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.work.record import events
from agentsam.work.record.task_run import TaskRun, has_task

_VERDICTS = ("revision_limit", "rejected", "blocked")


def retry(
    tx: Tx,
    run_id: str,
    budget: Budget | None,
    note: str | None,
    revisions: int | None,
    by: str | None,
) -> str:
    run = queries.run_info(tx, retries.start_of(tx, run_id).id)
    task = TaskRun.find(tx, run.id) if has_task(run) else None
    code = task.run.error.code if task and task.run.error else None
    if (note or revisions) and code not in _VERDICTS:
        raise invalid(f"Run {run.id} did not stop at a verdict; retry it without more revisions.")
    if task and code in ("revision_limit", "rejected") and not task.agent:
        raise AgentsamError("conflict", f"Run {run.id} has no agent that could revise its work.")
    if code == "rejected" and not note:
        raise AgentsamError(
            "conflict", f"Run {run.id} was rejected; say what to change with --note."
        )
    if run.retried_as:
        if note and note != _grant_of(tx, run.retried_as).get("note"):
            raise AgentsamError("conflict", f"Run {run.id} has gone on as {run.retried_as}.")
        return retries.retry(tx, run_id, budget)
    new_id = retries.retry(tx, run_id, budget)
    if note or revisions or code == "revision_limit":
        grant = {"revisions": revisions, "by": by, "note": note}
        journal.append(tx, new_id, events.GRANT, "More revisions", grant)
    return new_id


def _grant_of(tx: Tx, run_id: str) -> dict[str, object]:
    return next((e.data for e in journal.events(tx, run_id) if e.type == events.GRANT), {})
