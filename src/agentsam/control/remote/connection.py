"""Requests to `agentsam serve`. A refusal is raised as the error that the server named."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from typing import Any

import httpx

from agentsam.contracts.errors import AgentsamError, RetryClass, http_failure, invalid
from agentsam.control.tokens import TOKEN_VARIABLE, check_token

OUTAGE_SECONDS = 60
_AGAIN_SECONDS = 0.5
_LOOK_ANYWAY_SECONDS = 2.0
_SILENT_STREAM_SECONDS = 45  # the server sends a comment every 15


class ServerConnection:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            base = httpx.URL(url.strip())
        except (httpx.InvalidURL, UnicodeError):
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise invalid("A server's URL looks like http://HOST:PORT, and holds no password.")
        if not (token or "").strip():
            raise AgentsamError("unauthorized", f"{base} needs a token; set {TOKEN_VARIABLE}.")
        self.url = str(base).rstrip("/")
        self._has_answered = False
        self._client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {check_token(token or '')}"},
            timeout=httpx.Timeout(None, connect=10),  # a start may clone, and a verify run gates
            trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy for those
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, **query: Any) -> Any:
        return self._document(self.download(path, **query))

    def post(self, path: str, **body: Any) -> Any:
        headers = {"Content-Type": "application/json"}
        return self._document(self._send("POST", path, content=json.dumps(body), headers=headers))

    def download(self, path: str, **query: Any) -> bytes:
        """Once the server has answered, a read rides out its restart."""
        given = {name: value for name, value in query.items() if value is not None}
        give_up = time.monotonic() + (OUTAGE_SECONDS if self._has_answered else 0)
        while True:
            try:
                return self._send("GET", path, params=given)
            except AgentsamError as error:
                if error.code != "transport_unreachable" or time.monotonic() >= give_up:
                    raise
            time.sleep(_AGAIN_SECONDS)

    def changes(self, path: str) -> Iterator[None]:
        """Yields at once, whenever the stream at `path` has sent something, and now and then."""
        stirred, over = threading.Event(), threading.Event()
        threading.Thread(target=self._listen, args=(path, stirred, over), daemon=True).start()
        try:
            while True:
                yield
                stirred.wait(_LOOK_ANYWAY_SECONDS)
                stirred.clear()
        finally:
            over.set()

    def _listen(self, path: str, stirred: threading.Event, over: threading.Event) -> None:
        """It only says when to look. Whatever is wrong, the reader's own requests will meet."""
        resume: dict[str, str] = {}
        while not over.is_set():
            with (
                contextlib.suppress(httpx.HTTPError, RuntimeError),  # the latter once closed
                self._client.stream(
                    "GET", path, headers=resume, timeout=_SILENT_STREAM_SECONDS
                ) as response,
            ):
                for line in response.iter_lines():
                    if over.is_set():
                        return
                    if line.startswith("id: "):
                        resume["Last-Event-ID"] = line.removeprefix("id: ")
                        stirred.set()
            over.wait(_AGAIN_SECONDS)

    def _send(self, method: str, path: str, **options: Any) -> bytes:
        try:
            response = self._client.request(method, path, **options)
        except (UnicodeError, httpx.InvalidURL):
            raise invalid("An argument is not UTF-8 text, or is too long for a URL.") from None
        except httpx.HTTPError as error:
            reason = str(error).rpartition("] ")[2].rstrip(".") or type(error).__name__
            message = f"{self.url} cannot be reached: {reason}."
            raise AgentsamError("transport_unreachable", message) from None
        if response.is_success:
            self._has_answered = True
            return response.content
        try:
            problem = response.json()["error"]
            refusal = AgentsamError(problem["code"], problem["message"])
        except (ValueError, LookupError, TypeError):
            status = response.status_code
            message = f"{self.url} answered {status}; is it an agentsam server?"
            is_passing = http_failure(status, message).retry_class == RetryClass.TRANSIENT
            code = "transport_unreachable" if is_passing else f"acp_http_{status}"
            refusal = AgentsamError(code, message)
        raise refusal

    def _document(self, content: bytes) -> Any:
        try:
            return json.loads(content)
        except ValueError:
            message = f"{self.url} did not answer in JSON; is it an agentsam server?"
            raise AgentsamError("upstream_invalid_response", message) from None
