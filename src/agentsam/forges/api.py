"""JSON over HTTP as forges want it: conditional, paged, and patient with rate limits."""

import json
import time
import uuid
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from agentsam.contracts.errors import AgentsamError, http_failure

_SECONDS = 30
_PAGE_SIZE = 50  # Gitea's most, by default
_LEAST_PAUSE_SECONDS = 60  # what GitHub asks for where it names no time


class _Page(NamedTuple):
    content: Any
    has_next: bool
    total: int


class Api:
    def __init__(self, url: str, headers: Mapping[str, str], cache: Path) -> None:
        """`cache` keeps replies between processes, so that an unchanged one costs no quota."""
        self._url = url
        self._cache = cache
        # httpx leaves the token out when a redirect leads to another host.
        self._client = httpx.Client(headers=headers, timeout=_SECONDS, follow_redirects=True)

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, **query: str) -> Any:
        return self._page(path, query).content

    def all(self, path: str, key: str | None = None, **query: str) -> list[Any]:
        """Every page of a list, or of the list under `key`."""
        found: list[Any] = []
        size = {"per_page": str(_PAGE_SIZE), "limit": str(_PAGE_SIZE)}
        before = None
        for number in count(1):
            page = self._page(path, query | size | {"page": str(number)})
            items = (page.content[key] if key else page.content) or []
            if not items or items == before:  # some of Gitea's lists ignore the page
                break
            found += items
            before = items
            # A full page keeps its ETag when another appears behind it.
            if not (page.has_next or len(items) == _PAGE_SIZE or page.total > len(found)):
                break
        return found

    def post(self, path: str, body: Mapping[str, Any]) -> Any:
        return _json(self._send("POST", path, json=body))

    def text(self, path: str) -> str:
        return self._send("GET", path).text

    def _page(self, path: str, query: Mapping[str, str]) -> _Page:
        file = self._cache / sha256(json.dumps([self._url, path, query]).encode()).hexdigest()
        try:
            etag, *known = json.loads(file.read_bytes())
        except (FileNotFoundError, ValueError):
            etag, known = None, []
        condition = {"If-None-Match": etag} if etag else {}
        response = self._send("GET", path, params=query, headers=condition)
        if response.status_code == httpx.codes.NOT_MODIFIED:
            return _Page(*known)
        total = int(response.headers.get("x-total-count", 0))
        page = _Page(_json(response), "next" in response.links, total)
        if etag := response.headers.get("etag"):
            self._cache.mkdir(parents=True, exist_ok=True)
            draft = self._cache / uuid.uuid4().hex
            draft.write_text(json.dumps([etag, *page]))
            draft.replace(file)
        return page

    def _send(self, method: str, path: str, **parts: Any) -> httpx.Response:
        try:
            response = self._client.request(method, self._url + path, **parts)
        except httpx.RequestError as error:
            problem = f"{self._url} cannot be reached ({type(error).__name__})."
            raise AgentsamError("transport_unreachable", problem) from None
        if response.is_error:
            raise _refusal(response, f"{method} {self._url}{path}")
        return response


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        problem = f"{response.url.host} did not answer with JSON."
        raise AgentsamError("upstream_invalid_response", problem) from None


def _refusal(response: httpx.Response, request: str) -> AgentsamError:
    status, headers = response.status_code, response.headers
    try:
        body = response.json()
        said = " ".join([body["message"], *(str(item) for item in body.get("errors") or ())])
    except (ValueError, KeyError, TypeError):
        said = response.reason_phrase
    problem = f"{request} answered {status}: {said[:500].rstrip('.')}."
    is_spent = headers.get("x-ratelimit-remaining") == "0"
    is_limited = is_spent or "retry-after" in headers or "rate limit" in said.lower()
    if status == 429 or (status == 403 and is_limited):
        return AgentsamError("rate_limited", problem, retry_after=_pause(headers, is_spent))
    error = http_failure(status, problem, headers, otherwise="forge_refused")
    if error.retry_class != "transient":
        error.details["status"] = status
    return error


def _pause(headers: httpx.Headers, is_spent: bool) -> float:
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if is_spent and headers.get("x-ratelimit-reset", "").isdecimal():
        now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else None
        return max(1.0, float(headers["x-ratelimit-reset"]) - (now or time.time()))
    return _LEAST_PAUSE_SECONDS


def status_of(error: AgentsamError) -> int | None:
    """The HTTP status of a refusal that asking again would not mend."""
    return error.details.get("status")
