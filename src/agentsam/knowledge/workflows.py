"""Indexing as durable work."""

from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.knowledge.checkout import Checkout
from agentsam.knowledge.indexing import IndexReport
from agentsam.system.project import Project

PUBLISHED = "knowledge.generation.published"
_PROGRESS_EVENTS = 10


async def index(run: Run, tree: str | None = None) -> dict[str, Any]:
    return await run.step("index", build, run.project, tree, label="Index the repository")


def build(project: Project, tree: str | None) -> dict[str, Any]:
    return update_in_step(Checkout(project, tree)).to_wire()


def update_in_step(checkout: Checkout) -> IndexReport:
    step = current_step()
    reported = 0

    def progress(done: int, total: int) -> None:
        nonlocal reported
        if step.cancelled.is_set():
            raise AgentsamError("cancelled", "Indexing was stopped; what it stored is kept.")
        if reported < (tenth := done * _PROGRESS_EVENTS // total) and done < total:
            reported = tenth
            step.progress(done, total, "Files read")

    report = checkout.update(progress)
    if report.published:
        step.record(PUBLISHED, f"{report.files:,} files are indexed", report.to_wire())
    return report
