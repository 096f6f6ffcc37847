"""The `scripted:FILE` provider: replies that `agentsam.testing.ScriptedModel` wrote beforehand."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import ModelRequest, Reply, ToolCall
from agentsam.agents.endpoint import Endpoint
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.usage import Usage
from agentsam.engine.step_context import current_step


async def answer(
    context: AgentContext, endpoint: Endpoint, request: ModelRequest, say: Callable[[str], None]
) -> Reply:
    path, step = Path(endpoint.model_name), current_step()
    append_line(log_of(path), {"run": step.run_id, "step": step.name, **asdict(request)})
    for script in reversed(read_lines(path)):
        if script["when"] in f"{request.system}\n{request.user}" and script["scope"] in step.name:
            break
    else:
        raise AgentsamError("script_missing", f"No scripted conversation fits {step.name}.")
    turns = script["turns"]
    turn: Any = turns[request.number] if request.number < len(turns) else {"text": "Done."}
    if request.wants_summary:
        turn = {"text": f"A summary of {len(request.turns)} turns."}
    if "error" in turn:
        raise AgentsamError.from_wire(turn["error"])
    tokens = request.size // 4
    step.report_usage(
        Usage(input_tokens=tokens, output_tokens=len(str(turn)) // 4, cost_usd=script["cost"])
    )
    say(turn.get("text", ""))
    calls = [
        ToolCall(f"call_{request.number}_{index}", **call)
        for index, call in enumerate(turn.get("calls", ()))
    ]
    return Reply(turn.get("text", ""), calls, input_tokens=tokens)


def log_of(script: Path) -> Path:
    """The file that holds the requests which a script has answered."""
    return script.with_name(f"{script.name}.requests")


def append_line(path: Path, value: dict[str, Any]) -> None:
    with path.open("ab", buffering=0) as file:  # one write, so that processes do not interleave
        file.write(json.dumps(value).encode() + b"\n")


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
