"""`--agent codex`, through the events of `codex exec --json`."""

import asyncio
import shlex
from dataclasses import replace
from typing import Any

from agentsam.agents.context import AgentResult, Conversation
from agentsam.agents.external.session import AgentSession
from agentsam.agents.external.streamed import StreamedTurn
from agentsam.contracts.usage import Usage

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
_COUNTS = {
    "input_tokens": "input_tokens",
    "cached_input_tokens": "cached_input_tokens",
    "output_tokens": "output_tokens",
    "reasoning_tokens": "reasoning_output_tokens",
}
# These folders are known only where it runs. Without --cd, a resumed conversation would work in
# its old workspace; and its own sandbox must let it write the file for giving up.
_SCRIPT = 'exec "$@" --cd "$PWD" --add-dir "${{AGENTSAM_BLOCKED_FILE%/*}}" {resume} -'


async def drive(session: AgentSession) -> AgentResult:
    return await _CodexTurn(session).result()


class _CodexTurn(StreamedTurn):
    agent = "Codex"

    def argv(self) -> list[str]:
        context, earlier = self.session.context, self.session.conversation
        # Inside an isolated runtime its own sandbox cannot start, and has nothing to add.
        sandbox = "danger-full-access" if context.site.is_isolated else "workspace-write"
        options = ["--json", "--skip-git-repo-check", "--sandbox", sandbox]
        # Not `resume`, whose sandbox keeps the old workspace's folders and fails every command.
        script = _SCRIPT.format(resume=f"fork {shlex.quote(earlier.id)}" if earlier else "")
        return ["sh", "-c", script, "sh", *context.spec.program.command, "exec", *options]

    def begin(self, input: asyncio.StreamWriter) -> None:
        input.write(self.session.message.encode(errors="replace"))
        input.close()

    async def read(self, event: Any) -> bool:
        session = self.session
        match event:
            case {"type": "thread.started", "thread_id": str(id)}:
                self.has_started = True
                used = session.conversation.used if session.conversation else Usage()
                session.conversation = Conversation(id, used)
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
                self._count(usage)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.error = message
            case _:
                return False
        return True

    def _count(self, total: dict[str, int]) -> None:
        """It reports the whole conversation's, with the turns before it was resumed."""
        session = self.session
        before = session.conversation.used if session.conversation else Usage()
        now: dict[str, Any] = {ours: total.get(theirs, 0) for ours, theirs in _COUNTS.items()}
        new = {name: max(0, count - getattr(before, name)) for name, count in now.items()}
        session.usage = replace(session.usage, **new)
        if session.conversation:
            session.conversation = replace(session.conversation, used=Usage(**now))


def _title(item: dict[str, Any]) -> str:
    changes = [f"{c['kind']} {c['path'].rpartition('/')[2]}" for c in item.get("changes", ())]
    return str(item.get("command") or item.get("tool") or item.get("query") or ", ".join(changes))
