"""The three ways to call a hook. Each returns the hook's output, not yet checked."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.engine import codec
from agentsam.engine.hooks.config import (
    Adapter,
    CommandAdapter,
    HttpAdapter,
    PythonAdapter,
    from_environment,
)
from agentsam.engine.threads import Threads
from agentsam.system.process import BoundedOutput, supervised

_THREADS = Threads()


async def call_adapter(adapter: Adapter, folder: Path, invocation: dict[str, Any]) -> Any:
    if isinstance(adapter, PythonAdapter):
        return await _python(adapter, folder, invocation)
    if isinstance(adapter, HttpAdapter):
        text = await _http(adapter, invocation)
    else:
        text = await _command(adapter, folder, invocation)
    try:
        return json.loads(text) if text.strip() else None
    except ValueError:
        shown = text.decode(errors="replace")
        raise AgentsamError("hook_failed", f"Its output is not JSON: {shown:.200}") from None


async def _python(adapter: PythonAdapter, folder: Path, invocation: dict[str, Any]) -> Any:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return await _THREADS.call(codec.dereference(adapter.function), [invocation])


async def _http(adapter: HttpAdapter, invocation: dict[str, Any]) -> bytes:
    import httpx

    url = from_environment(adapter.url)
    headers = {name: from_environment(value) for name, value in adapter.headers.items()}
    body = b""
    async with (
        httpx.AsyncClient(timeout=None) as client,
        client.stream("POST", url, json=invocation, headers=headers) as response,
    ):
        if not response.is_success:
            raise AgentsamError("hook_failed", f"It answered with status {response.status_code}.")
        async for chunk in response.aiter_bytes():
            body = _capped(body + chunk, adapter.max_response_bytes)
    return body


async def _command(adapter: CommandAdapter, folder: Path, invocation: dict[str, Any]) -> bytes:
    argv = [from_environment(part) for part in (adapter.command, *adapter.args)]
    inherited = os.environ if adapter.inherit_environment else {"PATH": os.environ.get("PATH", "")}
    env = {**inherited, **{name: from_environment(value) for name, value in adapter.env.items()}}
    output, complaints = b"", BoundedOutput(1000)
    async with supervised(
        argv, cwd=folder / adapter.cwd, env=env, stderr=asyncio.subprocess.PIPE
    ) as process:
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(json.dumps(invocation).encode() + b"\n")
        process.stdin.close()
        listener = asyncio.create_task(drain(process.stderr, complaints))
        try:
            while chunk := await process.stdout.read(65536):
                output = _capped(output + chunk, adapter.max_output_bytes)
            await listener
        finally:
            listener.cancel()
        if status := await process.wait():
            message = f"It exited with status {status}. {complaints.text()}"
            raise AgentsamError("hook_failed", message.strip())
    return output.strip().rpartition(b"\n")[2]


def _capped(output: bytes, limit: int) -> bytes:
    if len(output) > limit:
        raise AgentsamError("hook_failed", f"Its output is over the limit of {limit:,} bytes.")
    return output


async def drain(stream: asyncio.StreamReader, into: BoundedOutput) -> None:
    while chunk := await stream.read(65536):
        into.add(chunk)
