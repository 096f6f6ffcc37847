"""The built-in agent: ask the model, use the tools that it calls, and repeat until it answers."""

import json
from dataclasses import replace
from itertools import count

from agentsam.agents.compiler import CompiledPrompt
from agentsam.agents.context import AgentContext, AgentResult
from agentsam.agents.conversation import ModelRequest, Reply, ToolCall, Turn, Window
from agentsam.agents.models import ask_model
from agentsam.agents.summaries import summarised
from agentsam.agents.tools.files import EDITING
from agentsam.agents.tools.toolbox import Toolbox, open_toolbox
from agentsam.contracts.errors import AgentsamError

_CUT_OFF = "Your reply was cut off at the length limit, so nothing was done. Send a shorter one."
_GARBLED = "Your tool call could not be read, so nothing was done. Send it again, as valid JSON."
_BEGIN = "Code in a reply changes nothing. Reply with a call to {tool}, or to another tool."
_MAX_SHRINKS = 4
_MAX_REPEATS = 6


async def work(context: AgentContext, prompt: CompiledPrompt) -> AgentResult:
    spec = context.spec
    toolbox = await open_toolbox(context)
    window = Window(spec.context_window)
    schema = context.prompt.output.json_schema if context.prompt.output else None
    # A weak model follows what it read last, and calls only the tools that it finds named.
    editor = next((tool.name for tool in EDITING if tool.name in toolbox.tools), "run_command")
    can_edit = not context.read_only and editor in toolbox.tools
    begin = f"\n\n{_BEGIN.format(tool=editor)}" if can_edit else ""
    request = ModelRequest(
        context.redact_code(prompt.system),
        context.redact_code(prompt.user) + begin,
        turns=[],
        tools=toolbox.definitions(),
        settings=spec.model_dump(
            include={"max_tokens", "temperature"}, exclude_none=True, by_alias=False
        ),
        output_schema=schema if spec.output_mode == "native" else None,
    )
    last, repeats = None, 0
    for number in range(spec.max_turns):
        name = f"{context.scope}/turn-{number + 1}"
        try:
            request, reply = await _ask(context, name, replace(request, number=number), window)
        except AgentsamError as error:
            if error.code not in ("context_window_exceeded", "turn_skipped"):
                raise
            return await _fail(context, toolbox, error.message)
        # In a conversation that 0.1.0 stored, a reply's prose may have been turned into edits or
        # sent back. The replay must follow, or else the edits of its later turns would be lost.
        if was_described := context.run.is_recorded(f"{name}/described"):
            reply = await _as_described(context, name, reply)
        turn, ending = await _act(context, name, reply, toolbox, window)
        if ending and ending.gave_up:
            return ending
        if (
            ending
            and was_described
            and context.run.is_recorded(f"{context.scope}/turn-{number + 2}")
        ):
            turn = replace(turn, note="Go on with the task.")
        elif ending:
            stop = await context.hook(
                name, "agent_stop", final_message=ending.text, tree=context.tree
            )
            if stop.decision != "block":
                return ending
            turn = replace(turn, note=f"You may not stop yet. {stop.reason}")
        done = json.dumps(
            [[(c.name, c.arguments) for c in reply.calls], turn.results, context.tree]
        )
        waited = any(call.name in ("wait", "ask_user") for call in reply.calls)
        last, repeats = done, repeats + 1 if done == last and not waited else 1
        if repeats == _MAX_REPEATS:
            why = f"The agent did the same thing {repeats} times in a row."
            return await _fail(context, toolbox, why)
        request = replace(request, turns=[*request.turns, turn])
    return await _fail(
        context, toolbox, f"The agent had not finished after {spec.max_turns} turns."
    )


async def _as_described(context: AgentContext, name: str, reply: Reply) -> Reply:
    calls = await context.run.step(f"{name}/described", _no_calls)
    were_made = calls and context.run.is_recorded(f"{name}/tool-1")
    return replace(reply, calls=calls, native=None) if were_made else reply


def _no_calls() -> list[ToolCall]:
    return []


async def _fail(context: AgentContext, toolbox: Toolbox, why: str) -> AgentResult:
    """Co-workers are joined even now, so that none outlives the attempt and no work is lost."""
    if context.coworkers:
        await toolbox.join_the_rest(f"{context.scope}/join", 1000)
    return context.result("", why)


async def _ask(
    context: AgentContext, name: str, request: ModelRequest, window: Window
) -> tuple[ModelRequest, Reply]:
    """Returns the request too, as it was after being fitted to the window."""
    for shrinks in count():
        step = f"{name}/shorter-{shrinks}" if shrinks else name
        request = window.fit(await summarised(context, step, request, window))
        try:
            reply = await ask_model(context, step, request)
            break
        except AgentsamError as error:
            if error.code != "context_window_exceeded" or shrinks == _MAX_SHRINKS:
                raise
            window.ceiling = request.size * 0.75
    window.learn(request, reply)
    return request, reply


async def _act(
    context: AgentContext, name: str, reply: Reply, toolbox: Toolbox, window: Window
) -> tuple[Turn, AgentResult | None]:
    """The finished turn and, if the agent means to stop, its result."""
    if reply.cut_off:
        return Turn(replace(reply, calls=[]), note=_CUT_OFF), None
    if reply.garbled:
        return Turn(reply, note=_GARBLED), None
    if reply.paused and not reply.calls:
        return Turn(reply, note="Go on."), None
    results: list[str] = []
    ending = None if reply.calls else context.result(reply.text)
    for number, call in enumerate(reply.calls, 1):
        if ending:
            results.append("Not run, because an earlier call ended your work.")
            continue
        result = await toolbox.use(f"{name}/tool-{number}", call, window.room // 4)
        results.append(result.text)
        if result.answer is not None:
            ending = context.result(result.answer, result.failure, result.gave_up)
    if ending and context.coworkers:
        reports = await toolbox.join_the_rest(f"{name}/join", window.room // 4)
        if ending.gave_up:
            return Turn(reply, results), context.result(ending.text, gave_up=ending.gave_up)
        return Turn(reply, results, f"Your co-workers have finished.\n{reports}"), None
    if ending and not (reply.calls or reply.text.strip()):
        return Turn(reply, note="Your reply was empty. Call a tool or give your answer."), None
    return Turn(reply, results), ending
