"""From a request to a run: flags and settings become one task, which is checked and frozen."""

from typing import Any

from agentsam.agents.compiler import compile_prompt
from agentsam.agents.spec import AgentSpec, choose_agent
from agentsam.catalog import composing
from agentsam.catalog.entries import Catalog
from agentsam.catalog.recipe import Recipe
from agentsam.contracts.acceptance import Command, Criterion, Evaluator
from agentsam.contracts.authored import dotted
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.graph import Node
from agentsam.contracts.places import argument_problem
from agentsam.contracts.requests import TaskRequest
from agentsam.contracts.task import Environment, Task
from agentsam.contracts.values import check_run_id
from agentsam.control.starting import replication
from agentsam.control.starting.repeats import once
from agentsam.control.starting.results import accepted, pinned
from agentsam.control.starting.shapes import Shape
from agentsam.control.starting.sources import with_history, with_issue
from agentsam.engine.app import App, host_of
from agentsam.engine.host import Host
from agentsam.store import children, runs
from agentsam.store.reading import queries
from agentsam.system.authored_files import AuthoredFile
from agentsam.system.git import try_git
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots
from agentsam.work import outputs
from agentsam.work.commit_message import listed_as
from agentsam.work.compile.compiler import all_nodes, needs_agent
from agentsam.work.compile.preparing import prepare, with_content
from agentsam.work.compile.settings import named_commands, task_settings
from agentsam.work.compile.validation import checked_graph
from agentsam.work.inputs import TaskInput
from agentsam.work.prompts import node_prompt


def start_task(
    app: App,
    request: TaskRequest,
    file: AuthoredFile | None = None,
    facts: dict[str, Any] | None = None,
) -> str:
    """`file` is the one that the request's task was read from. `facts` join the run's metadata."""

    def begin(marks: dict[str, Any]) -> str:
        metadata = request.metadata | (facts or {}) | marks
        marked = request.model_copy(update={"metadata": metadata})
        return launch_task(host_of(app), marked, file, children.start)

    return once(app, request.run_id, request, begin)


def launch_task(
    host: Host, request: TaskRequest, file: AuthoredFile | None, launch: replication.Launch
) -> str:
    """`launch` stores the run."""
    with replication.source(host.project, request.repository) as (project, url):
        return _start(host, project, url, request, file, launch)


def _start(
    host: Host,
    project: Project,
    url: str | None,
    request: TaskRequest,
    file: AuthoredFile | None,
    launch: replication.Launch,
) -> str:
    if not (project.root / ".git").exists():
        raise invalid(f"{project.root} is not in a git repository; run `git init` there first.")
    if url and (request.pr or request.from_run):
        raise invalid("--pr and --from work in a checkout, and not with --repository.")
    run_id = runs.new_run_id() if request.run_id is None else _usable_id(project, request.run_id)
    # Not the run's id, which a repeated request shares with a run that needs its trees.
    keep = runs.new_run_id() if request.run_id else run_id
    named = project.root / request.task_file if request.task_file else None
    try:
        earlier = None
        if request.from_run:
            earlier = accepted(host, host.database.read(queries.resolve_id, request.from_run), keep)
            request = with_history(project, request, earlier)
        request = with_issue(project, url, request)
        inherited = earlier.input.job.agent if earlier else None
        task, root, agent = resolved(project, request, file, usual_agent=inherited)
        shape = Shape.of(project, request, agent, earlier)
        runtime = request.runtime or task_settings(project).runtime
        attempts: list[TaskInput] = []
        for each in shape.agents:
            start = attempts[0].job.gate_site.start if attempts else shape.start
            own_file = file.path if file else named
            attempts.append(prepare(project, keep, task, root, each, runtime, own_file, start))
        budget = task.execution.budget.to_budget() if task.execution.budget else None
        workflow, argument, budget = shape.around(attempts, budget)
        facts = {"objective": listed_as(task)}
        facts |= {"follows": earlier.receipt.run_id} if earlier else {}
        new = runs.NewRun(
            run_id,
            workflow.name,
            workflow.encode_arguments([argument]),
            str(workflow.queue),
            budget=budget,
            metadata=task.metadata | request.metadata | facts,
        )
        if request.pr or earlier:
            return host.database.write(pinned(host, launch, keep), new)
        launch = replication.owning(launch, keep)
        return host.database.write(
            replication.with_replica(host, project, url, attempts[0].job, launch), new
        )
    except AgentsamError:
        if project.snapshots.exists():
            Snapshots(project, keep).release()
        raise


