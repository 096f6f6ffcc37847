"""Calls to an HTTP service, whose failures are classified so that the engine knows what to do."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from agentsam.contracts.errors import REFUSING_STATUSES, AgentsamError, http_failure
from agentsam.knowledge.settings import Cloudflare
from agentsam.system.redaction import redact

if TYPE_CHECKING:
    import httpx


@cache
def _client() -> "httpx.Client":
    import httpx

    return httpx.Client()


@dataclass(frozen=True)
class HttpService:
    name: str
    url: str
    token_variable: str
    timeout: float = 60

    @contextlib.contextmanager
    def post(self, path: str, content_type: str | None = None, **body: Any) -> Iterator[Any]:
        """Yields the JSON reply. A reply that the caller cannot read is the service's failure."""
        import httpx

        headers = {"content-type": content_type} if content_type else {}
        if token := os.environ.get(self.token_variable, "").strip():
            headers["authorization"] = f"Bearer {token}"
        try:
            reply = _client().post(self.url + path, headers=headers, timeout=self.timeout, **body)
        except httpx.TransportError as error:
            raise self._error("transport_unreachable", f"cannot be reached: {error}") from None
        if not reply.is_success:
            raise self._refusal(reply)
        try:
            yield reply.json()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            problem = f"sent a reply that cannot be read ({error!r})"
            raise self._error("upstream_invalid_response", problem) from None

    def _refusal(self, reply: "httpx.Response") -> AgentsamError:
        problem = f"answered {reply.status_code}: {redact(reply.text, [self.token_variable])[:300]}"
        known = http_failure(reply.status_code, problem, reply.headers, refused="auth_invalid")
        if reply.status_code in REFUSING_STATUSES:
            problem += f" Check ${self.token_variable}"
        elif "insufficient_quota" in reply.text:  # also a 429, but waiting does not help
            return self._error("quota_exhausted", problem)
        return self._error(known.code, problem, known.retry_after)

    def _error(self, code: str, problem: str, retry_after: float | None = None) -> AgentsamError:
        message = redact(f"{self.name} {problem.rstrip('. ')}.", [self.token_variable])
        return AgentsamError(code, message, retry_after=retry_after)


def cloudflare(name: str, settings: Cloudflare, *path: str, timeout: float = 60) -> HttpService:
    parts = (quote(part, safe="") for part in ("accounts", settings.account_id, *path))
    url = "/".join((settings.base_url.rstrip("/"), *parts))
    return HttpService(name, url, settings.api_token_env, timeout)
