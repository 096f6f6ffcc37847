"""The built-in agent: ask the model, use the tools that it calls, and repeat until it answers."""

import json
from dataclasses import replace
from itertools import count

from agentsam.agents import described
from agentsam.agents.compiler import CompiledPrompt
from agentsam.agents.context import AgentContext, AgentResult
from agentsam.agents.conversation import Reply, Request, Turn, Window
from agentsam.agents.models import ask_model
from agentsam.agents.tools.toolbox import Toolbox, open_toolbox
from agentsam.contracts.errors import AgentsamError

_CUT_OFF = "Your reply was cut off at the length limit, so nothing was done. Send a shorter one."
_MAX_SHRINKS = 4
_MAX_REPEATS = 6


async def work(desk: AgentContext, prompt: CompiledPrompt) -> AgentResult:
    spec = desk.spec
    toolbox = await open_toolbox(desk)
    window = Window(spec.context_window)
    schema = desk.prompt.output.json_schema if desk.prompt.output else None
    request = Request(
        desk.redact(prompt.system),
        desk.redact(prompt.user),
        turns=[],
        tools=toolbox.definitions(),
        settings=spec.model_dump(
            include={"max_tokens", "temperature"}, exclude_none=True, by_alias=False
        ),
        output_schema=schema if spec.output_mode == "native" else None,
    )
    first_tree, last, repeats = desk.tree, None, 0
    for number in range(spec.max_turns):
        name = f"{desk.scope}/turn-{number + 1}"
        try:
            request, reply = await _ask(desk, name, replace(request, number=number), window)
        except AgentsamError as error:
            if error.code not in ("context_window_exceeded", "turn_skipped"):
                raise
            return await _give_up(desk, toolbox, error.message)
        talked = desk.tree == first_tree and described.only_talked(desk, request.turns, reply)
        if talked and "edit_file" in toolbox.tools and not (reply.cut_off or desk.coworkers):
            reply = await _with_its_edits(desk, name, request, reply)
        turn, ending = await _act(desk, name, reply, toolbox, window)
        if ending and talked and described.may_remind(request.turns):
            turn = replace(turn, note=described.REMINDER)
        elif ending:
            stop = await desk.hook(name, "agent_stop", final_message=ending.text, tree=desk.tree)
            if stop.decision != "block":
                return ending
            turn = replace(turn, note=f"You may not stop yet. {stop.reason}")
        done = json.dumps([[(c.name, c.arguments) for c in reply.calls], turn.results, desk.tree])
        waited = any(call.name in ("wait", "ask_user") for call in reply.calls)
        last, repeats = done, repeats + 1 if done == last and not waited else 1
        if repeats == _MAX_REPEATS:
            why = f"The agent did the same thing {repeats} times in a row."
            return await _give_up(desk, toolbox, why)
        request = replace(request, turns=[*request.turns, turn])
    return await _give_up(
        desk, toolbox, f"The agent had not finished after {spec.max_turns} turns."
    )


async def _with_its_edits(desk: AgentContext, name: str, request: Request, reply: Reply) -> Reply:
    """They become its own calls, so that hooks see them and the model sees what came of them."""
    calls = await desk.run.step(
        f"{name}/described",
        described.edits_in,
        *(desk, reply.text, request.number),
        label="Look for edits in the answer",
    )
    made = [call.arguments for turn in request.turns for call in turn.reply.calls]
    calls = [call for call in calls if call.arguments not in made]  # refused, or undone
    return replace(reply, calls=calls, native=None) if calls else reply


async def _give_up(desk: AgentContext, toolbox: Toolbox, why: str) -> AgentResult:
    """Co-workers are joined even now, so that none outlives the attempt and no work is lost."""
    if desk.coworkers:
        await toolbox.join_the_rest(f"{desk.scope}/join", 1000)
    return desk.result("", why)


async def _ask(
    desk: AgentContext, name: str, request: Request, window: Window
) -> tuple[Request, Reply]:
    """Returns the request too, as it was after being fitted to the window."""
    for shrinks in count():
        request = window.fit(request)
        step = f"{name}/shorter-{shrinks}" if shrinks else name
        try:
            reply = await ask_model(desk, step, request)
            break
        except AgentsamError as error:
            if error.code != "context_window_exceeded" or shrinks == _MAX_SHRINKS:
                raise
            window.ceiling = request.size * 0.75
    window.learn(request, reply)
    return request, reply


async def _act(
    desk: AgentContext, name: str, reply: Reply, toolbox: Toolbox, window: Window
) -> tuple[Turn, AgentResult | None]:
    """The finished turn and, if the agent means to stop, its result."""
    if reply.cut_off:
        return Turn(Reply(reply.text), note=_CUT_OFF), None
    results: list[str] = []
    ending = None if reply.calls else desk.result(reply.text)
    for number, call in enumerate(reply.calls, 1):
        if ending:
            results.append("Not run, because an earlier call ended your work.")
            continue
        result = await toolbox.use(f"{name}/tool-{number}", call, window.room // 4)
        results.append(result.text)
        if result.answer is not None:
            ending = desk.result(result.answer, result.failure)
    if ending and desk.coworkers:
        reports = await toolbox.join_the_rest(f"{name}/join", window.room // 4)
        return Turn(reply, results, f"Your co-workers have finished.\n{reports}"), None
    if ending and not (reply.calls or reply.text.strip()):
        return Turn(reply, note="Your reply was empty. Call a tool or give your answer."), None
    return Turn(reply, results), ending
