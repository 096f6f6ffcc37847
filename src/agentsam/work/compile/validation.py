"""Finds the mistakes in a task before anything runs."""

from collections.abc import Callable, Collection
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError

from agentsam.agents.spec import TOOLS
from agentsam.contracts.acceptance import Acceptance, FeedbackPolicy
from agentsam.contracts.authored import Location, dotted
from agentsam.contracts.documents import Id
from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.contracts.graph import Composition, Node, Plan, Wait, WorkGraph
from agentsam.contracts.places import argument_problem, pattern_problem
from agentsam.contracts.task import Task
from agentsam.contracts.values import check_name
from agentsam.trees.paths import checked
from agentsam.work import outputs
from agentsam.work.compile.compiler import ROOT, compile_task, dependencies, kind_of, last_worker
from agentsam.work.strategies import planner

MAX_NODES = 10_000
_PLAIN_SOURCES = ("task.objective", "knowledge", "diff", "evidence")
_EXECUTION: Location = ("execution",)


def checked_graph(task: Task, place: Callable[[Location], str] = dotted) -> WorkGraph:
    """`place` turns the path of a field into the start of a message."""
    checker = _Checker(task, place)
    checker.check_as_written()
    graph = compile_task(task)
    checker.check_flow(graph.nodes[0], {}, has_item=False)
    return graph


