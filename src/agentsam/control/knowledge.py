"""Repository knowledge for the surfaces. Retrieval must not load the engine, so that is lazy."""

from collections.abc import Sequence
from typing import Any

from agentsam.knowledge.indexing import Progress
from agentsam.knowledge.packet import Packet
from agentsam.knowledge.repository import Repository
from agentsam.system.project import Project


def index(project: Project, progress: Progress | None = None) -> dict[str, Any]:
    report = Repository(project.root).index(progress)
    skipped = [{"path": path, "reason": why} for path, why in sorted(report.skipped.items())]
    return report.to_wire() | {"skipped": skipped}


def retrieve(
    project: Project,
    question: str,
    limit: int = 10,
    paths: Sequence[str] = (),
    max_bytes: int | None = None,
    progress: Progress | None = None,
) -> Packet:
    repository = Repository(project.root)
    repository.index(progress)
    return repository.retrieve(question, limit, paths=paths, max_bytes=max_bytes)
