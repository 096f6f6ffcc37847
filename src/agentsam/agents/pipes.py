"""Reading from a program that speaks in lines of JSON."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from agentsam.contracts.limits import MAX_VALUE_BYTES
from agentsam.engine.hooks.adapters import drain
from agentsam.system.process import BoundedOutput

_LAST_WORDS_SECONDS = 0.2


async def lines(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """A line that is too long to store comes cut short, and so is no JSON."""
    line = bytearray()
    while chunk := await stream.read(65536):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        if len(line) < MAX_VALUE_BYTES:
            line += rest
    if line:
        yield bytes(line)


@contextlib.asynccontextmanager
async def complaints_of(process: asyncio.subprocess.Process) -> AsyncIterator[BoundedOutput]:
    """Collects its standard error, on which it would otherwise block."""
    assert process.stderr
    complaints = BoundedOutput(64 * 1024)
    listener = asyncio.create_task(drain(process.stderr, complaints))
    try:
        yield complaints
        if process.returncode is not None:
            await asyncio.wait([listener], timeout=_LAST_WORDS_SECONDS)
    finally:
        listener.cancel()
