"""Repository knowledge for the surfaces, as wire JSON. A retrieval must not load the engine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.values import Duration, milliseconds
from agentsam.knowledge import health, payoff
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.indexing import Progress
from agentsam.knowledge.repository import Repository
from agentsam.system.clock import SystemClock
from agentsam.system.project import Project

if TYPE_CHECKING:
    from agentsam.engine.app import App


def index(project: Project, progress: Progress | None = None) -> dict[str, Any]:
    report = Repository(project.root).index(progress)
    skipped = [{"path": path, "reason": why} for path, why in sorted(report.skipped.items())]
    return report.to_wire() | {"semantic": report.semantic, "skipped": skipped}


def retrieval(
    project: Project,
    question: str,
    limit: int = 10,
    paths: Sequence[str] = (),
    max_bytes: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Brings the index up to date first. It embeds the question at most, never the repository."""
    repository = Repository(project.root)
    repository.index(progress, embed=False)
    return repository.retrieve(question, limit, paths=paths, max_bytes=max_bytes).to_wire()


def retrieval_as_indexed(
    project: Project, question: str, limit: int = 10, paths: Sequence[str] = ()
) -> dict[str, Any]:
    """For a caller who may not write the index."""
    if not any(generation["active"] for generation in generations(project)):
        problem = "The working tree is not indexed yet, and this token may not index it."
        raise AgentsamError("conflict", f"{problem} Run: agentsam index")
    return Repository(project.root).retrieve(question, limit, paths=paths).to_wire()


def status(project: Project) -> dict[str, Any]:
    return health.status(IndexedFolder(project))


def freshness(project: Project) -> dict[str, Any]:
    return health.freshness(IndexedFolder(project))


def generations(project: Project) -> list[dict[str, Any]]:
    """Most recently published first."""
    return health.generations(IndexedFolder(project))


def probe(project: Project) -> list[dict[str, Any]]:
    """`{lane, ok, detail}` for each configured lane."""
    return health.probe(IndexedFolder(project))


def notes(project: Project) -> list[dict[str, Any]]:
    """Users' notes and what accepted runs wrote back, newest first."""
    checkout = IndexedFolder(project)
    with checkout.explained():
        return [memory.to_wire() for memory in checkout.memories.all()]


def add_note(project: Project, text: str, paths: Sequence[str] = ()) -> dict[str, Any]:
    """`paths` are files that it is about, from the top of the project."""
    about = [os.path.relpath(project.root / path, project.root) for path in paths]
    for written, path in zip(paths, about, strict=True):
        if path.split("/")[0] == ".." or not os.path.isfile(project.root / path):
            raise invalid(f"{written} is not a file of {project.root}.")
    checkout = IndexedFolder(project)
    with checkout.explained():
        id = checkout.memories.add_note(text, about)
    return next(note for note in notes(project) if note["id"] == id)


def remove_note(project: Project, id: str) -> dict[str, Any]:
    checkout = IndexedFolder(project)
    with checkout.explained():
        checkout.memories.remove(id)
    return {"id": id, "removed": True}


def prune(
    project: Project, older_than: Duration, *, records: bool = True, backend: bool = False
) -> dict[str, int]:
    """How many generations, vectors and records of accepted runs were removed."""
    from agentsam.knowledge import pruning

    before = SystemClock().now_ms() - milliseconds(older_than)
    return pruning.prune(project, before, records=records, backend=backend)


def receipt(app: App, run_id: str) -> dict[str, Any]:
    """What retrieval gave the run and its descendants, and what their agents went on to use."""
    from agentsam.engine.app import host_of
    from agentsam.store.reading import queries

    runs = app.tree(host_of(app).database.read(queries.resolve_id, run_id))
    events = [event for run in runs for event in app.events(run.id)]
    measured = payoff.measure(sorted(events, key=lambda event: event.created_at))
    return {"runId": runs[0].id, "embeddingCalls": runs[0].usage.embedding_calls, **measured}
