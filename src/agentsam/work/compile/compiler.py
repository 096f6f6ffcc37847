"""From a task to a graph in which nothing is left implicit."""

from graphlib import TopologicalSorter
from typing import Any

from agentsam.contracts.documents import OutputContract, OutputType
from agentsam.contracts.graph import (
    Action,
    Binding,
    Composition,
    Execution,
    Kind,
    Node,
    Wait,
    WorkGraph,
)
from agentsam.contracts.task import Task

ROOT = "work"
_OUTPUT_OF_KIND: dict[Kind, OutputType] = {
    "analysis": "text",
    "research": "text",
    "code": "change",
    "transform": "text",
    "tool": "text",
    "test": "none",
    "review": "feedback",
    "approval": "none",
    "aggregate": "json",
}


def compile_task(task: Task) -> WorkGraph:
    """The graph has one root, which bears the task's acceptance. Check the task first."""
    root = _shorthand(task)
    reduced = {
        binding.source.split(".")[1]
        for node in _explicit(root, task, [], False, set()).walk()
        if node.strategy == "reduce"
        for binding in node.inputs or ()
        if binding.source.startswith("nodes.")
    }
    return WorkGraph(id=task.id, nodes=[_explicit(root, task, [], False, reduced)])


def _shorthand(task: Task) -> Node:
    wanted = task.execution
    root: dict[str, Any] = {
        "id": ROOT,
        "objective": task.objective,
        "acceptance": task.acceptance,
        "feedback": task.feedback,
        "output": task.expected_output,
    }
    settings = {name: getattr(wanted, name) for name in Composition.model_fields}
    execution = Execution.model_validate(settings | {"budget": None})
    if wanted.strategy == "single" and not wanted.plan:
        changes = task.expected_output is None or task.expected_output.type == "change"
        return Node(**root, kind="code" if changes else "analysis")
    if wanted.strategy == "fanout":
        return Node(**root, strategy="fanout", nodes=wanted.nodes, execution=execution)
    nodes = wanted.nodes
    if wanted.strategy == "map_reduce":
        mapping = execution.model_copy(update={"conflict_policy": None})
        policy = Execution(conflict_policy=wanted.conflict_policy)
        nodes = [
            Node(id="map", strategy="fanout", nodes=nodes, execution=mapping),
            Node(id="reduce", strategy="reduce", execution=policy),
        ]
    elif wanted.strategy == "graph":
        nodes = layers(nodes, execution)
    return Node(**root, strategy="sequence", nodes=nodes, execution=Execution(plan=wanted.plan))


def dependencies(node: Node, siblings: list[Node]) -> list[str]:
    """The siblings that a node names, or that hold a node whose output it or its own nodes use."""
    holder = {inner.id: sibling.id for sibling in siblings for inner in sibling.walk()}
    used = (holder.get(name) for name in [*node.depends_on, *used_outputs(node)])
    return [name for name in dict.fromkeys(used) if name and name != node.id]


def used_outputs(node: Node) -> list[str]:
    """The nodes whose outputs this node, or any below it, is bound to."""
    return [
        source.split(".")[1]
        for inner in node.walk()
        for source in (*(b.source for b in inner.inputs or ()), inner.execution.over or "")
        if source.startswith("nodes.")
    ]


def layers(nodes: list[Node], execution: Execution, owner: str = ROOT) -> list[Node]:
    """Nodes that do not depend on each other become one fanout."""
    order = TopologicalSorter({node.id: dependencies(node, nodes) for node in nodes})
    order.prepare()
    steps: list[Node] = []
    while ready := order.get_ready():
        layer = [node for node in nodes if node.id in ready and not node.execution.deferred]
        name = f"{owner}-parallel-{len(steps) + 1}"
        together = Node(id=name, strategy="fanout", nodes=layer, execution=execution)
        steps += [together] if len(layer) > 1 else layer
        order.done(*ready)
    return steps + [node for node in nodes if node.execution.deferred]


def in_order(nodes: list[Node]) -> list[Node]:
    """As written, except that a node comes after those that it depends on."""
    placed: dict[str, Node] = {}
    by_id = {node.id: node for node in nodes}

    def place(node: Node) -> None:
        if node.id not in placed:
            for name in dependencies(node, nodes):
                place(by_id[name])
            placed[node.id] = node

    for node in nodes:
        place(node)
    return list(placed.values())


