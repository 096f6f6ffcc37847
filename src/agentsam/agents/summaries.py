"""When the window fills, the model writes down what it learnt before its old turns are dropped."""

from dataclasses import replace

from agentsam.agents.compiler import as_data
from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import ModelRequest, Window, clip
from agentsam.agents.models import ask_model
from agentsam.contracts.errors import AgentsamError

_ASK = (
    "The conversation is nearly too long, so the turns above will be removed. Call no tool. Write"
    " the notes that you need in order to go on, in at most {words} words: what you have learnt"
    " (with paths, names and exact errors), what you changed, what failed, what the user told you,"
    " and what is left to do. Include what still matters from any earlier notes."
)
_HEADING = (
    "# Your notes\nYou began this task, and wrote these when your earlier turns were removed."
)
_MOST_CHARACTERS = 12_000


async def summarised(
    context: AgentContext, step: str, request: ModelRequest, window: Window
) -> ModelRequest:
    """The request that `step` will send, with notes in place of old turns that no longer fit."""
    run, name = context.run, f"{step}/summary"
    old = len(request.turns) - window.recent(request.turns)
    is_worth_a_call = sum(turn.size for turn in request.turns[:old]) > window.room // 4
    if request.size <= window.room or not is_worth_a_call:
        return request
    if run.is_recorded(step) and not run.is_recorded(f"{name}/begun"):
        return request  # 0.1.0 took this turn, and a replay must not call the model
    await run.record(f"{name}/begun", "agent.summarising", f"Summarise {old} turns")
    limit = min(window.room // 8, _MOST_CHARACTERS)
    *earlier, last = request.turns[:old]
    note = f"{last.note}\n{_ASK.format(words=limit // 8)}".strip()
    # It starts as the last request did, so it fits and the provider's cache holds it.
    asking = replace(
        request,
        turns=[*earlier, replace(last, note=note)],
        settings=request.settings | {"tool_choice": "none"},
        output_schema=None,
        wants_summary=True,
    )
    try:
        reply = await ask_model(context, name, window.fit(asking))
    except AgentsamError as error:
        if error.code not in (
            "context_window_exceeded",
            "provider_request_invalid",
            "turn_skipped",
        ):
            raise
        return request
    if not reply.text.strip():
        return request
    notes = as_data(clip(reply.text.strip(), limit), "your notes", "untrusted")
    return replace(request, turns=request.turns[old:], summary=f"{_HEADING}\n{notes}")
