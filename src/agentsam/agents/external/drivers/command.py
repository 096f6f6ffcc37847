"""`--agent-command`: any program that reads a prompt and edits files."""

import asyncio
import codecs
import contextlib

from agentsam.agents.context import AgentResult
from agentsam.agents.external.endings import failure_of
from agentsam.agents.external.session import Session
from agentsam.runtimes.secrets import Redactor
from agentsam.system.process import BoundedOutput, shell

_LAST_WORDS_SECONDS = 2


async def drive(session: Session) -> AgentResult:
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
    return context.result(
        said.text().strip() or everything, failure_of(session, exit_code, everything)
    )


async def _listen(session: Session, stream: asyncio.StreamReader, kept: BoundedOutput) -> None:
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
