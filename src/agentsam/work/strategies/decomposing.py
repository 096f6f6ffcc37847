"""A sequence whose nodes an agent draws up. It can name work and its order, and nothing else."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentsam.contracts.documents import OutputContract
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Finding
from agentsam.contracts.graph import Binding, Execution, Node
from agentsam.contracts.task import Task, TaskExecution
from agentsam.work import outputs
from agentsam.work.compile.outline import outline
from agentsam.work.compile.validation import checked_graph
from agentsam.work.inputs import Output
from agentsam.work.nodes import agent
from agentsam.work.prompts import Revision
from agentsam.work.record import events
from agentsam.work.scope import Scope

MAX_PARTS = 20
_NAME = {"type": "string", "pattern": "^[a-z0-9][a-z0-9-]{0,23}$"}
# Closed, so that a plan has no way to state a criterion, a budget, a command or an allowed edit.
_PART = {
    "type": "object",
    "required": ["id", "kind", "objective"],
    "additionalProperties": False,
    "properties": {
        "id": _NAME,
        "kind": {"enum": ["analysis", "code"]},
        "objective": {"type": "string", "minLength": 1},
        "dependsOn": {"type": "array", "items": _NAME, "uniqueItems": True},
    },
}
_PLAN: dict[str, Any] = {
    "type": "object",
    "required": ["nodes"],
    "additionalProperties": False,
    "properties": {
        "nodes": {"type": "array", "items": _PART, "minItems": 1, "maxItems": MAX_PARTS}
    },
}


async def decompose(
    scope: Scope, node: Node, tree: str, perform: Callable[[Scope, Node, str], Awaitable[Output]]
) -> Output:
    key = scope.key(node)
    steps, plan = await _draw_up(scope, node, tree)
    lines = {k: line for step in steps for k, line in outline(step, key, scope.suffix).items()}
    await scope.record(
        key, events.PLANNED, f"{len(plan['nodes'])} parts", {"nodes": lines} | {"plan": plan}
    )
    for step in steps:
        tree = (await perform(scope, step, tree)).tree
    return Output(key, node.output_type, plan, tree)


async def _draw_up(scope: Scope, node: Node, tree: str) -> tuple[list[Node], dict[str, Any]]:
    planner = Node(
        id=node.id,
        kind="analysis",
        objective=f"Split this work into parts: {node.objective or scope.job.task.objective}",
        inputs=node.inputs or _bindings({"knowledge": "knowledge"}),
        output=OutputContract(type="json", json_schema=_PLAN),
        execution=node.execution.model_copy(update={"decompose": False}),
    )
    revision = None
    for number in range(node.execution.max_repairs + 1):
        name = f"{scope.key(node)}/plan{number}"
        plan = (await agent.work(scope, name, planner, tree, revision)).value
        try:
            return _nodes(scope.job.task, node, plan["nodes"]), plan
        except AgentsamError as error:
            problem = Finding(severity="error", category="plan.invalid", message=error.message)
        revision = Revision(number + 1, [problem], [], outputs.as_text(plan))
    raise AgentsamError("output_invalid", f"No usable plan for {node.id!r}: {problem.message}")


def _nodes(task: Task, whole: Node, parts: list[dict[str, Any]]) -> list[Node]:
    def named(part: str) -> str:
        return f"{whole.id[:30]}--{part}"

    nodes = []
    for part in parts:
        earlier = {name: f"nodes.{named(name)}" for name in part.get("dependsOn", ())}
        sources = earlier | {"whole_task": "task.objective", "the_code": "knowledge"}
        nodes.append(
            Node(
                id=named(part["id"]),
                kind=part["kind"],
                objective=part["objective"],
                inputs=_bindings(sources),
                execution=Execution(tools=whole.execution.tools),
            )
        )
    graph = Task(objective=task.objective, execution=TaskExecution(strategy="graph", nodes=nodes))
    layers = checked_graph(graph).nodes[0].nodes
    return [
        layer.model_copy(update={"id": named(f"parallel_{number}")}) if layer.nodes else layer
        for number, layer in enumerate(layers, 1)
    ]


def _bindings(sources: dict[str, str]) -> list[Binding]:
    return [Binding.model_validate({"name": name, "from": at}) for name, at in sources.items()]
