"""Any agent that speaks the Agent Client Protocol over its standard input and output."""

import asyncio
import contextlib
import json
from dataclasses import replace
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamEvent

from agentsam.agents.context import AgentResult
from agentsam.agents.external.endings import failure_of, reported_failure
from agentsam.agents.external.session import AgentSession
from agentsam.agents.pipes import complaints_of
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.usage import Usage
from agentsam.system.process import BoundedOutput

_GRACE_SECONDS = 5
_CAPABILITIES = schema.ClientCapabilities(
    session=schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
)


async def drive(session: AgentSession) -> AgentResult:
    context = session.context
    client = _Client(session)
    async with (
        session.start(context.spec.program.command) as process,
        complaints_of(process) as complaints,
        acp.connect_to_agent(
            cast(acp.Client, client), process.stdin, process.stdout, observers=[client.observe]
        ) as agent,
    ):
        talk = asyncio.create_task(_converse(agent, client))
        try:
            stopped = talk, client.interrupted
            await asyncio.wait(stopped, timeout=session.seconds, return_when="FIRST_COMPLETED")
            timed_out = not (talk.done() or client.interrupted.done())
            if not talk.done() and client.id:  # a prompt that is cancelled still reports usage
                with contextlib.suppress(ConnectionError, TimeoutError):
                    await asyncio.wait_for(agent.cancel(client.id), _GRACE_SECONDS)
                await asyncio.wait([talk], timeout=_GRACE_SECONDS)
        finally:
            talk.cancel()
        (ending,) = await asyncio.gather(talk, return_exceptions=True)
        if isinstance(ending, ConnectionError):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
        exit_code = process.returncode
    session.log.add(f"\n{complaints.text()}".encode())
    text = client.text.text().strip()
    if client.interrupted.done():
        client.interrupted.result()
        return context.result(text)
    if timed_out:
        return context.result(text, failure_of(session, None, ""))
    if isinstance(ending, AgentsamError):
        raise ending
    if isinstance(ending, acp.RequestError):
        reason = f"{ending} {json.dumps(ending.data) if ending.data else ''}".strip()
        return context.result(text, reported_failure(session, reason))
    if isinstance(ending, BaseException):
        failure = failure_of(session, exit_code or 0, complaints.text())
        if client.id is None and not session.trouble:
            message = f"{context.spec.name} did not open an Agent Client Protocol session."
            raise AgentsamError("process_spawn_failed", f"{message} {failure or ''}".strip())
        return context.result(text, failure or f"The agent broke off: {ending!s:.300}")
    return context.result(text, None if ending == "end_turn" else f"The agent stopped: {ending}.")


async def _converse(agent: Any, client: "_Client") -> str:
    """Returns the stop reason. No file or terminal service is offered: the agent uses its own."""
    session = client.session
    greeting = await agent.initialize(acp.PROTOCOL_VERSION, _CAPABILITIES)
    if greeting.protocol_version != acp.PROTOCOL_VERSION:
        raise AgentsamError(
            "unsupported_operation",
            f"{session.context.spec.name} speaks version {greeting.protocol_version} of the Agent"
            f" Client Protocol, and agentsam version {acp.PROTOCOL_VERSION}.",
        )
    client.id = (await agent.new_session(session.top)).session_id
    prompt = [schema.TextContentBlock(type="text", text=session.prompt)]
    response: schema.PromptResponse = await agent.prompt(client.id, prompt)
    return response.stop_reason


class _Client:
    """The calls that an agent makes while it works."""

    def __init__(self, session: AgentSession) -> None:
        self.session = session
        self.id: str | None = None
        self.text = BoundedOutput()
        """What it has said since its last tool call."""
        self.interrupted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._calls: dict[str, dict[str, Any]] = {}

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        session = self.session
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self.text.add(text.encode(errors="replace"))
                session.narrator.say(text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                call = self._known(update)
                if update.status in ("completed", "failed"):
                    blocks = [getattr(item, "content", None) for item in update.content or ()]
                    output = "\n".join(getattr(block, "text", "") for block in blocks)
                    ok = update.status == "completed"
                    session.tool_completed(call["kind"], call["title"], ok, output)
            case schema.SessionUpdateTokenUsage(usage=used):
                self._count(session.usage, used)
            case schema.UsageUpdate(cost=cost, cumulative_usage=total):
                if total:
                    self._count(Usage(), total)
                if cost and cost.currency == "USD" and cost.amount >= 0:
                    session.usage = replace(session.usage, cost_usd=cost.amount, unpriced_calls=0)

    def observe(self, event: StreamEvent) -> None:
        """Agents built before the protocol's 1.2 count tokens in a key that the SDK now drops."""
        match event.message:
            case {"result": {"stopReason": _, "usage": dict(used)}}:
                with contextlib.suppress(ValueError):
                    self._count(Usage(), schema.Usage.model_validate(used))

    def _count(self, before: Usage, used: schema.Usage | schema.CumulativeUsage) -> None:
        output = used.output_tokens or 0
        self.session.usage = replace(
            self.session.usage,
            # Agents differ on whether their input count holds the cached tokens; the total does.
            input_tokens=before.input_tokens + max(used.total_tokens - output, 0),
            cached_input_tokens=before.cached_input_tokens + (used.cached_read_tokens or 0),
            output_tokens=before.output_tokens + output,
            reasoning_tokens=before.reasoning_tokens + (used.thought_tokens or 0),
        )

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        allowed = None
        try:
            call = self._known(tool_call)
            allowed = await self.session.may(call["kind"], call["title"], call.get("raw_input", {}))
            if allowed is None and not self.interrupted.done():
                self.interrupted.set_result(None)
        except AgentsamError as error:
            if not self.interrupted.done():
                self.interrupted.set_exception(error)
        # Never "always", which would hide later calls from the hooks and outlive this run.
        wanted = {True: "allow_once", False: "reject_once", None: None}[allowed]
        outcome: Any = schema.DeniedOutcome(outcome="cancelled")
        if option := next((option for option in options if option.kind == wanted), None):
            outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def _known(self, update: Any) -> dict[str, Any]:
        """All that was said of a call."""
        said = update.model_dump(
            mode="json", include={"kind", "title", "raw_input"}, exclude_none=True
        )
        facts = self.session.relative(said)
        is_new = update.tool_call_id not in self._calls
        call = self._calls.setdefault(update.tool_call_id, {"kind": "other", "title": "a tool"})
        call |= facts
        if is_new:
            self.text = BoundedOutput()
            self.session.tool_started(call["kind"], call["title"])
        return call
