"""The state of the index, and whether each configured lane answers."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.documents import analyse
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.languages import GRAMMARS
from agentsam.knowledge.retrieval import related_checkout


def status(checkout: IndexedFolder) -> dict[str, Any]:
    settings = checkout.settings
    with checkout.reading() as generation:
        changes = _freshness(checkout, generation)
        semantic = None
        if generation and settings.semantic:
            from agentsam.knowledge.semantic.lane import SemanticLane

            semantic = SemanticLane(checkout, generation).status()
        size = 0
        for file in checkout.folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # SQLite's side files come and go
                size += file.stat().st_size
        notes = sum(memory.is_note for memory in checkout.memories.all())
        return {
            "repositoryId": checkout.repository_id,
            "generationId": changes["generationId"],
            "merkleRoot": changes["merkleRoot"],
            "fresh": changes["fresh"],
            "staleFiles": sum(len(changes[kind]) for kind in ("added", "changed", "removed")),
            "files": len(generation.paths) if generation else 0,
            "generations": len(checkout.database.generations()),
            "bytesOnDisk": size,
            "notes": notes,
            "acceptedRuns": len(checkout.memories.all()) - notes,
            "lanes": settings.lanes,
            "related": settings.related,
            "semantic": semantic,
        }


def freshness(checkout: IndexedFolder) -> dict[str, Any]:
    with checkout.reading() as generation:
        return _freshness(checkout, generation)


def _freshness(checkout: IndexedFolder, generation: Generation | None) -> dict[str, Any]:
    root, added, changed, removed = checkout.changes(generation)
    return {
        "fresh": generation is not None and generation.merkle_root == root,
        "generationId": generation and generation.id,
        "merkleRoot": generation and generation.merkle_root,
        "currentMerkleRoot": root,
        "added": added,
        "changed": changed,
        "removed": removed,
    }


def generations(checkout: IndexedFolder) -> list[dict[str, Any]]:
    with checkout.reading() as active:
        return [
            {
                "generationId": id,
                "merkleRoot": root,
                "files": files,
                "createdAt": created_at,
                "active": active is not None and id == active.id,
            }
            for id, root, files, created_at in checkout.database.generations()
        ]


def probe(checkout: IndexedFolder) -> list[dict[str, Any]]:
    """One small request to each lane. It indexes nothing, and sends none of the repository."""
    results = []
    try:
        checks = list(_checks(checkout))
    except AgentsamError as error:
        return [{"lane": "settings", "ok": False, "detail": error.message}]
    for lane, check in checks:
        try:
            with checkout.explained():
                results.append({"lane": lane, "ok": True, "detail": check()})
        except AgentsamError as error:
            results.append({"lane": lane, "ok": False, "detail": error.message})
    return results


def _checks(checkout: IndexedFolder) -> Iterator[tuple[str, Callable[[], str]]]:
    settings = checkout.settings
    yield "lexical", partial(_probe_index, checkout)
    yield "structural", _probe_parsers
    if settings.semantic:
        yield "semantic", partial(_probe_semantic, checkout)
    if "managed" in settings.lanes:
        yield "managed", partial(_probe_managed, checkout)
    for name, folder in settings.related.items():
        yield f"related:{name}", partial(_probe_related, checkout, folder)


def _probe_index(checkout: IndexedFolder) -> str:
    with checkout.reading() as generation:
        if not generation:
            return "This folder is not indexed yet. Runs index their own trees."
        generation.frequencies("probe")
        return f"{len(generation.paths):,} files are indexed."


def _probe_parsers() -> str:
    for language in GRAMMARS:
        try:
            analyse(b"probe\n", language)
        except (ImportError, ValueError) as error:
            raise AgentsamError(
                "index_unavailable", f"{language} cannot be parsed: {error}."
            ) from None
    return f"{len(GRAMMARS)} grammars load."


def _probe_semantic(checkout: IndexedFolder) -> str:
    from agentsam.knowledge.semantic import backends, cache, providers

    semantic = checkout.settings.semantic
    assert semantic
    (vector,), _ = providers.embed(semantic, ["probe"])
    vectors = cache.VectorCache(checkout.folder, semantic)
    backends.open_backend(checkout.settings, vectors, checkout.repository_id).nearest(
        vector, set(), 1
    )
    return f"{semantic.model} gives {semantic.dimensions} dimensions; {semantic.backend} answers."


def _probe_managed(checkout: IndexedFolder) -> str:
    from agentsam.knowledge.semantic import managed

    assert checkout.settings.cloudflare
    managed.search(checkout.settings.cloudflare, "probe")
    return "Cloudflare AI Search answers."


def _probe_related(checkout: IndexedFolder, folder: str) -> str:
    return f"{related_checkout(checkout.project, folder).project.root} is there."
