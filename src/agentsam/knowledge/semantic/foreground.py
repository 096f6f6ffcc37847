"""Starts the embedding of a working folder, and works it for as long as it need not wait."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Budget
from agentsam.knowledge.built_in import EMBED
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.indexing import Progress
from agentsam.knowledge.semantic.lane import SemanticLane

_PATIENCE_MS = 10_000


def embed_folder(checkout: IndexedFolder, progress: Progress | None) -> dict[str, Any]:
    """The lane's status, with a `state` of "complete", "waiting" or "failed"."""
    with checkout.reading() as generation:
        assert generation
        lane = SemanticLane(checkout, generation)
        before = lane.status()
    facts: dict[str, Any] = {"state": "complete", "embeddingCalls": 0}
    if _has_work(lane):
        facts = _work(checkout, lane, progress)
    else:
        lane.cache.note_setback(None)
    after = lane.status()
    new = after["embedded"] - before["embedded"]
    return after | {"chunksEmbedded": new, "embeddingCacheHits": before["embedded"]} | facts


def _has_work(lane: SemanticLane) -> bool:
    try:
        return bool(lane.missing() or lane.unsent())
    except AgentsamError:  # the run meets it again, and knows how to retry
        return True


def _work(checkout: IndexedFolder, lane: SemanticLane, progress: Progress | None) -> dict[str, Any]:
    from agentsam.engine.app import App, host_of
    from agentsam.engine.foreground import Foreground

    root = checkout.project.root
    with contextlib.closing(App(project=root)) as app:
        host_of(app).registry.add(EMBED)
        place = sha256(host_of(app).place.encode()).hexdigest()[:16]
        run_id = app.start(
            EMBED.name,
            None,
            str(root),
            dedupe_key=f"embed:{place}:{lane.cache.space}",
            budget=Budget(max_embedding_calls=lane.settings.max_calls),
        )
        earlier_calls = app.get(run_id).usage.embedding_calls
        foreground = Foreground(app, run_id)

        def report() -> None:
            if progress:
                total = len(lane.places)
                progress("chunks", total - len(lane.missing()), total)

        # On a thread, so that the caller may have an event loop and keeps its signal handlers.
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(foreground.work, _PATIENCE_MS, report).result()
            finally:
                foreground.stop()
        run = app.get(run_id)
    state = "failed" if run.error else "complete" if run.terminal else "waiting"
    facts = {"state": state, "runId": run_id}
    if run.error:
        error = {"code": run.error.code, "message": run.error.message, "runId": run_id}
        lane.cache.note_setback(error)
    calls = {"embeddingCalls": run.usage.embedding_calls - earlier_calls}
    return facts | calls | {"wakeAt": (run.suspension() or {}).get("wakeAt")}
