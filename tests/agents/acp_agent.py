"""An agent built on the protocol's official SDK. Its one argument says how it behaves."""

import asyncio
import os
import sys
from pathlib import Path

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        if sys.argv[1] == "logged-out":
            raise acp.RequestError.auth_required()
        self.top = Path(cwd)
        return acp.NewSessionResponse(session_id="s")

    async def cancel(self, **_):
        pass

    async def prompt(self, prompt, session_id, **_):
        async def tell(update):
            await self.client.session_update(session_id=session_id, update=update)

        async def say(text):
            content = schema.TextContentBlock(type="text", text=text)
            await tell(schema.AgentMessageChunk(content=content))

        with (self.top / "sessions.txt").open("a") as sessions:
            sessions.write(prompt[0].text.strip().splitlines()[-1] + "\n")
        await say("Looking. " + "x" * 100_000)
        if sys.argv[1] == "crash":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(3)
        if sys.argv[1] == "give-up":
            Path(os.environ["AGENTSAM_BLOCKED_FILE"]).write_text("No database.\n")
            return acp.PromptResponse(stop_reason="end_turn")
        file = self.top / "calc.py"
        edit = {"kind": "edit", "raw_input": {"path": str(file)}}
        await tell(schema.ToolCallStart(tool_call_id="1", title=f"Edit {file}", **edit))
        answer = await self.client.request_permission(
            session_id=session_id,
            tool_call=schema.ToolCallUpdate(tool_call_id="1"),
            options=OPTIONS,
        )
        choice = getattr(answer.outcome, "option_id", "cancelled")
        if choice == "allow_once":
            file.write_text(file.read_text().replace("a - b", "a + b"))
        status = "completed" if choice == "allow_once" else "failed"
        await tell(schema.ToolCallProgress(tool_call_id="1", status=status))
        await say(choice)
        cost = schema.Cost(amount=0.25, currency="USD")
        await tell(schema.UsageUpdate(used=1, size=9, cost=cost))
        if sys.argv[1] == "before-1.2":
            usage = {"totalTokens": 120, "inputTokens": 30, "outputTokens": 20}
            return {"stopReason": "end_turn", "usage": usage | {"cachedReadTokens": 70}}
        for _ in range(2):
            usage = schema.Usage(total_tokens=60, input_tokens=50, output_tokens=10)
            await tell(schema.SessionUpdateTokenUsage(usage=usage))
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