def _explicit(
    node: Node, task: Task, follows: list[str], has_item: bool, reduced: set[str]
) -> Node:
    follows = node.depends_on or follows
    has_own_item = has_item or node.execution.over is not None
    children = []
    before = follows
    for child in node.nodes if node.strategy == "fanout" else in_order(node.nodes):
        children.append(_explicit(child, task, before, has_own_item, reduced))
        if node.strategy != "fanout":
            # In a graph only what a node names comes before it.
            if node.id == ROOT and task.execution.strategy == "graph":
                before = []
            elif child.kind not in ("test", "approval") and not child.execution.deferred:
                before = [child.id]
    node = node.model_copy(update={"kind": kind_of(node), "nodes": children})
    update: dict[str, Any] = {"output": node.output or _default_output(node)}
    if node.inputs is None:
        update["inputs"] = _default_inputs(node, task, follows, has_item)
    if node.strategy == "reduce" or (node.strategy == "fanout" and node.id not in reduced):
        # A fanout that no reduce takes up merges its own branches, so that no change is lost.
        policy = node.execution.conflict_policy or "surface"
        update["execution"] = node.execution.model_copy(update={"conflict_policy": policy})
    return node.model_copy(update=update)


def kind_of(node: Node) -> Kind:
    if node.kind:
        return node.kind
    if node.strategy != "execute":
        return "review" if node.strategy == "review" else "aggregate"
    if node.execution.command or node.execution.wait or node.execution.workflow:
        return "tool"
    return "code" if node.output is None or node.output.type == "change" else "analysis"


def _default_output(node: Node) -> OutputContract | None:
    if node.strategy in ("sequence", "review") and (last := last_worker(node)):
        return last.output
    if node.strategy == "review":
        return OutputContract(type="none")
    if node.execution.decompose:
        return OutputContract(type="change")
    if node.execution.wait or node.execution.workflow:
        return OutputContract(type="json")
    if node.kind == "transform" and node.execution.command:
        return OutputContract(type="change")
    return OutputContract(type=_OUTPUT_OF_KIND[kind_of(node)])


def last_worker(node: Node) -> Node | None:
    """The node whose output a sequence passes on. Tests and approvals only vouch for it."""
    workers = [n for n in node.nodes if n.kind not in ("test", "approval")]
    return next((n for n in reversed(workers) if not n.execution.deferred), None)


def _default_inputs(node: Node, task: Task, follows: list[str], has_item: bool) -> list[Binding]:
    if node.strategy in ("sequence", "fanout"):
        return []
    sources = {name: f"nodes.{name}" for name in follows}
    if node.strategy == "execute" and node.kind != "aggregate":
        sources |= {"item": "item"} if has_item else {}
        sources |= {name: f"task.inputs.{name}" for name in task.inputs}
    if node.is_agent:
        sources |= {"task": "task.objective"} if node.objective != task.objective else {}
        sources |= {f"context-{n}": f"task.context.{c.id}" for n, c in enumerate(task.context, 1)}
        sources |= {"diff": "diff"} if node.kind == "review" else {}
        sources |= {"knowledge": "knowledge"}
    return [Binding.model_validate({"name": name, "from": at}) for name, at in sources.items()]


def action_node(action: Action, task: Task, prefix: str = "") -> Node:
    """An action of a plan as a node. Its event is waited for after its own work."""
    work = Node(
        id=(prefix + action.id)[-58:].lstrip("-_"),
        objective=action.objective or action.id,
        execution=Execution(command=action.command),
    )
    if action.wait_for:
        waiting = Execution(wait=Wait(event=action.wait_for))
        steps = []
        if action.command or action.objective:
            steps.append(work.model_copy(update={"id": f"{work.id}-do"}))
        steps.append(
            Node(id=f"{work.id}-wait", objective=f"Wait for {action.wait_for}", execution=waiting)
        )
        work = Node(id=work.id, strategy="sequence", objective=work.objective, nodes=steps)
    return _explicit(work, task, [], False, set())


def all_nodes(root: Node, task: Task) -> list[Node]:
    """Every node that may run, the actions of plans included."""
    return [
        inner
        for node in root.walk()
        for inner in (
            node,
            *(
                step
                for action in (node.execution.plan.actions if node.execution.plan else ())
                for step in action_node(action, task).walk()
            ),
        )
    ]


def needs_agent(root: Node, task: Task) -> bool:
    return any(n.is_agent or n.reviews or n.execution.decompose for n in all_nodes(root, task))


def gate_names(root: Node) -> list[str]:
    """The commands that judge this node or one below it."""
    names = (c.evaluator.command_ref for node in root.walk() for c in node.criteria)
    return list(dict.fromkeys(filter(None, names)))
