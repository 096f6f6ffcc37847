"""`--agent claude`, through the streamed JSON of `claude -p`."""

import asyncio
import json
import time
from dataclasses import dataclass, field
from typing import Any, ClassVar

from agentsam.agents.context import AgentResult, Conversation
from agentsam.agents.external.session import AgentSession
from agentsam.agents.external.streamed import StreamedTurn
from agentsam.contracts.usage import Usage

_OPTIONS = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    # It asks us before each edit and command, so hooks see them. It also works as root.
    "--permission-mode=default",
    "--permission-prompt-tool=stdio",
    "--disallowedTools=AskUserQuestion",
)
# Hooks know a tool by its kind in the Agent Client Protocol, whichever agent calls it.
_KINDS = {
    "Bash": "execute",
    "Edit": "edit",
    "Write": "edit",
    "NotebookEdit": "edit",
    "Read": "read",
    "Glob": "search",
    "Grep": "search",
    "WebFetch": "fetch",
    "WebSearch": "fetch",
}
_SUBJECTS = ("command", "file_path", "notebook_path", "pattern", "url", "query", "description")


async def drive(session: AgentSession) -> AgentResult:
    return await _ClaudeTurn(session).result()


@dataclass
class _ClaudeTurn(StreamedTurn):
    agent = "Claude Code"
    # With this set, it takes itself for a part of the session that started agentsam.
    variables: ClassVar = {"CLAUDECODE": ""}

    _input: asyncio.StreamWriter = field(init=False)
    _calls: dict[str, tuple[str, str]] = field(default_factory=dict)
    _used: Usage = field(default_factory=Usage)

    def argv(self) -> list[str]:
        argv = [*self.session.context.spec.program.command, *_OPTIONS]
        if earlier := self.session.conversation:
            # A fork, so that after a crash the earlier conversation is still as it was recorded.
            argv += [f"--resume={earlier.id}", "--fork-session"]
        return argv

    def begin(self, input: asyncio.StreamWriter) -> None:
        self._input = input
        self._send({"type": "user", "message": {"role": "user", "content": self.session.message}})

    def _send(self, message: dict[str, Any]) -> None:
        if not self._input.is_closing():
            self._input.write(json.dumps(message).encode() + b"\n")

    async def read(self, event: Any) -> bool:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(id)}:
                self.has_started, self.session.conversation = True, Conversation(id)
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                is_own = event["type"] == "assistant" and not event.get("parent_tool_use_id")
                for block in blocks:
                    self._read_block(block, is_own and not event.get("error"))
            case {"type": "control_request", "request_id": id, "request": dict(request)}:
                response = {"request_id": id} | await self._answer(request)
                self._send({"type": "control_response", "response": response})
            case {"rate_limit_info": {"status": "rejected", "resetsAt": int(at)} as limit}:
                # With paid overage it works on, and a later error has some other cause.
                self.limited_for = None if limit.get("isUsingOverage") else at - time.time()
            case {"type": "result"}:
                self._finish(event)
            case _:
                return False
        return True

    def _read_block(self, block: Any, is_own: bool) -> None:
        match block:
            case {"type": "text", "text": str(text)} if is_own:
                self.text = text
                self.session.narrator.say(f"{text}\n")
            case {"type": "tool_use", "id": id, "name": str(name), "input": dict(arguments)}:
                self._calls[id] = self._described(name, arguments)
                self.session.tool_started(*self._calls[id])
            case {"type": "tool_result", "tool_use_id": id} if id in self._calls:
                output = block.get("content") or ""
                if isinstance(output, list):
                    output = "\n".join(part.get("text", "") for part in output)
                self.session.tool_completed(*self._calls[id], not block.get("is_error"), output)

    def _described(self, name: str, arguments: dict[str, Any]) -> tuple[str, str]:
        subject = next((arguments[key] for key in _SUBJECTS if key in arguments), "")
        return _KINDS.get(name, "other"), self.session.relative(f"{name} {subject}".strip())

    async def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if request.get("subtype") != "can_use_tool":
            return {"subtype": "error", "error": "agentsam answers only permission requests."}
        arguments = request["input"]
        kind, title = self._described(request["tool_name"], arguments)
        allowed = await self.session.may(kind, title, self.session.relative(arguments))
        decision: dict[str, Any] = {"behavior": "allow", "updatedInput": arguments}
        if not allowed:
            why = "A person must decide on this." if allowed is None else "A hook refused this."
            decision = {"behavior": "deny", "message": why, "interrupt": allowed is None}
        return {"subtype": "success", "response": decision}

    def _finish(self, result: dict[str, Any]) -> None:
        self.completed = True
        self._input.close()
        said = result.get("result") or " ".join(result.get("errors", ())) or result["subtype"]
        if result.get("is_error"):
            status = result.get("api_error_status")
            self.error = f"{said} (status {status})" if status else said
        else:
            self.text, self.error = result.get("result") or self.text, None
        # Its other totals include the conversation that it resumed.
        by_model = result.get("model_usage_since_last_result", result.get("modelUsage", {}))
        for used in by_model.values():
            cached = used.get("cacheReadInputTokens", 0)
            self._used += Usage(
                input_tokens=used["inputTokens"] + cached + used.get("cacheCreationInputTokens", 0),
                cached_input_tokens=cached,
                output_tokens=used["outputTokens"],
                reasoning_tokens=used.get("thinkingTokens", 0),
                cost_usd=used.get("costUSD", 0.0),
                unpriced_calls=int(used.get("costBasis") == "unknown"),
            )
        self.session.usage = self._used
