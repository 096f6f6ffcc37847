"""`--agent-command`: any program that reads a prompt and edits files."""

import codecs

from agentsam.agents.desk import AgentResult, Desk
from agentsam.agents.narration import Narrator
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.usage import Usage
from agentsam.engine.step_context import current_step

_CANNOT_START = (126, 127)


async def drive(desk: Desk, prompt: str, seconds: float, narrator: Narrator) -> AgentResult:
    current_step().report_usage(Usage(unpriced_calls=1))
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    encoded = prompt.encode(errors="replace")
    done = await desk.workspace.run(
        desk.spec.command or "",
        stdin=encoded,
        files={"prompt.md": encoded},
        env={"AGENTSAM_PROMPT_FILE": "{exchange}/prompt.md"},
        timeout=seconds,
        on_output=lambda chunk: narrator.say(decode(chunk)),
    )
    text = done.output.strip()
    return desk.result(text, failure_of(desk, done.exit_code, text, seconds))


def failure_of(desk: Desk, exit_code: int | None, output: str, seconds: float) -> str | None:
    """Why a program that ended this way failed. One that never started is raised instead."""
    last_words = desk.redact(output).strip()[-1000:]
    if exit_code in _CANNOT_START:
        reason = last_words.rpartition("\n")[2] or f"status {exit_code}"
        raise AgentsamError("process_spawn_failed", f"The agent cannot be started: {reason}")
    if exit_code is None:
        return f"The agent was stopped after {seconds:g} seconds."
    return f"The agent exited with status {exit_code}. {last_words}".strip() if exit_code else None
