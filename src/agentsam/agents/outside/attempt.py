"""An outside agent's attempt is one step: after a crash it starts again from the recorded tree."""

from dataclasses import replace
from importlib import import_module

from agentsam.agents.compiler import CompiledPrompt
from agentsam.agents.desk import AgentResult, Desk
from agentsam.agents.narration import Narrator
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import milliseconds
from agentsam.engine.step_context import current_step
from agentsam.system.process import BoundedOutput

_SET_UP_SECONDS = 3600  # the step also builds the workspace; the agent's own limit comes first


async def work(desk: Desk, prompt: CompiledPrompt) -> AgentResult:
    seconds = milliseconds(desk.spec.timeout) / 1000
    result = await desk.run.step(
        f"{desk.scope}/agent",
        _attempt,
        *(desk, prompt.text, seconds),
        label=f"Run {desk.spec.name or 'the agent'}",
        timeout=seconds + _SET_UP_SECONDS,
        reserve=Usage(model_calls=1),
    )
    stop = await desk.hook(desk.scope, "agent_stop", final_message=result.text, tree=result.tree)
    if stop.decision == "block":
        return replace(result, failure=f"A hook refused the result. {stop.reason}")
    return result


async def _attempt(desk: Desk, prompt: str, seconds: float) -> AgentResult:
    step, log = current_step(), BoundedOutput()
    step.attach(f"{desk.scope}/prompt", desk.redact(prompt))
    protocol = desk.spec.program.protocol if desk.spec.name else "command"
    drive = import_module(f"agentsam.agents.outside.{protocol}").drive
    await desk.files_to_change()
    try:
        with Narrator(desk, log) as narrator:
            result: AgentResult = await drive(desk, prompt, seconds, narrator)
    finally:
        step.attach(f"{step.name}/output", desk.redact(log.text()))
    tree = await desk.keep()
    desk.journal_changes(tree)
    text, failure = desk.redact([result.text, result.failure])
    return replace(result, tree=tree, text=text, failure=failure, left_behind=await desk.not_kept())