def preview(home: Project, request: TaskRequest, file: AuthoredFile | None) -> dict[str, Any]:
    with replication.source(home, request.repository) as (project, url):
        if request.from_run:
            raise invalid("--dry-run cannot show a follow-up; leave out --from.")
        return _preview(project, with_issue(project, url, request), file)


def _preview(project: Project, request: TaskRequest, file: AuthoredFile | None) -> dict[str, Any]:
    """The task, its graph and each agent's prompt. What only a run can know is a placeholder."""
    task, root = _checked(project, request, file, _recipe(project, request))
    known = {f"task.context.{ref.id}": with_content(project, ref) for ref in task.context}
    given = {"task.objective": task.objective} | {
        f"task.inputs.{k}": v for k, v in task.inputs.items()
    }
    for source, value in given.items():
        text = outputs.as_text(value)
        known[source] = ContextRef(id="input", kind="user", content_ref=source, content=text)
    prompts = {}
    for node in (node for node in all_nodes(root, task) if node.is_agent):
        context = [
            (known.get(b.source) or _placeholder(b.source)).model_copy(update={"id": b.name})
            for b in node.inputs or ()
        ]
        prompt = node_prompt(task, node, context)
        prompts[node.id] = {"prompt": prompt.to_wire(), "text": compile_prompt(prompt).text}
    graph = {"schema": "agentsam.workgraph.v1", "id": task.id, "nodes": [root.to_wire()]}
    return {"task": task.to_wire(), "graph": graph, "prompts": prompts}


def _placeholder(source: str) -> ContextRef:
    content = f"({source}, known when the node runs)"
    return ContextRef(
        id="later", kind="tool", trust="untrusted", content_ref=source, content=content
    )


def resolved(
    project: Project,
    request: TaskRequest,
    file: AuthoredFile | None,
    trial: Recipe | None = None,
    usual_agent: AgentSpec | None = None,
) -> tuple[Task, Node, AgentSpec | None]:
    """`trial` takes the place of the request's cookbook, for a run that only evaluates it."""
    if "catalog" in request.metadata or (request.task and "catalog" in request.task.metadata):
        raise invalid("The metadata key 'catalog' is agentsam's own; choose another.")
    recipe = trial or _recipe(project, request)
    task, root = _checked(project, request, file, recipe, trial is not None)
    agent = _agent(project, request, task, root, usual_agent)
    if recipe:
        composing.check_provable(recipe, root)
        composing.check_tools(recipe, agent)
    return task, root, agent


def _recipe(project: Project, request: TaskRequest) -> Recipe | None:
    if request.cookbook is None and request.preset is None:
        return None
    if request.task:
        raise invalid("Give a task, or a cookbook or preset, but not both.")
    return Recipe.choose(Catalog(project), request.cookbook, request.preset)


