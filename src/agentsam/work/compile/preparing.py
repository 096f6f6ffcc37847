"""Freezing a task into a run's input. Whatever is known to be wrong is refused first."""

import base64
import io
import os
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agentsam.agents.spec import AgentSpec, secret_names
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import invalid
from agentsam.contracts.following import Base
from agentsam.contracts.graph import Node
from agentsam.contracts.results import NodeState, Receipt, Result
from agentsam.contracts.task import Task, TaskExecution
from agentsam.engine.hooks.config import load_hooks
from agentsam.exam.parts import Rules
from agentsam.runtimes.confinement import Confinement
from agentsam.runtimes.spec import RuntimeSpec, make_spec
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.work.acceptance.state import INTEGRITY, unevaluated
from agentsam.work.bindings import MAX_BOUND_BYTES
from agentsam.work.compile import placing
from agentsam.work.compile.compiler import all_nodes, gate_names
from agentsam.work.compile.outline import outline
from agentsam.work.inputs import TaskContext, TaskInput
from agentsam.work.record import events

MAX_HIDDEN_BYTES = 8 * 1024 * 1024


def prepare(
    project: Project,
    keep: str,
    task: Task,
    root: Node,
    agent: AgentSpec | None,
    runtime: str | None,
    task_file: Path | None = None,
    start: Start | None = None,
) -> TaskInput:
    """Takes the snapshot, which is kept under `keep`, unless it is given a `start`."""
    placed = placing.place(project, agent, runtime)
    wanted, gates = task.environment, gate_names(root)
    for name in (*wanted.secrets, *(s for c in task.commands.values() for s in c.secrets)):
        if name not in os.environ:
            raise invalid(f"The task needs the variable {name}, which is not set.")
    hooks = load_hooks(project)
    snapshots = Snapshots(project, keep)
    start = start or snapshots.capture(wanted.expose)
    folders = {name: task.commands[name].hidden for name in gates}
    places = {name: project.root / os.path.expanduser(f) for name, f in folders.items() if f}
    for place in places.values():
        start = _without(project, snapshots, start, place.resolve())

    def site(runtime: str, secrets: list[str], own: Confinement | None = None) -> RuntimeSpec:
        hidden = [str(place.resolve()) for place in places.values()]
        return make_spec(
            project,
            keep,
            start,
            runtime,
            secrets=secrets,
            network=wanted.network,
            setup=wanted.setup,
            withheld=_keys_of(agent) if agent else (),
            confinement=own,
            hidden=hidden + placing.logins_of_others(agent, own),
        )

    own_file = task_file and task_file.resolve()
    is_inside = own_file and own_file.is_relative_to(project.root)
    context = TaskContext(
        task=task.model_copy(
            update={
                "execution": TaskExecution(),
                "context": [with_content(project, ref) for ref in task.context],
            }
        ),
        agent=agent,
        hooks=hooks,
        agent_site=site(
            placed.agent,
            [*wanted.secrets, *(secret_names(agent) if agent else ())],
            placed.confinement,
        ),
        gate_site=site(placed.gates, wanted.secrets),
        rules=Rules(
            commands=[task.commands[name].script for name in gates],
            allow_edit=task.acceptance.allow_edit,
            harness_files=[str(own_file.relative_to(project.root))]
            if own_file and is_inside
            else [],
            reported_tests=[],
        ),
        hidden={name: _archive(place) for name, place in places.items()},
        accepting=next((node.id for node in root.walk() if node.metadata.get("accepts")), root.id),
        expects_change=any(
            node.writes and (node.is_agent or node.execution.decompose)
            for node in all_nodes(root, task)
        ),
        keep_green=task.acceptance.keep_green,
    )
    return TaskInput(job=context, root=root, draft=draft_receipt(context, root))


def _keys_of(agent: AgentSpec) -> list[str]:
    keys = [endpoint.api_key_env for endpoint in (agent, *agent.fallbacks) if endpoint.api_key_env]
    return keys + [name for server in agent.mcp.values() for name in server.secrets]