class _Checker:
    def __init__(self, task: Task, place: Callable[[Location], str]) -> None:
        self.task = task
        self.place = place
        self.locations: dict[str, Location] = {}

    def fail(self, at: Location, message: str) -> NoReturn:
        raise invalid(f"{self.place(at)}: {message}")

    def known(self, at: Location, what: str, name: str | None, names: Collection[str]) -> None:
        if name is not None and name not in names:
            hint = suggestion(name, names) or (f" There are: {', '.join(names)}." if names else "")
            self.fail(at, f"there is no {what} named {name!r}.{hint}")

    def argument(self, at: Location, text: str | None) -> None:
        if problem := argument_problem(text or ""):
            self.fail(at, f"{problem}.")

    def passes(self, at: Location, check: Callable[[], object]) -> None:
        """Makes now a check that would otherwise be made once the run is under way."""
        try:
            check()
        except AgentsamError as error:
            self.fail(at, error.message)

    def check_as_written(self) -> None:
        task, wanted = self.task, self.task.execution
        for name in task.inputs:
            try:
                TypeAdapter(Id).validate_python(name)
            except ValidationError:
                self.fail(("inputs", name), "an input's name is letters, digits, - and _.")
        for name, command in task.commands.items():
            for key in ("run", "report", "hidden"):
                self.argument(("commands", name, key), getattr(command, key))
        self.argument(("environment", "setup"), task.environment.setup)
        for index, ref in enumerate(task.context):
            self.argument(("context", index, "contentRef"), ref.content_ref)
        for name, schema in task.schemas.items():
            self.schema(("schemas", name), schema)
        if task.expected_output:
            self.schema(("expectedOutput", "jsonSchema"), task.expected_output.json_schema)
        self.judging((), task.acceptance, task.feedback)
        if wanted.strategy == "single" and wanted.nodes:
            self.fail((*_EXECUTION, "nodes"), "nodes need a strategy, such as sequence or graph.")
        if wanted.strategy != "single" and not wanted.nodes and not wanted.plan:
            self.fail((*_EXECUTION, "strategy"), f"{wanted.strategy} needs nodes.")
        parallel = wanted.strategy in ("fanout", "map_reduce")
        self.composition(_EXECUTION, wanted, wanted.nodes, parallel)
        self.siblings((*_EXECUTION, "nodes"), wanted.nodes, parallel)

    def siblings(self, at: Location, nodes: list[Node], parallel: bool) -> None:
        for index, node in enumerate(nodes):
            self.node((*at, index), node)
            if parallel and node.execution.deferred:
                self.fail((*at, index), "a deferred node belongs in a sequence.")
        if parallel:
            return  # a branch that uses another is found when the flow is checked
        try:
            TopologicalSorter({node.id: dependencies(node, nodes) for node in nodes}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            self.fail(self.locations[cycle[0]], f"these nodes form a cycle: {' -> '.join(cycle)}.")

    def node(self, at: Location, node: Node) -> None:
        reserved = (
            {ROOT, "map", "reduce"} if self.task.execution.strategy == "map_reduce" else {ROOT}
        )
        if node.id in self.locations or node.id in reserved:
            self.fail((*at, "id"), f"the id {node.id!r} is taken; every node needs its own.")
        self.locations[node.id] = at
        if len(self.locations) > MAX_NODES:
            self.fail(at, f"a graph has at most {MAX_NODES:,} nodes.")
        policy, here = node.execution, (*at, "execution")
        self.known((*here, "command"), "command", policy.command, self.task.commands)
        for tool in policy.tools or ():
            self.known((*here, "tools"), "tool", tool, (*TOOLS, "mcp"))
        if policy.wait:
            self.wait((*here, "wait"), policy.wait)
        if (workflow := policy.workflow) is not None:
            self.passes((*here, "workflow"), lambda: check_name(workflow, "A workflow's name"))
        if problem := _shape_problem(node.model_copy(update={"kind": kind_of(node)})):
            self.fail(at, problem)
        if node.output:
            self.schema((*at, "output", "jsonSchema"), node.output.json_schema)
        if kind_of(node) == "test":
            self.gate((*here, "command"), policy.command)
        self.judging(at, node.acceptance, node.feedback)
        self.composition(here, policy, node.nodes, node.strategy == "fanout")
        self.siblings((*at, "nodes"), node.nodes, node.strategy == "fanout")

    def wait(self, at: Location, wait: Wait) -> None:
        self.known((*at, "command"), "command", wait.command, self.task.commands)
        self.argument((*at, "file"), wait.file)
        if wait.until and not _is_moment(wait.until):
            self.fail((*at, "until"), "write a time such as 2027-01-31T09:00:00Z.")
        if (event := wait.event) is not None:
            self.passes((*at, "event"), lambda: check_name(event, "An event's key"))
        if wait.url is not None and not wait.url.lower().startswith(("http://", "https://", "{{")):
            self.fail((*at, "url"), "a URL starts with http:// or https://.")

    def gate(self, at: Location, name: str | None) -> None:
        self.known(at, "command", name, self.task.commands)
        if name and self.task.commands[name].host:
            self.fail(at, f"{name!r} runs on the host, so it cannot be a gate of the snapshot.")

    def judging(
        self, at: Location, wanted: Acceptance | None, policy: FeedbackPolicy | None
    ) -> None:
        for index, pattern in enumerate(wanted.allow_edit if wanted else ()):
            if problem := pattern_problem(pattern):
                self.fail((*at, "acceptance", "allowEdit", index), f"{problem}.")
        seen = set()
        for index, criterion in enumerate(wanted.criteria if wanted else ()):
            here = (*at, "acceptance", "criteria", index)
            if criterion.id in seen or criterion.id == "integrity":
                self.fail((*here, "id"), f"the id {criterion.id!r} is taken.")
            seen.add(criterion.id)
            by, here = criterion.evaluator, (*here, "evaluator")
            self.gate((*here, "commandRef"), by.command_ref)
            self.known((*here, "schemaRef"), "schema", by.schema_ref, self.task.schemas)
            self.known((*here, "rubricRef"), "rubric", by.rubric_ref, self.task.rubrics)
        for index, reviewer in enumerate(policy.reviewers if policy else ()):
            here = (*at, "feedback", "reviewers", index, "rubricRef")
            self.known(here, "rubric", reviewer.rubric_ref, self.task.rubrics)

    def composition(
        self, at: Location, policy: Composition, nodes: list[Node], parallel: bool
    ) -> None:
        if policy.over and not (parallel and len(nodes) == 1):
            self.fail(
                (*at, "over"), "over needs a fanout with exactly one node, run for each item."
            )
        if (policy.failure_policy == "minimum_success") != (policy.minimum_success is not None):
            self.fail(at, "failurePolicy minimum_success and minimumSuccess go together.")
        if not policy.over and (policy.minimum_success or 0) > len(nodes):
            self.fail((*at, "minimumSuccess"), f"there are only {len(nodes)} nodes.")
        if policy.plan:
            if nodes:
                self.fail((*at, "plan"), "a plan makes its own nodes; give one or the other.")
            self.plan((*at, "plan"), policy.plan)

    def plan(self, at: Location, plan: Plan) -> None:
        for index, action in enumerate(plan.actions):
            here = (*at, "actions", index)
            self.known((*here, "command"), "command", action.command, self.task.commands)
            if not (action.command or action.objective or action.wait_for):
                self.fail(here, "an action needs a command, an objective or a waitFor.")
            if any(action.id == earlier.id for earlier in plan.actions[:index]):
                self.fail((*here, "id"), f"the id {action.id!r} is taken.")
        if planner.least_cost(plan.state, plan.goal, plan.actions) is None:
            self.fail((*at, "goal"), "no order of these actions reaches the goal.")

    def schema(self, at: Location, schema: dict[str, Any] | None) -> None:
        if schema is not None and (problem := outputs.schema_problem(schema)):
            self.fail(at, f"this is not a usable JSON Schema: {problem}.")

    def check_flow(self, node: Node, finished: dict[str, Node], has_item: bool) -> dict[str, Node]:
        """Returns the nodes whose outputs exist once this one has run, beyond `finished`."""
        at = self.locations.get(node.id, _EXECUTION)
        for index, name in enumerate(node.depends_on):
            self.earlier((*at, "dependsOn", index), name, finished)
        names = [binding.name for binding in node.inputs or ()]
        for index, binding in enumerate(node.inputs or ()):
            here = (*at, "inputs", index, "from")
            if binding.name in names[:index]:
                self.fail(here, f"two inputs are named {binding.name!r}.")
            produced = self.source(here, binding.source, finished, has_item)
            if binding.type and produced and produced[0] != binding.type:
                self.fail(here, f"{binding.source} is {produced[0]}, but {binding.type} is wanted.")
        if node.strategy == "reduce" and not any(
            b.source.startswith("nodes.") for b in node.inputs or ()
        ):
            self.fail(at, "a reduce needs an earlier node as its input.")
        if node.execution.wait:
            for name in outputs.PLACEHOLDER.findall(str(node.execution.wait.to_wire())):
                self.known((*at, "execution", "wait"), "input", name, names)
        if over := node.execution.over:
            here = (*at, "execution", "over") if at != _EXECUTION else (*at, "over")
            produced = self.source(here, over, finished, has_item)
            if produced and (
                produced[0] not in ("json", "claims") or not _may_be_list(produced[1])
            ):
                self.fail(here, f"{over} is not a list; give it a json output that is an array.")
        self.verdicts(at, node)
        made: dict[str, Node] = {}
        for child in node.nodes:
            visible = finished if node.strategy == "fanout" else finished | made
            made |= self.check_flow(child, visible, has_item or bool(over))
        last = last_worker(node) if node.strategy == "sequence" else None
        if last and node.output_type not in (last.output_type, "change", "none"):
            self.fail(
                at, f"{node.output_type} is wanted, but {last.id!r} gives {last.output_type}."
            )
        return ({} if over else made) | {node.id: node}

    def verdicts(self, at: Location, node: Node) -> None:
        inner = {each.id: each for each in node.walk() if each.strategy == "execute"}
        for criterion in node.criteria:
            if name := criterion.evaluator.node_ref:
                self.known(at, f"node inside {node.id!r}", name, inner)
                if inner[name].output_type != "feedback":
                    self.fail(at, f"{name!r} is read as a verdict, so its output must be feedback.")
                if inner[name].is_agent != (criterion.evaluator.type == "review"):
                    self.fail(at, f"{name!r}: an agent gives a review, and a program a check.")

    def earlier(self, at: Location, name: str, finished: dict[str, Node]) -> Node:
        if name not in finished and name in self.locations:
            self.fail(at, f"the node {name!r} has not finished when this one starts.")
        self.known(at, "earlier node", name, finished)
        return finished[name]

    def source(
        self, at: Location, source: str, finished: dict[str, Node], has_item: bool
    ) -> tuple[str, Any] | None:
        """The type and the JSON Schema of what a source gives, where they are known."""
        head, *path = source.split(".")
        if source.startswith("file:"):
            self.passes(at, lambda: checked(source.removeprefix("file:")))
        if source in _PLAIN_SOURCES or source.startswith("file:"):
            return ("json" if source == "evidence" else "text"), None
        if head == "item":
            if not has_item:
                self.fail(at, "there is an item only inside a fanout that has over.")
        elif head == "task" and len(path) > 1 and path[0] == "inputs":
            self.known(at, "task input", path[1], self.task.inputs)
        elif source.startswith("task.context."):
            self.known(at, "context", ".".join(path[1:]), [c.id for c in self.task.context])
        elif head == "nodes" and path:
            return self.field(at, self.earlier(at, path[0], finished), path[1:])
        else:
            forms = [*_PLAIN_SOURCES, "item", f"nodes.{source}", "task.inputs.KEY", "file:PATH"]
            self.fail(at, f"{source!r} is not a source.{suggestion(source, forms)}")
        return None

    def field(self, at: Location, node: Node, path: list[str]) -> tuple[str, Any] | None:
        schema: Any = node.output.json_schema if node.output else None
        if not path:
            return node.output_type, schema
        if node.output_type in ("text", "change", "none"):
            self.fail(at, f"{node.id!r} gives {node.output_type}, which has no field {path[0]!r}.")
        for part in path:
            if not isinstance(schema, dict) or "properties" not in schema:
                return None
            self.known(at, f"field of {node.id!r}", part, schema["properties"])
            schema = schema["properties"][part]
        is_text = isinstance(schema, dict) and schema.get("type") == "string"
        return ("text" if is_text else "json"), schema


def _shape_problem(node: Node) -> str | None:
    policy = node.execution
    own_work = policy.command or policy.wait or policy.workflow
    if node.strategy in ("execute", "reduce") and (node.nodes or policy.plan):
        return "nested nodes need the strategy sequence, fanout or review."
    if policy.decompose and (node.strategy != "sequence" or node.nodes or policy.plan):
        return "decompose needs a sequence with no nodes of its own."
    if node.strategy in ("sequence", "fanout") and not (
        node.nodes or policy.plan or policy.decompose
    ):
        return f"a {node.strategy} needs nodes."
    if node.strategy != "execute" and own_work:
        return "only an execute node has a command, a wait or a workflow."
    if node.strategy == "review" and not (node.acceptance and node.acceptance.criteria):
        return "a review needs acceptance criteria."
    if node.strategy != "execute":
        return None
    if node.kind == "tool" and not own_work:
        return "a tool needs a command, a wait or a workflow."
    if node.kind == "test" and not policy.command:
        return "a test needs a command."
    if (node.is_agent or node.kind == "approval") and not node.objective.strip():
        return "it needs an objective."
    return None


def _may_be_list(schema: Any) -> bool:
    return not isinstance(schema, dict) or "array" in schema.get("type", "array")


def _is_moment(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False
