"""A model that follows a script in a file, so that every process gets the same replies."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentsam.agents.conversation import Call, Reply, Request
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.usage import Usage
from agentsam.engine.step_context import current_step

ToolCall = dict[str, Any]
ScriptedTurn = str | ToolCall | Sequence[ToolCall] | AgentsamError


class ScriptedModel:
    """Its reply depends on the request alone, so a run that is killed and resumed gets the same."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        self._log = self.path.with_name(f"{self.path.name}.requests")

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
        _append(self.path, script)
        return f"scripted:{self.path}"

    def requests(self) -> list[dict[str, Any]]:
        """Those so far: each has `run`, `step`, `system`, `user`, `turns` and `tools`."""
        return _lines(self._log) if self._log.exists() else []


async def answer(endpoint: Any, request: Request, say: Callable[[str], None], _: bool) -> Reply:
    model, step = ScriptedModel(endpoint.model_name), current_step()
    _append(model._log, {"run": step.run_id, "step": step.name, **asdict(request)})
    for script in reversed(_lines(model.path)):
        if script["when"] in f"{request.system}\n{request.user}" and script["scope"] in step.name:
            break
    else:
        raise AgentsamError("script_missing", f"No scripted conversation fits {step.name}.")
    turns = script["turns"]
    turn: Any = turns[request.number] if request.number < len(turns) else {"text": "Done."}
    if "error" in turn:
        raise AgentsamError.from_wire(turn["error"])
    tokens = request.size // 4
    step.report_usage(
        Usage(input_tokens=tokens, output_tokens=len(str(turn)) // 4, cost_usd=script["cost"])
    )
    say(turn.get("text", ""))
    calls = [
        Call(f"call_{request.number}_{index}", **call)
        for index, call in enumerate(turn.get("calls", ()))
    ]
    return Reply(turn.get("text", ""), calls, input_tokens=tokens)


def _stored(turn: ScriptedTurn) -> dict[str, Any]:
    if isinstance(turn, AgentsamError):
        return {"error": turn.to_wire()}
    if isinstance(turn, str):
        return {"text": turn}
    return {"calls": [turn] if isinstance(turn, dict) else list(turn)}


def _append(path: Path, value: dict[str, Any]) -> None:
    with path.open("ab", buffering=0) as file:  # one write, so that processes do not interleave
        file.write(json.dumps(value).encode() + b"\n")


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
