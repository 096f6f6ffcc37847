"""What every request passes before a route sees it: Host, Origin, token and body, in that order."""

import ipaddress
import logging
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.control import tokens
from agentsam.engine.app import App
from agentsam.server import bodies
from agentsam.server.replies import refusal

log = logging.getLogger("agentsam.server")
_WEBHOOKS = "/v1/webhooks/"
# A route that sets one of these itself keeps its own.
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
}


class Guard:
    """`operator` is the hash of a token that has every scope and is in no store."""

    def __init__(
        self, app: ASGIApp, tokens_of: App, operator: str | None, hosts: Iterable[str]
    ) -> None:
        self._next = app
        self._app = tokens_of
        self._operator = operator
        self._hosts = {_hostname(f"//{host}") for host in hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._next(scope, receive, send)
        began, status = time.monotonic(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            receive = await self._admit(Request(scope, receive))
            await self._next(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None
        except Exception as error:
            if not isinstance(error, AgentsamError):
                log.exception("%s %r failed", scope["method"], scope["path"])
                error = AgentsamError("acp_request_failed", "The request failed; see the log.")
            if not status:
                await refusal(error)(scope, receive, send_with_headers)
        caller, took = scope.get("caller"), round((time.monotonic() - began) * 1000)
        facts = {"method": scope["method"], "path": scope["path"], "status": status, "ms": took}
        facts["caller"] = caller.name if caller else "-"
        level = logging.DEBUG if scope["method"] == "GET" and status < 400 else logging.INFO
        log.log(level, "%s %r %d %d ms %s", *facts.values(), extra={"agentsam": facts})
        return None

    async def _admit(self, request: Request) -> Receive:
        """Returns the source of the body, which has been read by now."""
        scope, path = request.scope, request.scope["path"]
        self._check_site(request)
        is_webhook = path.startswith(_WEBHOOKS) and request.method == "POST"
        if is_webhook:  # it proves itself by a signature over its body
            return request.receive
        if path == "/health" or path.startswith("/v1/"):
            scope["caller"] = await self._identify(request)
        if "\0" in path or b"%00" in scope["query_string"]:
            raise invalid("The address holds a NUL character.")
        if request.method in ("GET", "HEAD") or "caller" not in scope:
            return request.receive
        limit = bodies.MAX_UPLOAD_BYTES if path.endswith("/feedback") else bodies.MAX_BODY_BYTES
        body = (await bodies.read_body(request, limit)).strip() or b"{}"
        await run_in_threadpool(bodies.check_object, body)
        MutableHeaders(scope=scope)["Content-Type"] = "application/json"
        pending = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return pending.pop() if pending else await request.receive()

        return receive

    def _check_site(self, request: Request) -> None:
        """A page elsewhere can point its own name at us. It cannot do that with an address."""
        host = request.headers.get("host", "")
        name = _hostname(f"//{host}")
        if name != "localhost" and name not in self._hosts and not _is_address(name):
            raise AgentsamError(
                "forbidden", f"The host {host!r:.80} is not one of hosts under [server]."
            )
        origin = request.headers.get("origin")
        if origin is None or origin.lower() in (
            f"http://{host}".lower(),
            f"https://{host}".lower(),
        ):
            return
        # Behind a proxy that rewrites Host, our own pages come from a configured name.
        if _hostname(origin) not in self._hosts - {name}:
            raise AgentsamError("forbidden", f"Requests from {origin!r:.80} are not allowed.")

    async def _identify(self, request: Request) -> tokens.Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise AgentsamError("unauthorized", "Send a token, as `Authorization: Bearer TOKEN`.")
        digest = tokens.digest_of(token.strip())
        if digest == self._operator:
            return tokens.Caller(tokens.OPERATOR, tokens.SCOPES, digest)
        caller = await run_in_threadpool(tokens.identify, self._app, digest)
        if caller is None:
            raise AgentsamError("unauthorized", "The token is unknown, or has been revoked.")
        return caller


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
