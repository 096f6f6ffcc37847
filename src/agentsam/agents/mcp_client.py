"""A connection to an MCP server, opened at first use and kept until the run ends or suspends."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage

from agentsam.agents.pipes import complaints_of, lines
from agentsam.agents.spec import McpServer
from agentsam.contracts.errors import AgentsamError, RetryClass
from agentsam.contracts.values import milliseconds
from agentsam.engine.hooks.config import from_environment
from agentsam.engine.hooks.outputs import redact_json
from agentsam.system.process import BoundedOutput, supervised

T = TypeVar("T")
_MAX_PAGES = 20
_CLOSING_SECONDS = 10
_SHORTEST_START_SECONDS = 60  # npx and uvx may have to fetch the server


class McpConnection:
    """Its failures are transient, so that they count against the server's breaker."""

    def __init__(self, name: str, server: McpServer, folder: Path, path: str) -> None:
        self._name, self._server, self._folder, self._path = name, server, folder, path
        self._seconds = milliseconds(server.timeout) / 1000
        self._lifeline: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._complaints = BoundedOutput()
        self._refusal = ""

    async def tools(self) -> list[dict[str, Any]]:
        async def list_all(client: Client) -> list[dict[str, Any]]:
            found, cursor = [], None
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                found += page.tools
                if not (cursor := page.next_cursor):
                    break
            return [
                {"name": t.name, "description": t.description or "", "schema": t.input_schema}
                for t in found
            ]

        return await self._use(list_all)

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether the tool succeeded."""

        async def call_tool(client: Client) -> tuple[str, bool]:
            try:
                result = await client.call_tool(tool, arguments)
            except MCPError as error:
                if self._refusal or isinstance(error, ConnectionClosedError):
                    raise
                return error.message, False
            text = "\n".join(map(_as_text, result.content))
            if not text and result.structured_content is not None:
                text = result.model_dump_json(include={"structured_content"})
            return text, not result.is_error

        return await self._use(call_tool)

    async def close(self) -> None:
        if self._lifeline:
            self._lifeline.cancel()
            await asyncio.wait([self._lifeline], timeout=_CLOSING_SECONDS)
        self._lifeline = self._client = None

    async def _use(self, request: Callable[[Client], Awaitable[T]]) -> T:
        self._refusal, limit = "", max(self._seconds, _SHORTEST_START_SECONDS)
        try:
            client = await asyncio.wait_for(self._open(), limit)
            return await asyncio.wait_for(request(client), limit := self._seconds)
        except TimeoutError:
            code, why = "tool_call_timeout", f"did not answer in {limit:g} seconds."
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, AgentsamError):
                raise error from None
            code, why = "mcp_unavailable", f"failed: {self._refusal or error!s:.300}"
        await self.close()
        last_words = self._complaints.text().strip()[-500:]
        message = redact_json(
            f"The MCP server {self._name} {why} {last_words}", self._server.secrets
        )
        raise AgentsamError(code, message.strip(), retry_class=RetryClass.TRANSIENT)

    async def _open(self) -> Client:
        """The SDK's contexts must end in the task that began them, so one task holds them."""
        if self._client is None:
            await self.close()
            opened = asyncio.get_running_loop().create_future()
            self._lifeline = holder = asyncio.create_task(self._hold(opened))
            holder.add_done_callback(lambda _: holder.cancelled() or holder.exception())
            await asyncio.wait([opened, holder], return_when=asyncio.FIRST_COMPLETED)
            if holder.done():
                holder.result()
        assert self._client
        return self._client

    async def _hold(self, opened: asyncio.Future[None]) -> None:
        transport = self._over_http() if self._server.url else self._over_pipes()
        try:
            async with Client(transport, validate_tool_results=False) as self._client:
                opened.set_result(None)
                await asyncio.Event().wait()
        finally:
            self._client = None

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note_refusal(response: httpx2.Response) -> None:
            if response.request.method == "POST":  # the SDK's own error hides the status
                status = response.status_code
                self._refusal = f"status {status}." if status > 400 else ""

        url = from_environment(self._server.url or "")
        headers = {name: from_environment(value) for name, value in self._server.headers.items()}
        hooks = {"response": [note_refusal]}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks) as http,
            streamable_http_client(
                url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @contextlib.asynccontextmanager
    async def _over_pipes(self) -> AsyncIterator[Any]:
        """Not the SDK's own transport, whose server would survive the death of the worker."""
        argv = [from_environment(part) for part in self._server.command or ()]
        named = {name: from_environment(value) for name, value in self._server.env.items()}
        env = get_default_environment() | {"PATH": self._path} | named
        arriving, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()

        async def read(process: asyncio.subprocess.Process) -> None:
            assert process.stdout
            with arriving, contextlib.suppress(anyio.BrokenResourceError):
                async for line in lines(process.stdout):
                    with contextlib.suppress(ValueError):  # servers do print other things
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await arriving.send(SessionMessage(message))

        async def write(process: asyncio.subprocess.Process) -> None:
            assert process.stdin
            with leaving:
                async for sent in leaving:
                    text = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                    process.stdin.write(f"{text}\n".encode())

        piped = asyncio.subprocess.PIPE
        async with (
            supervised(argv, cwd=self._folder, env=env, stderr=piped) as process,
            complaints_of(process) as self._complaints,
        ):
            pumps = asyncio.create_task(read(process)), asyncio.create_task(write(process))
            try:
                yield incoming, outgoing
            finally:
                for pump in pumps:
                    pump.cancel()


def _as_text(block: Any) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[{block.type} content, which is not shown]"
