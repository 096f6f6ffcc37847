"""Embedding as durable work: one step for each call, reserved against the budget beforehand."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError, classify
from agentsam.contracts.usage import Usage
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.semantic import providers
from agentsam.knowledge.semantic.lane import Batch, SemanticLane
from agentsam.knowledge.workflows import release_vectors
from agentsam.system.clock import SystemClock
from agentsam.system.project import Project

EMBEDDED = "knowledge.embedded"
_ROUNDS = 3  # files may change while a round sleeps


@dataclass(frozen=True)
class _Plan:
    batches: list[tuple[Batch, Usage]]
    cached: int


async def embed(run: Run, tree: str | None = None, folder: str | None = None) -> dict[str, int]:
    """Embed what is missing for a tree of the snapshots, or for a working folder."""
    source = Project(Path(folder)) if folder else run.project, tree
    done = {"embeddingCalls": 0, "chunksEmbedded": 0}
    # When this run is old enough to be pruned, so is whatever has not been used since it began.
    await run.on_prune("vectors", release_vectors, SystemClock().now_ms())
    try:
        for round in range(_ROUNDS):
            plan = await run.step(f"plan.{round}", _plan, *source, label="Find new chunks")
            done.setdefault("embeddingCacheHits", plan.cached)
            for at, (batch, cost) in enumerate(plan.batches, 1):
                label = f"Embed batch {at} of {len(plan.batches)}"
                count = await run.step(
                    f"batch.{round}.{at}", _embed, *source, batch, label=label, reserve=cost
                )
                done["embeddingCalls"] += bool(count)
                done["chunksEmbedded"] += count
                await run.progress(at, len(plan.batches), "Batches embedded")
            if not plan.batches:
                break
        await run.step("upload", _upload, *source, label="Send vectors to the backend")
    except AgentsamError as error:
        await run.step("explain", _explain, *source, error)
        raise
    await run.record("done", EMBEDDED, f"{done['chunksEmbedded']:,} chunks are embedded", done)
    return done


@contextlib.contextmanager
def _lane(project: Project, tree: str | None) -> Iterator[SemanticLane]:
    """What goes wrong inside is kept for `knowledge status`."""
    checkout = IndexedFolder(Project(project.root), tree)  # the settings as they are now
    if not checkout.settings.semantic:
        raise AgentsamError("capability_unavailable", "[knowledge.semantic] is not configured.")
    if not checkout.database.head(checkout.source.name):
        checkout.update()
    with checkout.reading() as generation:
        assert generation
        lane = SemanticLane(checkout, generation)
        try:
            yield lane
        except Exception as error:
            _note(lane, classify(error))
            raise


def _note(lane: SemanticLane, error: AgentsamError) -> None:
    facts: dict[str, Any] = {"code": error.code, "message": error.message}
    lane.cache.note_setback(facts | {"runId": current_step().run_id})


def _explain(project: Project, tree: str | None, error: AgentsamError) -> None:
    with _lane(project, tree) as lane:
        _note(lane, error)


def _plan(project: Project, tree: str | None) -> _Plan:
    with _lane(project, tree) as lane:
        batches = [(b, providers.estimate(lane.settings, b.size)) for b in lane.plan()]
        return _Plan(batches, len(lane.places) - sum(batch.chunks for batch, _ in batches))


def _embed(project: Project, tree: str | None, batch: Batch) -> int:
    step = current_step()
    step.report_usage(Usage())  # a refused call costs nothing
    with _lane(project, tree) as lane:
        count, usage = lane.embed_batch(batch)
        step.report_usage(usage if count else Usage(embedding_calls=-1))
        lane.cache.note_setback(None)
        return count


def _upload(project: Project, tree: str | None) -> int:
    with _lane(project, tree) as lane:
        count = lane.upload()
        lane.cache.note_setback(None)
        return count
