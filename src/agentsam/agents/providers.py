"""Requests to real providers through pydantic-ai, and the retry class of each way they fail."""

import asyncio
import contextlib
import json
import os
import re
from collections.abc import AsyncIterator, Callable
from importlib import import_module
from typing import Any, cast

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as wire
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from agentsam.agents.conversation import Call, Reply, Request
from agentsam.agents.spec import Endpoint, missing_key
from agentsam.contracts.errors import AgentsamError, http_failure
from agentsam.contracts.usage import Usage
from agentsam.engine.step_context import current_step

# By type and not by status, because an exhausted quota is a 429 too. The first match wins.
_CODES: tuple[tuple[type[Exception], str], ...] = (
    (errors.ModelQuotaExceededError, "quota_exhausted"),
    (errors.ModelRateLimitError, "rate_limited"),
    (errors.ModelContextWindowExceededError, "context_window_exceeded"),
    (errors.ModelAuthenticationError, "provider_credential_invalid"),
    (errors.ModelNotFoundError, "provider_model_not_found"),
    (errors.ModelRequestRejectedError, "provider_request_invalid"),
    (errors.ContentFilterError, "policy_blocked"),
    (errors.ModelTimeoutError, "model_call_timeout"),
    (errors.ModelConnectionError, "transport_unreachable"),
    (errors.ModelUnavailableError, "provider_unavailable"),
    (errors.ModelServerError, "provider_unavailable"),
    (errors.UserError, "provider_request_invalid"),
)
# Compatible servers, such as llama.cpp and vLLM, say so in words alone.
_TOO_LONG = re.compile(r"context (size|length|window)", re.IGNORECASE)
_LONGEST_RETRY_SECONDS = 7 * 86_400


async def answer(
    endpoint: Endpoint, request: Request, say: Callable[[str], None], stream: bool
) -> Reply:
    if error := missing_key(endpoint):
        raise error
    await asyncio.to_thread(import_module, f"pydantic_ai.models.{endpoint.provider}")
    try:
        async with _connect(endpoint) as model:
            response = await _send(model, request, say, stream)
    except BaseException as error:
        found = _classified(endpoint, error) if isinstance(error, Exception) else None
        if found is None or found.code in ("upstream_invalid_response", "model_call_timeout"):
            current_step().report_usage(Usage(unpriced_calls=1))  # it may have been billed
        if found is None:
            raise
        raise found from None
    current_step().report_usage(_usage(response))
    if stream and response.finish_reason is None:
        raise AgentsamError(
            "upstream_invalid_response", f"The reply of {endpoint.model} broke off."
        )
    if response.finish_reason == "content_filter":
        raise AgentsamError("policy_blocked", f"{endpoint.model} refused the request.")
    reasoned = any(isinstance(part, wire.ThinkingPart) for part in response.parts)
    return Reply(
        response.text or "",
        [
            Call(call.tool_call_id, call.tool_name, _parsed(call.args))
            for call in response.tool_calls
        ],
        cut_off=response.finish_reason == "length",
        input_tokens=response.usage.input_tokens,
        context_window=None if endpoint.base_url else model.context_window,
        native=wire.ModelMessagesTypeAdapter.dump_json([response]).decode() if reasoned else None,
    )


@contextlib.asynccontextmanager
async def _connect(endpoint: Endpoint) -> AsyncIterator[Model]:
    """The SDKs' own retries are off: they would sleep in the process, unseen and holding a slot."""
    key = os.environ.get(endpoint.key_name or "") or "none"
    options: dict[str, Any] = {"api_key": key, "base_url": endpoint.base_url, "max_retries": 0}
    if endpoint.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        async with AsyncAnthropic(**options) as anthropic:
            provider = AnthropicProvider(anthropic_client=anthropic)
            yield AnthropicModel(endpoint.model_name, provider=provider, settings={"cache": True})
    else:
        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        api = endpoint.api or ("chat" if endpoint.base_url else "responses")
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        async with AsyncOpenAI(**options) as openai:
            yield kind(
                endpoint.model_name,
                provider=OpenAIProvider(openai_client=openai),
                # Or else a stream that broke off would pass for a whole reply.
                profile=OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True),
                settings={"cache": not endpoint.base_url},
            )


