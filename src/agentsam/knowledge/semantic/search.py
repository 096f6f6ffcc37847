"""Adds what the semantic and managed lanes find to a ranking. If one fails, the others serve."""

from collections import Counter
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.packet import Evidence
from agentsam.knowledge.ranking import Ranking
from agentsam.knowledge.semantic import managed
from agentsam.knowledge.semantic.lane import SemanticLane, sendable

_BONUS = 0.4
_WEAK_BONUS = 2.0
_OUTSIDE_PASSAGES = 2


def need(ranking: Ranking) -> str:
    """The outcome for as long as the lane is not ready."""
    return "SEMANTIC_REQUIRED" if ranking.is_weak else "SEMANTIC_OPTIONAL"


def add_semantic(
    checkout: IndexedFolder, ranking: Ranking, question: str, facts: dict[str, Any], may_call: bool
) -> None:
    lane = SemanticLane(checkout, ranking.generation)
    missing, total = len(lane.missing()), len(lane.places)
    facts["embeddingCacheHits"] = max(0, total - missing - facts.get("chunksEmbedded", 0))
    problem = f"{missing:,} of {total:,} chunks have no vector yet; `agentsam index` embeds them."
    served = not total
    try:
        if missing < total and may_call and not lane.knows(question):
            facts["embeddingCalls"] = facts.get("embeddingCalls", 0) + 1
            lane.embed_question(question)
        if missing < total and lane.knows(question):
            _add(ranking, "semantic", "is near the question in meaning", lane.nearest(question))
            facts["lanes"].append("semantic")
            served = not missing
    except AgentsamError as error:
        facts["warnings"].append(error.message)
    if missing:
        facts["warnings"].append(problem)
    if not served:
        facts.setdefault("outcome", need(ranking))


def add_managed(
    checkout: IndexedFolder, ranking: Ranking, question: str, facts: dict[str, Any]
) -> list[Evidence]:
    """A file of this checkout is quoted as it is here. Returns the passages of other documents."""
    assert checkout.settings.cloudflare
    try:
        passages = managed.search(checkout.settings.cloudflare, sendable(question))
    except AgentsamError as error:
        facts["warnings"].append(f"{error.message} The local lanes answered instead.")
        return []
    facts["lanes"].append("managed")
    generation, reason = ranking.generation, "found by Cloudflare AI Search"
    places, outside = [], []
    for key, text in passages:
        if (file := generation.file_at(key.lstrip("/"))) is None:
            text = text.encode(errors="replace").decode().strip()
            outside.append(
                Evidence(f"ai-search:{key}", 1, text.count("\n") + 1, text, "managed", reason)
            )
        elif shared := [
            len(set(text.split()) & set(c.split())) for c in generation.chunk_texts(file)
        ]:
            places.append((file, shared.index(max(shared))))
    _add(ranking, "managed", reason, places)
    return outside[:_OUTSIDE_PASSAGES]


def _add(ranking: Ranking, lane: str, reason: str, places: list[tuple[int, int]]) -> None:
    """By rank, because the scales of models' similarities have nothing in common."""
    bonus = _WEAK_BONUS if ranking.is_weak else _BONUS
    seen: Counter[int] = Counter()
    for file, chunk in places:
        seen[file] += 1
        share = 3 / (2 + len(seen)) / seen[file] ** 2
        ranking.support(file, lane, reason, bonus * share, chunk)
