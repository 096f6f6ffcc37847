"""Indexing as durable work."""

import json
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.engine.host import current_host
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.knowledge import pruning
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.indexing import IndexReport
from agentsam.store.waiting import signals
from agentsam.system.project import Project

PUBLISHED = "knowledge.generation.published"
_PROGRESS_EVENTS = 10


async def index(run: Run, tree: str | None = None) -> dict[str, Any]:
    return await run.step("index", build, run.project, tree, label="Index the repository")


def build(project: Project, tree: str | None) -> dict[str, Any]:
    return update_in_step(IndexedFolder(project, tree)).to_wire()


def release_record(run_id: str) -> None:
    pruning.forget_run(current_host().project, run_id)


def release_vectors(before: int) -> None:
    pruning.prune_vectors(current_host().project, before)


def update_in_step(checkout: IndexedFolder) -> IndexReport:
    step = current_step()
    reported = 0

    def progress(unit: str, done: int, total: int) -> None:
        nonlocal reported
        if step.cancelled.is_set():
            raise AgentsamError("cancelled", "Indexing was stopped; what it stored is kept.")
        if reported < (tenth := done * _PROGRESS_EVENTS // total) and done < total:
            reported = tenth
            step.progress(done, total, "Files read")

    report = checkout.update(progress)
    if report.published:
        facts = report.to_wire() | {"repositoryId": checkout.repository_id}
        step.record(PUBLISHED, f"{report.files:,} files are indexed", facts)
        # Also to runs that are not this one's parent, and wait for the event by name.
        event = PUBLISHED, json.dumps(facts), step.idempotency_key
        current_host().database.write(signals.publish, *event)
    return report
