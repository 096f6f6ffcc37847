"""Each way in which a provider fails, and the error that says what to do about it."""

import re

from pydantic_ai import exceptions as errors
from pydantic_ai.messages import ModelResponse

from agentsam.agents.endpoint import Endpoint
from agentsam.contracts.errors import AgentsamError, http_failure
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
# Most servers say so in words alone, each in its own, and some with a status of 500.
_TOO_LONG = re.compile(
    r"context[ _](size|length|window|limit)"
    r"|(prompt|input|request|messages?)( is| are)? too (long|large)"
    r"|maximum (allowed )?(prompt|input|model) length|range of input length"
    r"|token count.*exceeds|exceed(s|ed)( the| model)? token limit|exceeds max length"
    r"|too many (input )?tokens|tokens.*must be <=",
    re.IGNORECASE,
)
# One request that is over a whole minute's allowance is refused however long we wait.
_OVER_THE_RATE_BY_ITSELF = re.compile(r"request too large", re.IGNORECASE)
# Ollama and llama.cpp answer with a 500, Groq with a 400, and Gemini with a finish reason.
_GARBLED = re.compile(
    r"error parsing tool call|failed to parse (input at pos|tool call arguments)"
    r"|failed to call a function|tool call validation failed|malformed_function_call",
    re.IGNORECASE,
)
_SERVER_GAVE_UP = ("error", "abort", "network_error", "insufficient_system_resource")
_RATE_WINDOW_SECONDS = 60
_OUTAGE_SECONDS = (20, 180, 900)  # after the second failure, the third, and each later one
_LONGEST_RETRY_SECONDS = 7 * 86_400


def failure_of(endpoint: Endpoint, error: Exception) -> AgentsamError:
    code = _code(error)
    retry_after = getattr(error, "retry_after", None)
    # Limits are by the minute. Where short waits have not helped, others share the limit.
    if code == "rate_limited" and (not retry_after or current_step().attempt > 2):
        retry_after = max(retry_after or 0, _RATE_WINDOW_SECONDS)
    retry_after = retry_after and min(retry_after, _LONGEST_RETRY_SECONDS)
    return _error(endpoint, code, _reason(error), retry_after)


def is_garbled(error: AgentsamError) -> bool:
    """Whether the fault is in the model's own tool call, which no waiting will mend."""
    return bool(_GARBLED.search(error.message))


def outage_wait(error: AgentsamError, has_answered: bool) -> float | None:
    """Outages last minutes. An address that never answered is more likely to be mistyped."""
    attempt = current_step().attempt
    is_outage = error.code == "provider_unavailable" or (
        error.code == "transport_unreachable" and has_answered
    )
    if not is_outage or attempt == 1:
        return error.retry_after
    seconds = _OUTAGE_SECONDS[min(attempt - 2, len(_OUTAGE_SECONDS) - 1)]
    return max(error.retry_after or 0, seconds)


def failure_in(endpoint: Endpoint, response: ModelResponse, is_whole: bool) -> AgentsamError | None:
    """A response with status 200 can be a failure too."""
    details = response.provider_details or {}
    said = details.get("finish_reason")
    if response.finish_reason == "content_filter":
        why = details.get("refusal") or response.text or ""
        return _error(endpoint, "policy_blocked", f"it refused the request. {why!s:.500}".strip())
    if said == "model_context_window_exceeded":
        return _error(endpoint, "context_window_exceeded", "its window filled as it answered.")
    if response.finish_reason == "error" or said in _SERVER_GAVE_UP or _GARBLED.search(f"{said}"):
        return _error(endpoint, "provider_unavailable", f"its reply ended with {said or 'error'}.")
    if response.state == "incomplete" or not is_whole:
        return _error(endpoint, "upstream_invalid_response", "its reply broke off.")
    return None


def _error(
    endpoint: Endpoint, code: str, reason: str, retry_after: float | None = None
) -> AgentsamError:
    where = f" at {endpoint.base_url}" if endpoint.base_url else ""
    return AgentsamError(
        code,
        f"{endpoint.model}{where} failed: {reason}",
        retry_after=retry_after,
    )


def _code(error: Exception) -> str:
    code = next((code for kind, code in _CODES if isinstance(error, kind)), None)
    status = getattr(error, "status_code", None)
    if code is None and status:
        otherwise = "provider_request_invalid" if 400 <= status < 500 else "provider_unavailable"
        code = http_failure(
            status, "", refused="provider_credential_invalid", otherwise=otherwise
        ).code
    wording = _OVER_THE_RATE_BY_ITSELF if code == "rate_limited" else _TOO_LONG
    if status == 413 or (code != "quota_exhausted" and wording.search(_reason(error))):
        return "context_window_exceeded"
    if code == "transport_unreachable" and getattr(error, "phase", None) == "read":
        return "upstream_invalid_response"
    return code or "upstream_invalid_response"


def _reason(error: Exception) -> str:
    body = getattr(error, "body", None)
    if isinstance(body, list) and body:  # Google's
        body = body[0]
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    if isinstance(error, errors.ModelHTTPError):
        return f"{body or 'no reason given'!s:.500} (status {error.status_code})"
    return f"{error!s:.500}"
