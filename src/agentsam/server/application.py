"""The ASGI application: the routes, Studio's files and the OpenAPI document, behind one guard."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from agentsam.contracts.authored import dotted
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.control.hub import Hub
from agentsam.control.local import LocalControl
from agentsam.control.tokens import digest_of
from agentsam.engine.app import App, host_of
from agentsam.server.context import Server
from agentsam.server.guard import Guard
from agentsam.server.replies import ErrorReply, refusal
from agentsam.server.routes import (
    catalog,
    decisions,
    following,
    knowledge,
    operations,
    runs,
    starts,
    streams,
)
from agentsam.server.settings import ServerSettings
from agentsam.server.unknown_keys import check_query
from agentsam.server.webhooks import Webhook

_PARTS = (starts, runs, streams, decisions, following, knowledge, catalog, operations)
STUDIO = Path(__file__).with_name("studio")
_IMPORT_MAP = "sha256-6ME4eYpbtcQvvQL1qhExw5bB1R5b77Bd5v5lc62PGDw="  # in index.html
STUDIO_POLICY = (
    f"default-src 'none'; script-src 'self' '{_IMPORT_MAP}'; style-src 'self';"
    " img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def make_application(app: App, token: str | None = None, hosts: Iterable[str] = ()) -> FastAPI:
    """`token` has every scope, beside those in the store. `hosts` adds to the configured ones."""
    host = host_of(app)
    settings = host.project.section("server", ServerSettings)
    webhooks = {name: Webhook(name, each) for name, each in settings.webhooks.items()}
    hub = Hub(app)
    application = _Application(
        title="agentsam",
        version=version("agentsam"),
        summary="agentsam.control.v1",
        docs_url=None,  # both viewers load their script from a CDN
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lambda _: hub.running(),
        dependencies=[Depends(check_query)],
        responses={"4XX": {"model": ErrorReply}},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        exception_handlers={RequestValidationError: _explain, HTTPException: _explain},
    )
    application.state.server = Server(app, LocalControl(app), settings, webhooks, hub)
    for part in _PARTS:
        application.include_router(part.router)
    application.router.default = _studio
    operator = token and digest_of(token)
    application.add_middleware(Guard, app, operator, [*settings.hosts, *hosts])
    return application


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document


async def _studio(scope: Scope, receive: Receive, send: Send) -> None:
    """What is not a route may be one of Studio's files, which hold no data and need no token."""
    if "caller" in scope or scope.get("method") not in ("GET", "HEAD"):
        raise HTTPException(404)
    files = StaticFiles(directory=STUDIO, html=True, check_dir=False)
    response = await files.get_response(files.get_path(scope), scope)
    response.headers.update({"Content-Security-Policy": STUDIO_POLICY, "Cache-Control": "no-cache"})
    await response(scope, receive, send)


def _methods(path: str) -> list[str]:
    """Starlette would name only those of the first route with this path."""
    routes: list[Any] = [route for part in _PARTS for route in part.router.routes]
    return sorted({m for r in routes if r.path_regex.match(path) for m in r.methods} or {"GET"})


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        place = dotted(problem["loc"][1:]) or "The body"
        return refusal(invalid(f"{place}: {problem['msg'].removeprefix('Value error, ')}."))
    assert isinstance(error, HTTPException)
    asked = f"{request.method} {request.scope['path']!r:.200}"
    if error.status_code == 405:
        allow = {"Allow": ", ".join(_methods(request.scope["path"]))}
        return refusal(AgentsamError("method_not_allowed", f"There is no {asked}."), allow)
    if error.status_code == 404:
        return refusal(AgentsamError("route_not_found", f"There is no {asked}."))
    return refusal(invalid(f"{error.detail}."))
