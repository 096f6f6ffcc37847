"""What a run and its descendants have spent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Usage:
    model_calls: int = 0
    tool_calls: int = 0
    embedding_calls: int = 0
    child_runs: int = 0
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float = 0.0
    unpriced_calls: int = 0
    """Calls of unknown price. With any of them, the total cost is unknown too."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def to_wire(self) -> dict[str, Any]:
        return {
            "modelCalls": self.model_calls,
            "toolCalls": self.tool_calls,
            "embeddingCalls": self.embedding_calls,
            "inputTokens": self.input_tokens,
            "cachedInputTokens": self.cached_input_tokens,
            "outputTokens": self.output_tokens,
            "reasoningTokens": self.reasoning_tokens,
            "costUsd": None if self.unpriced_calls else round(self.cost_usd, 8),
        }
