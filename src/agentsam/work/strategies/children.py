"""Nodes that run as child runs, each with a workspace of its own."""

from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.contracts.records import Outcome
from agentsam.work.built_in import NODE
from agentsam.work.compile.compiler import all_nodes, gate_names, used_outputs
from agentsam.work.inputs import NodeInput, NodeResult, Output, TaskContext
from agentsam.work.scope import Scope


async def start_child(
    scope: Scope,
    node: Node,
    tree: str,
    *,
    item: Output | None = None,
    suffix: str = "",
    lane: tuple[str, int] | None = None,
) -> str:
    inner = all_nodes(node, scope.job.task)
    sources = {binding.source for each in inner for binding in each.inputs or ()}
    is_reviewed = any(each.reviews for each in inner)
    budget = node.execution.budget
    unbudgeted = node.execution.model_copy(update={"budget": None})
    node_input = NodeInput(
        job=_needed_by(node, inner, scope.job),
        node=node.model_copy(update={"execution": unbudgeted}),
        tree=tree,
        outputs={name: scope.outputs[name] for name in used_outputs(node) if name in scope.outputs},
        evidence=scope.evidence
        if "evidence" in sources or is_reviewed
        else [*scope.dispensations, *scope.permits],
        item=item or scope.item,
        suffix=scope.suffix + suffix,
    )
    key = scope.key(node) + suffix
    return await scope.run.spawn(
        key,
        NODE.name,
        node_input,
        budget=budget.to_budget() if budget else None,
        lane=lane,
        metadata={"node": key, "objective": node.objective[:200]},
    )


def _needed_by(node: Node, inner: list[Node], job: TaskContext) -> TaskContext:
    """A child stores its argument, so a wide fanout must not copy the whole task each time."""
    gates = gate_names(node)
    names = {*gates, *(n.execution.command for n in inner)}
    names |= {n.execution.wait.command for n in inner if n.execution.wait}
    wanted = {binding.source for each in inner for binding in each.inputs or ()}
    wanted |= {each.execution.over for each in inner if each.execution.over}
    inputs = {source.split(".")[2] for source in wanted if source.startswith("task.inputs.")}
    has_plan = any(each.execution.plan for each in inner)  # its nodes are bound when it is made

    def only(mapping: dict[str, Any], keys: Any) -> dict[str, Any]:
        return {key: mapping[key] for key in sorted(filter(None, keys)) if key in mapping}

    task = job.task.model_copy(
        update={
            "commands": only(job.task.commands, names),
            "inputs": job.task.inputs if has_plan else only(job.task.inputs, inputs),
        }
    )
    kept = {
        "task": task,
        "hidden": only(job.hidden, gates),
        "baselines": only(job.baselines, gates),
    }
    return job.model_copy(update=kept)


def take_result(scope: Scope, node: Node, outcome: Outcome, *, shared: bool = True) -> Output:
    """`shared` makes the outputs of the child's nodes available to later ones."""
    made: NodeResult = outcome.value
    scope.evidence += made.evidence
    if shared:
        scope.outputs |= made.outputs
    return made.outputs[node.id]


def failure_of(key: str, outcome: Outcome, join: str) -> AgentsamError:
    """The child's own code, so that its stop reason becomes the task's."""
    error = outcome.error
    assert error, "only a child that did not complete has failed"
    code = "child_failed" if error.code == "cancelled" else error.code
    details = (error.details if code == "budget_exhausted" else {}) | {"childRunId": outcome.run_id}
    message = f"{key}: {error.message}"
    return AgentsamError(code, message, retry_class=error.retry_class, step=join, details=details)


async def in_child(scope: Scope, node: Node, tree: str) -> Output:
    join = f"{scope.key(node)}/join"
    (outcome,) = await scope.run.join_all(join, [await start_child(scope, node, tree)])
    if not outcome.ok:
        raise failure_of(scope.key(node), outcome, join)
    return take_result(scope, node, outcome)
