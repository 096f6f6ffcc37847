"""`--agent-command`: any program that reads a prompt and edits files."""

import asyncio
import codecs
import contextlib

from agentsam.agents.context import AgentResult
from agentsam.agents.external.endings import failure_of, notice_trouble
from agentsam.agents.external.session import AgentSession
from agentsam.runtimes.secrets import Redactor
from agentsam.system.process import BoundedOutput, shell

_LAST_WORDS_SECONDS = 2


async def drive(session: AgentSession) -> AgentResult:
    """Its account is its standard output, since agents keep standard error for their progress."""
    context, exit_code = session.context, None
    spec, said = context.spec, BoundedOutput()
    async with session.start(
        spec.program.command if spec.name else shell(spec.command or "")
    ) as process:
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(session.prompt.encode(errors="replace"))
        process.stdin.close()
        listeners = [
            asyncio.create_task(_listen(session, process.stdout, said)),
            asyncio.create_task(_listen(session, process.stderr, BoundedOutput(0))),
        ]
        try:
            with contextlib.suppress(TimeoutError):
                exit_code = await asyncio.wait_for(process.wait(), session.seconds)
                await asyncio.wait(listeners, timeout=_LAST_WORDS_SECONDS)
        finally:
            for listener in listeners:
                listener.cancel()
    everything = session.log.text().strip()
    # Some agents exit with 0 after their provider's error.
    if exit_code == 0 and await _did_nothing(session, said.text()):
        notice_trouble(session, everything)
    return context.result(
        said.text().strip() or everything, failure_of(session, exit_code, everything)
    )


async def _did_nothing(session: AgentSession, account: str) -> bool:
    context = session.context
    if context.read_only:
        return len(account.strip().splitlines()) <= 1 and not account.lstrip().startswith(
            ("{", "[")
        )
    return await context.workspace.snapshot() == context.tree


async def _listen(session: AgentSession, stream: asyncio.StreamReader, kept: BoundedOutput) -> None:
    """Secrets go before the output is cut, or half of one could remain."""
    redactor = Redactor(session.context.site.secrets)
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    while True:
        chunk = await stream.read(65536)
        safe = redactor.feed(chunk) if chunk else redactor.rest()
        kept.add(safe)
        session.narrator.say(decode(safe))
        if not chunk:
            return
