"""`--agent codex`, through the events of `codex exec --json`."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, replace
from typing import Any

from agentsam.agents import giving_up
from agentsam.agents.context import AgentResult
from agentsam.agents.external.endings import failure_of, reported_failure
from agentsam.agents.external.session import Session
from agentsam.agents.pipes import complaints_of, lines

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
# Its own sandbox must let it write the file, whose folder is known only where it runs.
_WITH_BLOCKED_FILE = f'exec "$@" --add-dir "${{{giving_up.VARIABLE}%/*}}" -'


async def drive(session: Session) -> AgentResult:
    context, turn, exit_code = session.context, _Turn(session), None
    # Inside an isolated runtime its own sandbox cannot start, and has nothing to add.
    sandbox = "danger-full-access" if context.site.is_isolated else "workspace-write"
    options = ["--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", sandbox]
    argv = [*context.spec.program.command, "exec", *options]
    async with (
        session.start(["sh", "-c", _WITH_BLOCKED_FILE, "sh", *argv]) as process,
        complaints_of(process) as complaints,
    ):
        assert process.stdin and process.stdout
        process.stdin.write(session.prompt.encode(errors="replace"))
        process.stdin.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(session.seconds):
                async for line in lines(process.stdout):
                    turn.read(line)
                exit_code = await process.wait()
    session.log.add(f"\n{complaints.text()}".encode())
    if turn.error is not None:
        return context.result(turn.text, await reported_failure(session, turn.error))
    failure = failure_of(session, exit_code, complaints.text())
    if not (failure or turn.completed):
        failure = "Codex ended without completing its turn."
    return context.result(turn.text, failure)


@dataclass
class _Turn:
    session: Session
    text: str = ""
    error: str | None = None
    completed: bool = False

    def read(self, line: bytes) -> None:
        session = self.session
        try:
            event = json.loads(line)
        except ValueError:
            event = None
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.text = text
                session.narrator.say(f"{text}\n")
            case {"type": "item.started", "item": {"type": kind} as item} if kind in _TOOLS:
                session.tool_started(kind, _title(item))
            case {"type": "item.completed", "item": {"type": kind} as item} if kind in _TOOLS:
                ok = item.get("status", "completed") == "completed" and not item.get("exit_code")
                session.tool_completed(kind, _title(item), ok, item.get("aggregated_output") or "")
            case {"type": "turn.completed", "usage": dict(usage)}:
                self.completed = True
                session.usage = replace(
                    session.usage,
                    input_tokens=usage.get("input_tokens", 0),
                    cached_input_tokens=usage.get("cached_input_tokens", 0),
                    output_tokens=usage.get("output_tokens", 0),
                    reasoning_tokens=usage.get("reasoning_output_tokens", 0),
                )
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.error = message
            case _:
                session.log.add(line + b"\n")


def _title(item: dict[str, Any]) -> str:
    changes = [f"{c['kind']} {c['path'].rpartition('/')[2]}" for c in item.get("changes", ())]
    return str(item.get("command") or item.get("tool") or item.get("query") or ", ".join(changes))
