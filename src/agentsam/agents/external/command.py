"""`--agent-command`: any program that reads a prompt and edits files."""

import codecs

from agentsam.agents.context import AgentResult
from agentsam.agents.external.endings import failure_of
from agentsam.agents.external.session import Session


async def drive(session: Session) -> AgentResult:
    desk = session.desk
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    encoded = session.prompt.encode(errors="replace")
    done = await desk.workspace.run(
        desk.spec.command or "",
        stdin=encoded,
        files={"prompt.md": encoded},
        env={"AGENTSAM_PROMPT_FILE": "{exchange}/prompt.md"},
        timeout=session.seconds,
        on_output=lambda chunk: session.narrator.say(decode(chunk)),
    )
    text = done.output.strip()
    return desk.result(text, failure_of(session, done.exit_code, text))