def _checked(
    project: Project,
    request: TaskRequest,
    file: AuthoredFile | None,
    recipe: Recipe | None,
    trial: bool = False,
) -> tuple[Task, Node]:
    if recipe is None:
        is_bare = request.task is None and not request.gates
        usual = task_settings(project).gates if is_bare else []
        task = with_shorthand(project, request, _base_task(request), usual)
        return task, checked_graph(task, file.place if file else dotted).nodes[0]
    recipe.fill(request.inputs, request.objective)
    is_unsaid = recipe.changes_files() and not (request.gates or trial)
    usual = task_settings(project).gates if is_unsaid else []
    task = with_shorthand(project, request, composing.bare_task(recipe), usual + recipe.gates)
    task = composing.with_steps(recipe, task, trial=trial)
    task.metadata["catalog"]["gates"] = request.gates or usual
    if request.gates and request.folder:
        task.metadata["catalog"]["folder"] = request.folder
    return task, composing.checked_root(recipe, task)


def _base_task(request: TaskRequest) -> Task:
    """The task before flags and settings are added."""
    task = request.task
    if task is None:
        if request.objective is None:
            raise invalid(
                "Say what to do: give an objective, --issue REF, --task FILE or --cookbook ID."
            )
        return Task(objective=request.objective, inputs=request.inputs)
    objective = request.objective or task.objective
    return task.model_copy(update={"objective": objective, "inputs": task.inputs | request.inputs})


def with_shorthand(
    project: Project, request: TaskRequest, task: Task, gates_at_the_top: list[str]
) -> Task:
    settings, named = task_settings(project), named_commands(project)
    commands = named | task.commands
    criteria = list(task.acceptance.criteria)
    gates = [(gate, "" if gate in commands else request.folder) for gate in request.gates]
    gates += [(gate, "") for gate in gates_at_the_top]
    for gate, folder in dict.fromkeys(gates):
        name = _unused("gate", {*commands, *(criterion.id for criterion in criteria)})
        reference = gate if gate in commands else name
        command = commands.setdefault(reference, Command(run=gate, folder=folder))
        evaluator = Evaluator(type="command", command_ref=reference)
        description = "A hidden gate" if command.hidden else command.shown
        criteria.append(Criterion(id=name, description=description, evaluator=evaluator))
    if request.approve and not any(c.evaluator.type == "human" and c.required for c in criteria):
        name = _unused("approval", {criterion.id for criterion in criteria})
        criteria.append(
            Criterion(id=name, description="Accept the result", evaluator=Evaluator(type="human"))
        )
    sources = (settings, task.acceptance, request)
    allowed = [pattern for given in sources for pattern in given.allow_edit]
    limit = request.max_revisions
    if limit is None and "max_revisions" not in task.feedback.model_fields_set:
        limit = settings.max_revisions
    environment = {name: getattr(settings, name) for name in Environment.model_fields}
    environment |= task.environment.model_dump(by_alias=False, exclude_unset=True)
    update = {
        "commands": commands,
        "acceptance": task.acceptance.model_copy(
            update={
                "criteria": criteria,
                "allow_edit": allowed,
                "keep_green": any(given.keep_green for given in sources),
                "known_failures": [test for given in sources for test in given.known_failures],
            }
        ),
        "feedback": task.feedback.model_copy(
            update={} if limit is None else {"max_revisions": limit}
        ),
        "environment": Environment(**environment),
    }
    return task.model_copy(update=update)


def _unused(stem: str, taken: set[str]) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _agent(
    project: Project, request: TaskRequest, task: Task, root: Node, usual: AgentSpec | None
) -> AgentSpec | None:
    flags = {
        "model": request.model,
        "base_url": request.base_url,
        "name": request.agent,
        "command": request.agent_command,
    }
    if problem := argument_problem(request.agent_command or ""):
        raise invalid(f"The agent command: {problem}.")
    if any(flag is not None for flag in flags.values()):
        return choose_agent(project, **flags)
    return (usual or choose_agent(project)) if needs_agent(root, task) else None


def _usable_id(project: Project, run_id: str) -> str:
    name = f"refs/heads/agentsam/{check_run_id(run_id)}"
    if try_git("check-ref-format", name, cwd=project.root).returncode:
        raise invalid(f"The run id {run_id!r} cannot be part of a git branch's name.")
    return run_id
