"""The one error type, and the rule that says what to do about a failure."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any

from agentsam.contracts.codes import RetryClass as RetryClass
from agentsam.contracts.codes import meaning_of

MAX_MESSAGE_CHARACTERS = 4000


TIMEOUTS = frozenset(
    {
        "model_call_timeout",
        "tool_call_timeout",
        "step_timeout",
        "lease_timeout",
        "external_wait_timeout",
        "run_deadline",
        "idle_retention_ttl",
    }
)

REFUSING_STATUSES = frozenset({401, 403})
_TRANSIENT_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504})
# By name, so that none of httpx, requests and aiohttp has to be imported.
_TIMEOUT_CLASSES = frozenset({"TimeoutError", "TimeoutException", "Timeout"})
_NETWORK_CLASSES = frozenset({"ConnectionError", "NetworkError", "ClientConnectionError"})
_MAX_RETRY_AFTER_SECONDS = 365 * 86_400


class AgentsamError(Exception):
    """A failure with a stable `code` for programs and one clear sentence for people."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retry_class: RetryClass | str | None = None,
        retry_after: float | None = None,
        step: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        self.code = code
        self.message = message[:MAX_MESSAGE_CHARACTERS]
        self.retry_class = RetryClass(retry_class or meaning_of(code).retry_class)
        self.retry_after = retry_after and min(max(0, retry_after), _MAX_RETRY_AFTER_SECONDS)
        self.step = step
        self.details = details or {}
        super().__init__(self.message)

    def to_wire(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "message": self.message,
            "retryClass": self.retry_class.value,
            "step": self.step,
            "details": self.details,
        }

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> AgentsamError:
        timed_out = wire["code"] in TIMEOUTS or wire["code"] == "timeout"
        return (_Timeout if timed_out else AgentsamError)(
            wire["code"],
            wire["message"],
            retry_class=wire.get("retryClass"),
            step=wire.get("step"),
            details=wire.get("details"),
        )


class _Timeout(AgentsamError, TimeoutError):
    """Lets `except TimeoutError` work on the timeout codes."""


def timeout_error(code: str, message: str, step: str | None = None) -> AgentsamError:
    return _Timeout(code, message, step=step)


def invalid(message: str) -> AgentsamError:
    return AgentsamError("input_invalid", message)


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for a near miss, and otherwise nothing."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def http_failure(
    status: int,
    message: str,
    headers: Any = None,
    *,
    refused: str = "permission_denied",
    otherwise: str = "execution_failed",
) -> AgentsamError:
    """What another server's status means for the caller, whichever server it is.

    `refused` is the code for a bad credential, and `otherwise` for a status that will not pass.
    """
    if status in _TRANSIENT_STATUSES:
        code = "rate_limited" if status == 429 else "provider_unavailable"
        return AgentsamError(code, message, retry_after=_retry_after(headers or {}))
    return AgentsamError(refused if status in REFUSING_STATUSES else otherwise, message)


def classify(error: BaseException, unknown: RetryClass = RetryClass.TERMINAL) -> AgentsamError:
    """Turn any exception into ours. `unknown` is the class of one that says nothing of itself."""
    if isinstance(error, AgentsamError):
        return error
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    details = {"type": type(error).__name__}
    # The HTTP clients in common use agree on these attribute names.
    response = getattr(error, "response", error)
    status = getattr(response, "status_code", None) or getattr(error, "status", None)
    if isinstance(status, int) and status in _TRANSIENT_STATUSES:
        failure = http_failure(status, message, getattr(response, "headers", None))
        failure.details = details
        return failure
    cause = getattr(error, "reason", None)  # urllib wraps what the socket raised
    names = {kind.__name__ for found in (error, cause) for kind in type(found).__mro__}
    if names & _TIMEOUT_CLASSES:
        return AgentsamError("timeout", message, details=details)
    if names & _NETWORK_CLASSES:
        return AgentsamError("transport_unreachable", message, details=details)
    return AgentsamError("execution_failed", message, retry_class=unknown, details=details)


def _retry_after(headers: Any) -> float | None:
    """The header holds seconds or a date."""
    from email.utils import parsedate_to_datetime

    try:
        found = {name.lower(): value for name, value in headers.items()}
        after = str(found["retry-after"]).strip()
        if after.isdecimal():
            return float(after)
        now = parsedate_to_datetime(found["date"]) if "date" in found else datetime.now(UTC)
        return (parsedate_to_datetime(after) - now).total_seconds()
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