def with_content(project: Project, ref: ContextRef) -> ContextRef:
    if ref.content is not None:
        return ref
    file = (project.root / ref.content_ref).resolve()
    if ref.kind != "file" or not os.path.isfile(file) or not file.is_relative_to(project.root):
        raise invalid(
            f"The context {ref.id!r} needs content, or a contentRef that names a file in the"
            " repository."
        )
    if file.stat().st_size > MAX_BOUND_BYTES:
        raise invalid(f"{ref.content_ref} is over the limit of {MAX_BOUND_BYTES:,} bytes.")
    return ref.model_copy(update={"content": redact(file.read_text("utf-8-sig", "replace"))})


def _without(project: Project, snapshots: Snapshots, start: Start, hidden: Path) -> Start:
    """A hidden folder must reach the agent neither in the snapshot nor as ignored files."""
    if not os.path.isdir(hidden):
        raise invalid(f"The hidden gate's folder {hidden} does not exist.")
    if not hidden.is_relative_to(project.root) or hidden.is_relative_to(project.own_files):
        return start
    inside = hidden.relative_to(project.root)
    above = [path for path in start.ignored if inside.is_relative_to(path) and str(inside) != path]
    if above or any(Path(path).is_relative_to(inside) for path in snapshots.paths(start.tree)):
        raise invalid(
            f"The agent would see the hidden gate's folder {inside}; move it out of the"
            " repository or into .agentsam/, or have git ignore exactly that folder."
        )
    shown = [path for path in start.ignored if not Path(path).is_relative_to(inside)]
    return replace(start, ignored=shown)


def _archive(folder: Path) -> str:
    files = sorted(p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    if not files or sum(file.stat().st_size for file in files) > MAX_HIDDEN_BYTES:
        raise invalid(f"{folder} must hold files, of at most {MAX_HIDDEN_BYTES:,} bytes together.")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for file in files:
            tar.add(file, file.relative_to(folder).as_posix())
    return base64.b64encode(archive.getvalue()).decode()


def _exceptions_to_isolation(context: TaskContext, root: Node) -> Iterator[str]:
    commands = context.task.commands.items()
    if on_host := [name for name, command in commands if command.host]:
        yield f"Allowed to run outside the sandbox: {', '.join(on_host)}."
    online = [name for name, command in commands if command.network and not command.host]
    online += [node.id for node in root.walk() if node.metadata.get("network")]
    if online and not context.gate_site.network:
        yield f"Allowed to use the network: {', '.join(online)}."


def draft_receipt(context: TaskContext, root: Node) -> Receipt:
    lines = outline(root) | {events.DELIVERY: {"label": "Deliver the result"}}
    if gate_names(root):
        lines = {events.START: {"label": "Check the starting tree"}} | lines
    sites = {"gates": context.gate_site} | ({"agent": context.agent_site} if context.agent else {})
    caveats = []
    if context.agent and not context.agent_site.is_isolated:
        runtime = context.agent_site.runtime
        reach = "the run store" if runtime == "local" else "other workspaces"
        if context.hidden:
            reach += " and the hidden gates"
        caveats.append(f"The agent ran on {runtime}, where it could reach {reach}.")
    if context.rules.commands and not context.gate_site.is_isolated:
        caveats.append(f"The gates ran on {context.gate_site.runtime}, with no sandbox.")
    if context.gate_site.is_isolated:
        caveats += _exceptions_to_isolation(context, root)
    return Receipt(
        run_id="",
        task_id=context.task.id,
        objective=context.task.objective,
        draft=True,
        max_revisions=context.task.feedback.max_revisions,
        criteria=[*map(unevaluated, root.criteria), INTEGRITY],
        nodes={key: NodeState(**line) for key, line in lines.items()},
        base=Base(
            commit=context.gate_site.start.head, uncommitted=bool(context.gate_site.start.dirty)
        ),
        result=Result(start_tree=context.gate_site.start.tree),
        agent=redact(context.agent.describe()) if context.agent else None,
        runtimes={part: site.runtime for part, site in sites.items()},
        isolation={part: site.isolation for part, site in sites.items()},
        caveats=caveats,
    )
