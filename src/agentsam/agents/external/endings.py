"""What it means when an outside agent stops badly."""

import re

from agentsam.agents.external.session import Session
from agentsam.contracts.errors import AgentsamError

_CANNOT_START = (126, 127)
# Agents give a provider's error as text and nothing else. The first match wins.
_TROUBLES = (
    (r"\b40[13]\b|unauthorized|authenticat|api key|not logged in", "provider_credential_invalid"),
    (r"usage limit", "usage_limit"),
    (r"quota|credit balance", "quota_exhausted"),
    (r"\b429\b|rate.?limit", "rate_limited"),
    (r"\b5\d\d\b|high demand|overloaded|disconnected|connection error", "provider_unavailable"),
)
_USAGE_LIMIT_SECONDS = 90 * 60  # so that the default attempts span a five-hour window


def failure_of(session: Session, exit_code: int | None, output: str) -> str | None:
    """Why a program that ended this way failed. One that never started is raised instead."""
    last_words = session.context.redact(output).strip()[-1000:]
    if exit_code in _CANNOT_START:
        reason = last_words.rpartition("\n")[2] or f"status {exit_code}"
        raise AgentsamError("process_spawn_failed", f"The agent cannot be started: {reason}")
    if exit_code is None:
        return f"The agent was stopped after {session.seconds:g} seconds."
    return f"The agent exited with status {exit_code}. {last_words}".strip() if exit_code else None


async def reported_failure(session: Session, reason: str) -> str:
    """Trouble with its provider is raised, to be waited out, unless that would lose its edits."""
    context = session.context
    message = f"{context.spec.name} failed: {context.redact(reason)[:1000]}"
    code = next((code for words, code in _TROUBLES if re.search(words, reason, re.I)), None)
    if (
        code is None
        or session.gave_up
        or (not context.read_only and await context.workspace.snapshot() != context.tree)
    ):
        return message
    if code == "usage_limit":
        raise AgentsamError("rate_limited", message, retry_after=_USAGE_LIMIT_SECONDS)
    raise AgentsamError(code, message)
