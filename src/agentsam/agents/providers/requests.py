"""One request to a real provider."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as wire
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import ModelRequest, Reply
from agentsam.agents.endpoint import Endpoint
from agentsam.agents.providers.connecting import connect
from agentsam.agents.providers.failures import failure_in, failure_of, is_garbled, outage_wait
from agentsam.agents.providers.messages import messages_of, reply_of
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.usage import Usage
from agentsam.engine.step_context import current_step

# The step retries and times out. The SDKs would sleep in the process, unseen and holding a slot.
_LEFT_TO_THE_STEP = {"max_retries": 0, "timeout": 86_400}
_MAY_BE_BILLED = ("upstream_invalid_response", "model_call_timeout")


async def answer(
    context: AgentContext, endpoint: Endpoint, request: ModelRequest, say: Callable[[str], None]
) -> Reply:
    try:
        return await _answer(context, endpoint, request, say)
    except AgentsamError as error:
        if is_garbled(error):
            return Reply(garbled=True)
        if endpoint is context.spec.endpoints[-1]:  # or else a fallback answers sooner
            error.retry_after = outage_wait(error, has_answered=request.number > 0)
        raise


async def _answer(
    context: AgentContext, endpoint: Endpoint, request: ModelRequest, say: Callable[[str], None]
) -> Reply:
    model = await asyncio.to_thread(connect, endpoint)  # it imports the provider's SDK
    stream = context.spec.stream
    # A server that only speaks OpenAI's format may refuse the fields that ask for caching.
    cache = not (endpoint.provider == "openai" and endpoint.base_url)
    options = {
        "model_settings": {"cache": cache} | request.settings | _LEFT_TO_THE_STEP,
        "model_request_parameters": _parameters(request),
    }
    try:
        async with model:
            if stream:
                response = await _streamed(model, messages_of(request), options, say)
            else:
                response = await model_request(model, messages_of(request), **options)  # type: ignore[arg-type]
                say(response.text or "")
    except BaseException as error:
        found = failure_of(endpoint, error) if isinstance(error, Exception) else None
        if found is None or found.code in _MAY_BE_BILLED or is_garbled(found):
            current_step().report_usage(Usage(unpriced_calls=1))
        if found is None:
            raise
        raise found from None
    current_step().report_usage(_usage(response))
    # For Chat Completions, pydantic-ai takes a stream that gave no finish reason to be whole.
    has_ending = "finish_reason" in (response.provider_details or {})
    is_whole = has_ending or not (stream and isinstance(model, OpenAIChatModel))
    if failure := failure_in(endpoint, response, is_whole):
        raise failure
    window = None if endpoint.base_url else model.context_window
    return replace(reply_of(response, context.redact_code), context_window=window)


def _parameters(request: ModelRequest) -> ModelRequestParameters:
    schema = request.output_schema
    return ModelRequestParameters(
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


async def _streamed(
    model: Model,
    messages: list[wire.ModelMessage],
    options: dict[str, Any],
    say: Callable[[str], None],
) -> wire.ModelResponse:
    async with model_request_stream(model, messages, **options) as events:
        async for event in events:
            current_step().restart_timeout()
            match event:
                case (
                    wire.PartStartEvent(part=wire.TextPart(content=text))
                    | wire.PartDeltaEvent(delta=wire.TextPartDelta(content_delta=text))
                ):
                    say(text)
        return events.get()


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
