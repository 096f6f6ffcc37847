"""What agents that print one JSON event on each line have in common."""

import asyncio
import contextlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from agentsam.agents.context import AgentResult
from agentsam.agents.external.endings import failure_of, reported_failure
from agentsam.agents.external.session import AgentSession
from agentsam.agents.pipes import complaints_of, lines


@dataclass
class StreamedTurn(ABC):
    """One prompt and all that follows from it. A driver fills in the fields as it reads."""

    agent: ClassVar[str]
    variables: ClassVar[dict[str, str]] = {}

    session: AgentSession
    text: str = ""
    error: str | None = None
    limited_for: float | None = None
    has_started: bool = False
    completed: bool = False

    @abstractmethod
    def argv(self) -> list[str]: ...

    @abstractmethod
    def begin(self, input: asyncio.StreamWriter) -> None:
        """Sends the prompt."""

    @abstractmethod
    async def read(self, event: Any) -> bool:
        """Whether the event was understood. The others go to the log."""

    async def result(self) -> AgentResult:
        session, context = self.session, self.session.context
        is_resuming = session.conversation is not None
        exit_code, complaints = await self._follow()
        session.log.add(f"\n{complaints}".encode())
        if is_resuming and exit_code and not self.has_started:  # it was on another machine
            session.conversation = None
            return await type(self)(session).result()
        if session.question:
            return context.result(self.text)
        if self.error is not None:
            failure: str | None = reported_failure(session, self.error, self.limited_for)
        else:
            failure = failure_of(session, exit_code, complaints)
        if not (failure or self.completed):
            failure = f"{self.agent} ended without completing its turn."
        return context.result(self.text, failure)

    async def _follow(self) -> tuple[int | None, str]:
        """Its exit status, or None if its time ran out, and its standard error."""
        session, exit_code = self.session, None
        async with (
            session.start(self.argv(), **self.variables) as process,
            complaints_of(process) as complaints,
        ):
            assert process.stdin and process.stdout
            self.begin(process.stdin)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(session.seconds):
                    async for line in lines(process.stdout):
                        if not await self.read(_parsed(line)):
                            session.log.add(line + b"\n")
                    exit_code = await process.wait()
        return exit_code, complaints.text()


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None
