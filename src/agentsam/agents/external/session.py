"""One start of an outside agent: what it is told, and the journal of what it does."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from agentsam.agents import giving_up
from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import clip
from agentsam.agents.narration import Narrator
from agentsam.contracts.usage import Usage
from agentsam.engine.step_context import current_step
from agentsam.system.process import BoundedOutput

_MAX_JOURNALLED_TOOLS = 1000


@dataclass(frozen=True)
class Question:
    """A tool call for which a hook wants a person's yes."""

    summary: str
    action: dict[str, Any]

    @property
    def key(self) -> str:
        return json.dumps(self.action, sort_keys=True)


@dataclass
class Session:
    context: AgentContext
    prompt: str
    seconds: float
    narrator: Narrator
    log: BoundedOutput
    decisions: dict[str, bool]
    """What people said to earlier questions, by key."""
    question: Question | None = None
    """Set by a driver that stopped the agent in order to ask."""
    usage: Usage = field(default_factory=lambda: Usage(unpriced_calls=1))
    tool_calls: int = 0
    gave_up: str | None = None

    def start(self, argv: Sequence[str]) -> AbstractAsyncContextManager[asyncio.subprocess.Process]:
        """The agent's process. The files that it is told of are outside the tree."""
        return self.context.workspace.process(
            argv,
            env={
                "AGENTSAM_PROMPT_FILE": "{exchange}/prompt.md",
                giving_up.VARIABLE: "{exchange}/blocked",
            },
            files={"prompt.md": self.prompt.encode(errors="replace")},
            collect=["blocked"],
            on_collected=self._note_giving_up,
        )

    def _note_giving_up(self, files: dict[str, bytes]) -> None:
        if "blocked" in files:
            reason = files["blocked"].decode(errors="replace")
            self.gave_up = giving_up.reason_in(self.context, reason)

    def tool_started(self, tool: str, title: str) -> None:
        self.tool_calls += 1
        self.narrator.flush()
        self.log.add(f"\n[{tool}] {title}\n".encode(errors="replace"))
        self._journal("tool.started", title, {"tool": tool})

    def tool_completed(self, tool: str, title: str, ok: bool, output: str) -> None:
        self.log.add(output.encode(errors="replace"))
        detail = clip(self.context.redact(output), 400)
        self._journal("tool.completed", title, {"tool": tool, "ok": ok, "detail": detail})

    def _journal(self, type: str, title: str, facts: dict[str, Any]) -> None:
        if self.tool_calls <= _MAX_JOURNALLED_TOOLS:
            current_step().emit(type, " ".join(self.context.redact(title).split())[:100], facts)
