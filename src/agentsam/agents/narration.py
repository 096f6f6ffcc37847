"""An agent's words as they come, for those who watch the run."""

import time
from typing import Self

from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import clip
from agentsam.engine.step_context import current_step
from agentsam.system.process import BoundedOutput

_PAUSE_SECONDS = 0.5
_MAX_EVENTS = 500
_MAX_EVENT_CHARACTERS = 4000


class Narrator:
    """Journals `agent.text` in whole lines, so that no secret is split and missed."""

    def __init__(self, context: AgentContext, output: BoundedOutput) -> None:
        self._context = context
        self._output = output
        self._step = current_step()
        self._pending: list[str] = []
        self._next_at = 0.0
        self._events = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def flush(self) -> None:
        self._emit("".join(self._pending))
        self._pending = []

    def say(self, text: str) -> None:
        self._output.add(text.encode(errors="replace"))
        if self._events >= _MAX_EVENTS:
            return
        self._pending.append(text)
        if "\n" in text and time.monotonic() >= self._next_at:
            lines, _, rest = "".join(self._pending).rpartition("\n")
            if lines.count("-----BEGIN") <= lines.count("-----END"):  # a key spans lines
                self._pending = [rest]
                self._emit(lines)

    def _emit(self, text: str) -> None:
        if text.strip():
            shown = clip(self._context.redact(text), _MAX_EVENT_CHARACTERS)
            self._step.emit("agent.text", shown.strip().splitlines()[-1][:120], {"detail": shown})
            self._events += 1
            self._next_at = time.monotonic() + _PAUSE_SECONDS
