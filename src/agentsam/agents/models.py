"""One model turn: its hooks, one request per step, and the fallbacks."""

import asyncio
import json
from dataclasses import asdict, replace
from itertools import count
from types import ModuleType
from typing import Any

from agentsam.agents import scripted
from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import ModelRequest, Reply
from agentsam.agents.endpoint import Endpoint
from agentsam.agents.narration import Narrator
from agentsam.contracts.errors import AgentsamError, RetryClass
from agentsam.contracts.policies import Retry
from agentsam.contracts.usage import Usage
from agentsam.engine.hooks.chain import refusal
from agentsam.engine.hooks.outputs import redact_json
from agentsam.engine.step_context import current_step
from agentsam.system.redaction import redact_values

_OUT_FOR_LONG = ("quota_exhausted", "capability_unavailable")
_LONGEST_PAUSE_WITH_FALLBACK = 60


async def ask_model(context: AgentContext, name: str, request: ModelRequest) -> Reply:
    request = await _permitted(context, name, request)
    for retries in count():
        attempt = f"{name}/retry-{retries}" if retries else name
        try:
            reply = await _first_that_answers(context, attempt, request)
            break
        except AgentsamError as error:
            if error.code in ("context_window_exceeded", "budget_exhausted"):
                raise
            told = await context.hook(
                attempt, "error_occurred", error=error.to_wire(), source="model"
            )
            handling = told.output.get("error_handling")
            if handling == "skip":
                raise AgentsamError("turn_skipped", error.message) from None
            if handling != "retry" or retries >= told.output.get("retry_count", 1):
                raise
    calls = [asdict(call) for call in reply.calls]
    after = await context.hook(name, "post_model_use", result=reply.text, tool_calls=calls)
    if after.input["result"] == reply.text:
        return reply
    return replace(reply, text=as_text(after.input["result"]))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


async def _permitted(context: AgentContext, name: str, request: ModelRequest) -> ModelRequest:
    shown = {"system": request.system, "prompt": request.user, "settings": request.settings}
    verdict = await context.hook(
        name, "pre_model_use", model=context.spec.model, turn=request.number + 1, request=shown
    )
    why_not = verdict.reason if verdict.decision == "deny" else None
    if verdict.decision == "ask":
        summary = f"Call {context.spec.describe()}? {verdict.reason}"
        action = {"model": context.spec.model, "turn": request.number + 1}
        why_not = await refusal(
            context.run, context.spec.hooks, f"{name}/approval", summary, action
        )
    if why_not:
        raise AgentsamError("policy_blocked", f"The model call was refused. {why_not}")
    shown |= verdict.input["request"]
    system = "\n".join([as_text(shown["system"]), *verdict.context])
    settings = shown["settings"] if isinstance(shown["settings"], dict) else {}
    return replace(request, system=system, user=as_text(shown["prompt"]), settings=settings)


async def _first_that_answers(context: AgentContext, name: str, request: ModelRequest) -> Reply:
    endpoints = context.spec.endpoints
    label = "Summarise old turns" if request.wants_summary else f"Model turn {request.number + 1}"
    for number, endpoint in enumerate(endpoints):
        is_last = number == len(endpoints) - 1
        if number in context.spent_models:
            continue
        try:
            return await context.run.step(
                f"{name}/fallback-{number}" if number else name,
                _request,
                context,
                endpoint,
                request,
                is_last,
                label=f"{label} on {endpoint.model}" if number else label,
                retry=Retry(context.spec.max_attempts),
                reserve=Usage(model_calls=1),
                breaker=_breaker(endpoint),
                wait_for_breaker=is_last,
            )
        except AgentsamError as error:
            unwell = error.retry_class == RetryClass.TRANSIENT or error.code == "breaker_open"
            if is_last or not (unwell or error.code in _OUT_FOR_LONG):
                raise
            if not unwell:
                context.spent_models.add(number)
    raise AssertionError("the last endpoint returns or raises")


def _breaker(endpoint: Endpoint) -> str:
    where = endpoint.model if endpoint.provider == "scripted" else endpoint.provider
    return f"model:{endpoint.base_url or where}"[:500]


def _backend(endpoint: Endpoint) -> ModuleType:
    if endpoint.provider == "scripted":
        return scripted
    from agentsam.agents.providers import requests

    return requests


async def _request(
    context: AgentContext, endpoint: Endpoint, request: ModelRequest, is_last: bool
) -> Reply:
    step = current_step()
    if request.number == 0:
        step.attach(f"{context.scope}/prompt", f"{request.system}\n\n{request.user}\n")
    backend = await asyncio.to_thread(_backend, endpoint)  # seconds, which other runs can use
    with context.partial_output() as output, Narrator(context, output) as narrator:
        try:
            reply: Reply = await backend.answer(context, endpoint, request, narrator.say)
        except AgentsamError as error:
            error.message = context.redact(error.message)
            if not is_last and (error.retry_after or 0) > _LONGEST_PAUSE_WITH_FALLBACK:
                raise AgentsamError("capability_unavailable", error.message) from None
            raise
    calls = [
        replace(call, arguments=redact_json(call.arguments, context.secret_names, redact_values))
        for call in reply.calls
    ]
    return replace(reply, text=context.redact_code(reply.text), calls=calls)