async def _send(
    model: Model, request: Request, say: Callable[[str], None], stream: bool
) -> wire.ModelResponse:
    schema = request.output_schema
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool["name"],
                description=tool["description"],
                parameters_json_schema=tool["parameters"],
                strict=False,
            )
            for tool in request.tools
        ],
        output_mode="native" if schema else "text",
        output_object=OutputObjectDefinition(schema, name="answer") if schema else None,
    )
    options: dict[str, Any] = {
        "model_settings": cast(ModelSettings, request.settings),
        "model_request_parameters": parameters,
    }
    if not stream:
        response = await model_request(model, _messages(request), **options)
        say(response.text or "")
        return response
    async with model_request_stream(model, _messages(request), **options) as events:
        async for event in events:
            match event:
                case (
                    wire.PartStartEvent(part=wire.TextPart(content=text))
                    | wire.PartDeltaEvent(delta=wire.TextPartDelta(content_delta=text))
                ):
                    say(text)
        return events.get()


def _messages(request: Request) -> list[wire.ModelMessage]:
    opening = [wire.SystemPromptPart(request.system), wire.UserPromptPart(request.user)]
    messages: list[wire.ModelMessage] = [wire.ModelRequest(cast(Any, opening))]
    for turn in request.turns:
        reply = turn.reply
        if reply.native:
            messages += wire.ModelMessagesTypeAdapter.validate_json(reply.native)
        else:
            said: list[wire.ModelResponsePart] = [wire.TextPart(reply.text)] if reply.text else []
            for call in reply.calls:  # servers refuse a history that holds broken JSON
                arguments = call.arguments if isinstance(call.arguments, dict) else {}
                said.append(wire.ToolCallPart(call.name, arguments, call.id))
            messages.append(wire.ModelResponse(said or [wire.TextPart("(nothing)")]))
        heard: list[wire.ModelRequestPart] = [
            wire.ToolReturnPart(call.name, result, call.id)
            for call, result in zip(reply.calls, turn.results, strict=True)
        ]
        messages.append(
            wire.ModelRequest(heard + [wire.UserPromptPart(turn.note)] * bool(turn.note))
        )
    return messages


def _parsed(arguments: Any) -> dict[str, Any] | str:
    if not isinstance(arguments, str):
        return dict(arguments or {})
    try:
        value = json.loads(arguments or "{}", parse_constant=str)
    except ValueError:
        return arguments
    return value if isinstance(value, dict) else arguments


def _usage(response: wire.ModelResponse) -> Usage:
    counted, cost = response.usage, None
    if counted.input_tokens:
        with contextlib.suppress(LookupError, AssertionError):
            cost = float(response.cost().total_price)
    return Usage(
        input_tokens=counted.input_tokens,
        cached_input_tokens=counted.cache_read_tokens,
        output_tokens=counted.output_tokens,
        reasoning_tokens=counted.details.get("reasoning_tokens", 0),
        cost_usd=cost or 0.0,
        unpriced_calls=int(cost is None),
    )


def _classified(endpoint: Endpoint, error: Exception) -> AgentsamError:
    code = next((code for kind, code in _CODES if isinstance(error, kind)), None)
    if code is None and isinstance(error, errors.ModelHTTPError):
        status, refused = error.status_code, "provider_credential_invalid"
        otherwise = "provider_request_invalid" if 400 <= status < 500 else "provider_unavailable"
        code = http_failure(status, "", refused=refused, otherwise=otherwise).code
    if code == "provider_request_invalid" and _TOO_LONG.search(_reason(error)):
        code = "context_window_exceeded"
    if code == "transport_unreachable" and getattr(error, "phase", None) == "read":
        code = "upstream_invalid_response"
    where = f" at {endpoint.base_url}" if endpoint.base_url else ""
    retry_after = getattr(error, "retry_after", None)
    return AgentsamError(
        code or "upstream_invalid_response",
        f"{endpoint.model}{where} failed: {_reason(error)}",
        retry_after=retry_after and min(retry_after, _LONGEST_RETRY_SECONDS),
    )


def _reason(error: Exception) -> str:
    body = getattr(error, "body", None)
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    if isinstance(error, errors.ModelHTTPError):
        return f"{body or 'no reason given'!s:.500} (status {error.status_code})"
    return f"{error!s:.500}"
