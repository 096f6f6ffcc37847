"""Did retrieval help a run? Only what its journal measured; no saving is inferred."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentsam.contracts.records import Event

RETRIEVED = "knowledge.retrieved"
_AGENT_FINISHED = "agent.finished"
_SUMMED = (
    "selected",
    "bytesInjected",
    "cacheHits",
    "filesParsed",
    "chunksParsed",
    "embeddingCacheHits",
    "chunksEmbedded",
)


def measure(events: Iterable["Event"]) -> dict[str, Any]:
    """`events` are those of a whole run tree, in the order of time."""
    receipts: list[dict[str, Any]] = []
    offered: set[str] = set()
    used: dict[str, dict[str, bool]] = {"filesRead": {}, "filesChanged": {}}
    searches: list[int] = []
    observed = set()
    for event in events:
        if event.type == RETRIEVED:
            receipts.append(event.data["receipt"])
            offered.update(ref.rpartition(":")[0] for ref in receipts[-1]["evidenceRefs"])
        elif event.type == _AGENT_FINISHED:
            for kind, files in used.items():
                if event.data.get(kind) is not None:
                    observed.add(kind)
                # A later packet that holds the agent's own change gets no credit for it.
                for path in event.data.get(kind) or ():
                    files.setdefault(path, path in offered)
            if receipts and event.data.get("searches") is not None:
                searches.append(event.data["searches"])
    return {
        "retrievals": receipts,
        **{name: sum(receipt.get(name, 0) for receipt in receipts) for name in _SUMMED},
        "lanes": dict(Counter(lane for receipt in receipts for lane in receipt["lanes"])),
        "fallbackSearches": sum(searches) if searches else None,
        **{kind: _overlap(files) if kind in observed else None for kind, files in used.items()},
    }


def _overlap(files: dict[str, bool]) -> dict[str, Any]:
    missed = sorted(path for path, was_offered in files.items() if not was_offered)
    return {"total": len(files), "inPacket": len(files) - len(missed), "notInPacket": missed}
