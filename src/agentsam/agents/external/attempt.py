"""An outside agent's session is one step: after a crash it starts again from the recorded tree."""

import asyncio
import json
from dataclasses import dataclass, replace
from importlib import import_module

from agentsam.agents.compiler import CompiledPrompt, as_data
from agentsam.agents.context import AgentContext, AgentResult
from agentsam.agents.external.session import Question, Session
from agentsam.agents.narration import Narrator
from agentsam.contracts.policies import Retry
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import milliseconds
from agentsam.engine.hooks.chain import refusal
from agentsam.engine.step_context import current_step
from agentsam.system.process import BoundedOutput

_SET_UP_SECONDS = 3600  # the step also builds the workspace; the agent's own limit comes first


@dataclass(frozen=True)
class _Ending:
    result: AgentResult
    question: Question | None


async def work(context: AgentContext, prompt: CompiledPrompt) -> AgentResult:
    """An approval falls between two sessions, the second of which is told the decision."""
    spec, text = context.spec, prompt.text
    seconds = milliseconds(spec.timeout) / 1000
    decisions: dict[str, bool] = {}
    while True:
        name = f"{context.scope}/agent" + (f"-{len(decisions) + 1}" if decisions else "")
        ending = await context.run.step(
            name,
            _session,
            context,
            text,
            seconds,
            decisions,
            label=f"Run {spec.name or 'the agent'}",
            timeout=seconds + _SET_UP_SECONDS,
            retry=Retry(spec.max_attempts, initial_delay=10, max_delay=300),
            reserve=Usage(model_calls=1),
        )
        context.tree = ending.result.tree
        context.left_behind += ending.result.left_behind
        if (question := ending.question) is None:
            break
        asked = question.summary, question.action
        why_not = await refusal(context.run, spec.hooks, f"{name}/approval", *asked)
        decisions[question.key] = why_not is None
        text += _resumption(question, why_not)
    result = context.result(ending.result.text, ending.result.failure, ending.result.gave_up)
    if result.gave_up:
        return result
    stop = await context.hook(
        context.scope, "agent_stop", final_message=result.text, tree=result.tree
    )
    if stop.decision == "block":
        return replace(result, failure=f"A hook refused the result. {stop.reason}")
    return result


def _resumption(question: Question, why_not: str | None) -> str:
    call = as_data(json.dumps(question.action, ensure_ascii=False), "tool call", "untrusted")
    decision = (
        f"Do not make it: {why_not}" if why_not else "It was approved; make exactly that call."
    )
    return (
        "\n# Decision\nYou began this task, and your edits so far are in the files. You were"
        f" stopped before this call, so that a person could decide on it.\n{call}\n{decision}\n"
    )


async def _session(
    context: AgentContext, prompt: str, seconds: float, decisions: dict[str, bool]
) -> _Ending:
    step, log = current_step(), BoundedOutput()
    step.attach(f"{context.scope}/prompt", context.redact(prompt))
    protocol = context.spec.program.protocol if context.spec.name else "command"
    driver = await asyncio.to_thread(import_module, f"agentsam.agents.external.drivers.{protocol}")
    await context.files_to_change()
    session = Session(context, prompt, seconds, Narrator(context, log), log, decisions)
    try:
        with session.narrator:
            result: AgentResult = await driver.drive(session)
    finally:
        step.report_usage(replace(session.usage, tool_calls=session.tool_calls))
        step.attach(f"{step.name}/output", context.redact(log.text()))
    tree = await context.keep()
    context.journal_changes(tree)
    text, failure = context.redact([result.text, result.failure])
    left_behind = await context.not_kept()
    if reason := session.gave_up:  # however it then ended
        return _Ending(
            AgentResult(tree, text or reason, left_behind=left_behind, gave_up=reason), None
        )
    result = AgentResult(tree, text, failure=failure, left_behind=left_behind)
    return _Ending(result, session.question)
