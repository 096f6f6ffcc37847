"""What a retrieval returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentsam.contracts.documents import ContextRef

PLACES = "places to look, best first"


@dataclass(frozen=True)
class Evidence:
    path: str
    start_line: int
    end_line: int
    text: str
    """Empty for a pointer, which only names the place."""
    lane: str
    """How it was found: exact, dependency, memory, lexical, semantic, managed or related."""
    reason: str = ""
    symbol: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.path}:{self.start_line}-{self.end_line}"

    @property
    def injected(self) -> str:
        """What a prompt gets of it."""
        return self.text or f"{self.ref} {self.symbol or ''}".strip()

    def to_wire(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "startLine": self.start_line,
            "endLine": self.end_line,
            "text": self.text,
            "lane": self.lane,
            "reason": self.reason,
            "symbol": self.symbol,
        }


@dataclass(frozen=True)
class Packet:
    evidence: list[Evidence]
    """Best first."""
    receipt: dict[str, Any]
    """A KnowledgeRetrievalReceipt, as it is on the wire."""

    def context(self) -> list[ContextRef]:
        from agentsam.contracts.documents import ContextRef  # pydantic is slow to load

        excerpts = [
            ContextRef(
                id=f"knowledge-{number}",
                kind="memory" if item.lane == "memory" else "file",
                trust="untrusted",
                content_ref=item.ref,
                content=item.text,
            )
            for number, item in enumerate(self.evidence, 1)
            if item.text
        ]
        if pointers := [item.injected for item in self.evidence if not item.text]:
            source, content = PLACES, "\n".join(pointers)
            excerpts.append(
                ContextRef(id="knowledge", trust="untrusted", content_ref=source, content=content)
            )
        return excerpts

    def to_wire(self) -> dict[str, Any]:
        return {"evidence": [item.to_wire() for item in self.evidence], "receipt": self.receipt}
