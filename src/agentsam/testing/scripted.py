"""A model that follows a script in a file, so that every process gets the same replies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentsam.agents.scripted import append_line, log_of, read_lines
from agentsam.contracts.errors import AgentsamError

ToolCall = dict[str, Any]
ScriptedTurn = str | ToolCall | Sequence[ToolCall] | AgentsamError


class ScriptedModel:
    """Its reply depends on the request alone, so a run that is killed and resumed gets the same."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        self._log = log_of(self.path)

    @staticmethod
    def call(tool: str, /, **arguments: Any) -> ToolCall:
        return {"name": tool, "arguments": arguments}

    def write(self, *turns: ScriptedTurn, when: str = "", scope: str = "", cost: float = 0) -> str:
        """Add a conversation, and return the value for `--model`.

        A turn is an answer, one or more calls, or an error to raise; after the last comes "Done."
        A request gets the latest conversation whose `when` is in its prompt and whose `scope` is in
        its step's name. Each turn reports `cost` dollars.
        """
        script = {"when": when, "scope": scope, "cost": cost, "turns": list(map(_stored, turns))}
        append_line(self.path, script)
        return f"scripted:{self.path}"

    def requests(self) -> list[dict[str, Any]]:
        """Those so far: each has `run`, `step`, `system`, `user`, `turns` and `tools`."""
        return read_lines(self._log) if self._log.exists() else []


def _stored(turn: ScriptedTurn) -> dict[str, Any]:
    if isinstance(turn, AgentsamError):
        return {"error": turn.to_wire()}
    if isinstance(turn, str):
        return {"text": turn}
    return {"calls": [turn] if isinstance(turn, dict) else list(turn)}
