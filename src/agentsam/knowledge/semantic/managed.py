"""Cloudflare AI Search, formerly AutoRAG. It keeps its own copy of the documents in sync."""

from agentsam.knowledge.semantic.service import cloudflare
from agentsam.knowledge.settings import Cloudflare

_RESULTS = 10
_TIMEOUT_SECONDS = 10


def search(settings: Cloudflare, question: str) -> list[tuple[str, str]]:
    """The key and text of each passage, best first."""
    namespace, instance = settings.ai_search_namespace, settings.ai_search_instance or ""
    path = "ai-search", "namespaces", namespace, "instances", instance
    service = cloudflare("Cloudflare AI Search", settings, *path, timeout=_TIMEOUT_SECONDS)
    request = {"query": question, "ai_search_options": {"retrieval": {"max_num_results": _RESULTS}}}
    with service.post("/search", json=request) as reply:
        chunks = reply["result"]["chunks"]
        return [(str((c.get("item") or {}).get("key") or c["id"]), str(c["text"])) for c in chunks]
