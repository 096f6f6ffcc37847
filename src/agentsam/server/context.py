"""What routes ask for: the server's parts, a caller with the right scope, and a run that exists."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request

from agentsam.contracts.errors import AgentsamError
from agentsam.control.hub import Hub
from agentsam.control.local import LocalControl
from agentsam.control.tokens import Caller, Scope
from agentsam.engine.app import App, host_of
from agentsam.server.settings import ServerSettings
from agentsam.server.unknown_keys import check_body
from agentsam.server.webhooks import Webhook
from agentsam.system.project import Project


@dataclass(frozen=True)
class Server:
    app: App
    control: LocalControl
    settings: ServerSettings
    webhooks: dict[str, Webhook]
    hub: Hub

    @property
    def project(self) -> Project:
        """Made anew, so that it has the settings as they are now."""
        return Project(host_of(self.app).project.root)


async def _server(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


def _having(scope: Scope) -> Any:
    async def caller(request: Request) -> Caller:
        found: Caller = request.scope["caller"]
        found.require(scope)
        await check_body(request)  # here, so that a missing scope is said first
        return found

    return Depends(caller)


Parts = Annotated[Server, Depends(_server)]
Reader = Annotated[Caller, _having("read")]
Operator = Annotated[Caller, _having("operate")]
Approver = Annotated[Caller, _having("approve")]


def _existing(run_id: str, server: Parts) -> str:
    """Only a whole id, since a program that names a missing run must not reach another."""
    if not server.control.exists(run_id):
        raise AgentsamError("run_not_found", f"run_not_found:{run_id}")
    return run_id


RunId = Annotated[str, Depends(_existing)]


def clamped(text: str | None, default: int, lowest: int, highest: int) -> int:
    """For the protocol's own parameters, where whatever is not a number means the default."""
    try:
        return min(max(int(float(text or "")), lowest), highest)
    except (ValueError, OverflowError):
        return default
