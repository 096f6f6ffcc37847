"""A conversation in pydantic-ai's messages, and a response as a `Reply`.

Providers hang state on any part of a response (signatures, reasoning, `phase`), and refuse or
degrade a request that lacks it. So every response is kept. The reply's text and arguments may be
redacted, shortened or changed by a hook, and are put into the kept response when it is sent back.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import messages as wire

from agentsam.agents.conversation import ModelRequest, Reply, ToolCall


def reply_of(response: wire.ModelResponse, redact: Callable[[str], str]) -> Reply:
    calls = [
        ToolCall(call.tool_call_id, call.tool_name, _parsed(call.args))
        for call in response.tool_calls
    ]
    kept = replace(response, parts=[_to_keep(part, redact) for part in response.parts])
    return Reply(
        response.text or "",
        calls,
        cut_off=response.finish_reason == "length",
        input_tokens=response.usage.input_tokens,
        native=wire.ModelMessagesTypeAdapter.dump_json([kept]).decode(),
        paused=response.state == "suspended",
    )


def messages_of(request: ModelRequest) -> list[wire.ModelMessage]:
    # One message, because many chat templates refuse two from the user in a row.
    user = "\n\n".join(filter(None, [request.user, request.summary]))
    opening: list[wire.ModelRequestPart] = [
        wire.SystemPromptPart(request.system),
        wire.UserPromptPart(user.encode(errors="replace").decode()),
    ]
    messages: list[wire.ModelMessage] = [wire.ModelRequest(opening)]
    for turn in request.turns:
        heard: list[wire.ModelRequestPart] = [
            wire.ToolReturnPart(call.name, result, call.id)
            for call, result in zip(turn.reply.calls, turn.results, strict=True)
        ]
        if turn.note:
            heard.append(wire.UserPromptPart(turn.note))
        messages += [_response_of(turn.reply), wire.ModelRequest(heard)]
    return messages


def _to_keep(part: wire.ModelResponsePart, redact: Callable[[str], str]) -> wire.ModelResponsePart:
    if isinstance(part, wire.ToolCallPart):
        return replace(part, args=None)
    if isinstance(part, wire.TextPart):
        return replace(part, content=redact(part.content))
    if isinstance(part, wire.ThinkingPart) and (safe := redact(part.content)) != part.content:
        # Anthropic signs the very words, and refuses them if they differ.
        signature = None if part.provider_name == "anthropic" else part.signature
        return replace(part, content=safe, signature=signature)
    return part


def _response_of(reply: Reply) -> wire.ModelResponse:
    # OpenAI refuses reasoning without the item that followed it, which these have lost.
    is_whole = not reply.cut_off and (reply.text or reply.calls or reply.paused)
    if reply.native and is_whole:
        (kept,) = wire.ModelMessagesTypeAdapter.validate_json(reply.native)
        assert isinstance(kept, wire.ModelResponse)
    else:
        kept = wire.ModelResponse([wire.ToolCallPart(c.name, None, c.id) for c in reply.calls])
    calls = iter(reply.calls)
    parts: list[Any] = []
    for part in kept.parts:
        if not isinstance(part, wire.ToolCallPart):
            parts.append(part)
        elif call := next(calls, None):  # servers refuse a history that holds broken JSON
            arguments = call.arguments if isinstance(call.arguments, dict) else {}
            parts.append(replace(cast(wire.ToolCallPart, part), args=arguments))
    if not (reply.text or reply.calls):
        parts = _saying(parts, "(nothing)")
    elif (kept.text or "") != reply.text:
        parts = _saying(parts, reply.text)
    return replace(kept, parts=parts, state="complete")


def _saying(parts: list[Any], text: str) -> list[Any]:
    """The parts with this as their only text, after the reasoning and before the calls."""
    first = next((part for part in parts if isinstance(part, wire.TextPart)), wire.TextPart(""))
    rest = [part for part in parts if not isinstance(part, wire.TextPart | wire.ToolCallPart)]
    calls = [part for part in parts if isinstance(part, wire.ToolCallPart)]
    return [*rest, replace(first, content=text), *calls] if text else [*rest, *calls]


def _parsed(arguments: Any) -> dict[str, Any] | str:
    if not isinstance(arguments, str):
        return dict(arguments or {})
    try:
        value = json.loads(arguments or "{}", parse_constant=str)
    except ValueError:
        return arguments
    return value if isinstance(value, dict) else arguments
