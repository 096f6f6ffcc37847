"""Starting runs."""

from typing import Annotated, Any, TypeVar
from uuid import NAMESPACE_URL, uuid5

from fastapi import APIRouter, Header, Response

from agentsam.contracts.control import Handoff, NewTask, RetryBody, Spawn, StartBody, Work
from agentsam.contracts.policies import Budget
from agentsam.contracts.values import milliseconds
from agentsam.control.starting import api_runs, tasks
from agentsam.server.context import Operator, Parts, RunId, Server
from agentsam.server.replies import reply

router = APIRouter(tags=["starting"])
B = TypeVar("B", bound=Work | NewTask)
Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="A repeat with the same body starts nothing."),
]


@router.post("/v1/runs", status_code=202)
def start_run(caller: Operator, server: Parts, body: StartBody, key: Key = None) -> Response:
    """Start a task from its objective, or a workflow. With neither, a run to spawn children in."""
    run_id = api_runs.start(server.app, _completed(server, body, key), caller.name)
    return reply(_started(server, run_id, body), 202)


@router.post("/v1/tasks", status_code=202)
def start_task(caller: Operator, server: Parts, body: NewTask, key: Key = None) -> Response:
    """Start a task or a cookbook, with everything that `agentsam run start` offers."""
    run_id = api_runs.task(server.app, _completed(server, body, key), caller.name)
    return reply(_started(server, run_id, StartBody()), 202)


@router.post("/v1/tasks/preview")
def preview_task(_: Operator, server: Parts, body: NewTask) -> Response:
    """The task, its graph and its prompts. Nothing runs."""
    return reply(tasks.preview(server.project, _completed(server, body, None), None))


@router.post("/v1/runs/{run_id}/spawn", status_code=202)
def spawn_child(
    caller: Operator, server: Parts, run_id: str, body: Spawn, key: Key = None
) -> Response:
    """Add a child. The parent works on, and completes only after the child has ended."""
    body = _completed(server, body, key, run_id)
    child_id = api_runs.spawn(server.app, run_id, body, caller.name)
    started = _started(server, child_id, body)
    pending = [
        run.id
        for run in server.app.tree(run_id)
        if run.parent_id == run_id and run.kind == "run" and not run.terminal
    ]
    ends = {"completed": "satisfied", "cancelled": "cancelled", "timed_out": "failed"}
    status = (ends | {"failed": "failed"}).get(started["status"], "pending")
    spawned = {
        "schema": "agentsam.child-run-spawn.v1",
        "parent_run_id": run_id,
        "child_run_id": child_id,
        "dependency_status": status,
        "pending_child_run_ids": pending,
    }
    return reply(spawned | {k: started[k] for k in ("queue", "queue_job", "published")}, 202)


@router.post("/v1/runs/{run_id}/handoff", status_code=202)
def hand_off(
    caller: Operator, server: Parts, run_id: RunId, body: Handoff, key: Key = None
) -> Response:
    """Cancel the run and start its successor, which has to pass the same acceptance."""
    body = _completed(server, body, key, run_id)
    successor = api_runs.hand_off(server.app, run_id, body, caller.name)
    return reply(_started(server, successor, body) | {"predecessor_run_id": run_id}, 202)


@router.post("/v1/runs/{run_id}/retry", status_code=202)
def retry_run(caller: Operator, server: Parts, run_id: RunId, body: RetryBody) -> Response:
    """Continue a run that ended badly from its failed step, as a new run."""
    budget = Budget(body.max_model_calls, body.max_tool_calls, max_cost=body.max_cost)
    new_id = server.control.retry(
        run_id, budget, note=body.note, revisions=body.max_revisions, by=caller.name
    )
    return reply(_started(server, new_id, StartBody()), 202)


def _completed(server: Server, body: B, key: str | None, relative: str | None = None) -> B:
    """With the repository's location for its name, and the run id that the key stands for.

    A child or successor that names no repository stays in that of its `relative`.
    """
    name = body.repository or (relative and api_runs.repository_of(server.app, relative))
    update: dict[str, Any] = {"repository": server.settings.locate(name)}
    if name:
        update["metadata"] = body.metadata | {api_runs.REPOSITORY: name}
    id_field = "child_run_id" if isinstance(body, Spawn) else "run_id"
    if key and getattr(body, id_field) is None:
        update[id_field] = f"arun_{uuid5(NAMESPACE_URL, f'agentsam:idempotency:{key}')}"
    return body.model_copy(update=update)  # type: ignore[return-value]


def _started(server: Server, run_id: str, body: Work) -> dict[str, Any]:
    """A run is its own queue job here; `queue_job` describes it in the protocol's terms."""
    run = server.app.get(run_id)
    retry, at = server.control.queue_policy(run.queue).retry, run.created_at // 1000
    unset = ("parent_job_id", "agent_id", "step_id", "lease_owner", "lease_expires_at")
    job = dict.fromkeys((*unset, "payload_ref")) | {
        "schema_version": "1",
        "id": f"job_agent_run_{run.id}",
        "idempotency_key": f"agent-run:{run.id}",
        "account_id": body.account_id or "local",
        "conversation_id": getattr(body, "conversation_id", None),
        "kind": "agent.run",
        "status": "queued",
        "priority": body.priority,
        "executor": "queue",
        "retry": {
            "max_attempts": retry.max_attempts,
            "backoff": retry.backoff,
            "initial_delay_ms": milliseconds(retry.initial_delay),
            "max_delay_ms": milliseconds(retry.max_delay),
            "jitter": retry.jitter,
        },
        "attempt": 0,
        "lease_generation": 0,
        "metadata": {},
        "created_at": at,
        "available_at": at,
        "logical_queue": run.queue,
        "source_run_id": run.id,
        "payload": {
            "run_id": run.id,
            "parent_run_id": run.parent_id,
            "objective": body.objective or run.metadata.get("objective"),
            "role": body.role or (None if run.parent_id else "lead"),
            "runtime_requirements": body.runtime_requirements,
        },
    }
    return {
        "schema": "agentsam.run-start.v1",
        "run_id": run.id,
        # A worker may have it by now, but what this reply tells of is the enqueueing.
        "status": run.status.value if run.terminal else "queued",
        "queue": run.queue,
        "queue_job": job,
        "published": True,
    }
