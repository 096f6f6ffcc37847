"""What every tool has in common."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from agentsam.contracts.documents import Trust
from agentsam.contracts.errors import AgentsamError

TEXT = {"type": "string"}
WORDS = {"type": "string", "minLength": 1}
COUNT = {"type": "integer", "minimum": 1}
FLAG = {"type": "boolean"}


@dataclass(frozen=True)
class ToolResult:
    text: str
    ok: bool = True
    tree: str | None = None
    """The files as the tool left them, if it may have changed any."""
    files_read: list[str] = field(default_factory=list)
    searches: int = 0
    answer: str | None = None
    """Ends the conversation with this as its final answer."""
    failure: str | None = None
    left_behind: list[str] = field(default_factory=list)
    gave_up: str | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    use: Callable[..., Awaitable[ToolResult]]
    """Called inside a step, as `use(context, **arguments)`."""
    waits: bool = False
    """Then it is workflow code instead, called as `use(context, step_name, **arguments)`."""
    trust: Trust | None = "untrusted"
    """None if its results are the user's own words, which are no mere data."""
    needs_approval: bool = False
    breaker: str | None = None
    fits_itself: bool = False
    """Then it is also given `room`, the characters that its result may have."""


def takes(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


def refused(message: str) -> AgentsamError:
    """A mistake that the model is told of, and can mend."""
    return AgentsamError("tool_failed", message)
