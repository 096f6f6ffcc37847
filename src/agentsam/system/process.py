"""Commands with bounded output, whose whole process tree dies on timeout, cancel or our death."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentsam.contracts.errors import AgentsamError

SUPERVISOR = Path(__file__).with_name("supervisor.py")
MAX_OUTPUT_BYTES = 1024 * 1024
_DRAIN_SECONDS = 2


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None if it timed out."""
    output: str
    """Standard output and error together: the start and the end, if there was too much."""
    duration_ms: int
    omitted_bytes: int = 0

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None


class BoundedOutput:
    def __init__(self, limit: int = MAX_OUTPUT_BYTES) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self.omitted = 0

    def add(self, chunk: bytes) -> None:
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._half)
        self.omitted += excess
        del self._tail[:excess]

    def text(self) -> str:
        gap = f"\n[... {self.omitted:,} bytes omitted ...]\n".encode() if self.omitted else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


@contextlib.asynccontextmanager
async def supervised(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stderr: int = asyncio.subprocess.STDOUT,
) -> AsyncIterator[asyncio.subprocess.Process]:
    """A process with piped input and output. On leaving, it and all its descendants are dead."""
    theirs, ours = os.pipe()
    try:
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-I",
            "-S",
            str(SUPERVISOR),
            str(theirs),
            *argv,
            cwd=cwd,
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
            pass_fds=[theirs],
            start_new_session=True,  # Ctrl-C is for the worker, which then stops in good order
        )
    except BaseException as error:
        os.close(ours)
        if isinstance(error, OSError | ValueError):
            message = f"{argv[0]} cannot be started: {error}."
            raise AgentsamError("process_spawn_failed", message) from None
        raise
    finally:
        os.close(theirs)
    try:
        yield process
    finally:
        os.close(ours)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _DRAIN_SECONDS)


async def run_command(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
    max_output: int = MAX_OUTPUT_BYTES,
    on_output: Callable[[bytes], None] | None = None,
) -> CommandResult:
    """Run to the end. `on_output` sees every byte, so a cancelled caller can keep what came."""
    output = BoundedOutput(max_output)
    started = time.monotonic()

    async def collect(stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(65536):
            output.add(chunk)
            if on_output:
                on_output(chunk)

    exit_code = None
    async with supervised(argv, cwd=cwd, env=env) as process:
        assert process.stdin and process.stdout
        process.stdin.write(stdin)
        process.stdin.close()
        reader = asyncio.create_task(collect(process.stdout))
        with contextlib.suppress(TimeoutError):
            exit_code = await asyncio.wait_for(process.wait(), timeout)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(reader, _DRAIN_SECONDS)
    elapsed_ms = round((time.monotonic() - started) * 1000)
    return CommandResult(exit_code, output.text(), elapsed_ms, output.omitted)
