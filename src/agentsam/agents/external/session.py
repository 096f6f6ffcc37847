"""One start of an outside agent: what it is told, and the journal of what it does."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from agentsam.agents import giving_up
from agentsam.agents.context import AgentContext, Conversation
from agentsam.agents.conversation import clip
from agentsam.agents.external.access import settings_of
from agentsam.agents.narration import Narrator
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import milliseconds
from agentsam.engine.step_context import current_step
from agentsam.system.process import BoundedOutput

_MAX_JOURNALLED_TOOLS = 1000
_RESUMING = "The files that you worked on are now in {top}. Your task, as it now stands:\n\n"


@dataclass(frozen=True)
class PendingCall:
    """A tool call for which a hook wants a person's yes."""

    summary: str
    action: dict[str, Any]

    @property
    def key(self) -> str:
        return json.dumps(self.action, sort_keys=True)


@dataclass(frozen=True)
class Trouble:
    """What its provider did to it, which no revision can mend."""

    code: str
    message: str
    seconds: float | None = None
    """Until it is over."""


@dataclass
class AgentSession:
    context: AgentContext
    prompt: str
    narrator: Narrator
    log: BoundedOutput
    decisions: dict[str, bool]
    """What people said to earlier questions, by key."""
    question: PendingCall | None = None
    """Set by a driver that stopped the agent in order to ask."""
    usage: Usage = field(default_factory=lambda: Usage(unpriced_calls=1))
    tool_calls: int = 0
    gave_up: str | None = None
    trouble: Trouble | None = None
    conversation: Conversation | None = field(init=False)
    """The one to resume. A driver that can resume replaces it with the one that it holds."""
    top: str = ""
    """The workspace's folder as the agent sees it, once it has started."""

    def __post_init__(self) -> None:
        self.conversation = self.context.conversation

    @property
    def seconds(self) -> float:
        return milliseconds(self.context.spec.timeout) / 1000

    @property
    def message(self) -> str:
        """The prompt. A resumed conversation remembers the paths of another workspace."""
        return _RESUMING.format(top=self.top) + self.prompt if self.conversation else self.prompt

    @asynccontextmanager
    async def start(
        self, argv: Sequence[str], **variables: str
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """The agent's process. The files that it is told of are outside the tree."""
        workspace = self.context.workspace
        self.top = str(await workspace.directory())
        files = {
            "AGENTSAM_PROMPT_FILE": "{exchange}/prompt.md",
            giving_up.VARIABLE: "{exchange}/blocked",
        }
        async with workspace.process(
            argv,
            env=settings_of(self.context.spec.outside_programs) | variables | files,
            files={"prompt.md": self.prompt.encode(errors="replace")},
            collect=["blocked"],
            on_collected=self._note_giving_up,
        ) as process:
            yield process

    def relative(self, value: Any) -> Any:
        """JSON, with paths that are the same in every workspace."""
        folder = json.dumps(self.top, ensure_ascii=False)[1:-1]
        text = json.dumps(value, ensure_ascii=False)
        return json.loads(text.replace(f"{folder}/", "").replace(folder, "."))

    async def may(self, kind: str, title: str, arguments: Any) -> bool | None:
        """What hooks say to a tool call. None stops the agent, so that a person can be asked."""
        context = self.context
        verdict = await context.hook(
            "", "pre_tool_use", tool_name=kind, tool_args=arguments, title=title
        )
        if verdict.input["tool_args"] != arguments:  # an outside agent's call cannot be changed
            return False
        if verdict.decision != "ask":
            return verdict.decision == "allow"
        action = {"tool": kind, "arguments": arguments or title}
        summary = f"Allow {clip(title, 200)}? {verdict.reason}"
        question = PendingCall(context.redact(summary), context.redact(action))
        if question.key not in self.decisions:
            self.question = self.question or question
        return None if self.question else self.decisions[question.key]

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
