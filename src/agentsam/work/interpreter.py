"""Walking the graph."""

from dataclasses import replace

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.work.acceptance.node_checks import record_verdict
from agentsam.work.acceptance.permits import allowing_edits, note_allowed_edits
from agentsam.work.acceptance.revision import until_accepted
from agentsam.work.compile.compiler import ROOT
from agentsam.work.inputs import Output
from agentsam.work.nodes.leaf import execute
from agentsam.work.scope import Scope
from agentsam.work.strategies.children import in_child
from agentsam.work.strategies.decomposing import decompose
from agentsam.work.strategies.fanout import fan_out
from agentsam.work.strategies.plans import carry_out
from agentsam.work.strategies.reduce import reduce


async def perform(scope: Scope, node: Node, tree: str) -> Output:
    """Do a node's work on `tree`, and have it judged and revised if it has criteria."""
    if node.execution.budget:  # a budget belongs to a run
        return await in_child(scope, node, tree)
    key = scope.key(node)
    await scope.mark(key, "running")
    with allowing_edits(scope, node):
        output = await _produce(scope, node, tree)
        if node.strategy == "execute" and node.output_type == "feedback":
            await record_verdict(scope, node, output)
        if node.id in (ROOT, scope.job.accepting) or node.criteria or node.reviews:
            output = await until_accepted(scope, node, output)
        elif output.failure:
            raise AgentsamError("agent_failed", f"{key}: {output.failure}")
    await note_allowed_edits(scope, node, tree, output.tree)
    scope.outputs[node.id] = output
    await scope.mark(key, "completed", tree=output.tree)
    return output


async def _produce(scope: Scope, node: Node, tree: str) -> Output:
    if node.execution.plan:
        return await carry_out(scope, node, node.execution.plan, tree, perform)
    if node.execution.decompose:
        return await decompose(scope, node, tree, perform)
    if node.strategy == "execute":
        return await execute(scope, node, tree)
    if node.strategy == "fanout":
        return await fan_out(scope, node, tree)
    if node.strategy == "reduce":
        return await reduce(scope, node, tree)
    output = _under_review(scope, node, tree)
    for child in (child for child in node.nodes if not child.execution.deferred):
        before, output = output, await perform(scope, child, output.tree)
        if child.kind in ("test", "approval"):  # it vouches for what came before it
            proof = [*(before.proof if before.tree == output.tree else ()), *output.proof]
            output = replace(before, tree=output.tree, proof=proof)
    return replace(output, node=scope.key(node))


def _under_review(scope: Scope, node: Node, tree: str) -> Output:
    """A review with no nodes of its own judges the output that it is bound to."""
    for binding in node.inputs or ():
        if earlier := scope.outputs.get(binding.source.removeprefix("nodes.")):
            return replace(earlier, tree=tree, proof=[], branches=[], base=None)
    return Output(scope.key(node), "change" if node.writes else "none", None, tree)
