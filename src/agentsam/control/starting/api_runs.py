"""Starting runs for a caller elsewhere: as roots, as children or as successors, and only once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentsam.agents.endpoint import KEYS
from agentsam.agents.spec import agent_settings
from agentsam.contracts.control import PRIORITIES, Handoff, Spawn, StartBody, Work
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.contracts.policies import DEFAULT_QUEUE
from agentsam.contracts.requests import TaskRequest
from agentsam.contracts.task import Task
from agentsam.contracts.values import check_run_id
from agentsam.control.built_in import GROUP
from agentsam.control.starting.repeats import once
from agentsam.control.starting.replication import replica_of
from agentsam.control.starting.tasks import launch_task, start_task
from agentsam.control.wiring import built_ins
from agentsam.engine.app import App, host_of
from agentsam.runtimes.inventory import select_runtime
from agentsam.store import api_runs, children, runs
from agentsam.store.database import Tx
from agentsam.store.queueing import workers
from agentsam.store.runs import NewRun
from agentsam.system.project import Project
from agentsam.work.record.task_run import TaskRun, is_task

Launch = Callable[[Tx, NewRun], str]
REPOSITORY = "repositoryName"
# What a caller says about itself is kept in the metadata, under its name in `agentsam.run.v1`.
_CLIENT_KEYS = {
    "account_id": "accountId",
    "conversation_id": "conversationId",
    "mode": "mode",
    "source_client": "sourceClient",
    "surface": "surface",
    "model_key": "modelKey",
    "reasoning_effort": "reasoningEffort",
    "service_tier": "requestedServiceTier",
    "role": "role",
    "work_item_id": "workItemId",
    "step_id": "stepId",
}


def task(app: App, request: TaskRequest, by: str) -> str:
    return start_task(app, request, facts={"startedBy": by})


def start(app: App, body: StartBody, by: str) -> str:
    return _begin(app, body, body.run_id, None, by, children.start)


def spawn(app: App, parent_id: str, body: Spawn, by: str) -> str:
    if body.objective is None and body.workflow is None:
        raise AgentsamError("objective_required", "A child needs an objective or a workflow.")
    database = host_of(app).database
    if not (body.child_run_id and database.read(runs.find, check_run_id(body.child_run_id))):
        database.read(api_runs.open_parent, parent_id)  # before a snapshot is taken for nothing

    def launch(tx: Tx, new: NewRun) -> str:
        return api_runs.attach(tx, new, parent_id)

    return _begin(app, body, body.child_run_id, parent_id, by, launch)


def hand_off(app: App, run_id: str, body: Handoff, by: str) -> str:
    """The successor of a task has to pass the same acceptance."""
    earlier, inherited = app.get(run_id), None
    if earlier.kind != "run":
        raise invalid(f"Run {run_id} is a {earlier.kind} job, which cannot be handed off.")
    if is_task(earlier) and body.workflow is None:
        inherited = host_of(app).database.read(TaskRun.read, run_id).task
    elif body.objective is not None:
        inherited = Task(objective=body.objective) if body.context else None
    elif body.workflow is None:
        raise AgentsamError("objective_required", "A successor needs an objective or a workflow.")
    if inherited and body.context:
        note = ContextRef(id=f"handoff-{len(inherited.context)}", kind="user", content=body.context)
        inherited = inherited.model_copy(update={"context": [*inherited.context, note]})

    def launch(tx: Tx, new: NewRun) -> str:
        metadata = (new.metadata or {}) | {"handedOffBy": run_id}
        return api_runs.succeed(tx, replace(new, metadata=metadata), run_id)

    return _begin(app, body, body.run_id, run_id, by, launch, inherited)


def repository_of(app: App, run_id: str) -> str | None:
    """Its name on the server, or None for the project. A run started elsewhere may have a URL."""
    host = host_of(app)
    if (run := host.database.read(runs.find, run_id)) is None:
        return None
    for named in (app.get(run.id), app.get(run.root_id)):
        if isinstance(name := named.metadata.get(REPOSITORY), str):
            return name
    replica = replica_of(host, run.replica)
    return replica.origin.url if replica else None


def workflows(app: App) -> list[str]:
    """The application's own, as far as this process or a live worker has loaded them."""
    host = host_of(app)
    elsewhere = [name for w in host.database.read(workers.alive) for name in w["workflows"]]
    names = {*host.registry.names(), *elsewhere} - {workflow.name for workflow in built_ins()}
    return sorted(names)


def with_client_keys(run: dict[str, Any]) -> dict[str, Any]:
    said = run["metadata"].get("client")
    said = said if isinstance(said, dict) else {}
    shown = {key: said[key] for key in _CLIENT_KEYS.values() if isinstance(said.get(key), str)}
    below = {"children": list(map(with_client_keys, run["children"]))} if "children" in run else {}
    return run | shown | below


def _begin(
    app: App,
    body: Work,
    run_id: str | None,
    relative: str | None,
    by: str,
    launch: Launch,
    inherited: Task | None = None,
) -> str:
    host = host_of(app)
    said = {name: getattr(body, field, None) for field, name in _CLIENT_KEYS.items()}
    client = {name: value for name, value in said.items() if value is not None}

    def prioritised(tx: Tx, new: NewRun) -> str:
        return launch(tx, replace(new, priority=PRIORITIES[body.priority]))

    def begin(facts: dict[str, Any]) -> str:
        metadata = (
            body.metadata | facts | {"startedBy": by} | ({"client": client} if client else {})
        )
        if body.workflow is None and (body.objective or inherited):
            request = _task_request(Project(host.project.root), body, inherited)
            update = {"run_id": run_id, "metadata": metadata}
            return launch_task(host, request.model_copy(update=update), None, prioritised)
        is_judged = body.gates or body.keep_green or body.known_failures
        if is_judged or (body.objective and body.workflow):
            raise invalid("Give an objective with its gates, or a workflow with its arguments.")
        target = host.registry.find(_known(app, body.workflow) if body.workflow else GROUP.name)
        arguments = target.encode_arguments(body.arguments if body.workflow else ())
        queue = host.database.policies.check_queue(target.queue or DEFAULT_QUEUE)
        new = NewRun(run_id or runs.new_run_id(), target.name, arguments, queue, metadata=metadata)
        return host.database.write(prioritised, new)

    return once(app, run_id, body, begin, relative)


def _known(app: App, workflow: str) -> str:
    if workflow not in (names := workflows(app)):
        hint = suggestion(workflow, names) or " Name its application with --app."
        raise AgentsamError("unknown_workflow", f"There is no workflow {workflow!r}.{hint}")
    return workflow


def _task_request(project: Project, body: Work, inherited: Task | None) -> TaskRequest:
    runtime = None
    if body.runtime_requirements:
        runtime = select_runtime(project, body.runtime_requirements).runtime_id
    return TaskRequest(
        objective=body.objective,
        task=inherited,
        gates=body.gates,
        keep_green=body.keep_green,
        known_failures=body.known_failures,
        model=_model(project, body.model_key),
        runtime=runtime,
        repository=body.repository,
    )


def _model(project: Project, key: str | None) -> str | None:
    """A bare name is a model of the configured provider. Other agents choose their own."""
    if not key or key.partition(":")[0].lower() in KEYS:
        return key or None
    provider = agent_settings(project).provider.lower()
    if provider in ("", "scripted"):
        return None
    return f"{provider}:{key.removeprefix(f'{provider}:')}"
