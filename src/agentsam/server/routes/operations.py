"""Health, queues, schedules and what the server is set up to do."""

from importlib.metadata import version

from fastapi import APIRouter, Response

from agentsam.agents.spec import agent_settings
from agentsam.contracts.control import Body
from agentsam.control import queues
from agentsam.control.starting import api_runs
from agentsam.server.context import Operator, Parts, Reader
from agentsam.server.replies import reply
from agentsam.work.compile.settings import task_settings

router = APIRouter(tags=["operations"])


class Letters(Body):
    run_ids: list[str]


@router.get("/health", include_in_schema=False)
@router.get("/v1/health")
def check_health(server: Parts) -> Response:
    """503 while the store cannot be reached."""
    server.control.ping()
    return reply(
        {"ok": True, "service": "agentsam-control-plane", "protocol": "agentsam.control.v1"}
    )


@router.get("/readyz", include_in_schema=False)
def check_readiness(server: Parts) -> Response:
    """For a load balancer, which has no token and so is told nothing else."""
    try:
        server.control.ping()
    except Exception:
        return reply({"ok": False}, 503)
    return reply({"ok": True})


@router.get("/v1/server")
def describe_server(caller: Reader, server: Parts) -> Response:
    """Who the caller is, and what a start gets where it says nothing."""
    project = server.project
    agent, task = agent_settings(project), task_settings(project)
    described = {
        "version": version("agentsam"),
        "caller": {"name": caller.name, "scopes": caller.scopes},
        "project": project.root.name,
        "agent": agent.describe() if agent.model or agent.name or agent.command else None,
        "gates": task.gates,
        "runtime": task.runtime,
        "repositories": list(server.settings.repositories),
        "workflows": api_runs.workflows(server.app),
    }
    return reply(described)


@router.get("/v1/queues")
def get_queues(server: Parts) -> Response:
    """`{queues, deadLetters, breakers, workers}`."""
    return reply(queues.status(server.app))


@router.post("/v1/dead-letters/redrive")
def redrive(_: Operator, server: Parts, body: Letters) -> Response:
    """Retry each from its failed step. The reply maps each id to that of its new run."""
    return reply({"redriven": queues.redrive(server.app, body.run_ids)})


@router.post("/v1/dead-letters/discard")
def discard(_: Operator, server: Parts, body: Letters) -> Response:
    return reply({"discarded": queues.discard(server.app, body.run_ids)})


@router.get("/v1/schedules")
def list_schedules(server: Parts) -> Response:
    return reply([schedule.to_wire() for schedule in server.app.schedules()])
