"""An outside agent's session is one step: after a crash it starts again from the recorded tree.

No process can wait, so an approval or a usage limit falls between two sessions. The second has the
files of the first, and its conversation where the agent can resume one.
"""

import asyncio
import json
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import count

from agentsam.agents.compiler import CompiledPrompt, as_data
from agentsam.agents.context import AgentContext, AgentResult
from agentsam.agents.external.session import AgentSession, PendingCall, Trouble
from agentsam.agents.narration import Narrator
from agentsam.contracts.errors import AgentsamError, RetryClass
from agentsam.contracts.policies import Retry
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import milliseconds
from agentsam.engine.hooks.chain import refusal
from agentsam.engine.step_context import current_step
from agentsam.system.process import BoundedOutput

_SET_UP_SECONDS = 3600  # the step also builds the workspace; the agent's own limit comes first
_PASSING = ("rate_limited", "provider_unavailable")
_INTERRUPTED = (
    "\n# Interrupted\nYou began this task, and your provider cut you off. Any edits that you made"
    " are in the files. Go on from there.\n"
)


@dataclass(frozen=True)
class _Ending:
    result: AgentResult
    question: PendingCall | None
    trouble: Trouble | None = None
    """To be waited out before the next session."""


async def work(context: AgentContext, prompt: CompiledPrompt) -> AgentResult:
    run, spec, text = context.run, context.spec, prompt.text
    decisions: dict[str, bool] = {}
    first_tree, pauses = context.tree, 0
    for number in count(1):
        name = f"{context.scope}/agent" + (f"-{number}" if number > 1 else "")
        may_pause = pauses + 1 < spec.max_attempts
        ending = await run.step(
            name,
            _session,
            context,
            text + _INTERRUPTED if pauses else text,
            decisions,
            first_tree,
            may_pause,
            label=f"Run {spec.name or 'the agent'}",
            timeout=milliseconds(spec.timeout) / 1000 + _SET_UP_SECONDS,
            retry=Retry(spec.max_attempts, initial_delay=10, max_delay=300),
            reserve=Usage(model_calls=1),
        )
        context.tree, context.conversation = ending.result.tree, ending.result.conversation
        context.left_behind += ending.result.left_behind
        if ending.trouble:
            retry = Retry(2, initial_delay=min(20 << pauses, 600), max_delay=600)
            label = "Wait for the agent's provider"
            await run.step(f"{name}/pause", _pause, ending.trouble, label=label, retry=retry)
            pauses += 1
        elif question := ending.question:
            why_not = await refusal(
                run, spec.hooks, f"{name}/approval", question.summary, question.action
            )
            decisions[question.key] = why_not is None
            text += _resumption(question, why_not)
        else:
            break
    result = context.result(ending.result.text, ending.result.failure, ending.result.gave_up)
    if result.gave_up:
        return result
    stop = await context.hook(
        context.scope, "agent_stop", final_message=result.text, tree=result.tree
    )
    if stop.decision == "block":
        return replace(result, failure=f"A hook refused the result. {stop.reason}")
    return result


async def _pause(trouble: Trouble) -> None:
    """Fails once, so that the run sleeps and shows why, as for any other provider's error."""
    if current_step().attempt == 1:
        raise AgentsamError(trouble.code, trouble.message, retry_after=trouble.seconds)


def _resumption(question: PendingCall, why_not: str | None) -> str:
    call = as_data(json.dumps(question.action, ensure_ascii=False), "tool call", "untrusted")
    decision = (
        f"Do not make it: {why_not}" if why_not else "It was approved; make exactly that call."
    )
    return (
        "\n# Decision\nYou began this task, and your edits so far are in the files. You were"
        f" stopped before this call, so that a person could decide on it.\n{call}\n{decision}\n"
    )


async def _session(
    context: AgentContext, prompt: str, decisions: dict[str, bool], first_tree: str, may_pause: bool
) -> _Ending:
    step, log = current_step(), BoundedOutput()
    step.attach(f"{context.scope}/prompt", context.redact_code(prompt))
    protocol = context.spec.program.protocol if context.spec.name else "command"
    driver = await asyncio.to_thread(import_module, f"agentsam.agents.external.drivers.{protocol}")
    await context.files_to_change()
    session = AgentSession(context, prompt, Narrator(context, log), log, decisions)
    try:
        with session.narrator:
            result: AgentResult = await driver.drive(session)
    finally:
        step.report_usage(replace(session.usage, tool_calls=session.tool_calls))
        step.attach(f"{step.name}/output", context.redact(log.text()))
    tree = await context.keep()
    await context.journal_changes(tree)
    text, failure = context.redact([result.text, result.failure])
    left_behind = await context.not_kept()
    result = AgentResult(tree, text, left_behind=left_behind, conversation=session.conversation)
    if reason := session.gave_up:  # however it then ended
        return _Ending(replace(result, text=text or reason, gave_up=reason), None)
    if trouble := session.trouble:
        if trouble.code in _PASSING and may_pause:
            return _Ending(result, None, trouble)
        if tree == first_tree:  # or else its edits go on to the checks
            raise AgentsamError(trouble.code, trouble.message, retry_class=RetryClass.TERMINAL)
    return _Ending(replace(result, failure=failure), session.question)
