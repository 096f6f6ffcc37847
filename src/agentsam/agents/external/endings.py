"""What it means when an outside agent stops badly."""

import re
from datetime import UTC, datetime

from agentsam.agents.external.resets import seconds_until_reset
from agentsam.agents.external.session import AgentSession, Trouble
from agentsam.contracts.errors import AgentsamError

_CANNOT_START = (126, 127)
# Agents give a provider's error as text and nothing else. The first match wins.
_PHRASES = {
    "usage_limit": r"(hit|reached) your [\w' -]{0,30}limit|usage limit (reached|exceeded)"
    r"|(hour|weekly|session) limit reached|exhausted your (daily quota|capacity)"
    r"|quota will reset|out of (extra )?usage",
    "provider_credential_invalid": r"(api[ _-]?key|token|credentials?|login|session)"
    r" (is |has |was )?(expired|invalid|not valid|missing|not set|(been )?revoked)"
    r"|(invalid|incorrect|expired|missing|no) (x-)?api[ _-]?key|not logged in"
    r"|please (run /)?log ?in|log out and sign in again|organization has (been )?disabled"
    r"|authentication ?(_?error|failed|required)|failed to authenticate|401 unauthorized",
    "quota_exhausted": r"credit balance is too low|insufficient[ _](quota|credits|balance)"
    r"|exceeded your current quota|quota exceeded|out of credits|hit your spend cap",
    "rate_limited": r"rate[ _-]?limit(ed|[ _]?error|[ _]exceeded| reached)|too many requests"
    r"|temporarily limiting requests|request rejected \(429\)",
    "provider_unavailable": r"overloaded_error|is overloaded|high demand|api ?connection ?error"
    r"|api error:? 5\d\d|stream disconnected|unable to connect to api|model is at capacity"
    r"|529 overloaded",
    "provider_model_not_found": r"issue with the selected model|model_not_found",
}
# Enough where the agent has said that it is an error. Its own account could hold these by chance.
_HINTS = {
    "usage_limit": r"usage limit",
    "provider_credential_invalid": r"\b40[13]\b|unauthorized|authenticat|api key",
    "quota_exhausted": r"quota|credit balance|\b402\b",
    "rate_limited": r"\b429\b|rate.?limit",
    "provider_unavailable": r"\b5\d\d\b|overloaded|disconnected|connection error|timed out",
}
_LAST_LINES = 8
_KEYS_ARE_WITHHELD = (
    "\nIf it reads its key from a variable, name that in `secrets` under [agent] in agentsam.toml."
)
# Where it gives no time. The default attempts then span a five-hour window.
_BLIND_SECONDS = {"usage_limit": 90 * 60, "rate_limited": 60}


def failure_of(session: AgentSession, exit_code: int | None, output: str) -> str | None:
    """Why a program that ended this way failed. One that never started is raised instead."""
    last_words = session.context.redact(output).strip()[-1000:]
    if exit_code in _CANNOT_START:
        reason = last_words.rpartition("\n")[2] or f"status {exit_code}"
        raise AgentsamError("process_spawn_failed", f"The agent cannot be started: {reason}")
    if exit_code is None:
        return f"The agent was stopped after {session.seconds:g} seconds."
    if exit_code:
        notice_trouble(session, output)
        return f"The agent exited with status {exit_code}. {last_words}".strip()
    return None


def reported_failure(session: AgentSession, reason: str, seconds: float | None = None) -> str:
    """For an error that the agent's protocol marks as one. It may give the wait exactly.

    One that we do not know is trouble all the same: feedback on the tests would not mend it.
    """
    message, wordings = _message(session, reason), [*_PHRASES.items(), *_HINTS.items()]
    kind = next((k for k, words in wordings if re.search(words, reason, re.IGNORECASE)), None)
    session.trouble = _trouble(kind or "agent_failed", message, reason, seconds)
    return message


def notice_trouble(session: AgentSession, output: str) -> None:
    """Looks in its last words. Those that are in the prompt are about the task."""
    last = "\n".join(output.strip().splitlines()[-_LAST_LINES:])[-1000:]
    for kind, words in _PHRASES.items():
        found = re.search(words, last, re.IGNORECASE)
        if found and found[0].lower() not in session.prompt.lower():
            message = _message(session, last)
            if kind == "provider_credential_invalid" and session.context.spec.command:
                message += _KEYS_ARE_WITHHELD
            session.trouble = _trouble(kind, message, last, None)
            return


def _message(session: AgentSession, words: str) -> str:
    context = session.context
    return f"{context.spec.name or 'The agent'} failed: {context.redact(words)[:1000]}"


def _trouble(kind: str, message: str, words: str, seconds: float | None) -> Trouble:
    if seconds is None:
        seconds = seconds_until_reset(words, datetime.now(UTC))  # the agent's clock, not the run's
    if kind == "provider_credential_invalid":
        return Trouble(kind, message)
    if seconds is not None:  # a quota that has an end is only a limit
        return Trouble("rate_limited", message, max(seconds, 1))
    if kind in _BLIND_SECONDS:
        return Trouble("rate_limited", message, _BLIND_SECONDS[kind])
    return Trouble(kind, message)
